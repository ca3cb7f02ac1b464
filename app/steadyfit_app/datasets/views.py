"""Data sets as the API shows them."""

from typing import Annotated, Literal

from fastapi import Path
from sqlalchemy.orm import Session

from steadyfit.base.frozen import FrozenModel
from steadyfit.base.progress import Progress
from steadyfit.data.catalog import BUILTIN
from steadyfit.spec.columns import Column
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.tables import TaskName
from steadyfit_app.problems import Refusal
from steadyfit_app.work import Failure, work_fields
from steadyfit_store.datasets import dataset_info, find_upload, why_not_ready
from steadyfit_store.joining import JoinedLedger
from steadyfit_store.tables import Status

DatasetName = Annotated[str, Path(description="The data set's name.")]


class Target(FrozenModel):
    """How a regression's target is standardized for training."""

    mean: float
    """Is subtracted from each target."""
    std: float
    """Each target is then divided by this."""
    is_from_private_rows: bool
    """False if the scale was declared, or fitted on public rows. Otherwise a release lists it as unprotected."""


class Dataset(FrozenModel):
    """A data set that a spec can name. Until an archive is decoded, all from `train_rows` on is null."""

    name: str
    """What to put in a spec's `data.dataset`."""
    status: Status = "succeeded"
    """`succeeded` means that specs can use it. Only an archive of images has any other, since a job decodes it."""
    error: Failure | None = None
    """Set when `status` is `failed` or `cancelled`."""
    waiting_for: str | None = None
    """While it is queued: what it waits for, in words."""
    progress: Progress | None = None
    """While it is being decoded: how far that has come."""
    builtin: bool
    """Whether it comes with steadyfit. The CIFAR sets are downloaded when first used."""
    kind: Literal["images", "features", "table"]
    """Images are normalized and can go through a backbone. Features are used as they are. A table becomes features."""
    task: TaskName = "classification"
    """Whether the label is a class, or a number."""
    notes: tuple[str, ...] = ()
    """What was assumed, skipped or changed in reading the files."""
    train_rows: int | None = None
    """Rows that the pool, and any public and validation rows, are taken from."""
    test_rows: int | None = None
    """Rows that models are scored on."""
    public_rows: int | None = None
    """Rows uploaded as `public_file` or `x_public`."""
    persons: int | None = None
    """With a person column, the persons of the training rows. A spec's sizes then count these."""
    shape: tuple[int, ...] | None = None
    """The shape of one row; [channels, height, width] for images."""
    classes: int | None = None
    """The number of classes; 0 in regression."""
    labels: tuple[str, ...] | None = None
    """Each class's label, in the order of a model's outputs. Null in regression, and for `cifar100`."""
    target: Target | None = None
    """In regression, the target's mean and standard deviation. Predictions and errors are in its own units."""
    header: bool | None = None
    """Whether a row of the table was read as the columns' names."""
    columns: tuple[Column, ...] | None = None
    """How each column of a table was read. Its features are in this order."""
    sha256: str | None = None
    """Identifies the content, as a model sees it."""
    joined: tuple[JoinedLedger, ...] = ()
    """The ledgers that it joined when it was uploaded, and why. Empty if it began a new one."""


def show_dataset(session: Session, name: str) -> Dataset:
    """Return the data set of this name as the API shows it, decoded or not, or refuse the request with a 404."""
    if info := dataset_info(session, name):
        kind = "images" if info.pixels else "table" if info.columns else "features"
        known: dict[str, object] = {"name": name, "builtin": name in BUILTIN, "kind": kind, "task": info.task}
        if row := find_upload(session, name):
            known["joined"] = row.joined or ()
        return Dataset.model_validate(known | dict(info) | {"target": info.target and dict(info.target)})
    if (row := find_upload(session, name)) is None or (job := row.job) is None:
        raise Refusal(404, "not_found", f"There is no data set {name!r}. GET /v1/datasets lists them.")
    progress = Progress(stage=job.stage, done=job.done, total=job.total) if job.status == "running" else None
    fields = {"name": name, "builtin": False, "kind": "images", "progress": progress}
    return Dataset.model_validate(fields | work_fields([job]))


def ready_dataset(session: Session, name: str) -> DatasetInfo:
    """Return a data set's description, or refuse with a 404, or with a 409 if its images are not decoded."""
    if info := dataset_info(session, name):
        return info
    raise Refusal(409, "not_decoded", why_not_ready(name, show_dataset(session, name).status))
