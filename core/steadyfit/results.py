"""What an experiment reports. The field docstrings are also the HTTP API's descriptions."""

from collections.abc import Callable, Sequence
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
    """Mean cross-entropy of a replica on its own subset, without augmentation or weight decay, averaged over
    replicas. For `least_squares`, half the squared error."""
    round: int = 0
    """How many times the replicas have been reset to one model: 0 in plain training."""
    total_deviation: float
    """`deviation`, plus the deviation at the end of each earlier round."""


def round_deviations(curve: Sequence[CurvePoint]) -> list[float]:
    """The deviation at each round's last point."""
    return list({point.round: point.deviation for point in curve}.values())


class Stability(Record):
    """How far one vector for each replica lies from their mean."""

    deviation: float
    """Mean Euclidean distance from a replica's vector to the mean of all."""
    percent_deviation: float
    """100 × deviation / mean_norm, or 0 when every vector is 0."""
    mean_norm: float
    """Mean Euclidean norm of a replica's vector."""
    sqrt_eigenvalue_sum: float
    """Sum of the square roots of the eigenvalues."""
    eigenvalues: list[float]
    """Of the vectors' covariance: one fewer than there are replicas, descending."""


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


Stage = Literal[
    "waiting", "downloading", "decoding", "transforming", "pretraining", "training", "privatizing", "finished"
]


class Progress(Record):
    """How far the current stage has come."""

    stage: Stage
    """What is being done, or was being done when the work stopped."""
    done: int
    """Units finished: bytes when downloading, images when decoding, rows of one split when transforming, privacy
    entries when privatizing, and otherwise epochs."""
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
    """One for each entry of the spec's `privacy`, in order; or one for the noise of its restarts."""
    round_deviations: list[float]
    """The deviation at the end of each round. Without restarts there is one round."""
    input_stability: Stability
    """The same measures for the transformed data itself: a subset's vector is its class means."""
    warnings: list[str]
    """Reasons to doubt the recipe, such as unstable training."""
