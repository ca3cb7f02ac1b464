"""Private machine learning by stability.

The names in `__all__` are the public interface. Every submodule is internal and may change.
"""

from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from steadyfit.errors import DataError, DivergedError, DownloadError, ReplicaError, SpecError, SteadyfitError
from steadyfit.results import CurvePoint, Privatization, Progress, Result, Stability
from steadyfit.spec.experiment import Spec
from steadyfit.spec.files import load_spec

if TYPE_CHECKING:
    from steadyfit.experiment import run

__version__ = version("steadyfit")
__all__ = [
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
    "load_spec",
    "run",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # `run` brings torch with it, which the API and the command line must start without.
        if name == "run":
            from steadyfit.experiment import run

            return run
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
