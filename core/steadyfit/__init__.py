"""Private machine learning by stability.

The names in `__all__` are the public interface. Every submodule is internal and may change.
"""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from steadyfit.errors import DataError, DivergedError, DownloadError, ReplicaError, SpecError, SteadyfitError
from steadyfit.releases.certificate import Certificate
from steadyfit.results import CurvePoint, Privatization, Progress, Result, Stability
from steadyfit.spec.experiment import Spec
from steadyfit.spec.files import load_spec

if TYPE_CHECKING:
    from steadyfit.experiment import run
    from steadyfit.releases.loading import load_release

__version__ = version("steadyfit")
__all__ = [
    "Certificate",
    "CurvePoint",
    "DataError",
    "DivergedError",
    "DownloadError",
    "Privatization",
    "Progress",
    "ReplicaError",
    "Result",
    "Spec",
    "SpecError",
    "Stability",
    "SteadyfitError",
    "load_release",
    "load_spec",
    "run",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # These bring torch with them, which the API and the command line must start without.
        if module := {"run": "experiment", "load_release": "releases.loading"}.get(name):
            return getattr(import_module(f"steadyfit.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
