"""Delete experiments and data sets.

The rows go first, in a transaction that marks their files for removal, so that a crash leaves no file behind for good.
"""

import shutil
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from steadyfit.base.chunks import chunked
from steadyfit.base.errors import SteadyfitError
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit_store import jobs
from steadyfit_store.bulk import PreparedRows
from steadyfit_store.clock import DatabaseSeconds, utc_now
from steadyfit_store.datasets import archives_folder
from steadyfit_store.jobs import Claim
from steadyfit_store.refutations import keep_refutations
from steadyfit_store.scratch import sweep_scratch
from steadyfit_store.sketches import forget_dataset
from steadyfit_store.store import Store
from steadyfit_store.sweep_jobs import lock_jobs
from steadyfit_store.tables import (
    DatasetRow,
    DatasetUseRow,
    DeletedDatasetRow,
    DeletedFilesRow,
    ExperimentRow,
    JobRow,
    SubmissionRow,
    SweepPointRow,
    SweepRow,
)

_KEYS_IN_A_TRANSACTION = 100
# A request removes its `read` job as soon as that ends. One that is left for so long belongs to an API that died.
_UNANSWERED = timedelta(minutes=5)


class InUseError(SteadyfitError):
    """A data set cannot be deleted while experiments read it."""

    code = "dataset_in_use"


def delete_experiments(session: Session, ids: Sequence[str]) -> None:
    """Delete experiments with their jobs, privatizations and evaluations, and a sweep with its last experiment.

    Releases stay, since the ledger needs them, and so does what an audit has refuted.
    """
    lock_jobs(session, ids)
    theirs = select(JobRow).where(JobRow.experiment_id.in_(ids))
    submissions = session.scalars(theirs.with_only_columns(JobRow.submission_id).distinct()).all()
    unfinished = session.scalars(theirs.where(JobRow.kind == "release", JobRow.status != "succeeded")).all()
    jobs.cancel(unfinished)
    for job in unfinished:  # it may have written a model that it never published
        session.merge(DeletedFilesRow(key=job.owner_id))
    # Locked, or two requests that each delete one of a sweep's last two would both leave it standing.
    is_theirs = SweepRow.id.in_(select(SweepPointRow.sweep_id).where(SweepPointRow.experiment_id.in_(ids)))
    sweeps = session.scalars(select(SweepRow.id).where(is_theirs).order_by(SweepRow.id).with_for_update()).all()
    keep_refutations(session, [*ids])
    deleted = session.scalars(delete(ExperimentRow).where(ExperimentRow.id.in_(ids)).returning(ExperimentRow.id))
    files = PreparedRows(session.connection().dialect, DeletedFilesRow)
    files.extend({"key": experiment_id} for experiment_id in deleted.all())
    files.insert(session)
    session.execute(delete(JobRow).where(JobRow.experiment_id.in_(ids), JobRow.kind != "release"))
    has_points = exists().where(SweepPointRow.sweep_id == SweepRow.id)
    session.execute(delete(SweepRow).where(SweepRow.id.in_(sweeps), ~has_points))
    has_jobs = exists().where(JobRow.submission_id == SubmissionRow.id)
    session.execute(delete(SubmissionRow).where(SubmissionRow.id.in_(submissions), ~has_jobs))


def delete_dataset(session: Session, name: str, only_of_job: int | None = None) -> None:
    """Delete an upload, and stop its decoding. Raises `InUseError` if an experiment reads it.

    With `only_of_job`, it is deleted only if it is still the upload that this job decodes.
    """
    job_id = only_of_job or session.scalar(select(DatasetRow.job_id).filter_by(name=name))
    job = session.get(JobRow, job_id, with_for_update=True) if job_id else None  # first, as the job itself locks them
    row = session.get(DatasetRow, name, with_for_update={"of": DatasetRow}, populate_existing=True)
    if row is None or row.job_id != job_id:  # another request has deleted it, and may have given the name away
        return
    if users := session.scalars(select(DatasetUseRow.experiment_id).filter_by(name=name)).all():
        more = f" and {len(users) - 3} more" if len(users) > 3 else ""
        raise InUseError(
            f"Experiments still read the data set {name!r}: {', '.join(users[:3])}{more}. Delete them first."
        )
    for key in [job.owner_id, archives_folder(job.owner_id)] if job else [row.artifact]:
        session.merge(DeletedFilesRow(key=key, is_removed=False))
    if row.info:
        session.merge(DeletedDatasetRow(sha256=row.info["sha256"]))
    session.delete(row)
    session.flush()
    if job:
        session.execute(delete(JobRow).filter_by(id=job.id))
        session.execute(delete(SubmissionRow).filter_by(id=job.submission_id))
    if row.info:
        forget_dataset(session, name, DatasetInfo.model_validate(row.info).origin)


