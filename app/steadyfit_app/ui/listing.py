"""The list of experiments as its address describes it: its columns, and where its links lead."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from sqlalchemy import select
from sqlalchemy.orm import Session

from steadyfit.base.messages import epsilon_text
from steadyfit.spec.applied import applied_fields
from steadyfit.tasks.metrics import ACCURACY, METRICS, Metric, metrics_of
from steadyfit_app.charts.labels import value_text, values_text
from steadyfit_app.experiments.views import Experiment
from steadyfit_app.metric_columns import metrics_in
from steadyfit_app.sweeps.levels import Level, LevelRequest, in_level_order, level_of
from steadyfit_store.fields import is_at_most_one
from steadyfit_store.filters import Filter, SearchError, find_field, parse_filter
from steadyfit_store.tables import SweepPointRow, SweepRow

_FIRST_COLUMNS = {"name": "Name", "status": "Status", "data.dataset": "Data set", "model.kind": "Model"}
# Shown in another column, the same in every row that is found, or no part of an experiment as it is listed.
_WITHOUT_A_COLUMN = ("tags", "notes", "sweep_id", "input_stability.")


@dataclass(frozen=True)
class Listing:
    """The filters, the sort order and the level in the list's address, with what the template derives from them."""

    filters: Sequence[str]
    sort: str
    experiments: Sequence[Experiment]
    """Those on this page."""
    requested_level: LevelRequest
    level: Level | None
    """The level of every experiment's `privatized`, if one was requested and any experiment has it."""
    own_levels: dict[str, list[Level]]
    """For each experiment on this page, by its id, the levels at which it has a result."""

    @property
    def is_at_a_level(self) -> bool:
        """Whether the address names a level."""
        return any(self.requested_level)

    @property
    def filters_first_entries(self) -> bool:
        """Whether it is filtered on `privatized` while that is each spec's first privacy entry."""
        fields = (parse_filter(text).field.name for text in self.filters)
        return not self.is_at_a_level and any(field.startswith("privatized.") for field in fields)

    @cached_property
    def levels(self) -> list[Level]:
        """The levels to choose from: those of the experiments on this page, and the chosen one."""
        offered = [level for own in self.own_levels.values() for level in own]
        return in_level_order([*offered, *filter(None, [self.level])])

    def other_levels(self, experiment: Experiment) -> int:
        """Return at how many levels the experiment has a result that its row does not show."""
        shown = experiment.privatized and level_of(experiment.privatized)
        return sum(level != shown for level in self.own_levels[experiment.id])

    def at_level(self, level: Level | None) -> str:
        """Return the address of this list at another level, or with each experiment's first privacy entry."""
        return replace(self, requested_level=LevelRequest(*level or ())).link()

    @property
    def orders_unlike_guarantees(self) -> bool:
        """Whether the page is sorted by the privatized scores of results that are not all at one level."""
        is_by_score = self.sort.removeprefix("-").startswith("privatized.") and metric_in(self.sort) is not None
        shown = [(each.privatized, each.spec.training.restarts) for each in self.experiments]
        return is_by_score and len({(level_of(result), not restarts) for result, restarts in shown if result}) > 1

    @cached_property
    def is_validated(self) -> bool:
        """Whether any experiment on this page has validation rows."""
        return any(each.spec.data.validation_size for each in self.experiments)

    def beyond_one(self) -> Iterator[tuple[str, Filter, str | None]]:
        """Yield each filter that compares a fraction with more than 1: its text, itself, and the same in percent."""
        for text in self.filters:
            filter = parse_filter(text)
            if is_at_most_one(filter.field) and isinstance(filter.value, int | float) and filter.value > 1:
                meant = f"{filter.field.name}{filter.operator}{value_text(filter.value)}%"
                yield text, filter, meant if filter.value <= 100 else None

    def with_filter(self, old: str, new: str) -> str:
        """Return the address of this list with one filter in place of another."""
        return self.link([new if text == old else text for text in self.filters])

    @cached_property
    def metrics(self) -> list[Metric]:
        """The metrics of the tasks on this page, in the catalog's order."""
        tasks = {_default_metric(each).task for each in self.experiments if each.summary} or {ACCURACY.task}
        return [metric for metric in METRICS.values() if metric.task in tasks]

    @cached_property
    def metric(self) -> Metric:
        """The metric of the score columns: the one that the list is sorted on, or else the first of `metrics`."""
        return metric_in(self.sort) or self.metrics[0]

    def metric_of(self, experiment: Experiment) -> Metric:
        """Return `metric` if the experiment's task has it, and otherwise that task's default."""
        default = _default_metric(experiment)
        return self.metric if self.metric.task == default.task else default

    def best_first(self, metric: Metric) -> str:
        """Return the address of this list with the best privatized score first: on validation rows, if it has any."""
        field = _score_field("privatized", metric, "validation_" if self.is_validated else "")
        return self.link(sort=field if metric.is_loss else f"-{field}")

    @property
    def columns(self) -> dict[str, str]:
        """The columns' headings by field. A field that is filtered or sorted on gets a column too."""
        searched = []
        with suppress(SearchError):
            searched += [parse_filter(text).field.name for text in self.filters]
            searched += [find_field(self.sort.removeprefix("-"), "sort").name] if self.sort else []
        metric = self.metric
        last = {
            "summary.percent_deviation": "Percent deviation",
            _score_field("summary", metric): f"Test {metric.label}",
            _score_field("privatized", metric): f"Privatized test {metric.label}",
            f"baseline_metrics.{metric.name}": "Baseline",
            **self._privacy_column,
            "created_at": "Created",
        }
        usual = _FIRST_COLUMNS | last
        more = {field: field for field in searched if field not in usual and not field.startswith(_WITHOUT_A_COLUMN)}
        if (validated := _score_field("privatized", metric, "validation_")) in more:
            more[validated] = f"Privatized validation {metric.label}"
        return _FIRST_COLUMNS | more | last

    @property
    def _privacy_column(self) -> dict[str, str]:
        """The field and the heading of the column that says how private each row is."""
        have_epsilon = {each.privatized.epsilon is not None for each in self.experiments if each.privatized}
        if have_epsilon == {True}:
            return {"privatized.epsilon": "ε"}
        return {"privatized.budget": "Budget (nats), or ε" if True in have_epsilon else "Budget (nats)"}

    def link(self, filters: Sequence[str] | None = None, sort: str | None = None, cursor: str | None = None) -> str:
        """Return the address of this list with the given parts changed; its first page, unless there is a cursor."""
        pairs = [("filter", text) for text in (self.filters if filters is None else filters)]
        pairs += self.requested_level.parameters
        rest = {"sort": self.sort if sort is None else sort, "cursor": cursor}
        query = urlencode(pairs + [(name, value) for name, value in rest.items() if value])
        return f"/ui?{query}" if query else "/ui"

    @property
    def statuses(self) -> list[str]:
        """The statuses that the list is filtered on."""
        return [text.removeprefix("status=") for text in self.filters if text.startswith("status=")]

    def with_status(self, status: str | None) -> str:
        """Return the address of this list filtered on `status` alone of the statuses, or on none."""
        kept = [text for text in self.filters if not text.startswith("status=")]
        return self.link([*kept, f"status={status}"] if status else kept)

    def order(self, field: str) -> str | None:
        """Return `ascending` or `descending` if the list is sorted on this field, and otherwise None."""
        return {field: "ascending", f"-{field}": "descending"}.get(self.sort.replace("spec.", "") or "-created_at")

    def sorted_by(self, field: str) -> str:
        """Return the address that a click on a heading leads to.

        It reverses the order if the list is sorted on that field. Otherwise a metric has its best value first, times
        fall, and the rest rise.
        """
        order, metric = self.order(field), metric_in(field)
        falls_at_first = not metric.is_loss if metric else field == "created_at"
        is_falling = order == "ascending" if order else falls_at_first
        return self.link(sort=f"-{field}" if is_falling else field)

    @staticmethod
    def cell(experiment: Experiment, field: str) -> str:
        """Return the text of an experiment's cell in the column of `field`."""
        shown = experiment.model_dump(mode="json")
        found = _values_at(applied_fields(shown["spec"]) | shown, field.split("."))
        if metric := metric_in(field):
            return ", ".join(map(metric.text, found)) or "–"
        if field == "privatized.epsilon":
            return ", ".join(map(epsilon_text, found)) or "–"
        is_measured = field.startswith(("summary.", "privatized."))
        return ", ".join(f"{v:.4g}" if is_measured and isinstance(v, float) else value_text(v) for v in found) or "–"


