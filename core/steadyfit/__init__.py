"""Private machine learning by stability.

The names in `__all__` are the public interface. Every submodule is internal and may change.
"""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from steadyfit.base.errors import (
    DataError,
    DivergedError,
    DownloadError,
    InputError,
    RefusedError,
    ReplicaError,
    SpecError,
    SteadyfitError,
    UnreachableError,
    WaitTimeoutError,
)
from steadyfit.client.errors import WorkError

if TYPE_CHECKING:
    from steadyfit.base.progress import Progress
    from steadyfit.client.answers import Answer, Answers
    from steadyfit.client.client import Client
    from steadyfit.estimators.classifier import PrivateClassifier
    from steadyfit.estimators.regressor import PrivateRegressor
    from steadyfit.experiment.results import Result
    from steadyfit.experiment.run import run
    from steadyfit.mechanisms.results import Privatization
    from steadyfit.releases.certificate import Certificate
    from steadyfit.releases.loading import load_release
    from steadyfit.spec.experiment import Spec
    from steadyfit.spec.files import load_spec
    from steadyfit.stability.results import CurvePoint, Stability

__version__ = version("steadyfit")
__all__ = [
    "Answer",
    "Answers",
    "Certificate",
    "Client",
    "CurvePoint",
    "DataError",
    "DivergedError",
    "DownloadError",
    "InputError",
    "PrivateClassifier",
    "PrivateRegressor",
    "Privatization",
    "Progress",
    "RefusedError",
    "ReplicaError",
    "Result",
    "Spec",
    "SpecError",
    "Stability",
    "SteadyfitError",
    "UnreachableError",
    "WaitTimeoutError",
    "WorkError",
    "load_release",
    "load_spec",
    "run",
]

# Imported on first use. The API must start without torch, and the client's commands without numpy and the spec too.
_MODULES = {
    "base.progress": ("Progress",),
    "client.answers": ("Answer", "Answers"),
    "client.client": ("Client",),
    "estimators.classifier": ("PrivateClassifier",),
    "estimators.regressor": ("PrivateRegressor",),
    "experiment.results": ("Result",),
    "experiment.run": ("run",),
    "mechanisms.results": ("Privatization",),
    "releases.certificate": ("Certificate",),
    "releases.loading": ("load_release",),
    "spec.experiment": ("Spec",),
    "spec.files": ("load_spec",),
    "stability.results": ("CurvePoint", "Stability"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"steadyfit.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
