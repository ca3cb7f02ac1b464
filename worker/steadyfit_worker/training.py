"""The job that trains an experiment's replicas, itself or through shards."""

import logging
from functools import cache

from sqlalchemy.orm import Session

from steadyfit.base.devices import describe_environment
from steadyfit.experiment.memory import estimate_memory
from steadyfit.experiment.preparation import for_replicas, new_trainer
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.experiment import Spec
from steadyfit.stability.checkpoint import Checkpoint
from steadyfit.stability.divergence import instability_warnings, overflow
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.evaluation import diagnose_replicas, evaluate
from steadyfit.stability.input_stability import measure_input_stability
from steadyfit.stability.results import round_deviations
from steadyfit.stability.train import train
from steadyfit.stability.trainer import Trainer, origin_of
from steadyfit_store import jobs, shards
from steadyfit_store.datasets import look_up
from steadyfit_store.experiments import curve, drop_points, store_last_metrics
from steadyfit_store.jobs import ClaimLost
from steadyfit_store.shards import Shard
from steadyfit_store.summaries import last_points
from steadyfit_store.workers import can_take, live_workers
from steadyfit_worker.attempt import Attempt
from steadyfit_worker.checkpoints import UNREADABLE, Checkpoints, read_checkpoint
from steadyfit_worker.curves import CurveWriter
from steadyfit_worker.inputs import prepare
from steadyfit_worker.memory import EstimateTooLarge
from steadyfit_worker.segments import Segment, measure_pace, plan_segment

log = logging.getLogger(__name__)


def train_experiment(attempt: Attempt) -> None:
    """Train an experiment's replicas from its last checkpoint, storing curve points on the way and replicas at the end.

    If other workers could help or an epoch would take long, the attempt ends early and hands the next epochs to shards.
    """
    spec = Spec.model_validate(attempt.transact(attempt.experiment).spec)
    _check_memory(attempt, spec)
    trainer, checkpoints = _resume_or_start(attempt, spec), Checkpoints(attempt)
    writer, pace = CurveWriter(attempt, spec.training.epochs), cache(lambda: measure_pace(trainer))

    def count_workers(session: Session) -> int:
        return max(sum(can_take(worker, attempt.job(session)) for worker in live_workers(session)), 1)

    def split_if_it_helps() -> None:
        first, (count, size) = trainer.checkpoint.next_epoch, trainer.checkpoint.state.weights.shape
        if trainer.learner.is_stacked or first > spec.training.epochs:
            return
        workers = attempt.transact(count_workers)
        if segment := plan_segment(spec.training, first, (count, size), pace(), workers, trainer.at_once):
            _split_into_shards(attempt, trainer.checkpoint, segment)

    def between_epochs(checkpoint: Checkpoint) -> None:
        writer.flush_if_due()
        if checkpoints.is_due:
            writer.flush()
            split_if_it_helps()
            checkpoints.offer(checkpoint)

    split_if_it_helps()
    try:
        ensemble = train(trainer, writer.add, between_epochs)
    finally:
        writer.flush()
    _publish(attempt, ensemble)


def _check_memory(attempt: Attempt, spec: Spec) -> None:
    """Estimate the experiment's memory, and raise `EstimateTooLarge` if this worker has less.

    The estimate is stored with all the experiment's jobs, which keeps them from workers that have less.
    """

    def dataset_if_needed(session: Session) -> DatasetInfo | None:
        is_known = attempt.job(session).memory and attempt.experiment(session).environment is not None
        return None if is_known else look_up(session, spec.data.dataset)

    def record_estimate(session: Session) -> None:
        goes_to_another_worker = estimate > attempt.memory and attempt.experiment(session).environment is None
        for job in jobs.lock_owned(session, attempt.claim.owner_id):
            job.memory = max(job.memory, estimate)
            # Nothing has been computed, so the next worker pins it. A GPU may have been asked for.
            if goes_to_another_worker:
                job.device, job.threads = "cuda" if job.device == "cuda" else None, None

    if dataset := attempt.transact(dataset_if_needed):
        estimate = estimate_memory(spec, dataset)
        attempt.transact(record_estimate)
        if estimate > attempt.memory:
            raise EstimateTooLarge(estimate)


