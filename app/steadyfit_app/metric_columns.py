"""Read metrics out of results, singly or as flat columns such as `metrics.auc`, and the `metric` parameter."""

from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

from fastapi import Depends, Query

from steadyfit.base.errors import FieldError
from steadyfit.base.messages import did_you_mean
from steadyfit.tasks.metrics import ACCURACY, METRICS, Metric
from steadyfit_app.problems import Refusal

OF_A_CURVE = ("metrics", "validation_metrics")
_METRIC = "A metric's name, as under `metrics` in the results."


async def _asked_metric(
    metric: Annotated[str | None, Query(description=_METRIC, json_schema_extra={"enum": [*METRICS]})] = None,
) -> Metric | None:
    if metric is not None and metric not in METRICS:
        detail = f"There is no metric {metric!r}.{did_you_mean(metric, METRICS)} Choose one of {', '.join(METRICS)}."
        raise Refusal(422, "invalid_request", detail, [FieldError(("query", "metric"), detail)])
    return None if metric is None else METRICS[metric]


AskedMetric = Annotated[Metric | None, Depends(_asked_metric)]


def metrics_in(results: Iterable[object]) -> list[Metric]:
    """The metrics that any of these curve points or privatizations has."""
    names = {name for result in results for name in getattr(result, "metrics", None) or ()}
    return [metric for name, metric in METRICS.items() if name in names]


def metric_columns(fields: Sequence[str], metrics: Sequence[Metric], prefix: str = "") -> list[str]:
    """A column for each metric in each of a result's `fields`."""
    return [f"{prefix}{field}.{metric.name}" for field in fields for metric in metrics]


def metric_cells(
    result: object, fields: Sequence[str], metrics: Sequence[Metric], prefix: str = ""
) -> dict[str, float | None]:
    """The values of those columns in a result, which may be None."""
    values = ((getattr(result, field, None) or {}).get(metric.name) for field in fields for metric in metrics)
    return dict(zip(metric_columns(fields, metrics, prefix), values, strict=True))


class Score(NamedTuple):
    """A metric's mean and standard deviation on the test rows, and its mean on the validation rows, where known."""

    mean: float | None
    std: float | None
    validation: float | None


def score_of(result: object, metric: Metric) -> Score:
    """Return the metric of a curve point, a privatization, a DP comparison or a release, or of None.

    Accuracy comes from its own fields, which are filled in even where `metrics` is null.
    """
    if metric is ACCURACY:
        return Score(*(getattr(result, name, None) for name in ("accuracy", "accuracy_std", "validation_accuracy")))
    names = ("metrics", "metrics_std", "validation_metrics")
    return Score(*((getattr(result, name, None) or {}).get(metric.name) for name in names))
