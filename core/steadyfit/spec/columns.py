"""How each column of a table is encoded as features. This module imports no table library."""

from typing import Literal

from steadyfit.base.frozen import FrozenModel
from steadyfit.spec.tables import Mark

Derived = Literal["kind", "scale", "categories"]


class Feature(FrozenModel):
    """All that it takes to encode a column of new rows. Releases carry these, so none may ever change its meaning."""

    name: str
    """From the header; without one, the position."""
    position: int
    """From 1."""
    kind: Literal["number", "category", "label", "person", "ignored"]
    """A number becomes (value - mean) / std. A category becomes one feature for each of `categories`."""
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
    """The decimal mark, if one was declared."""

    @property
    def width(self) -> int:
        """The number of features that the column becomes. It is 0 for a label, a person or an ignored column."""
        return {"number": 1 + self.flags_missing, "category": len(self.categories or ())}.get(self.kind, 0)


class Column(Feature):
    """How one column of a table was read."""

    from_private_rows: tuple[Derived, ...] = ()
    """What was neither declared nor fitted on public rows. A release's certificate lists it as unprotected."""
    missing_rows: int = 0
    """Rows in which a number or a category has no value, in all files."""
    unknown_rows: int = 0
    """Rows with a value that is none of `categories`, in all files."""
    note: str | None = None
    """Why it is ignored, unless that was declared; or what was assumed in reading it."""


class Encoding(FrozenModel):
    """How a release turns raw rows into features. It names only the columns that it uses, and the label."""

    features: tuple[Feature, ...]
    label: Feature
    width: int
    """The columns of the uploaded table, used or not."""
    has_header: bool

    @classmethod
    def of(cls, columns: tuple[Column, ...], has_header: bool) -> "Encoding":
        """Build the encoding of a table's columns, leaving out their row counts and notes."""
        plain = [Feature.model_validate(column.model_dump()) for column in columns]
        label = next(feature for feature in plain if feature.kind == "label")
        features = tuple(feature for feature in plain if feature.width)
        return cls(features=features, label=label, width=columns[-1].position, has_header=has_header)
