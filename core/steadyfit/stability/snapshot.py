"""Snapshots of replicas at the end of an epoch, and the curve point that is measured from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy

from steadyfit.base.arrays import Floats, strip_prefix
from steadyfit.spec.training import Training
from steadyfit.stability.deviation import measure_stability
from steadyfit.stability.results import CurvePoint
from steadyfit.tasks.metrics import ACCURACY
from steadyfit.tasks.scores import Scores


@dataclass(frozen=True)
class Snapshot:
    """A run of r replicas at the end of an epoch. At epoch 0 all are one model, so only replica 0 is scored."""

    weights: Floats
    """Their parameters [r, m]."""
    losses: Floats
    """The mean training loss of each that has any rows."""
    scores: Scores

    def to_bytes(self) -> bytes:
        """The snapshot as safetensors, in which a shard hands it on."""
        arrays = {"weights": self.weights, "losses": self.losses}
        for split, metrics in vars(self.scores).items():
            arrays |= {f"{split}.{name}": values for name, values in metrics.items()}
        return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Read what `to_bytes` wrote. In a stored snapshot, an array with a split's bare name holds accuracies."""
        arrays = safetensors.numpy.load(content)
        test, validation = (
            {ACCURACY.name: arrays[split]} if len(arrays.get(split, ())) else strip_prefix(f"{split}.", arrays)
            for split in ("test", "validation")
        )
        return cls(arrays["weights"], arrays["losses"], Scores(test, validation))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """One snapshot from those of consecutive runs of replicas."""
        weights, losses = np.concatenate([p.weights for p in parts]), np.concatenate([p.losses for p in parts])
        return cls(weights, losses, Scores.join([part.scores for part in parts]))


def measure(
    training: Training, epoch: int, snapshot: Snapshot, earlier_deviation: float
) -> tuple[CurvePoint, list[float]]:
    """The curve point and the eigenvalues of a snapshot of all replicas.

    `earlier_deviation` is the sum of the deviations at the ends of the rounds before this one.
    """
    stability, scores = measure_stability(snapshot.weights), snapshot.scores
    point = CurvePoint(
        epoch=epoch,
        **stability.model_dump(exclude={"eigenvalues"}),
        **scores.accuracy_fields,
        train_loss=float(np.mean(snapshot.losses)),
        round=training.round_of(epoch),
        total_deviation=earlier_deviation + stability.deviation,
    )
    if point.accuracy is None:  # the task's own metrics are the curve
        point = point.model_copy(update=scores.metric_fields)
    return point, stability.eigenvalues
