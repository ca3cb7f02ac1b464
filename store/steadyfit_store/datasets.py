"""Find data sets by name, whether built in or uploaded."""

import re
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.base.frozen import FrozenModel
from steadyfit.data.catalog import BUILTIN, unknown_dataset
from steadyfit.data.dataset import Dataset
from steadyfit.data.files import Part
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.experiment import Spec
from steadyfit.spec.resolve import resolve
from steadyfit.spec.transforms import Backbone
from steadyfit_store.store import Store
from steadyfit_store.tables import DatasetRow, DatasetUseRow, Status

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


class Continued(FrozenModel):
    """The data set that an upload says it `continues`."""

    name: str
    content: str
    is_deleted: bool = False


class Archives(FrozenModel):
    """The uploaded archives that a job is to decode, and the most bytes that they may unpack to."""

    parts: tuple[Part, ...]
    max_bytes: int
    classes: tuple[str, ...] | None = None
    """The classes, if the upload declared them."""
    continued: Continued | None = None


def archives_folder(upload_id: str) -> str:
    """Return the artifact folder that holds an upload's files as they were sent, until they are decoded or read."""
    return f"archives/{upload_id}"


def dataset_names(session: Session) -> list[str]:
    """Return the names of all built-in and uploaded data sets, sorted."""
    return sorted([*BUILTIN, *session.scalars(select(DatasetRow.name))])


def find_upload(session: Session, name: str) -> DatasetRow | None:
    """Return the upload with this name, or None. Any text may be given."""
    return session.get(DatasetRow, name) if NAME.fullmatch(name) else None


def why_not_ready(name: str, status: Status) -> str:
    """Return the message for a data set whose decoding job has `status`, and has not succeeded."""
    if status == "failed":
        return f"The images of {name!r} could not be decoded. GET /v1/datasets/{name} says why; upload them again."
    return f"The images of {name!r} are not decoded yet. Wait until GET /v1/datasets/{name} says `succeeded`."


def dataset_info(session: Session, name: str) -> DatasetInfo | None:
    """Return a data set's description, or None if there is no such data set or its images are not decoded."""
    if name in BUILTIN:
        return BUILTIN[name]
    row = find_upload(session, name)
    return DatasetInfo.model_validate(row.info) if row and row.info else None


def look_up(session: Session, name: str) -> DatasetInfo:
    """Return the description of a data set that a spec names. Raises `SpecError` if there is none."""
    info = dataset_info(session, name)
    if info is None:
        if (row := find_upload(session, name)) and row.job:
            raise SpecError([FieldError(("data", "dataset"), why_not_ready(name, row.job.status))])
        raise unknown_dataset(name, dataset_names(session), "upload it with POST /v1/datasets")
    return info


def resolve_spec(session: Session, spec: Spec) -> Spec:
    """Check a spec against its data sets, and return it as it will be stored. Raises `SpecError`."""
    if spec.data.read:
        reason = "This is for local files. Remove it, and send these fields with the file to POST /v1/datasets."
        raise SpecError([FieldError(("data", "read"), reason)])
    return resolve(spec, partial(look_up, session))


def uploads_read(spec: Spec) -> dict[str, str | None]:
    """Return the hash of each upload that a resolved spec reads, by its name."""
    read = {spec.data.dataset: spec.data.sha256}
    for step in spec.data.transforms:
        if isinstance(step, Backbone) and step.pretrain:
            read[step.pretrain.dataset] = step.pretrain.sha256
    return {name: read[name] for name in sorted(read.keys() - BUILTIN)}


def use_datasets(session: Session, experiment_id: str, spec: Spec) -> None:
    """Keep the uploads that a resolved spec reads from being deleted. Raises `SpecError` if one just was."""
    for name, sha256 in uploads_read(spec).items():
        row = session.get(DatasetRow, name, with_for_update={"read": True, "of": DatasetRow}, populate_existing=True)
        if row is None or row.info is None or row.info["sha256"] != sha256:
            raise SpecError([FieldError(("data",), f"The data set {name!r} has just been deleted. Upload it again.")])
        session.add(DatasetUseRow(experiment_id=experiment_id, name=name))


def load_upload(store: Store, name: str) -> Dataset:
    """Load an uploaded data set's arrays from the artifacts."""
    with store.database.reading() as session:
        row = session.get_one(DatasetRow, name)
    assert row.artifact is not None
    with store.artifacts.local(row.artifact) as path:
        return Dataset.load(path, DatasetInfo.model_validate(row.info))
