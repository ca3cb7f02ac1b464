"""Store an upload. Its files are marked for removal until a row names them, so that no crash leaves them behind."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from sqlalchemy import delete
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from steadyfit.base.errors import SteadyfitError
from steadyfit.data.catalog import BUILTIN
from steadyfit.data.files import Files, Part
from steadyfit.data.tables.cell_hashes import CellHashes
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit_store import jobs
from steadyfit_store.artifacts import StorageUnavailableError
from steadyfit_store.database import OUTAGE
from steadyfit_store.datasets import Archives, Continued, archives_folder
from steadyfit_store.deletion import delete_dataset
from steadyfit_store.joining import LedgerSearch
from steadyfit_store.store import Store
from steadyfit_store.tables import DatasetRow, DeletedFilesRow, new_id

# Longer than the largest upload takes to reach the slowest storage that is waited for.
ABANDONED_AFTER_SECONDS = 24 * 3600


class NameTakenError(SteadyfitError):
    """A built-in or uploaded data set has this name already."""

    code = "name_taken"

    def __init__(self, name: str) -> None:
        super().__init__(f"There is already a data set {name!r}. Choose another name.")


def add_dataset(
    store: Store,
    name: str,
    info: DatasetInfo,
    arrays: bytes,
    cells: Mapping[Part, CellHashes],
    continued: Continued | None = None,
) -> None:
    """Store a data set that has been read, in the ledger that it belongs to. Raises `NameTakenError`.

    `arrays` are its safetensors bytes, and `cells` the hashes of its files if it is a table.
    """
    key, search = f"datasets/{new_id()}.safetensors", LedgerSearch(store, info, cells, continued)

    def publish(session: Session) -> bool:
        _take_name(session, row := DatasetRow(name=name, artifact=key))
        search.join(session, row)
        return True

    _upload(store, key, [(key, arrays)], publish)


def add_archives(
    store: Store, name: str, files: Files, archives: Archives, queue: Callable[[Session, Callable[[], None]], object]
) -> None:
    """Store archives of images for a job to decode. Raises `NameTakenError`.

    `queue` is called with the session and a function that adds the data set and its job. It may leave that function
    uncalled, as for a repeated request, and the files are then removed.
    """
    upload_id = new_id()
    folder = archives_folder(upload_id)

    def publish(session: Session) -> bool:
        row = DatasetRow(name=name, archives=archives.model_dump(mode="json"))

        def add() -> None:
            _take_name(session, row)
            row.job = jobs.enqueue(session, "decode", upload_id)

        queue(session, add)
        return row in session

    for file in files.values():
        file.seek(0)
    _upload(store, folder, ((f"{folder}/{part}", file.read()) for part, file in files.items()), publish)


def _upload(store: Store, key: str, files: Iterable[tuple[str, bytes]], publish: Callable[[Session], bool]) -> None:
    """Write files at or under `key`, then `publish`, which returns whether it has added a row that names them."""
    unmark = delete(DeletedFilesRow).filter_by(key=key)
    with store.database.writing() as session:
        session.add(DeletedFilesRow(key=key, not_before=jobs.database_time(session) + ABANDONED_AFTER_SECONDS))
    is_published = False
    try:
        for file_key, content in files:
            store.artifacts.put(file_key, content)
        with store.database.writing() as session:
            if publish(session):
                session.execute(unmark)
                session.flush()
                is_published = True  # a commit that seems to fail may have gone through, so the mark decides
    finally:
        if not is_published:
            with suppress(*OUTAGE, OSError, StorageUnavailableError):  # a worker will do it, since it is marked
                store.artifacts.discard(key)
                with store.database.writing() as session:
                    session.execute(unmark)


def _take_name(session: Session, row: DatasetRow) -> None:
    """Add the row, or raise `NameTakenError`. An upload of that name whose decoding failed is replaced."""
    if row.name in BUILTIN:
        raise NameTakenError(row.name)
    if earlier := session.get(DatasetRow, row.name):
        if earlier.job is None or earlier.job.status != "failed":
            raise NameTakenError(row.name)
        delete_dataset(session, row.name, only_of_job=earlier.job_id)
    try:
        with session.begin_nested():
            session.add(row)
    except IntegrityError:
        raise NameTakenError(row.name) from None
