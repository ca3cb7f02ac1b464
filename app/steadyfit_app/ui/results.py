"""The results table of a comparison or a sweep: what each row shows at the chosen level, and the links to others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self
from urllib.parse import urlencode

from steadyfit.spec.tables import TaskName
from steadyfit.stability.results import CurvePoint
from steadyfit.tasks.metrics import Metric, metrics_of
from steadyfit_app.charts.selection import Selection, shown_metric
from steadyfit_app.metric_columns import score_of
from steadyfit_app.privatizations.views import Privatization
from steadyfit_app.sweeps.levels import Level, LevelRequest, best_shape, finished_at, level_of, levels_of
from steadyfit_app.sweeps.views import Sweep
from steadyfit_store.jobs import ACTIVE
from steadyfit_store.tables import Status


class Row(NamedTuple):
    """All that the table reads of one experiment."""

    id: str
    name: str | None
    label: str
    values: dict[str, Any]
    status: Status
    warnings: Sequence[str]
    task: TaskName
    validation: tuple[str, int]
    """Its data set, and how many of the rows are for validation."""
    has_restarts: bool
    point: CurvePoint | None
    baseline: dict[str, float | None]
    """The baseline's test metrics."""
    privatizations: Sequence[Privatization]
    first: Privatization | None
    """That of the spec's first privacy entry."""

    @property
    def comparable(self) -> Sequence[Privatization]:
        """Its privatizations that are at a level, as a summed budget is not."""
        return () if self.has_restarts else self.privatizations


@dataclass(frozen=True)
class Results:
    """The rows of a comparison or a sweep, with the metric and the level that were requested."""

    title: str
    rows: Sequence[Row]
    sweep: Sweep | None
    requested_metric: Metric | None
    requested_level: LevelRequest

    @classmethod
    def of(cls, selection: Selection) -> Self:
        """Return the results of experiments that have been read whole."""
        rows = [
            Row(
                id=run.experiment.id,
                name=run.experiment.name,
                label=label,
                values=values,
                status=run.experiment.status,
                warnings=run.experiment.warnings,
                task=run.dataset.task,
                validation=(run.experiment.spec.data.dataset, run.experiment.spec.data.validation_size),
                has_restarts=run.experiment.spec.training.restarts is not None,
                point=run.experiment.summary,
                baseline={metric.name: run.baseline_score(metric).mean for metric in run.metrics},
                privatizations=run.privatizations,
                first=run.first,
            )
            for run, label, values in zip(selection.runs, selection.labels, selection.values, strict=True)
        ]
        return cls(selection.title, rows, selection.sweep, selection.requested_metric, selection.requested_level)

    @cached_property
    def metrics(self) -> list[Metric]:
        """The metrics of the rows' tasks, in the catalog's order."""
        return metrics_of(*{row.task for row in self.rows})

    @cached_property
    def metric(self) -> Metric:
        """The metric of the score columns and of the ranking."""
        return shown_metric(self.requested_metric, self.sweep, self.metrics)

    def metric_of(self, row: Row) -> Metric:
        """Return `metric` if the row's task has it, and otherwise that task's default."""
        return self.metric if self.metric.task == row.task else metrics_of(row.task)[0]

    @cached_property
    def comparable(self) -> list[Privatization]:
        """Every privatization that is at a level."""
        return [each for row in self.rows for each in row.comparable]

    @cached_property
    def levels(self) -> list[Level]:
        """The levels to choose from."""
        return levels_of(self.comparable)

    @cached_property
    def usual_level(self) -> Level | None:
        """The level of the specs' first privacy entries, if they all have the same."""
        firsts = {None if row.has_restarts else level_of(row.first) for row in self.rows if row.first}
        return firsts.pop() if len(firsts) == 1 else None

    @cached_property
    def _choice(self) -> tuple[Level | None, str | None]:
        return self.requested_level.among(self.comparable) if any(self.requested_level) else (self.usual_level, None)

    @property
    def level(self) -> Level | None:
        """The level that is shown. Without one, each row has its spec's first privacy entry."""
        return self._choice[0]

    @property
    def mistake(self) -> str | None:
        """Why the requested level is none of `levels`, with the remedy."""
        return self._choice[1]

    def privatized(self, row: Row) -> Privatization | None:
        """Return the finished privatization that the row shows."""
        if self.level or self.mistake:
            return best_shape(finished_at(row.comparable, self.level), self.metric_of(row))
        return row.first if row.first and row.first.status == "succeeded" else None

    @property
    def is_validated(self) -> bool:
        """Whether any experiment has validation rows."""
        return any(row.validation[1] for row in self.rows)

    @cached_property
    def sorted_on(self) -> Literal["validation", "test"] | None:
        """Which privatized score orders the table. None does unless the rows are at one level.

        A sweep is ranked on validation rows if it has any. A comparison uses them only if every experiment has some.
        """
        if self.level is None:
            return None
        has_rows = self.is_validated if self.sweep else all(row.validation[1] for row in self.rows)
        return "validation" if has_rows else "test"

    @property
    def best_first(self) -> Sequence[Row]:
        """The rows by their score of `sorted_on`. Equals keep their order, and those without one come last."""

        def gain(row: Row) -> float:
            score = score_of(self.privatized(row), self.metric)
            value = score.validation if self.sorted_on == "validation" else score.mean
            return -math.inf if value is None else self.metric.gain(value)

        return sorted(self.rows, key=gain, reverse=True) if self.sorted_on else self.rows

    @property
    def is_active(self) -> bool:
        """Whether any training or privatization is queued or running."""
        statuses = [row.status for row in self.rows] + [each.status for row in self.rows for each in row.privatizations]
        return any(status in ACTIVE for status in statuses)

    @property
    def choice(self) -> list[tuple[str, str]]:
        """The query parameters that show these results again, in a report or a chart."""
        metric = [("metric", self.metric.name)] if self.requested_metric else []
        return metric + (self.level or self.requested_level).parameters

    def by_metric(self, metric: Metric) -> str:
        """Return the address of this page by another metric."""
        return replace(self, requested_metric=metric)._address()

    def at_level(self, level: Level | None) -> str:
        """Return the address of this page at another level, or with none requested."""
        return replace(self, requested_level=LevelRequest(*level or ()))._address()

    def _address(self) -> str:
        path = f"/ui/sweeps/{self.sweep.id}" if self.sweep else "/ui/compare"
        ids = [] if self.sweep else [("experiment", row.id) for row in self.rows]
        metric = [("metric", self.requested_metric.name)] if self.requested_metric else []
        return f"{path}?{urlencode(ids + metric + self.requested_level.parameters)}".removesuffix("?")


def as_shown(selection: Selection) -> tuple[Selection, Results]:
    """Return the selection at the level of its results table, so that charts and guarantees agree with that."""
    results = Results.of(selection)
    is_at_the_usual_level = results.level and not (selection.level or selection.is_single)
    return selection.at(results.level) if is_at_the_usual_level else selection, results
