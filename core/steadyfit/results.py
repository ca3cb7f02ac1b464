"""What an experiment reports. The field docstrings are also the HTTP API's descriptions."""

from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, ConfigDict

from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Protects, Shape


class Record(BaseModel):
    """An immutable value that is always strict JSON."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class CurvePoint(Record):
    """The replicas' stability and accuracy at the end of one epoch."""

    epoch: int
    """Epochs trained so far; 0 is the shared start."""
    deviation: float
    """Mean Euclidean distance from a replica's parameters to the replicas' mean."""
    percent_deviation: float
    """100 × deviation / mean_norm, or 0 when every parameter is 0."""
    mean_norm: float
    """Mean Euclidean norm of a replica's parameters."""
    sqrt_eigenvalue_sum: float
    """Sum of the square roots of the eigenvalues of the replicas' covariance."""
    accuracy: float
    """Fraction of test rows classified correctly, averaged over the replicas."""
    accuracy_std: float
    """Standard deviation of test accuracy across the replicas."""
    validation_accuracy: float | None
    """Mean accuracy on the validation rows; null when there are none."""
    train_loss: float
    """Mean cross-entropy of a replica on its own subset, without weight decay, averaged over replicas."""
    round: int = 0
    """How many times the replicas have been reset to one model: 0 in plain training."""


class Privatization(Record):
    """The accuracy that is left once noise has been added, and what that noise protects."""

    protects: Protects
    shape: Shape
    budget: float
    draws: int
    accuracy: float
    accuracy_std: float
    validation_accuracy: float | None
    clean_accuracy: float
    noise_norm: float
    membership_bound: float | None
    guarantee: str


Stage = Literal["waiting", "downloading", "transforming", "training", "privatizing", "finished"]


class Progress(Record):
    """How far the current stage has come."""

    stage: Stage
    """What is being done, or was being done when the work stopped."""
    done: int
    """Units finished: bytes when downloading, rows when transforming, privacy entries when
    privatizing, and otherwise epochs."""
    total: int
    """Units in the whole stage; 0 if unknown."""


OnProgress = Callable[[Progress], None]


class Environment(Record):
    """Where the replicas were trained. Results agree between environments only up to rounding."""

    device: str
    """`cpu` or `cuda`."""
    threads: int
    """CPU threads that torch used."""
    versions: dict[str, str]
    """The version of each library that the numbers depend on."""


class Result(Record):
    """Everything that `steadyfit.run` measured."""

    spec: Spec
    """The spec as it ran, with every default filled in."""
    summary: CurvePoint
    """The last curve point."""
    curves: list[CurvePoint]
    """One point for each measured epoch."""
    eigenvalues: list[float]
    """The spectrum of the replicas' covariance at the last epoch, descending."""
    privatizations: list[Privatization]
    """One for each entry of the spec's `privacy`, in order."""
    warnings: list[str]
    """Reasons to doubt the recipe, such as unstable training."""