def _resume_or_start(attempt: Attempt, spec: Spec) -> Trainer:
    """Return a trainer that resumes where the shards or an earlier attempt left off, or else starts afresh."""
    experiment_id, (resume, is_from_shards) = attempt.claim.owner_id, _latest_checkpoint(attempt, spec)

    def begin(session: Session) -> None:
        row = attempt.experiment(session)
        row.environment, row.input_stability = environment, input_stability
        attempt.job(session).checkpoint_artifact = None
        shards.delete_shards(session, experiment_id)
        drop_points(session, experiment_id, 0)

    data = for_replicas(spec, prepare(attempt, spec))
    if resume is None or resume.origin != origin_of(spec, data):
        environment = describe_environment().model_dump()
        input_stability = measure_input_stability(spec, data).model_dump()
        attempt.transact(begin)
        return new_trainer(spec, data)
    trainer = new_trainer(spec, data, resume)
    if is_from_shards:
        # An earlier attempt may have gone on from these shards, and measured later epochs.
        attempt.transact(lambda session: drop_points(session, experiment_id, resume.next_epoch))
        point = attempt.transact(lambda session: last_points(session, [experiment_id]))[experiment_id]
        if point.epoch == resume.state.epoch:
            trainer.restart_if_due(point)
    return trainer


def _latest_checkpoint(attempt: Attempt, spec: Spec) -> tuple[Checkpoint | None, bool]:
    """Return the latest readable checkpoint, if there is one, and whether shards made it.

    Raises `ReplicaOverflowError` if a shard overflowed, just as training all replicas together would have.
    """
    parts = attempt.transact(lambda session: shards.shards_of(session, attempt.claim.owner_id))
    if overflows := [found for part in parts if (found := Shard.model_validate(part.part).overflow)]:
        attempt.transact(lambda session: shards.delete_shards(session, attempt.claim.owner_id))
        first = min(epoch for epoch, _ in overflows)
        raise overflow(spec, first, [replica for epoch, some in overflows if epoch == first for replica in some])
    keys = [job.checkpoint_artifact for job in parts or [attempt.transact(attempt.job)] if job.checkpoint_artifact]
    try:
        return Checkpoint.join([read_checkpoint(attempt, key) for key in keys]) if keys else None, bool(parts)
    except UNREADABLE as error:
        log.warning("Training starts over, since its checkpoint cannot be read: %s", error)
        return None, False


def _split_into_shards(attempt: Attempt, at: Checkpoint, segment: Segment) -> None:
    """Queue the segment's shards, each with its part of the checkpoint, and end this attempt by raising `ClaimLost`."""
    keys = [attempt.put_scratch(f"replicas-from-{own.start}", at.part(own).to_bytes()) for own in segment.shards]
    attempt.end(lambda session: shards.split(session, attempt.claim, segment.epochs, keys))
    log.info("Epochs %d to %d go to %d shards", segment.epochs[0], segment.epochs[-1], len(keys))
    raise ClaimLost


def _publish(attempt: Attempt, ensemble: Ensemble) -> None:
    """Store the replicas, their metrics and the baseline's, the diagnostics and the warnings, and finish the job."""

    def publish(session: Session) -> None:
        row = attempt.experiment(session)
        row.replicas_artifact, row.round_deviations = key, round_deviations(points)
        row.warnings = [*instability_warnings(points), *evaluation.warnings]
        row.baseline_metrics = evaluation.baseline_metrics
        row.baseline_validation_metrics = evaluation.baseline_validation_metrics
        row.diagnostics = diagnostics.model_dump()
        store_last_metrics(session, row.id, evaluation.summary)
        shards.delete_shards(session, row.id)

    points = attempt.transact(lambda session: curve(session, attempt.claim.owner_id))
    evaluation, diagnostics = evaluate(ensemble, points[-1]), diagnose_replicas(ensemble)
    key = attempt.put_result("replicas.safetensors", ensemble.replicas.to_bytes())
    attempt.finish(publish)
