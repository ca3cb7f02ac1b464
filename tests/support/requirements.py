"""What pyproject.toml says that steadyfit needs."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.support.image import ROOT

_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIREMENTS = {canonicalize_name(each.name): each for each in map(Requirement, _PROJECT["dependencies"])}


def lower_bounds():
    """The least version of each distribution. It fails if one has none."""
    bounds = {}
    for name, requirement in REQUIREMENTS.items():
        [bounds[name]] = [Version(each.version) for each in requirement.specifier if each.operator == ">="]
    return bounds
