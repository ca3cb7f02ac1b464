"""Experiments as the API shows them."""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from steadyfit.results import CurvePoint, Environment, Progress
from steadyfit.spec.experiment import Spec
from steadyfit_app.problems import Refusal
from steadyfit_app.work import Work, could_be_id, standing
from steadyfit_store.experiments import get_experiment
from steadyfit_store.jobs import overall_status
from steadyfit_store.overviews import Privatized, first_privatizations, last_points, sweeps_of
from steadyfit_store.tables import ExperimentRow, JobRow


class Experiment(Work):
    """One spec's run. It has `succeeded` once training and the spec's privatizations all have."""

    name: str | None
    """The spec's `name`, unless it has been edited."""
    tags: list[str]
    """Words to find it by."""
    notes: str
    """Any text."""
    sweep_id: str | None
    """The sweep that it belongs to, if any."""
    spec: Spec
    """The spec with every default filled in. It can be submitted again as it is."""
    progress: Progress
    """How far it has come."""
    summary: CurvePoint | None
    """The latest curve point; null before the first."""
    privatized: Privatized | None
    """The result of the spec's first `privacy` entry; null until it has one."""
    round_deviations: list[float]
    """The deviation at the end of each round; without restarts there is one. Filled in when training ends."""
    warnings: list[str]
    """Reasons to doubt the recipe, such as unstable training. Filled in when training ends."""
    environment: Environment | None
    """Where the replicas were trained; null before training starts."""
    memory: int | None
    """The bytes of memory that a worker must have for it, as estimated before its data is loaded; null until then."""


def find_experiment(session: Session, experiment_id: str) -> ExperimentRow:
    row = get_experiment(session, experiment_id) if could_be_id(experiment_id) else None
    if row is None:
        raise Refusal(404, "not_found", f"There is no experiment {experiment_id!r}. GET /v1/experiments lists them.")
    return row


def replicas_key(row: ExperimentRow) -> str:
    """Or a refusal that says why there is none."""
    if row.replicas_artifact is None:
        status = overall_status(row.jobs)
        remedy = "Wait until it has trained" if status in ("queued", "running") else "See its `error`"
        raise Refusal(409, "not_trained", f"The experiment has no trained replicas: it is {status}. {remedy}.")
    return row.replicas_artifact


def show_experiment(session: Session, experiment_id: str) -> Experiment:
    return show_experiments(session, [find_experiment(session, experiment_id)])[0]


def show_experiments(session: Session, rows: Sequence[ExperimentRow]) -> list[Experiment]:
    ids = [row.id for row in rows]
    summaries, privatized, sweeps = (
        last_points(session, ids),
        first_privatizations(session, ids),
        sweeps_of(session, ids),
    )
    return [_show(row, summaries.get(row.id), privatized.get(row.id), sweeps.get(row.id)) for row in rows]


def _show(
    row: ExperimentRow, summary: CurvePoint | None, privatized: Privatized | None, sweep_id: str | None
) -> Experiment:
    spec = Spec.model_validate(row.spec)
    return Experiment(
        id=row.id,
        name=row.name,
        tags=row.tags,
        notes=row.notes,
        sweep_id=sweep_id,
        privatized=privatized,
        spec=spec,
        progress=_progress(row.jobs, summary.epoch if summary else 0, spec.training.epochs),
        summary=summary,
        round_deviations=row.round_deviations,
        warnings=row.warnings,
        environment=Environment.model_validate(row.environment) if row.environment else None,
        memory=max(job.memory for job in row.jobs) or None,
        created_at=row.created_at,
        **standing(row.jobs),
    )


def _progress(jobs: Sequence[JobRow], measured: int, epochs: int) -> Progress:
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
