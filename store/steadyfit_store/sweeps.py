"""Sweeps: lists of experiments that are queued, stopped and read together, never with a query for each one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

from sqlalchemy import ColumnElement, Row, Select, SQLColumnExpression, case, func, select
from sqlalchemy.orm import Session, contains_eager, joinedload

from steadyfit.tasks.metrics import Metric, metrics_of
from steadyfit_store.datasets import look_up
from steadyfit_store.jobs import ACTIVE
from steadyfit_store.tables import (
    ExperimentRow,
    JobRow,
    PrivatizationRow,
    Status,
    SweepPointRow,
    SweepRow,
)

_STATUSES: tuple[Status, ...] = get_args(Status)


@dataclass(frozen=True)
class SweepStatus:
    """The status and times of a sweep's experiments taken together, and how many of them have each status."""

    status: Status
    started_at: datetime | None
    finished_at: datetime | None
    counts: dict[Status, int]


def get_sweep(session: Session, sweep_id: str) -> SweepRow | None:
    """Return the sweep with this id, or None."""
    return session.scalar(select(SweepRow).filter_by(id=sweep_id))


def experiment_ids(sweep_id: str) -> Select[str]:
    """Return a query for the ids of the sweep's experiments."""
    return select(SweepPointRow.experiment_id).filter_by(sweep_id=sweep_id)


def points_with_jobs(session: Session, sweep_id: str) -> dict[SweepPointRow, list[JobRow]]:
    """Return the sweep's points in order, each with the jobs that decide its experiment's status and error.

    Those are one job of each status: the first that has an error, or else the first.
    """
    first = func.coalesce(func.min(JobRow.id).filter(JobRow.error_code.is_not(None)), func.min(JobRow.id))
    deciding = select(first).where(JobRow.owner_id.in_(experiment_ids(sweep_id)))
    query = select(JobRow).where(JobRow.id.in_(deciding.group_by(JobRow.owner_id, JobRow.status)))
    jobs = defaultdict(list)
    for job in session.scalars(query.execution_options(populate_existing=True)):
        jobs[job.owner_id].append(job)
    points = session.scalars(select(SweepPointRow).filter_by(sweep_id=sweep_id).order_by(SweepPointRow.position))
    return {point: jobs[point.experiment_id] for point in points if point.experiment_id in jobs}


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
