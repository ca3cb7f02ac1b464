"""Upload and manage data sets and their ledgers."""

import io
import os
import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from steadyfit.base.errors import InputError
from steadyfit.client.answers import Answer, Answers
from steadyfit.client.base import BaseClient
from steadyfit.client.bodies import FileOrFrame, FilePath, as_json, without_none
from steadyfit.client.connection import path_of
from steadyfit.data.files import Part
from steadyfit.data.frames import frames_as_csv, is_frame, neither_path_nor_frame


class Datasets(BaseClient):
    """The client's methods for data sets and ledgers."""

    def upload(
        self,
        file: FileOrFrame,
        *,
        name: str | None = None,
        test_file: "FileOrFrame | None" = None,
        public_file: "FileOrFrame | None" = None,
        label: str | int | None = None,
        task: str | None = None,
        person: str | int | None = None,
        header: bool | None = None,
        columns: Mapping[str, Any] | Mapping[int, Any] | None = None,
        continues: str | Answer | None = None,
    ) -> Answer:
        """Store a table, an archive of images or an `.npz`, by default under the file's name. `wait` for an archive.

        Each table may be a pandas data frame. It is read as its CSV file would be, without the index. `continues` is a
        data set whose ledger this one shares.
        """
        further: dict[Part, FileOrFrame | None] = {"test_file": test_file, "public_file": public_file}
        given: dict[Part, FileOrFrame] = {"file": file}
        given |= {part: each for part, each in further.items() if each is not None}
        paths = {part: _as_path(part, each) for part, each in given.items() if not is_frame(each)}
        name = _name_of(paths.get("file")) if name is None else name
        contents, header = frames_as_csv({part: each for part, each in given.items() if is_frame(each)}, header)
        fields = without_none(
            name=name,
            label=label,
            task=task,
            person=person,
            header=None if header is None else as_json(header),
            columns=None if columns is None else as_json(columns),
            continues=continues["name"] if isinstance(continues, Answer) else continues,
        )
        with ExitStack() as opened:
            files: dict[str, tuple[str, BinaryIO]] = {}
            for part, path in paths.items():
                files[part] = _sent_name(path), opened.enter_context(_open(path))
            for part, content in contents.items():
                files[part] = f"{part}.csv", io.BytesIO(content)
            texts = {field: str(value) for field, value in fields.items()}
            return self._connection.send_form("/v1/datasets", "datasets", texts, files)

    def datasets(self) -> Answers:
        """List the built-in and uploaded data sets, by name."""
        return self._connection.items("/v1/datasets", "datasets")

    def dataset(self, name: str | Answer) -> Answer:
        """Return a data set's size, shape and classes; and for a table, how each of its `columns` was read."""
        return self._connection.get(path_of("datasets", name), "datasets")

    def delete_dataset(self, name: str | Answer) -> None:
        """Delete an upload that no experiment reads. Its releases and its ledger stay."""
        self._delete(path_of("datasets", name))

    def ledger(self, name: str | Answer) -> Answer:
        """Return a data set's releases, the budget that they have `spent`, and their `epsilon` and `delta`."""
        return self._connection.get(path_of("datasets", name, "ledger"))

    def set_cap(self, name: str | Answer, cap: float | None) -> Answer:
        """Limit the sum of a data set's releases' budgets, in nats, and return the ledger. None lifts the cap."""
        return self._connection.send("PUT", path_of("datasets", name, "ledger"), body={"cap": cap})

    def set_epsilon_cap(self, name: str | Answer, epsilon_cap: float | None) -> Answer:
        """Limit the ε of all of a data set's releases together, and return the ledger. None lifts the cap."""
        return self._connection.send("PUT", path_of("datasets", name, "ledger"), body={"epsilon_cap": epsilon_cap})


def _as_path(part: Part, value: object) -> FilePath:
    """Return the value if it is a path, or raise `InputError`."""
    if isinstance(value, str | os.PathLike):
        return value
    raise InputError(f"{part}: {neither_path_nor_frame(value)}")


def _name_of(file: FilePath | None) -> str:
    """Derive a data set's name from its file's name. None stands for a data frame."""
    if file is None:
        raise InputError('A data frame has no file to name its data set after. Give it a name, as in name="visits".')
    stem = Path(file).stem.removesuffix(".tar")
    if name := re.sub(r"[^\w.-]+", "-", stem, flags=re.ASCII).strip("._-")[:100]:
        return name
    raise InputError(f"No data set can be named after {file}. Give it a name of ASCII letters and digits.")


def _sent_name(path: FilePath) -> str:
    """Return the file's name without the characters that UTF-8 cannot encode."""
    return Path(path).name.encode(errors="replace").decode()


def _open(path: FilePath) -> BinaryIO:
    source = Path(path).expanduser()
    if source.exists() and not source.is_file():  # a pipe's length is not known, and it would be sent as empty
        raise InputError(f"{path} is a folder or a pipe. Give a file; pack folders of images as a zip or a tar.")
    try:
        return source.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
