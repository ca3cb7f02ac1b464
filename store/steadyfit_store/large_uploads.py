"""Read an upload in another process than the API's.

The API stores the files, and a `Reading` beside them. A `read` job does what that asks, and leaves its `Findings` in
the same folder, which the API removes when it has answered.
"""

import json
from collections.abc import Callable
from contextlib import ExitStack

from sqlalchemy.orm import Session

from steadyfit.base.errors import DataError
from steadyfit.base.frozen import FrozenModel
from steadyfit.data.files import Files, Part
from steadyfit.data.preview import TablePreview, preview_table
from steadyfit.data.reading import check_archives, is_archive, read_files
from steadyfit.data.tables.cell_hashes import CellHashes
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.tables import TableOptions
from steadyfit_store.datasets import Archives, Continued, archives_folder
from steadyfit_store.store import Store
from steadyfit_store.uploads import add_dataset

TOO_LARGE = "The data set does not fit in memory. Send fewer rows or columns."
# A data set's description, its arrays as they are stored, and a table's hashes.
Encoded = tuple[DatasetInfo, bytes, dict[Part, CellHashes]]


class Reading(FrozenModel):
    """What a request wants done with its files: a table or arrays stored, archives checked, or a table previewed."""

    name: str
    parts: tuple[Part, ...]
    options: TableOptions
    continued: Continued | None
    max_bytes: int
    """The most that the files may unpack to."""
    is_preview: bool


class Findings(FrozenModel):
    """What the request needs to know afterwards. Of a data set that was stored, that is nothing."""

    preview: TablePreview | None = None
    archives: Archives | None = None
    """Set if the files are sound archives of images, which are still to be decoded."""


def read_upload(files: Files, reading: Reading, max_bytes: int) -> tuple[Findings, Encoded | None]:
    """Read the files within `max_bytes`, and return the findings and any data set to store. Raises `DataError`."""
    try:
        if reading.is_preview:
            return Findings(preview=preview_table(files, reading.options, max_bytes)), None
        if is_archive(files):
            classes = check_archives(files, reading.options, max_bytes)
            archives = Archives(
                parts=reading.parts, max_bytes=reading.max_bytes, classes=classes, continued=reading.continued
            )
            return Findings(archives=archives), None
        dataset = read_files(files, reading.options, max_bytes)
        return Findings(), (dataset.info, dataset.to_bytes(), dataset.cell_hashes)
    except MemoryError:
        raise DataError(TOO_LARGE) from None


def read_large_upload(store: Store, upload_id: str, fence: Callable[[Session], None] = lambda _: None) -> None:
    """Do what the stored `Reading` asks. `fence` is called in the last transaction, which stores any data set."""
    folder = archives_folder(upload_id)
    reading = Reading.model_validate(json.loads(store.artifacts.read(f"{folder}/reading.json")))
    with ExitStack() as stack:
        paths = {part: stack.enter_context(store.artifacts.local(f"{folder}/{part}")) for part in reading.parts}
        files = {part: stack.enter_context(path.open("rb")) for part, path in paths.items()}
        findings, dataset = read_upload(files, reading, reading.max_bytes)
    if dataset:
        add_dataset(store, reading.name, *dataset, reading.continued, fence=fence)
    else:
        store.artifacts.size(f"{folder}/reading.json")  # nothing is left in a folder that has been removed meanwhile
        store.artifacts.put(f"{folder}/findings.json", findings.model_dump_json().encode())
        with store.database.writing() as session:
            fence(session)


def put_reading(store: Store, upload_id: str, reading: Reading) -> None:
    """Store what is to be done with an upload's stored files."""
    content = json.dumps(reading.model_dump(exclude_unset=True)).encode()
    store.artifacts.put(f"{archives_folder(upload_id)}/reading.json", content)


def get_findings(store: Store, upload_id: str) -> Findings:
    """Return the findings of a reading that has succeeded."""
    key = f"{archives_folder(upload_id)}/findings.json"
    return Findings.model_validate_json(store.artifacts.read(key)) if store.artifacts.exists(key) else Findings()
