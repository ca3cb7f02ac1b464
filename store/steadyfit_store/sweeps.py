"""Sweeps: lists of experiments that are queued, stopped and read together, never with a query for each one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

from pydantic import JsonValue
from sqlalchemy import ColumnElement, Row, Select, SQLColumnExpression, case, func, select
from sqlalchemy.orm import Session, contains_eager, joinedload

from steadyfit.spec.experiment import Spec
from steadyfit.stability.results import CurvePoint
from steadyfit.tasks.metrics import Metric, metrics_of
from steadyfit_store.datasets import look_up
from steadyfit_store.experiments import Queue, add_experiment
from steadyfit_store.indexing import reindex
from steadyfit_store.jobs import ACTIVE
from steadyfit_store.tables import (
    CurvePointRow,
    ExperimentRow,
    JobRow,
    PrivatizationRow,
    Status,
    SweepPointRow,
    SweepRow,
    new_id,
)

_STATUSES: tuple[Status, ...] = get_args(Status)


@dataclass(frozen=True)
class SweepStatus:
    """The status and times of a sweep's experiments taken together, and how many of them have each status."""

    status: Status
    started_at: datetime | None
    finished_at: datetime | None
    counts: dict[Status, int]


def add_sweep(
    session: Session,
    sweep_id: str,
    name: str | None,
    columns: Sequence[str],
    points: Sequence[tuple[Sequence[JsonValue], Spec]],
    queue: Queue = "default",
    metric: str | None = None,
) -> None:
    """Queue an experiment for each of one or more points: a value for each of `columns`, and a resolved spec."""
    session.add(SweepRow(id=sweep_id, name=name, columns=list(columns), metric=metric))
    rows = []
    for position, (values, spec) in enumerate(points):
        row = SweepPointRow(sweep_id=sweep_id, position=position, experiment_id=new_id(), values=list(values))
        add_experiment(session, row.experiment_id, spec, queue, sweep_id)
        rows.append(row)
    session.flush()
    session.add_all(rows)
    reindex(session, [row.experiment_id for row in rows])


def get_sweep(session: Session, sweep_id: str) -> SweepRow | None:
    """Return the sweep with this id, or None."""
    return session.scalar(select(SweepRow).filter_by(id=sweep_id))


def experiment_ids(sweep_id: str) -> Select[str]:
    """Return a query for the ids of the sweep's experiments."""
    return select(SweepPointRow.experiment_id).filter_by(sweep_id=sweep_id)


def points_with_jobs(session: Session, sweep_id: str) -> dict[SweepPointRow, list[JobRow]]:
    """Return the sweep's points in order, each with its experiment's jobs."""
    query = (
        select(SweepPointRow, JobRow)
        .filter_by(sweep_id=sweep_id)
        .join(JobRow, JobRow.owner_id == SweepPointRow.experiment_id)
        .order_by(SweepPointRow.position, JobRow.id)
    )
    jobs = defaultdict(list)
    for point, job in session.execute(query):
        jobs[point].append(job)
    return jobs


def metrics_of_sweep(session: Session, sweep_id: str) -> list[Metric]:
    """Return the metrics of the tasks that the sweep's data sets pose, whether or not they have been measured yet."""
    names = select(ExperimentRow.spec["data"]["dataset"].as_string()).distinct()
    tasks = {
        look_up(session, name).task
        for name in session.scalars(names.where(ExperimentRow.id.in_(experiment_ids(sweep_id)))).all()
    }
    return metrics_of(*tasks)


def baselines_and_warnings(session: Session, sweep_id: str) -> dict[str, Row[*tuple[Any, ...]]]:
    """Return the warnings and the baseline's metrics of each of the sweep's experiments, by the experiment's id."""
    columns = ExperimentRow.warnings, ExperimentRow.baseline_metrics, ExperimentRow.baseline_validation_metrics
    query = select(ExperimentRow.id, *columns).where(ExperimentRow.id.in_(experiment_ids(sweep_id)))
    return {row.id: row for row in session.execute(query)}


def curves(session: Session, sweep_id: str) -> dict[str, list[CurvePoint]]:
    """Return the curve so far of each of the sweep's experiments that has one, by the experiment's id."""
    measures = [getattr(CurvePointRow, name) for name in CurvePoint.model_fields]
    query = select(CurvePointRow.experiment_id, *measures).order_by(CurvePointRow.epoch)
    points = defaultdict(list)
    for row in session.execute(query.where(CurvePointRow.experiment_id.in_(experiment_ids(sweep_id)))).mappings():
        points[row["experiment_id"]].append(CurvePoint.model_validate(row))
    return points


def privatizations(session: Session, sweep_id: str, *, later: bool) -> Sequence[PrivatizationRow]:
    """Return the privatizations that the experiments' specs name or, with `later`, those requested afterwards."""
    of_the_spec = JobRow.owner_id == PrivatizationRow.experiment_id
    query = (
        select(PrivatizationRow)
        .join(PrivatizationRow.job)
        .options(contains_eager(PrivatizationRow.job), joinedload(PrivatizationRow.experiment))
        .where(PrivatizationRow.experiment_id.in_(experiment_ids(sweep_id)), ~of_the_spec if later else of_the_spec)
    )
    return session.scalars(query.order_by(PrivatizationRow.number)).all()


def statuses_of(session: Session, sweep_ids: Sequence[str]) -> dict[str, SweepStatus]:
    """Return each sweep's status by its id. The database counts, since a page of sweeps can have a million jobs."""
    experiment = (
        select(
            SweepPointRow.sweep_id,
            _overall_status(JobRow.status).label("status"),
            func.min(JobRow.started_at).label("started_at"),
            func.max(JobRow.finished_at).label("finished_at"),
        )
        .join(JobRow, JobRow.owner_id == SweepPointRow.experiment_id)
        .where(SweepPointRow.sweep_id.in_(sweep_ids))
        .group_by(SweepPointRow.sweep_id, SweepPointRow.position)
        .subquery()
        .c
    )
    query = select(
        experiment.sweep_id,
        _overall_status(experiment.status),
        func.min(experiment.started_at),
        func.max(experiment.finished_at),
        *(func.count().filter(experiment.status == status) for status in _STATUSES),
    )
    return {
        sweep_id: SweepStatus(
            status, start, None if status in ACTIVE else end, dict(zip(_STATUSES, counts, strict=True))
        )
        for sweep_id, status, start, end, *counts in session.execute(query.group_by(experiment.sweep_id))
    }


def leading_jobs(session: Session, sweep_ids: Sequence[str]) -> dict[str, list[JobRow]]:
    """Return each sweep's oldest running job and oldest queued one, where it has such, by the sweep's id."""
    active = JobRow.submission_id.in_(sweep_ids), JobRow.status.in_(ACTIVE)
    oldest = select(func.min(JobRow.id)).where(*active).group_by(JobRow.submission_id, JobRow.status)
    jobs = defaultdict(list)
    for job in session.scalars(select(JobRow).where(JobRow.id.in_(oldest))):
        jobs[job.submission_id].append(job)
    return jobs


def _overall_status(status: SQLColumnExpression[Status]) -> ColumnElement[Status]:
    """Return an SQL aggregate that computes what `jobs.overall_status` does."""
    return case(
        (func.count().filter(status != "queued") == 0, "queued"),
        (func.count().filter(status.in_(ACTIVE)) > 0, "running"),
        (func.count().filter(status == "failed") > 0, "failed"),
        (func.count().filter(status == "cancelled") > 0, "cancelled"),
        else_="succeeded",
    )
