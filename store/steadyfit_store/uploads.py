"""Store an upload. Its files are marked for removal until a row names them, so that no crash leaves them behind."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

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
# Runs, in a transaction, a function that returns whether it has added a row that names the files.
_Publish = Callable[[Callable[[Session], bool]], None]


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
    *,
    max_bytes: float = math.inf,
    fence: Callable[[Session], None] = lambda _: None,
) -> None:
    """Store a data set that has been read, in the ledger that it belongs to. Raises `NameTakenError`.

    `arrays` are its safetensors bytes, and `cells` the hashes of its files if it is a table. `max_bytes` is as for a
    `LedgerSearch`. `fence` is called first in the transaction that adds the data set, and may raise to prevent that.
    """
    key, search = f"datasets/{new_id()}.safetensors", LedgerSearch(store, info, cells, continued, max_bytes)

    def add(session: Session) -> bool:
        fence(session)
        _take_name(session, row := DatasetRow(name=name, artifact=key))
        search.join(session, row)
        return True

    with _removed_unless_published(store, key) as publish:
        store.artifacts.put(key, arrays)
        publish(add)


@dataclass(frozen=True)
class StoredFiles:
    """An upload's files as they were sent, each under its part's name in `archives_folder(upload_id)`."""

    upload_id: str
    _publish: _Publish

    def add_archives(
        self, name: str, archives: Archives, queue: Callable[[Session, Callable[[], None]], object]
    ) -> None:
        """Keep the files, as archives of images for a job to decode. Raises `NameTakenError`.

        `queue` is called with the session and a function that adds the data set and its job. It may leave that
        function uncalled, as for a repeated request, and the files are then removed.
        """

        def add_if_new(session: Session) -> bool:
            row = DatasetRow(name=name, archives=archives.model_dump(mode="json"))

            def add() -> None:
                _take_name(session, row)
                row.job = jobs.enqueue(session, "decode", self.upload_id)

            queue(session, add)
            return row in session

        self._publish(add_if_new)


@contextmanager
def storing_files(store: Store, files: Files) -> Iterator[StoredFiles]:
    """Copy an upload's files to the artifacts. They go at the block's end, unless they were added as archives."""
    upload_id = new_id()
    with _removed_unless_published(store, folder := archives_folder(upload_id)) as publish:
        for part, file in files.items():
            store.artifacts.put(f"{folder}/{part}", file)
        yield StoredFiles(upload_id, publish)


@contextmanager
def _removed_unless_published(store: Store, key: str) -> Iterator[_Publish]:
    """Let the block write files at or under `key`, and remove them at its end unless it has published them."""
    unmark = delete(DeletedFilesRow).filter_by(key=key)
    with store.database.writing() as session:
        session.add(DeletedFilesRow(key=key, not_before=jobs.database_time(session) + ABANDONED_AFTER_SECONDS))
    is_published = False

    def publish(add: Callable[[Session], bool]) -> None:
        nonlocal is_published
        with store.database.writing() as session:
            if add(session):
                session.execute(unmark)
                session.flush()
                is_published = True  # a commit that seems to fail may have gone through, so the mark decides

    try:
        yield publish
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
