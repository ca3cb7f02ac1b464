"""A table's schema, which `everyone` takes as public, and the encoding that it learns privately on top of that."""

from typing import Literal

from pydantic import Field

from steadyfit.base.frozen import FrozenModel
from steadyfit.spec.columns import Feature
from steadyfit.spec.dates import Cycle, DateOrder
from steadyfit.spec.tables import Mark

# The most levels of knots that a column gets.
MAX_DEPTH = 4


class ColumnFormat(FrozenModel):
    """Where a column is, and how its cells are read. Releases carry these, so none may ever change its meaning."""

    name: str
    position: int
    """From 1."""
    kind: Literal["number", "category", "date"]
    """A date is read as a number: the days since 2020 began."""
    missing: tuple[str, ...] = ()
    """What was declared to mean a missing value, besides the usual."""
    decimal: Mark | None = None
    """The decimal mark, if it was declared or many cells show it."""
    unit: str | None = Field(default=None, exclude_if=lambda unit: unit is None)
    """What many of the numbers were written with: a currency's sign, `%`, or `seconds` for a duration."""
    order: DateOrder | None = Field(default=None, exclude_if=lambda order: order is None)
    """The order of day, month and year in dates such as 01/02/2024, if it was declared or many cells show it."""
    part: Cycle | None = Field(default=None, exclude_if=lambda part: part is None)
    """Set if the category is this part of the date in the column. A column of dates has an entry for each of its
    parts, all with its name and position."""


class SchemaColumn(ColumnFormat):
    """A column, with what was declared of it or settled by public rows. That costs no budget."""

    categories: tuple[str, ...] | None = None
    knots_by_level: tuple[tuple[float, ...], ...] | None = None
    """The median, then the medians of its two sides, and so on."""
    range: tuple[float, float] | None = None


class TableSchema(FrozenModel):
    """The columns that a differentially private model uses, and its label."""

    columns: tuple[SchemaColumn, ...]
    label: Feature
    """With the classes, but never with a target's scale."""
    width: int
    """The columns of the table, used or not."""
    has_header: bool
    is_public: bool = False
    """Whether declarations and public rows settle all of it."""
    fault: str | None = None
    """Why the table cannot be read one cell at a time, with the remedy."""

    @classmethod
    def of_array(cls, width: int, classes: tuple[str, ...]) -> "TableSchema":
        """Return the schema of rows of bare numbers: that of a table without a header, whose label comes last."""
        columns = tuple(SchemaColumn(name=str(place), position=place, kind="number") for place in range(1, width + 1))
        label = Feature(name="y", position=width + 1, kind="label", categories=classes or None)
        return cls(columns=columns, label=label, width=width + 1, has_header=False)


class EncodedColumn(ColumnFormat):
    """A column with its encoding. It has either `categories` or `knots`."""

    categories: tuple[str, ...] | None = None
    """Each gives a feature that is 1 for that category. A missing or other value sets none."""
    knots: tuple[float, ...] | None = None
    """Ascending. With k = len(knots) − 1, a value x gives the k ramps
    (clip((x − knots[j]) / (knots[j + 1] − knots[j]), 0, 1) − ½) · 2 / √k, and then a 0. A missing value gives k zeros,
    and then a 1."""

    @property
    def width(self) -> int:
        """The number of features that the column becomes. With no category, it is one that is always 0."""
        return len(self.knots or self.categories or ()) or 1


class Bins(FrozenModel):
    """Sorts a column's values into bins. The last bin takes a missing value, and a category that is not listed."""

    column: int
    """An index into the encoding's columns."""
    cuts: tuple[float, ...] | None = None
    """Ascending. A number's bin is how many of them lie below it. Without them, each category is a bin."""


class EncodedPair(FrozenModel):
    """Two columns that act together. A row's features are the points of the cell in which its two bins meet."""

    first: Bins
    second: Bins
    points: tuple[tuple[tuple[float, ...], ...], ...]
    """[first's bins, second's bins, features]."""

    @property
    def width(self) -> int:
        """The number of features that the pair becomes."""
        return len(self.points[0][0])


class PrivateEncoding(FrozenModel):
    """How an `everyone` release turns raw rows into features: each column's own, in order, and then each pair's."""

    columns: tuple[EncodedColumn, ...]
    label: Feature
    width: int
    """The columns of the table, used or not."""
    has_header: bool
    pairs: tuple[EncodedPair, ...] = ()

    @property
    def features(self) -> int:
        """The number of features in an encoded row."""
        return sum(part.width for part in self.columns + self.pairs)


class Target(FrozenModel):
    """The scale of a regression's target. The model gives z, and its prediction is mean + std * z."""

    mean: float
    std: float
