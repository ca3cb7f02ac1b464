"""The job that trains a range of a network's replicas for one segment of epochs."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.orm import Session

from steadyfit.base.progress import Progress
from steadyfit.experiment.preparation import new_trainer
from steadyfit.spec.experiment import Spec
from steadyfit.stability.divergence import ReplicaOverflowError
from steadyfit.stability.snapshot import Snapshot, measure
from steadyfit.stability.trainer import Trainer, origin_of
from steadyfit_store import jobs, shards
from steadyfit_store.shards import Shard
from steadyfit_worker.attempt import Attempt
from steadyfit_worker.checkpoints import UNREADABLE, Checkpoints, read_checkpoint
from steadyfit_worker.inputs import prepare


class _UnusableCheckpoint(Exception):
    """A checkpoint or a snapshot is of no use to this worker."""


def train_shard(attempt: Attempt) -> None:
    """Train the shard's replicas to its last epoch. An overflow is recorded, for the training job to raise."""
    job, spec = attempt.transact(attempt.job), Spec.model_validate(attempt.transact(attempt.experiment).spec)
    shard, data = Shard.model_validate(job.part), prepare(attempt, spec)
    assert job.checkpoint_artifact is not None
    try:
        with _reading():
            checkpoint = read_checkpoint(attempt, job.checkpoint_artifact)
        if checkpoint.origin != origin_of(spec, data):
            raise _UnusableCheckpoint(
                "It was made with other library versions or another backbone. Make all workers alike."
            )
        _train(attempt, new_trainer(spec, data, checkpoint), shard.last_epoch)
    except ReplicaOverflowError as error:  # the others go on, since one of them may overflow in an earlier epoch
        shard = shard.model_copy(update={"overflow": (error.epoch, error.replicas)})
    except _UnusableCheckpoint as error:
        return _fail_shard(attempt, f"A checkpoint cannot be used. {error} Then retry, which starts the training over.")

    def publish(session: Session) -> None:
        attempt.job(session).part = shard.model_dump(mode="json")

    return attempt.finish(publish)


def _train(attempt: Attempt, trainer: Trainer, last_epoch: int) -> None:
    checkpoints = Checkpoints(attempt)
    for epoch in range(trainer.checkpoint.next_epoch, last_epoch + 1):
        attempt.report(Progress(stage="training", done=max(epoch - 1, 0), total=trainer.spec.training.epochs))
        if snapshot := trainer.step():
            _deliver(attempt, epoch, snapshot)
            _reduce(attempt, trainer, epoch)
        if epoch < last_epoch:
            checkpoints.offer(trainer.checkpoint)
    checkpoints.store(trainer.checkpoint)


def _deliver(attempt: Attempt, epoch: int, snapshot: Snapshot) -> None:
    """Store this shard's snapshot of `epoch`, unless an earlier attempt did."""
    if not attempt.transact(lambda session: shards.has_snapshot(session, attempt.claim, epoch)):
        key = attempt.put_scratch(f"snapshot-{epoch}", snapshot.to_bytes())
        attempt.transact(lambda session: shards.add_snapshot(session, attempt.claim, epoch, key))


def _reduce(attempt: Attempt, trainer: Trainer, epoch: int) -> None:
    """If this shard was the last to deliver `epoch`, join all snapshots into a curve point and delete them."""
    if keys := attempt.transact(lambda session: shards.snapshots_to_reduce(session, attempt.claim, epoch)):
        with _reading():
            joined = Snapshot.join([Snapshot.from_bytes(attempt.read(key)) for key in keys])
        point, eigenvalues = measure(trainer.spec.training, epoch, joined, trainer.checkpoint.earlier_deviation)
        attempt.transact(lambda session: shards.store_reduction(session, attempt.claim, point, eigenvalues))
        for key in keys:
            attempt.discard(key)


@contextmanager
def _reading() -> Iterator[None]:
    """Turn a failure to read a stored file within this block into `_UnusableCheckpoint`."""
    try:
        yield
    except UNREADABLE as error:
        raise _UnusableCheckpoint(f"{str(error).rstrip('.')}.") from error


def _fail_shard(attempt: Attempt, detail: str) -> None:
    """Fail the job, and drop the experiment's shards so that a retry starts the training over."""

    def fail(session: Session) -> None:
        jobs.fail(session, attempt.claim, "checkpoint_unusable", detail)
        session.flush()
        shards.delete_shards(session, attempt.claim.owner_id)

    attempt.end(fail)
