"""The metrics of several models, on test and validation rows."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypedDict

import numpy as np

from steadyfit.base.arrays import Floats
from steadyfit.tasks.metrics import ACCURACY


class ScoreFields(TypedDict):
    """The fields in which curve points, privatizations and baselines report their models' scores."""

    accuracy: float
    accuracy_std: float
    validation_accuracy: float | None


@dataclass(frozen=True)
class Scores:
    """By a metric's name, its value [n] for each of n models. `validation` is empty if there are no such rows."""

    test: dict[str, Floats]
    validation: dict[str, Floats]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The scores of all these models, in order."""
        return cls(_joined([part.test for part in parts]), _joined([part.validation for part in parts]))

    def fields(self) -> ScoreFields:
        """The means over the models, as results report them."""
        test, validation = self.test[ACCURACY.name].tolist(), self.validation.get(ACCURACY.name)
        return ScoreFields(
            accuracy=statistics.fmean(test),
            accuracy_std=statistics.pstdev(test),
            validation_accuracy=None if validation is None else statistics.fmean(validation),
        )


def _joined(parts: Sequence[dict[str, Floats]]) -> dict[str, Floats]:
    """A part with no models has no metrics. Of the others, only the metrics that all have are kept."""
    parts = [part for part in parts if part]
    shared = [name for name in parts[0] if all(name in part for part in parts)] if parts else []
    return {name: np.concatenate([part[name] for part in parts]) for name in shared}
