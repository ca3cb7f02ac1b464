"""The facts about a data set that a spec is checked against. They are known without loading any row."""

import math

from pydantic import ConfigDict, Field

from steadyfit.base.frozen import FrozenModel
from steadyfit.spec.columns import Column
from steadyfit.spec.data import Data
from steadyfit.spec.schema import TableSchema, Target
from steadyfit.spec.tables import TaskName


class Pixels(FrozenModel):
    """How to normalize images: (value / max_value - mean) / std for each channel.

    These are constants. Statistics of the private rows would leak, outside any budget.
    """

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    max_value: int = Field(alias="white")
    """The value of a white pixel. Databases and release files store it under the alias."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
    bit_depth: int | None = Field(default=None, exclude_if=lambda depth: depth is None)
    """How many bits the data set's 16-bit image files use, if they do not use all."""


class TargetScale(FrozenModel):
    """How a regression target y is standardized: models are fitted to (y - mean) / std."""

    mean: float
    std: float
    is_from_private_rows: bool
    """False if it was declared, or fitted on public rows. Otherwise a PAC release lists it as unprotected."""
    range: tuple[float, float] | None = None
    """The target's public limits, if they were declared."""


class Lineage(FrozenModel):
    """Which raw rows a data set was made of. One table or archive can be read in many ways, and has one ledger."""

    content: str
    """Names the private file's rows, in any order."""
    arrangement: str = ""
    """Data sets that share this and `content` have the same row at each place of their fixed order."""
    public_content: str | None = None
    """Names the public file's rows."""
    former: "Lineage | None" = Field(default=None, exclude=True)
    """Of a table that has just been read, the lineage that earlier versions gave it. It is not stored."""


class DatasetInfo(FrozenModel):
    """What is known of a data set without loading it."""

    sha256: str
    train_rows: int
    test_rows: int
    public_rows: int = 0
    shape: tuple[int, ...]
    classes: int
    """0 in regression."""
    labels: tuple[str, ...] | None = None
    pixels: Pixels | None = None
    persons: int | None = None
    columns: tuple[Column, ...] | None = None
    header: bool | None = None
    notes: tuple[str, ...] = ()
    lineage: Lineage | None = None
    are_classes_checked: bool = False
    """Whether its reader would have refused a label with many rare classes. If not, a release checks that."""
    target: TargetScale | None = None
    """None unless the task is regression. The data set's `y` are then float64 numbers in the target's own units."""
    table_schema: TableSchema | None = None
    """Set for a table whose columns' own values are kept."""

    @property
    def task(self) -> TaskName:
        """Whether the label is a class or a number."""
        return "classification" if self.target is None else "regression"

    @property
    def origin(self) -> Lineage:
        """The data set's lineage. One with no recorded lineage is identified by its own hash."""
        return self.lineage or Lineage(content=self.sha256)

    @property
    def records(self) -> int:
        """The number of records that splits and subsets are drawn from: training rows, or persons if there are any."""
        return self.persons or self.train_rows

    @property
    def units(self) -> str:
        """The word for the records in messages: "persons" or "rows"."""
        return "persons" if self.persons else "rows"

    @property
    def record_word(self) -> str:
        """The word for one record in a guarantee: "person" or "record"."""
        return "person" if self.persons else "record"

    def with_target(self, target: Target | None) -> "DatasetInfo":
        """Return the description with another scale for a regression's target."""
        scale = self.target.model_copy(update=target.model_dump()) if self.target and target else None
        return self.model_copy(update={"target": scale})

    def records_left(self, data: Data) -> int:
        """Return how many records are left once `data` has set its public and validation records aside."""
        return self.records - data.public_size - data.validation_size

    def pool_size(self, data: Data) -> int:
        """Return the number of records in the private pool that `data` describes."""
        return data.pool_size or self.records_left(data)

    def usual_rows(self, records: int) -> int:
        """Return how many rows this many records have on average, rounded up."""
        return math.ceil(records * self.train_rows / self.records)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The classes' labels, or their numbers as text if they have no labels."""
        return self.labels or tuple(map(str, range(self.classes)))