def varied_values(session: Session, experiments: Sequence[Experiment]) -> dict[str, str]:
    """Return, by id, the grid values of those experiments that belong to a sweep, and so often share a name."""
    query = select(SweepPointRow.experiment_id, SweepRow.columns, SweepPointRow.values).join(SweepRow)
    rows = session.execute(query.where(SweepPointRow.experiment_id.in_([each.id for each in experiments])))
    return {id: values_text(dict(zip(columns, values, strict=True))) for id, columns, values in rows}


def _default_metric(experiment: Experiment) -> Metric:
    """Return the first metric of the experiment's task. Only a classifier's curve point can be without `metrics`."""
    return metrics_of(next(iter(metrics_in([experiment.summary])), ACCURACY).task)[0]


def metric_in(field: str) -> Metric | None:
    """Return the metric whose mean a field holds, as `summary.metrics.auc` and `privatized.accuracy` do."""
    section, _, name = field.rpartition(".")
    if section.endswith("metrics"):
        return METRICS.get(name)
    return ACCURACY if name in ("accuracy", "validation_accuracy") else None


def _score_field(result: str, metric: Metric, rows: str = "") -> str:
    """Return the field of a result's test score, or with `validation_` for `rows`, of its validation score.

    Accuracy has its own, which is there even without `metrics`.
    """
    return f"{result}.{rows}accuracy" if metric is ACCURACY else f"{result}.{rows}metrics.{metric.name}"


def _values_at(value: Any, path: Sequence[str]) -> Iterator[Any]:
    """Yield the values at a path. A field in a list has one for each member."""
    if isinstance(value, list):
        for member in value:
            yield from _values_at(member, path)
    elif path and isinstance(value, dict):
        yield from _values_at(value.get(path[0]), path[1:])
    elif not path and value is not None:
        yield value
