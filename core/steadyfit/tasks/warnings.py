"""Plain warnings about scores that could be mistaken for those of a useful model."""

from collections.abc import Iterator, Sequence

import numpy as np

from steadyfit.base.messages import listed
from steadyfit.tasks.metrics import BASELINE_WORDS, METRICS
from steadyfit.tasks.scores import SOLE_CLASS, MetricValues, Scores
from steadyfit.tasks.task import Task

# Scores that are this close, as a share of the baseline's, differ by rounding alone.
_ROUNDING = 1e-9


def score_warnings(models: str, scores: Scores, baseline: Scores, task: Task, labels: Sequence[str]) -> list[str]:
    """What a reader must know about these scores. `models` names them in the plural, as in "replicas"."""
    ours, theirs = scores.metric_fields, baseline.metric_fields
    return [
        *_no_better(models, ours["metrics"], theirs["metrics"], task),
        *_one_class(models, scores, labels),
        *_undefined(models, "test", ours["metrics"], theirs["metrics"], task),
        *_undefined(models, "validation", ours["validation_metrics"] or {}, theirs["validation_metrics"] or {}, task),
    ]


def _no_better(models: str, ours: MetricValues, baseline: MetricValues, task: Task) -> Iterator[str]:
    worse = []
    for name, value in ours.items():
        metric, floor = METRICS[name], baseline[name]
        if value is not None and floor is not None and metric.gain(value - floor) <= _ROUNDING * abs(floor):
            worse.append(f"{metric.label} ({metric.text(value)} against {metric.text(floor)})")
    if worse:
        yield f"On the test rows the {models} are no better than {BASELINE_WORDS[task.name]}, by {_and(worse)}."


def _one_class(models: str, scores: Scores, labels: Sequence[str]) -> Iterator[str]:
    sole = scores.test.get(SOLE_CLASS, np.array([]))
    if count := int((sole >= 0).sum()):
        names = [repr(labels[int(number)]) for number in np.unique(sole[sole >= 0])]
        who = f"The {models} predict" if count == len(sole) else f"{count} of the {len(sole)} {models} predict"
        yield f"{who}{'s' * (count == 1 < len(sole))} one class for every test row: {listed(names, 3)}."


def _undefined(models: str, split: str, ours: MetricValues, baseline: MetricValues, task: Task) -> Iterator[str]:
    """A metric that the baseline lacks too is not defined on these rows. Any other was lost to an overflow."""
    missing = [name for name, value in ours.items() if value is None]
    if names := [METRICS[name].label for name in missing if baseline[name] is None]:
        yield f"{_and(names)} cannot be computed, since {task.no_variety_words.format(split)}. Use more {split} rows."
    if names := [METRICS[name].label for name in missing if baseline[name] is not None]:
        yield f"The outputs of the {models} overflow on the {split} rows, so they have no {_and(names)}."


def _and(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
