"""pyproject.toml declares what the source imports, and constraints.txt pins a version of each that it allows."""

import ast
import sys
from importlib.metadata import packages_distributions

from packaging.utils import canonicalize_name

from tests.support.image import ROOT
from tests.support.requirements import REQUIREMENTS


def imported_packages():
    for folder in ("core", "store", "app", "worker", "cli", "migrations"):
        for file in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name.partition(".")[0] for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield node.module.partition(".")[0]


def test_every_library_that_is_imported_is_declared():
    foreign = {name for name in imported_packages() if not name.startswith("steadyfit")} - sys.stdlib_module_names
    providers = packages_distributions()
    declared = {name for name in foreign if REQUIREMENTS.keys() & map(canonicalize_name, providers.get(name, []))}
    assert "torch" in declared
    assert foreign == declared


def test_every_declared_library_has_a_tested_version_within_its_range():
    lines = [line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines() if line[:1].isalnum()]
    tested = {canonicalize_name(name): version for name, version in lines}
    assert [
        name for name, each in REQUIREMENTS.items() if name not in tested or tested[name] not in each.specifier
    ] == []
