"""A network's training, split into shards: jobs that each train some of its replicas for one segment of epochs.

The `train` job queues the shards, and waits for them without holding a worker. When all have succeeded it runs again,
from their checkpoints. At each measured epoch every shard stores a snapshot, and the last to do so reduces them all to
a curve point.
"""

from collections.abc import Sequence

from sqlalchemy import delete, exists, func, select
from sqlalchemy.orm import Session

from steadyfit.base.frozen import FrozenModel
from steadyfit.stability.results import CurvePoint
from steadyfit_store import jobs
from steadyfit_store.experiments import drop_points, store_points
from steadyfit_store.jobs import Claim
from steadyfit_store.tables import CurvePointRow, DependencyRow, ExperimentRow, JobRow, SnapshotRow


class Shard(FrozenModel):
    """What a shard's job records: the epoch that it trains up to, and whether it diverged before that."""

    last_epoch: int
    overflow: tuple[int, list[int]] | None = None
    """The epoch in which it stopped short, and the replicas that overflowed."""


def split(session: Session, claim: Claim, epochs: range, checkpoints: Sequence[str]) -> None:
    """Queue a shard for each checkpoint, in the order of their replicas. This ends the claim."""
    training = jobs.hold(session, claim)
    delete_shards(session, claim.owner_id)
    drop_points(session, claim.owner_id, epochs.start)
    columns = {"submission_id": claim.submission_id, "part": Shard(last_epoch=epochs[-1]).model_dump()}
    for key in checkpoints:
        shard = jobs.enqueue(
            session, "shard", claim.owner_id, (), checkpoint_artifact=key, **columns, **jobs.inherited_columns(training)
        )
        session.add(DependencyRow(job_id=training.id, needs_id=shard.id))
    jobs.requeue(session, claim, checkpoint_artifact=None)


def shards_of(session: Session, experiment_id: str) -> Sequence[JobRow]:
    """Return an experiment's shard jobs, in the order of their replicas."""
    return session.scalars(select(JobRow).filter_by(owner_id=experiment_id, kind="shard").order_by(JobRow.id)).all()


def delete_shards(session: Session, experiment_id: str) -> None:
    """Delete an experiment's shard jobs, which leaves their files to the garbage collection."""
    session.execute(delete(JobRow).filter_by(owner_id=experiment_id, kind="shard"))


def has_snapshot(session: Session, claim: Claim, epoch: int) -> bool:
    """Return whether this shard's snapshot of the epoch is in, as an earlier attempt may have stored it."""
    waiting = exists().where(SnapshotRow.job_id == claim.job_id, SnapshotRow.epoch == epoch)
    store_reduction = exists().where(CurvePointRow.experiment_id == claim.owner_id, CurvePointRow.epoch == epoch)
    return bool(session.scalar(select(waiting | store_reduction)))


def add_snapshot(session: Session, claim: Claim, epoch: int, key: str) -> None:
    """Record this shard's snapshot of the epoch. A lock ensures that exactly one shard finds that it is the last."""
    session.execute(select(ExperimentRow.id).filter_by(id=claim.owner_id).with_for_update(key_share=True))
    if not has_snapshot(session, claim, epoch):
        shards = [shard.id for shard in shards_of(session, claim.owner_id)]
        others = session.scalar(select(func.count()).where(SnapshotRow.job_id.in_(shards), SnapshotRow.epoch == epoch))
        session.add(SnapshotRow(job_id=claim.job_id, epoch=epoch, artifact=key, completes=others == len(shards) - 1))


def snapshots_to_reduce(session: Session, claim: Claim, epoch: int) -> Sequence[str]:
    """Return the keys of all snapshots of the epoch, in order, if this shard was the last; otherwise none.

    That shard reduces them before it trains on, so no later epoch can be completed first.
    """
    own = session.get(SnapshotRow, (claim.job_id, epoch))
    if own is None or not own.completes:
        return []
    query = select(SnapshotRow.artifact).filter_by(epoch=epoch).join(JobRow).filter_by(owner_id=claim.owner_id)
    return session.scalars(query.order_by(JobRow.id)).all()


def store_reduction(session: Session, claim: Claim, point: CurvePoint, eigenvalues: list[float]) -> None:
    """Store the curve point that an epoch's snapshots were reduced to, and delete their rows."""
    shards = select(JobRow.id).filter_by(owner_id=claim.owner_id)
    session.execute(delete(SnapshotRow).where(SnapshotRow.job_id.in_(shards), SnapshotRow.epoch == point.epoch))
    store_points(session, claim.owner_id, [(point, eigenvalues)])
