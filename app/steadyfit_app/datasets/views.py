"""Data sets as the API shows them."""

from typing import Annotated, Literal

from fastapi import Path
from sqlalchemy.orm import Session

from steadyfit.data.catalog import BUILTIN
from steadyfit.results import Record
from steadyfit_app.problems import Refusal
from steadyfit_app.work import Failure
from steadyfit_store.datasets import dataset_info
from steadyfit_store.tables import Status

DatasetName = Annotated[str, Path(description="The data set's name.")]


class Dataset(Record):
    """A data set that a spec can name."""

    name: str
    """What to put in a spec's `data.dataset`."""
    status: Status = "succeeded"
    """`succeeded` means that specs can use it. Arrays are checked before the upload is answered."""
    error: Failure | None = None
    """Set when `status` is `failed` or `cancelled`."""
    builtin: bool
    """Whether it comes with steadyfit. The CIFAR sets are downloaded when first used."""
    kind: Literal["images", "features"]
    """Images are normalized and can go through a backbone. Features are used as they are."""
    train_rows: int
    """Rows that the pool, and any public and validation rows, are taken from."""
    test_rows: int
    """Rows that accuracy is measured on."""
    public_rows: int
    """Rows uploaded as `x_public`."""
    shape: tuple[int, ...]
    """The shape of one row; [channels, height, width] for images."""
    classes: int
    """The number of classes."""
    labels: tuple[str, ...] | None
    """Each class's label, in the order of a model's outputs. Null for `cifar100`, which keeps its own order."""
    sha256: str
    """Identifies the content."""


def show_dataset(session: Session, name: str) -> Dataset:
    info = dataset_info(session, name)
    if info is None:
        raise Refusal(404, "not_found", f"There is no data set {name!r}. GET /v1/datasets lists them.")
    kind: Literal["images", "features"] = "images" if info.pixels else "features"
    return Dataset(name=name, builtin=name in BUILTIN, kind=kind, **info.model_dump(exclude={"pixels"}))
