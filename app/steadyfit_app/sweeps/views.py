"""Sweeps as the API shows them."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy.orm import Session

from steadyfit.base.frozen import FrozenModel
from steadyfit.spec.experiment import Spec
from steadyfit.spec.sweep import Point
from steadyfit_app.problems import Refusal
from steadyfit_app.waiting import waiting_for
from steadyfit_app.work import Failure, Work, could_be_id, work_fields
from steadyfit_store.sweeps import SweepStatus, get_sweep, leading_jobs, points_with_jobs, statuses_of
from steadyfit_store.tables import Status, SweepRow


class SweepSummary(Work):
    """Experiments that were queued together. It has `succeeded` once they all have."""

    name: str | None
    """The label that it was given."""
    columns: list[str]
    """What varies between its experiments: the grid's keys, in order."""
    metric: str | None
    """What it is ranked by unless another is asked for; null is the task's first metric."""
    count: int
    """How many experiments it has."""
    counts: dict[Status, int]
    """How many of them have each status."""


class SweepExperiment(FrozenModel):
    """One experiment of a sweep. /v1/experiments/{id} has the rest."""

    id: str
    """The experiment's name in its routes."""
    values: dict[str, Any]
    """Its value for each of the sweep's `columns`."""
    status: Status
    """The experiment's status."""
    error: Failure | None
    """Set when `status` is `failed` or `cancelled`."""


class Sweep(SweepSummary):
    """A sweep with its experiments. It has `succeeded` once they all have."""

    experiments: list[SweepExperiment]
    """In the order that they were queued: the first key varies slowest."""


class PlannedExperiment(FrozenModel):
    """An experiment that a sweep would queue."""

    values: dict[str, Any]
    """Its value for each key of the grid."""
    spec: Spec
    """The spec with every default filled in."""


class DryRun(FrozenModel):
    """What a valid sweep would queue. Nothing has been stored."""

    count: int
    """How many experiments."""
    experiments: list[PlannedExperiment]
    """In the order that they would be queued."""


def find_sweep(session: Session, sweep_id: str) -> SweepRow:
    """Return the sweep with this id, or refuse the request with a 404."""
    row = get_sweep(session, sweep_id) if could_be_id(sweep_id) else None
    if row is None:
        raise Refusal(404, "not_found", f"There is no sweep {sweep_id!r}. GET /v1/sweeps lists them.")
    return row


def show_sweep(session: Session, sweep_id: str) -> Sweep:
    """Return the sweep with its experiments as the API shows it, or refuse the request with a 404."""
    row = find_sweep(session, sweep_id)
    [summary] = show_summaries(session, [row])
    return Sweep(**dict(summary), experiments=show_members(session, row))


def show_members(session: Session, sweep: SweepRow) -> list[SweepExperiment]:
    """Return the sweep's experiments in order, each with its values and its status."""
    members = []
    for point, jobs in points_with_jobs(session, sweep.id).items():
        values, state = dict(zip(sweep.columns, point.values, strict=True)), work_fields(jobs)
        members.append(
            SweepExperiment(id=point.experiment_id, values=values, status=state["status"], error=state["error"])
        )
    return members


def show_summaries(session: Session, rows: Sequence[SweepRow]) -> list[SweepSummary]:
    """Return these sweeps as the API lists them, without their experiments."""
    ids = [row.id for row in rows]
    by_id, leading = statuses_of(session, ids), leading_jobs(session, ids)
    return [_summary(row, by_id[row.id], waiting_for(leading.get(row.id, []))) for row in rows]


def show_dry_run(columns: Sequence[str], points: Sequence[Point]) -> DryRun:
    """Return the experiments that a sweep of these points would queue."""
    planned = [PlannedExperiment(values=dict(zip(columns, values, strict=True)), spec=spec) for values, spec in points]
    return DryRun(count=len(planned), experiments=planned)


def _summary(row: SweepRow, overall: SweepStatus, waits_for: str | None) -> SweepSummary:
    return SweepSummary(
        id=row.id,
        name=row.name,
        metric=row.metric,
        columns=row.columns,
        count=sum(overall.counts.values()),
        counts=overall.counts,
        status=overall.status,
        error=_failure(overall),
        waiting_for=waits_for,
        created_at=row.created_at,
        started_at=overall.started_at,
        finished_at=overall.finished_at,
    )


def _failure(overall: SweepStatus) -> Failure | None:
    share = f"{overall.counts[overall.status]} of its {sum(overall.counts.values())} experiments"
    if overall.status == "failed":
        return Failure(code="experiments_failed", detail=f"{share} failed. Each one's `error` gives cause and remedy.")
    if overall.status == "cancelled":
        return Failure(code="cancelled", detail=f"A request cancelled {share}. Retry to run them again.")
    return None