def delete_read_job(session: Session, job_id: int) -> JobRow | None:
    """Delete the job that reads an upload, and return it as it last was."""
    job = session.scalar(delete(JobRow).filter_by(id=job_id, kind="read").returning(JobRow))
    if job:
        session.execute(delete(SubmissionRow).filter_by(id=job.submission_id))
    return job


def mark_files_again(session: Session, claim: Claim) -> None:
    """Mark an ended job's files for removal again, if their owner was deleted while the job was still writing."""
    its_own = DeletedFilesRow.key.in_({claim.experiment_id or claim.owner_id, claim.owner_id})
    session.execute(update(DeletedFilesRow).where(its_own).values(is_removed=False))


def collect_garbage(store: Store) -> None:
    """Remove the files that are marked for it, this machine's caches of deleted data, and unused scratch files."""
    _mark_decoded_archives(store)
    _mark_unanswered_uploads(store)
    with store.database.reading() as session:
        is_due = DeletedFilesRow.not_before <= DatabaseSeconds()
        keys = session.scalars(select(DeletedFilesRow.key).filter_by(is_removed=False).where(is_due)).all()
        uploaded = select(DatasetRow.info["sha256"].as_string()).where(DatasetRow.info.is_not(None))
        gone = session.scalars(select(DeletedDatasetRow.sha256).where(DeletedDatasetRow.sha256.not_in(uploaded))).all()
    for sha256 in gone:
        shutil.rmtree(store.settings.cache_of(sha256), ignore_errors=True)  # what is left is tried again next time
    for some in chunked(keys, _KEYS_IN_A_TRANSACTION):
        _remove_files(store, some)
    sweep_scratch(store)


def _remove_files(store: Store, keys: Sequence[str]) -> None:
    """Remove the files under these keys, and record that."""
    for key in keys:
        store.artifacts.discard(key)
    with store.database.writing() as session:
        session.execute(update(DeletedFilesRow).where(DeletedFilesRow.key.in_(keys)).values(is_removed=True))
    for key in keys:  # a job that wrote and ended in between has marked its files again, and that was just undone
        store.artifacts.discard(key)


def _mark_unanswered_uploads(store: Store) -> None:
    """Mark for removal the files that were read for a request that is gone. They hold even the ignored columns."""
    left = select(JobRow.id).where(JobRow.kind == "read", JobRow.finished_at < utc_now() - _UNANSWERED)
    with store.database.reading() as session:
        job_ids = session.scalars(left).all()
    for job_id in job_ids:
        with store.database.writing() as session:
            if job := delete_read_job(session, job_id):
                session.merge(DeletedFilesRow(key=archives_folder(job.owner_id), is_removed=False, not_before=0))


def _mark_decoded_archives(store: Store) -> None:
    """Mark archives for removal once their job has ended, and whatever the job wrote if it did not succeed."""
    ended = select(JobRow).join(DatasetRow).where(DatasetRow.archives.is_not(None), JobRow.status.not_in(jobs.ACTIVE))
    with store.database.reading() as session:
        found = session.scalars(ended).all()
    for job in found:
        with_archives = update(DatasetRow).where(DatasetRow.job_id == job.id, DatasetRow.archives.is_not(None))
        with store.database.writing() as session:
            if session.scalar(with_archives.values(archives=None).returning(DatasetRow.name)):
                keys = [archives_folder(job.owner_id), *[job.owner_id] * (job.status != "succeeded")]
                session.add_all(DeletedFilesRow(key=key) for key in keys)
