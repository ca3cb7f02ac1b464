"""Experiments as the API shows them."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy.orm import Session

from steadyfit.base.progress import Progress
from steadyfit.stability.results import CurvePoint
from steadyfit_app.problems import Refusal
from steadyfit_app.work import Work, could_be_id, work_fields
from steadyfit_store.experiments import get_experiment
from steadyfit_store.jobs import overall_status
from steadyfit_store.summaries import ExperimentSummary, last_points, summaries_of
from steadyfit_store.tables import ExperimentRow, JobRow


class Experiment(ExperimentSummary, Work):
    """One spec's run. It has `succeeded` once training and the spec's privatizations all have."""

    summary: CurvePoint | None
    """The latest curve point; null before the first."""
    progress: Progress
    """How far it has come."""
    memory: int | None
    """The bytes of memory that a worker must have for it, as estimated before its data is loaded; null until then."""


def find_experiment(session: Session, experiment_id: str) -> ExperimentRow:
    """Return the experiment with this id, or refuse the request with a 404."""
    row = get_experiment(session, experiment_id) if could_be_id(experiment_id) else None
    if row is None:
        raise Refusal(404, "not_found", f"There is no experiment {experiment_id!r}. GET /v1/experiments lists them.")
    return row


def replicas_key(row: ExperimentRow) -> str:
    """Return the artifact key of the trained replicas, or refuse with a 409 that says why there are none."""
    if row.replicas_artifact is None:
        status = overall_status(row.jobs)
        remedy = "Wait until it has trained" if status in ("queued", "running") else "See its `error`"
        raise Refusal(409, "not_trained", f"The experiment has no trained replicas: it is {status}. {remedy}.")
    return row.replicas_artifact


def show_experiment(session: Session, experiment_id: str) -> Experiment:
    """Return the experiment with this id as the API shows it, or refuse the request with a 404."""
    return show_experiments(session, [find_experiment(session, experiment_id)])[0]


def show_experiments(session: Session, rows: Sequence[ExperimentRow]) -> list[Experiment]:
    """Return these experiments as the API shows them, read from the tables and not from the copies for lists."""
    points, shown = last_points(session, [row.id for row in rows]), []
    for row, summary in zip(rows, summaries_of(session, rows), strict=True):
        point = points.get(row.id)
        work = fields_from_jobs(session, row.jobs, point.epoch if point else 0, summary.spec.training.epochs)
        shown.append(Experiment(id=row.id, created_at=row.created_at, summary=point, **work, **dict(summary)))
    return shown


def fields_from_jobs(session: Session, jobs: Sequence[JobRow], epoch: int, epochs: int) -> dict[str, Any]:
    """Return the fields that follow from an experiment's jobs, when `epoch` of `epochs` is the last one measured."""
    memory = max(job.memory for job in jobs) or None
    return work_fields(jobs, session) | {"progress": _progress(jobs, epoch, epochs), "memory": memory}


def _progress(jobs: Sequence[JobRow], measured: int, epochs: int) -> Progress:
    """Return the stage that the jobs have reached, and how much of it is done. Shards count by the slowest."""
    training, privatizing = jobs[0], [job for job in jobs if job.kind == "privatize"]
    shards = [job for job in jobs if job.kind == "shard" and job.status != "succeeded"]
    if any(shard.status == "running" for shard in shards):
        slowest = min(shard.done if shard.stage == "training" else 0 for shard in shards)
        return Progress(stage="training", done=max(slowest, measured), total=epochs)
    if training.stage == "waiting" and training.status != "succeeded":
        return Progress(stage="waiting", done=measured, total=epochs)
    if training.status != "succeeded":
        return Progress(stage=training.stage, done=training.done, total=training.total)
    done = sum(job.status == "succeeded" for job in privatizing)
    if done < len(privatizing):
        return Progress(stage="privatizing", done=done, total=len(privatizing))
    return Progress(stage="finished", done=epochs, total=epochs)
