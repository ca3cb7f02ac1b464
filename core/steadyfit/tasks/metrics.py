"""The metrics that models are judged by. This module loads no torch, so the API can list them."""

from collections.abc import Callable
from dataclasses import dataclass

from steadyfit.base.arrays import Array, Floats


@dataclass(frozen=True)
class Metric:
    """One number that says how good a model is on some rows."""

    name: str
    """Its key in results."""
    compute: Callable[[Floats, Array], float]
    """Takes one model's outputs [rows, outputs] and the targets [rows]."""


def _accuracy(logits: Floats, y: Array) -> float:
    """The share of rows whose class has the largest logit. A tie goes to the first class."""
    return float((logits.argmax(axis=1) == y).mean())


ACCURACY = Metric("accuracy", _accuracy)

CLASSIFICATION_METRICS = (ACCURACY,)
