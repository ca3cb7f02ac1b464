"""Checkpoints and snapshots: artifacts that matter only until training has gone past them."""

import re

from sqlalchemy import select, union, update

from steadyfit_store.jobs import ACTIVE, IS_OWN, Claim
from steadyfit_store.store import Store
from steadyfit_store.tables import DeletedFilesRow, ExperimentRow, JobRow, SnapshotRow

FOLDER = "scratch"
# A file that is still being written has a dot before its name.
_KEY = re.compile(rf"{FOLDER}/\.?(?P<experiment>[0-9a-f-]+)\.(?P<job>\d+)\.(?P<attempt>\d+)\..+")


def scratch_key(claim: Claim, name: str) -> str:
    """Return the key of an attempt's scratch file, which tells the experiment, job and attempt that wrote it."""
    return f"{FOLDER}/{claim.experiment_id}.{claim.job_id}.{claim.attempt}.{name}"


def sweep_scratch(store: Store) -> None:
    """Remove the files that no row names and that none ever will, since the attempt that wrote them is over.

    Files of experiments that this database has never heard of stay: it may be the wrong database.
    """
    # Listed before the rows are read, so that a file is never judged by rows that are older than it is.
    found = [match for key in store.artifacts.keys(FOLDER) if (match := _KEY.fullmatch(key))]
    if not found:
        return
    ids = {match["experiment"] for match in found}
    _drop_unusable_checkpoints(store, ids)
    with store.database.reading() as session:
        stored = select(ExperimentRow.id).where(ExperimentRow.id.in_(ids))
        known = set(session.scalars(union(stored, select(DeletedFilesRow.key).where(DeletedFilesRow.key.in_(ids)))))
        jobs = session.scalars(select(JobRow).where(JobRow.experiment_id.in_(ids))).all()
        named = {job.checkpoint_artifact for job in jobs} | set(session.scalars(select(SnapshotRow.artifact)))
    running = {(str(job.id), str(job.attempt)) for job in jobs if job.status == "running"}
    for match in found:
        if match["experiment"] in known and match[0] not in named and match.group("job", "attempt") not in running:
            store.artifacts.discard(match[0])


def _drop_unusable_checkpoints(store: Store, experiment_ids: set[str]) -> None:
    """Forget the checkpoints of ended jobs that nothing retries, such as an audit's. Only an experiment's own are."""
    unusable = select(JobRow.id).where(
        JobRow.experiment_id.in_(experiment_ids),
        ~IS_OWN,
        JobRow.status.not_in(ACTIVE),
        JobRow.checkpoint_artifact.is_not(None),
    )
    with store.database.reading() as session:
        job_ids = session.scalars(unusable).all()
    for job_id in job_ids:
        with store.database.writing() as session:
            session.execute(update(JobRow).filter_by(id=job_id).values(checkpoint_artifact=None))
