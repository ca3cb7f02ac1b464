"""What a chart, a page or a report is about: one experiment, several, or a sweep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

from fastapi import Depends, Query
from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from steadyfit.base.errors import FieldError
from steadyfit.spec.grid import MAX_EXPERIMENTS
from steadyfit.tasks.metrics import METRICS, Metric, metrics_of
from steadyfit_app.charts.labels import differing_fields, experiment_labels, in_order, name_of, value_labels
from steadyfit_app.charts.runs import Run, read_diagnostics, read_runs
from steadyfit_app.charts.scores import drawn
from steadyfit_app.experiments.views import find_experiment, show_experiments
from steadyfit_app.metric_columns import AskedMetric
from steadyfit_app.problems import Refusal
from steadyfit_app.sweeps.levels import AskedLevel, Level, LevelRequest, best_shape, finished_at
from steadyfit_app.sweeps.views import Sweep, SweepExperiment, find_sweep, show_sweep
from steadyfit_app.work import could_be_id
from steadyfit_store.database import Database
from steadyfit_store.sweeps import experiment_ids
from steadyfit_store.tables import ExperimentRow

_EXPERIMENT = "An experiment's `id`. Repeat it to compare several."
_SWEEP = "A sweep's `id`, in place of `experiment`."


@dataclass(frozen=True)
class Selection:
    """The experiments that a chart or a page shows, with all that has been measured of them."""

    title: str
    runs: Sequence[Run]
    labels: Sequence[str]
    """One for each run, and no two alike."""
    values: Sequence[dict[str, Any]]
    """For each run, what varies between them: a sweep's columns, or else the fields in which the specs differ."""
    sweep: Sweep | None = None
    requested_metric: Metric | None = None
    requested_level: LevelRequest = LevelRequest()  # noqa: RUF009
    level: Level | None = None
    """The level of every run's `privatized`. Without one, that is of each spec's first privacy entry."""
    mistake: str | None = None
    """Why the requested level is not one of theirs, with the remedy. No run then has a `privatized`."""

    def at(self, level: Level | None) -> Self:
        """Return the selection with each run's privatization at this level, or with none."""
        shown = (best_shape(finished_at(run.comparable, level), self.metric_of(run)) for run in self.runs)
        runs = [replace(run, privatized=each) for run, each in zip(self.runs, shown, strict=True)]
        return replace(self, runs=runs, level=level)

    @property
    def metrics(self) -> list[Metric]:
        """The metrics of the runs' tasks, in the catalog's order."""
        return metrics_of(*{run.dataset.task for run in self.runs})

    @cached_property
    def metric(self) -> Metric:
        """The metric to show: the one that was requested, or else the sweep's own, or else the first of `metrics`."""
        return shown_metric(self.requested_metric, self.sweep, self.metrics)

    def metric_of(self, run: Run) -> Metric:
        """Return `metric` if the run's task has it, and otherwise that task's default."""
        return self.metric if self.metric.task == run.dataset.task else run.metrics[0]

    @property
    def baselines(self) -> list[float]:
        """The distinct values of `metric` that the runs' baselines have on the test rows, as a chart draws them."""
        values = {drawn(run.baseline_score(self.metric).mean, self.metric) for run in self.runs}
        return sorted(value for value in values if value is not None)

    @property
    def is_by_epsilon(self) -> bool:
        """Whether it has privatizations, and all of them are differentially private, so that ε can order them."""
        return {each.epsilon is not None for run in self.runs for each in run.privatizations} == {True}

    def why_no_scores(self) -> str:
        """Return why no finished result has `metric`, with the remedy."""
        if self.metric not in self.metrics:
            return f"{self.metric.name} is for {self.metric.task}. Choose {', '.join(m.name for m in self.metrics)}."
        return f"No result has {self.metric.label}: it could not be computed, or an earlier version stored them."

    @property
    def columns(self) -> list[str]:
        """The names of the fields in `values`."""
        return list(self.values[0])

    @property
    def is_single(self) -> bool:
        """Whether it is one experiment, and not a sweep of one."""
        return self.sweep is None and len(self.runs) == 1

    @property
    def query(self) -> list[tuple[str, str]]:
        """The query parameters that select these experiments again."""
        return [("sweep", self.sweep.id)] if self.sweep else [("experiment", run.experiment.id) for run in self.runs]


