"""The metrics of several models on test and validation rows, and the fields in which results report them."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Self, TypedDict

import numpy as np
from pydantic import AfterValidator, WithJsonSchema

from steadyfit.base.arrays import Array, Floats
from steadyfit.tasks.metrics import ACCURACY, METRICS, Metric
from steadyfit.tasks.predictions import Predictions


def _in_the_catalogs_order(values: dict[str, float | None]) -> dict[str, float | None]:
    """Postgres stores an object's keys in an order of its own, and clients take theirs for the order of columns."""
    return {name: values[name] for name in METRICS if name in values} | values


# The schema names each metric, which is how filters and Swagger UI learn of it.
_PROPERTIES = {name: {"anyOf": [{"type": "number"}, {"type": "null"}]} for name in METRICS}
MetricValues = Annotated[
    dict[str, float | None],
    AfterValidator(_in_the_catalogs_order),
    WithJsonSchema({"type": "object", "properties": _PROPERTIES}),
]

# Kept beside the metrics and never reported: the class that a model predicts for every row, or else -1.
SOLE_CLASS = "sole class"


class AccuracyFields(TypedDict):
    """The fields that report accuracy. They are None in regression."""

    accuracy: float | None
    accuracy_std: float | None
    validation_accuracy: float | None


class MetricFields(TypedDict):
    """The fields that report all of a task's metrics."""

    metrics: MetricValues
    metrics_std: MetricValues
    validation_metrics: MetricValues | None


@dataclass(frozen=True)
class Scores:
    """By a metric's name, its value [n] for each of n models. `validation` is empty if there are no such rows."""

    test: dict[str, Floats]
    validation: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The scores of all these models, in order."""
        return cls(_joined([part.test for part in parts]), _joined([part.validation for part in parts]))

    @cached_property
    def accuracy_fields(self) -> AccuracyFields:
        """The mean and standard deviation of the models' accuracies."""
        test, validation = self.test.get(ACCURACY.name), self.validation.get(ACCURACY.name)
        return AccuracyFields(
            accuracy=_over_models(statistics.fmean, test),
            accuracy_std=_over_models(statistics.pstdev, test),
            validation_accuracy=_over_models(statistics.fmean, validation),
        )

    @cached_property
    def metric_fields(self) -> MetricFields:
        """The mean and standard deviation of each metric. One that is not defined for every model is None."""

        def each(summary: Callable[[list[float]], float], scores: dict[str, Floats]) -> MetricValues:
            return {name: _over_models(summary, scores[name]) for name in METRICS if name in scores}

        return MetricFields(
            metrics=each(statistics.fmean, self.test),
            metrics_std=each(statistics.pstdev, self.test),
            validation_metrics=each(statistics.fmean, self.validation) or None,
        )


def score(models: Iterable[Predictions], y: Array, metrics: Sequence[Metric]) -> dict[str, Floats]:
    """Each metric's value for each model's predictions of the targets `y`, and each classifier's `SOLE_CLASS`."""
    values: dict[str, list[float]] = {}
    with np.errstate(over="ignore", invalid="ignore"):  # noise can overflow a network
        for predicted in models:
            for metric in metrics:
                values.setdefault(metric.name, []).append(metric.compute(predicted, y))
            if predicted.probabilities is not None:
                first = predicted.values[0]
                values.setdefault(SOLE_CLASS, []).append(first if (predicted.values == first).all() else -1)
    return {name: np.array(each, dtype=np.float64) for name, each in values.items()}


def _over_models(summary: Callable[[list[float]], float], values: Floats | None) -> float | None:
    return summary(values.tolist()) if values is not None and np.isfinite(values).all() else None


def _joined(parts: Sequence[dict[str, Floats]]) -> dict[str, Floats]:
    """A part with no models has no metrics. Of the others, only the metrics that all have are kept."""
    parts = [part for part in parts if part]
    shared = [name for name in parts[0] if all(name in part for part in parts)] if parts else []
    return {name: np.concatenate([part[name] for part in parts]) for name in shared}
