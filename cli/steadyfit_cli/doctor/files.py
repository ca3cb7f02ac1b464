"""Check that the artifacts are what the database says they are."""

import hashlib
from collections.abc import Collection, Sequence

from sqlalchemy import select
from sqlalchemy.orm import InstrumentedAttribute

from steadyfit_cli.doctor.report import CheckFailure, CheckWarning
from steadyfit_store.artifacts import Artifacts, MissingArtifactError
from steadyfit_store.database import Database
from steadyfit_store.tables import DatasetRow, ExperimentRow, JobRow, ReleaseRow, SnapshotRow

_Columns = Sequence[InstrumentedAttribute[str] | InstrumentedAttribute[str | None]]
_PERMANENT: _Columns = (DatasetRow.artifact, ExperimentRow.replicas_artifact, ReleaseRow.artifact)
_TEMPORARY: _Columns = (JobRow.checkpoint_artifact, SnapshotRow.artifact)


def check_files(database: Database, artifacts: Artifacts) -> str:
    """Check that every artifact that the database names is stored. A lost checkpoint is only a warning."""
    named = _referenced_keys(database, [*_PERMANENT, *_TEMPORARY])
    absent = {key for key in named if not _is_stored(artifacts, key)}
    # The rows are read again, since a running service may have removed some with their files.
    if lost := absent & _referenced_keys(database, _PERMANENT):
        raise CheckFailure(
            f"{len(lost)} missing from {artifacts.place}: {_first_few(lost)}. Check STEADYFIT_HOME and "
            "STEADYFIT_ARTIFACTS_URL, restore them from a backup, or delete their experiments and data sets."
        )
    if lost := absent & _referenced_keys(database, _TEMPORARY):
        raise CheckWarning(
            f"Checkpoints or snapshots are missing: {_first_few(lost)}. Their training starts over; retry any that "
            "fails as `checkpoint_unusable`."
        )
    return f"All {len(named)} that the database names are there."


def check_releases(database: Database, artifacts: Artifacts) -> str:
    """Check that each released model still has the hash that was recorded."""
    with database.reading() as session:
        rows = session.execute(select(ReleaseRow.id, ReleaseRow.artifact, ReleaseRow.model_sha256)).all()
    matches = {release: _sha256(artifacts, key) == sha256 for release, key, sha256 in rows if key}
    if changed := [release for release, is_same in matches.items() if not is_same]:
        raise CheckFailure(
            f"{len(changed)} missing, or not the model that was released: {_first_few(changed)}. Restore the files "
            "from a backup: a new release would spend the budget again."
        )
    return f"All {len(matches)} models match their `model_sha256`."


def _referenced_keys(database: Database, columns: _Columns) -> set[str]:
    """Return the artifact keys that these columns hold."""
    with database.reading() as session:
        return {key for column in columns for key in session.scalars(select(column).where(column.is_not(None))) if key}


def _is_stored(artifacts: Artifacts, key: str) -> bool:
    try:
        return artifacts.size(key) > 0
    except MissingArtifactError:
        return False


def _sha256(artifacts: Artifacts, key: str) -> str | None:
    """Return an artifact's hash, or None if it is missing."""
    digest = hashlib.sha256()
    try:
        for chunk in artifacts.chunks(key, range(artifacts.size(key))):
            digest.update(chunk)
    except MissingArtifactError:
        return None
    return digest.hexdigest()


def _first_few(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
