"""Upload and manage data sets and their ledgers."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from steadyfit.base.errors import InputError
from steadyfit.client.answers import Answer, Answers
from steadyfit.client.base import BaseClient
from steadyfit.client.bodies import FilePath, as_json, without_none
from steadyfit.client.connection import path_of


class Datasets(BaseClient):
    """The client's methods for data sets and ledgers."""

    def upload(
        self,
        file: FilePath,
        *,
        name: str | None = None,
        test_file: FilePath | None = None,
        public_file: FilePath | None = None,
        label: str | int | None = None,
        task: str | None = None,
        person: str | int | None = None,
        header: bool | None = None,
        columns: Mapping[str, Any] | Mapping[int, Any] | None = None,
    ) -> Answer:
        """Store a table, an archive of images or an `.npz`, by default under the file's name. `wait` for an archive."""
        fields = without_none(
            name=_name_of(file) if name is None else name,
            label=label,
            task=task,
            person=person,
            header=None if header is None else as_json(header),
            columns=None if columns is None else as_json(columns),
        )
        with ExitStack() as opened:
            paths = without_none(file=file, test_file=test_file, public_file=public_file)
            files = {field: (_sent_name(path), opened.enter_context(_open(path))) for field, path in paths.items()}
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
        """Return a data set's releases, and the budget that they have `spent`."""
        return self._connection.get(path_of("datasets", name, "ledger"))

    def set_cap(self, name: str | Answer, cap: float | None) -> Answer:
        """Limit the sum of a data set's releases' budgets, in nats, and return the ledger. None lifts the cap."""
        return self._connection.send("PUT", path_of("datasets", name, "ledger"), body={"cap": cap})


def _name_of(file: FilePath) -> str:
    """Derive a data set's name from its file's name."""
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
