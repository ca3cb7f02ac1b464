"""What a chart, a page or a report is about: one experiment, several, or a sweep."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Query
from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from steadyfit.base.errors import FieldError
from steadyfit.spec.grid import MAX_EXPERIMENTS
from steadyfit_app.charts.labels import differing_fields, experiment_labels, in_order, name_of, value_labels
from steadyfit_app.charts.runs import Run, read_runs
from steadyfit_app.experiments.views import find_experiment, show_experiments
from steadyfit_app.problems import Refusal
from steadyfit_app.sweeps.views import Sweep, find_sweep, show_sweep
from steadyfit_app.work import could_be_id
from steadyfit_store.database import Database
from steadyfit_store.sweeps import experiment_ids
from steadyfit_store.tables import ExperimentRow

_EXPERIMENT = "An experiment's `id`. Repeat it to compare several."
_SWEEP = "A sweep's `id`, in place of `experiment`."


@dataclass(frozen=True)
class Selection:
    title: str
    runs: Sequence[Run]
    labels: Sequence[str]
    """One for each run, and no two alike."""
    values: Sequence[dict[str, Any]]
    """For each run, what varies between them: a sweep's columns, or else the fields in which the specs differ."""
    sweep: Sweep | None = None

    @property
    def columns(self) -> list[str]:
        return list(self.values[0])

    @property
    def is_single(self) -> bool:
        return self.sweep is None and len(self.runs) == 1

    @property
    def query(self) -> list[tuple[str, str]]:
        """What asks for it again."""
        return [("sweep", self.sweep.id)] if self.sweep else [("experiment", run.experiment.id) for run in self.runs]


@dataclass(frozen=True)
class SelectionRequest:
    """Either some experiments' ids, each once, or a sweep's."""

    experiments: tuple[str, ...] = ()
    sweep: str | None = None


async def _asked(
    experiment: Annotated[list[str], Query(max_length=MAX_EXPERIMENTS, description=_EXPERIMENT)] = [],  # noqa: B006
    sweep: Annotated[str | None, Query(description=_SWEEP)] = None,
) -> SelectionRequest:
    if bool(experiment) == (sweep is not None):
        detail = "Name either experiments, as in ?experiment=ID&experiment=ID, or one sweep, as in ?sweep=ID."
        raise Refusal(422, "invalid_request", detail, [FieldError(("query", "experiment"), detail)])
    return SelectionRequest((*dict.fromkeys(experiment),), sweep)


TheAsked = Annotated[SelectionRequest, Depends(_asked)]


def count_experiments(database: Database, asked: SelectionRequest) -> int:
    """Or a refusal that names what is not there."""
    with database.reading() as session:
        if asked.sweep is not None:
            return len(session.scalars(experiment_ids(find_sweep(session, asked.sweep).id)).all())
        query = select(ExperimentRow.id).where(ExperimentRow.id.in_([*filter(could_be_id, asked.experiments)]))
        for missing in set(asked.experiments).difference(session.scalars(query)):
            find_experiment(session, missing)
        return len(asked.experiments)


def read_selection(database: Database, asked: SelectionRequest) -> Selection:
    with database.reading() as session:
        return _of_experiments(session, asked.experiments) if asked.sweep is None else _of_sweep(session, asked.sweep)


def _of_experiments(session: Session, ids: Sequence[str]) -> Selection:
    runs = _read(session, ids)
    experiments = [run.experiment for run in runs]
    values = differing_fields([experiment.spec for experiment in experiments])
    title = name_of(experiments[0]) if len(runs) == 1 else f"Comparison of {len(runs)} experiments"
    return Selection(title, runs, experiment_labels(experiments, values), values)


def _of_sweep(session: Session, sweep_id: str) -> Selection:
    sweep = show_sweep(session, sweep_id)
    orders = {column: in_order([member.values[column] for member in sweep.experiments]) for column in sweep.columns}
    members = sorted(
        sweep.experiments, key=lambda member: [order.index(member.values[column]) for column, order in orders.items()]
    )
    runs, values = _read(session, [member.id for member in members]), [member.values for member in members]
    return Selection(name_of(sweep), runs, value_labels([run.experiment for run in runs], values), values, sweep)


def _read(session: Session, ids: Sequence[str]) -> list[Run]:
    query = select(ExperimentRow).where(ExperimentRow.id.in_([*filter(could_be_id, ids)]))
    found = {row.id: row for row in session.scalars(query.options(selectinload(ExperimentRow.jobs)))}
    return read_runs(session, show_experiments(session, [found.get(id) or find_experiment(session, id) for id in ids]))
