"""How each column of a table is encoded as features. This module imports no table library."""

from typing import Literal

from pydantic import Field

from steadyfit.base.frozen import FrozenModel
from steadyfit.spec.dates import CYCLES, Cycle, DateOrder, DatePart
from steadyfit.spec.tables import Mark

Derived = Literal["kind", "scale", "categories"]
SECONDS = "seconds"


class Feature(FrozenModel):
    """All that it takes to encode a column of new rows. Releases carry these, so none may ever change its meaning."""

    name: str
    """From the header; without one, the position."""
    position: int
    """From 1."""
    kind: Literal["number", "category", "date", "label", "person", "ignored"]
    """A number becomes (value - mean) / std. A category becomes one feature for each of `categories`. A date is read
    as a number: the days since 2020 began."""
    categories: tuple[str, ...] | None = None
    """In the order of their features; for the label, the classes. A missing or other value sets none of them."""
    mean: float | None = None
    """Of a number, where it stands in for a missing one; or of the label in regression."""
    std: float | None = None
    """Of a number, or of the label in regression."""
    flags_missing: bool = False
    """Whether a number has a second feature, which is 1 where it is missing."""
    missing: tuple[str, ...] = ()
    """What was declared to mean a missing value, besides the usual."""
    decimal: Mark | None = None
    """The decimal mark, if it was declared or the rows show it."""
    unit: str | None = Field(default=None, exclude_if=lambda unit: unit is None)
    """What a number was written with: a currency's sign, `%`, or `seconds` for a duration. 45% is the number 45."""
    order: DateOrder | None = Field(default=None, exclude_if=lambda order: order is None)
    """The order of day, month and year in dates such as 01/02/2024, if it was declared or the rows show it."""
    part: Cycle | None = Field(default=None, exclude_if=lambda part: part is None)
    """In a release, set if the category is this part of the date in the column."""

    @property
    def width(self) -> int:
        """The number of features that the column becomes. It is 0 for a label, a person or an ignored column."""
        if self.kind in ("number", "date"):
            return 1 + self.flags_missing
        return len(self.categories or ()) if self.kind == "category" else 0


class Column(Feature):
    """How one column of a table was read."""

    parts: tuple[DatePart, ...] = Field(default=(), exclude_if=lambda parts: not parts)
    """What a date stands for. The `trend` is a number with the column's `mean` and `std`, and the others categories."""
    from_private_rows: tuple[Derived, ...] = ()
    """What was neither declared nor fitted on public rows. A release's certificate lists it as unprotected."""
    missing_rows: int = 0
    """Rows in which a number or a category has no value, in all files."""
    unknown_rows: int = 0
    """Rows with a value that is none of `categories`, in all files."""
    note: str | None = None
    """Why it is ignored, unless that was declared; or what was assumed in reading it."""

    @property
    def features(self) -> list[Feature]:
        """What the column is encoded as: nothing, itself, or each of a date's parts."""
        plain = Feature.model_validate(self.model_dump())
        if self.kind != "date":
            return [plain] if plain.width else []
        shared = plain.model_dump(include={"name", "position", "missing", "order"})
        return [
            plain if part == "trend" else Feature(**shared, kind="category", part=part, categories=CYCLES[part])
            for part in self.parts
        ]

    @property
    def width(self) -> int:
        """The number of features that the column becomes, in all its parts."""
        return sum(feature.width for feature in self.features) if self.kind == "date" else super().width


class Encoding(FrozenModel):
    """How a release turns raw rows into features. It names only the columns that it uses, and the label."""

    features: tuple[Feature, ...]
    """A column of dates has one for each of its parts, all with its name and position."""
    label: Feature
    width: int
    """The columns of the uploaded table, used or not."""
    has_header: bool
    respells: bool = Field(default=False, exclude_if=lambda respells: not respells)
    """Whether new cells are read by the stored decimal marks and units, and 1.0 and 7 match the categories True and
    007. Releases of earlier versions lack this, and keep their predictions."""

    @classmethod
    def of(cls, columns: tuple[Column, ...], has_header: bool) -> "Encoding":
        """Build the encoding of a table's columns, leaving out their row counts and notes."""
        label = next(Feature.model_validate(column.model_dump()) for column in columns if column.kind == "label")
        features = tuple(feature for column in columns for feature in column.features)
        return cls(features=features, label=label, width=columns[-1].position, has_header=has_header, respells=True)

    @property
    def needs_format_3(self) -> bool:
        """Whether a reader of the older formats would misread a column."""
        return any(each.kind == "date" or each.part or each.unit == SECONDS for each in self.features)
