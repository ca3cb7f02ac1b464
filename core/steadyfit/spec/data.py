"""The spec's `data` section: which rows to use, and how to prepare them."""

from typing import Annotated

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from steadyfit.spec.base import WHOLE, PositiveRowCount, RowCount, Section
from steadyfit.spec.tables import LocalReading
from steadyfit.spec.transforms import Augmentations, DatasetName, Transform


class Data(Section):
    """A data set, its split into public, private and validation rows, and its transforms.

    If the data set has a person column, every size but `test_size` counts persons, each with all their rows.
    """

    dataset: DatasetName
    """`digits`, `cifar10`, `cifar100`, or the name of an uploaded data set."""
    sha256: str | None = Field(default=None, max_length=64)
    """The data set's hash, filled in at submission. If given, the data set must have this hash."""
    read: SkipJsonSchema[LocalReading | None] = Field(default=None, exclude_if=lambda read: read is None)
    """How to read a local file. The service refuses it, since an upload is read once and for all."""
    public_size: RowCount = 0
    """Training rows set aside as public: left out of the private pool, and given no protection."""
    validation_size: RowCount = 0
    """Training rows set aside for choosing between recipes: left out of the pool, and given no protection."""
    pool_size: PositiveRowCount | None = None
    """Use only this many rows of the private pool; null uses all."""
    test_size: PositiveRowCount | None = None
    """Use only this many test rows; null uses all."""
    transforms: tuple[Annotated[Transform, Field(discriminator="kind")], ...] = ()
    """Applied in order, once. Those that are fitted see only the public rows."""
    augment: Augmentations = ()
    """Applied in order to training images, anew each epoch; but only once if a transform turns them into features."""
    augment_copies: Annotated[int, Field(strict=True, ge=1, le=1000), WHOLE] = 1
    """Augmented copies of each record in a step. Their mean gradient is the record's gradient."""
