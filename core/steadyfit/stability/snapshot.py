"""One point of an experiment's curve, from snapshots of its replicas."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy

from steadyfit.base.arrays import Floats
from steadyfit.spec.training import Training
from steadyfit.stability.deviation import measure_stability
from steadyfit.stability.results import CurvePoint


@dataclass(frozen=True)
class Snapshot:
    """A run of r replicas at the end of an epoch. At epoch 0 all are one model, so only replica 0 is scored."""

    weights: Floats
    """[r, m]"""
    losses: Floats
    """The mean loss of each that has any rows."""
    test: Floats
    validation: Floats
    """Empty if there are no such rows."""

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in vars(self).items()})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(**safetensors.numpy.load(content))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])})


def measure(
    training: Training, epoch: int, of_all: Snapshot, earlier_deviation: float
) -> tuple[CurvePoint, list[float]]:
    """The point, and the eigenvalues. `earlier_deviation` is the sum over the rounds before this one."""
    stability, test, validation = measure_stability(of_all.weights), of_all.test.tolist(), of_all.validation.tolist()
    point = CurvePoint(
        epoch=epoch,
        **stability.model_dump(exclude={"eigenvalues"}),
        accuracy=statistics.fmean(test),
        accuracy_std=statistics.pstdev(test),
        validation_accuracy=statistics.fmean(validation) if validation else None,
        train_loss=float(np.mean(of_all.losses)),
        round=training.round_of(epoch),
        total_deviation=earlier_deviation + stability.deviation,
    )
    return point, stability.eigenvalues
