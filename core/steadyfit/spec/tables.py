"""What a user may say about a data set's files: the fields of an upload, or `data.read` in a local run."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from steadyfit.spec.base import Number, Section
from steadyfit.spec.dates import DateOrder
from steadyfit.spec.transforms import DatasetName

Mark = Literal[".", ","]
TaskName = Literal["classification", "regression"]


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, int | float) else value


Text = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00]*$"), BeforeValidator(_as_text)]


class Declaration(Section):
    """What is known of a column without looking at its rows. A kind alone may be given as a word."""

    kind: Literal["number", "category", "date", "ignored"] | None = None
    """Left out, it follows from the other fields, or else from the rows."""
    categories: Annotated[tuple[Text, ...], Field(min_length=1)] | None = None
    """All its categories, in order; for the label, the classes."""
    mean: Number | None = None
    """Is subtracted from each number, and stands in for a missing feature."""
    std: Annotated[Number, Field(gt=0)] | None = None
    """Each number is then divided by this."""
    range: tuple[Number, Number] | None = None
    """A number's public limits, low and high. `everyone` looks for its quantiles only between them."""
    missing: tuple[Text, ...] = ()
    """What else means a missing value, besides an empty cell, `?`, `NA` and the like."""
    decimal: Mark | None = None
    """The decimal mark, for numbers such as 1,234 that can be read in two ways."""
    order: DateOrder | None = Field(default=None, exclude_if=lambda order: order is None)
    """The order of day, month and year, for dates such as 01/02/2024 that can be read in two ways."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_word(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if (self.mean is None) != (self.std is None):
            raise ValueError("Give both `mean` and `std`, or neither.")
        if len(self._kinds()) > 1:
            raise ValueError(
                "`categories` is for a category, `order` for a date, and `mean`, `std`, `range` and `decimal` for a "
                "number. Keep one."
            )
        if self.range and not -1e38 <= self.range[0] < self.range[1] <= 1e38:
            raise ValueError("Give the `range` as [low, high], with low below high and both within ±1e38.")
        return self

    @property
    def known_kind(self) -> str | None:
        """The column's kind, as declared or as the other fields imply it. None leaves it to the rows."""
        return next(iter(self._kinds()), None)

    def _kinds(self) -> set[str]:
        is_number = bool(self.std or self.decimal or self.range)
        implied = [self.kind, self.categories and "category", is_number and "number", self.order and "date"]
        return {kind for kind in implied if isinstance(kind, str)}


class TableOptions(Section):
    """How to read a table. A column is given by its name, or by its position from 1, or from -1 for the last."""

    label: Text | None = None
    """The column to predict."""
    task: TaskName = "classification"
    """Whether the label holds classes, or numbers."""
    person: Text | None = None
    """The column that tells whose row it is."""
    header: Annotated[bool, Field(strict=True)] | None = None
    """Whether a row names the columns. Left out, the rows show it."""
    columns: dict[Text, Declaration] = Field(default_factory=dict)
    """What is known of some columns."""


class LocalReading(TableOptions):
    """In a run without the service, all that an upload would send beside the file."""

    test_file: DatasetName | None = None
    """The path of the test rows."""
    public_file: DatasetName | None = None
    """The path of the public rows."""
