"""The spec's `replicas` section: how many models to train, and how to sample their subsets."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from steadyfit.spec.base import WHOLE, PositiveRowCount, Section


class Halves(Section):
    """Each record joins a random half of the replicas, independently of other records."""

    kind: Literal["halves"]
    """Selects this sampling."""


class Random(Section):
    """Each replica draws its own rows from the pool."""

    kind: Literal["random"]
    """Selects this sampling."""
    size: PositiveRowCount
    """Rows that each replica draws, without replacement."""


class Removal(Section):
    """All replicas share one base set, from which each drops its own rows."""

    kind: Literal["removal"]
    """Selects this sampling."""
    size: PositiveRowCount | None = None
    """Rows in the base set; null is the whole pool."""
    removed: PositiveRowCount
    """Rows that each replica drops."""


class Identical(Section):
    """All replicas train on the same rows: the noise floor."""

    kind: Literal["identical"]
    """Selects this sampling."""
    size: PositiveRowCount | None = None
    """Rows that they share; null is the whole pool."""


Sampling = Halves | Random | Removal | Identical


class Replicas(Section):
    """How many copies of the model to train, and on which subsets of the pool.

    If the data set has a person column, a record is a person, and sizes count persons.
    """

    count: Annotated[int, Field(strict=True, le=4096, json_schema_extra={"minimum": 2}), WHOLE] = 16
    """Number of replicas: at least 2, and even under `halves`."""
    sampling: Sampling = Field(default=Halves(kind="halves"), discriminator="kind")
    """How each replica's subset is drawn."""

    @field_validator("count")
    @classmethod
    def _is_enough_to_compare(cls, count: int) -> int:
        if count < 2:
            raise ValueError("Deviation is measured between replicas: use at least 2.")
        return count