@dataclass(frozen=True)
class SelectionRequest:
    """Either some experiments' ids, each once, or a sweep's, and the metric and the level to show them by."""

    experiments: tuple[str, ...] = ()
    sweep: str | None = None
    metric: str | None = None
    """By name, since a request is copied to subprocesses, and a metric must be the catalog's own."""
    level: LevelRequest = LevelRequest()  # noqa: RUF009


async def _selection_request(
    metric: AskedMetric,
    level: AskedLevel,
    experiment: Annotated[list[str], Query(max_length=MAX_EXPERIMENTS, description=_EXPERIMENT)] = [],  # noqa: B006
    sweep: Annotated[str | None, Query(description=_SWEEP)] = None,
) -> SelectionRequest:
    """Read a request's query, which must name either experiments or a sweep."""
    if bool(experiment) == (sweep is not None):
        detail = "Name either experiments, as in ?experiment=ID&experiment=ID, or one sweep, as in ?sweep=ID."
        raise Refusal(422, "invalid_request", detail, [FieldError(("query", "experiment"), detail)])
    return SelectionRequest((*dict.fromkeys(experiment),), sweep, metric.name if metric else None, level)


TheSelectionRequest = Annotated[SelectionRequest, Depends(_selection_request)]


def count_experiments(database: Database, request: SelectionRequest) -> int:
    """Return how many experiments are requested, or refuse with a 404 that names what is not there."""
    with database.reading() as session:
        if request.sweep is not None:
            return len(session.scalars(experiment_ids(find_sweep(session, request.sweep).id)).all())
        query = select(ExperimentRow.id).where(ExperimentRow.id.in_([*filter(could_be_id, request.experiments)]))
        for missing in set(request.experiments).difference(session.scalars(query)):
            find_experiment(session, missing)
        return len(request.experiments)


def read_selection(database: Database, request: SelectionRequest) -> Selection:
    """Read the requested experiments in one transaction."""
    with database.reading() as session:
        ids, sweep = request.experiments, request.sweep
        selection = _of_experiments(session, ids) if sweep is None else _of_sweep(session, sweep)
        metric, is_at_a_level = METRICS[request.metric] if request.metric else None, any(request.level)
        selection = replace(selection, requested_metric=metric, requested_level=request.level)
        if is_at_a_level:
            level, mistake = request.level.among([each for run in selection.runs for each in run.comparable])
            selection = replace(selection.at(level), mistake=mistake)
        read_diagnostics(session, selection.runs, is_at_a_level=is_at_a_level)
    return selection


def shown_metric(requested: Metric | None, sweep: Sweep | None, offered: Sequence[Metric]) -> Metric:
    """Return the metric that was requested, or else the sweep's own, or else the first of those on offer."""
    return requested or (METRICS[sweep.metric] if sweep and sweep.metric else offered[0])


def in_grid_order(sweep: Sweep) -> list[SweepExperiment]:
    """Return a sweep's experiments, sorted by their values in its grid."""
    orders = {column: in_order([member.values[column] for member in sweep.experiments]) for column in sweep.columns}
    return sorted(
        sweep.experiments, key=lambda member: [order.index(member.values[column]) for column, order in orders.items()]
    )


def _of_experiments(session: Session, ids: Sequence[str]) -> Selection:
    """Return these experiments in the order given, labelled by the fields in which they differ."""
    runs = _read(session, ids)
    experiments = [run.experiment for run in runs]
    values = differing_fields([experiment.spec for experiment in experiments])
    title = name_of(experiments[0]) if len(runs) == 1 else f"Comparison of {len(runs)} experiments"
    return Selection(title, runs, experiment_labels(experiments, values), values)


def _of_sweep(session: Session, sweep_id: str) -> Selection:
    """Return a sweep's experiments, sorted and labelled by their values in its grid."""
    sweep = show_sweep(session, sweep_id)
    members = in_grid_order(sweep)
    runs, values = _read(session, [member.id for member in members]), [member.values for member in members]
    return Selection(name_of(sweep), runs, value_labels([run.experiment for run in runs], values), values, sweep)


def _read(session: Session, ids: Sequence[str]) -> list[Run]:
    """Return the runs of these experiments, or refuse with a 404."""
    query = select(ExperimentRow).where(ExperimentRow.id.in_([*filter(could_be_id, ids)]))
    found = {row.id: row for row in session.scalars(query.options(selectinload(ExperimentRow.jobs)))}
    return read_runs(session, show_experiments(session, [found.get(id) or find_experiment(session, id) for id in ids]))
