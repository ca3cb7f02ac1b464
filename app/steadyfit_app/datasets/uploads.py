"""The form that an upload comes in."""

import hashlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, File, Form, UploadFile
from pydantic import Field, ValidationError

from steadyfit.base.errors import FieldError
from steadyfit.base.frozen import FrozenModel
from steadyfit.data.files import Files, Part
from steadyfit.spec.reading import parse_json
from steadyfit.spec.tables import TableOptions, TaskName
from steadyfit_app import limits
from steadyfit_app.context import Service, TheService
from steadyfit_app.problems import Refusal
from steadyfit_store.datasets import NAME, Continued
from steadyfit_store.joining import ContinuesError, find_continued
from steadyfit_store.large_uploads import Reading

_NAME_RULE = "up to 100 ASCII letters, digits, dots, hyphens and underscores, starting with a letter or digit"
_FILE = (
    "A CSV, TSV, Parquet or xlsx table; a zip or tar of images, with a folder for each class; or an `.npz` file with "
    "`x_train`, `y_train`, `x_test` and `y_test`, or with `x` and `y`."
)
_TEST_FILE = "Test rows, as a table or an archive like `file`. Without it, a fifth of the rows is held out."
_PUBLIC_FILE = "Rows that need no protection. A table's categories and scales are then fitted on these alone."
_LABEL = "A table's column to predict: its name, or its position from 1, or -1 for the last."
_TASK = "Whether the label holds classes, or a number to predict. `regression` takes a table or an `.npz` file."
_PERSON = "The column that tells whose row it is. A person's rows then stay together, and are protected as one."
_HEADER = "Whether a row names a table's columns. Left out, the rows show it. A row of data is refused as one."
_CONTINUES = (
    "The name of a data set, stored or deleted, whose ledger this one shares. A table that has most of another's rows "
    "joins that one's ledger without being told."
)
_COLUMNS = (
    'What is known of some columns, as JSON: `{"id": "ignored", "zip": "category", "sex": {"categories": ["f", "m"]}, '
    '"age": {"mean": 40, "std": 12, "missing": [-1]}}`. What is declared is not taken from the private rows. '
    "The labels of an `.npz` file or an archive go by the name `y`."
)


class Digest(FrozenModel):
    """What makes two uploads the same request."""

    name: str
    files: dict[Part, str]
    classes: tuple[str, ...] | None = Field(default=None, exclude_if=lambda classes: classes is None)
    """Left out unless they are declared, so that the digests that are already stored still match."""
    continues: str | None = Field(default=None, exclude_if=lambda continues: continues is None)


@dataclass(frozen=True)
class _Upload:
    """An upload's checked form."""

    name: str
    files: Files
    options: TableOptions
    continued: Continued | None

    def reading(self, *, is_preview: bool = False) -> Reading:
        """Return what is to be done with the files."""
        return Reading(
            name=self.name,
            parts=tuple(self.files),
            options=self.options,
            continued=self.continued,
            max_bytes=limits.UNPACKED_BYTES,
            is_preview=is_preview,
        )

    def digest(self, classes: tuple[str, ...] | None) -> Digest:
        """Return the name, each file's hash and the options, by which a repeated request is recognised."""
        hashes = {}
        for part, file in self.files.items():
            file.seek(0)
            hashes[part] = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        continues = self.continued.name if self.continued else None
        return Digest(name=self.name, files=hashes, classes=classes, continues=continues)


# Swagger UI fills in any field that has no example, `header` with true. An empty value counts as one left out.
def _from_form(
    service: TheService,
    name: Annotated[str, Form(description=f"What specs will call it: {_NAME_RULE}.", examples=["my-data"])],
    file: Annotated[UploadFile, File(description=_FILE)],
    test_file: Annotated[UploadFile | None, File(description=_TEST_FILE)] = None,
    public_file: Annotated[UploadFile | None, File(description=_PUBLIC_FILE)] = None,
    label: Annotated[str | None, Form(description=_LABEL, examples=[""])] = None,
    task: Annotated[TaskName, Form(description=_TASK)] = "classification",
    person: Annotated[str | None, Form(description=_PERSON, examples=[""])] = None,
    header: Annotated[bool | None, Form(description=_HEADER, examples=[""])] = None,
    columns: Annotated[str | None, Form(description=_COLUMNS, examples=[""])] = None,
    continues: Annotated[str | None, Form(description=_CONTINUES, examples=[""])] = None,
) -> _Upload:
    if not NAME.fullmatch(name):
        raise _refusal(FieldError(("name",), f"Use {_NAME_RULE}."))
    try:
        declared = parse_json(columns or "{}")
    except (ValueError, RecursionError) as error:
        raise _refusal(FieldError(("columns",), f"This is not valid JSON: {error}.")) from None
    limits.check_depth(declared)
    try:
        fields = {"label": label, "task": task, "person": person, "header": header, "columns": declared}
        options = TableOptions.model_validate(fields)
    except ValidationError as failure:
        raise _refusal(*(FieldError(error["loc"], error["msg"]) for error in failure.errors())) from None
    further: dict[Part, UploadFile | None] = {"test_file": test_file, "public_file": public_file}
    # For a file that was not chosen, a browser sends an empty one with no name.
    sent = {part: each.file for part, each in further.items() if each and (each.filename or each.size)}
    return _Upload(name, {"file": file.file, **sent}, options, _continued(service, continues) if continues else None)


def _continued(service: Service, name: str) -> Continued:
    try:
        with service.store.database.reading() as session:
            return find_continued(session, name)
    except ContinuesError as error:
        raise _refusal(FieldError(("continues",), str(error))) from None


def _refusal(*errors: FieldError) -> Refusal:
    return Refusal(422, "invalid_request", "\n".join(map(str, errors)), errors)


async def _in_its_turn(upload: Annotated[_Upload, Depends(_from_form)], service: TheService) -> AsyncIterator[_Upload]:
    async with service.uploading:
        yield upload


Upload = Annotated[_Upload, Depends(_in_its_turn)]
