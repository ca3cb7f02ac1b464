"""The whole spec."""

import unicodedata
from typing import Annotated

from pydantic import Field, field_validator

from steadyfit.spec.base import WHOLE, Section
from steadyfit.spec.data import Data
from steadyfit.spec.privacy import Privacy, default_privacy
from steadyfit.spec.replicas import Replicas
from steadyfit.spec.training import Linear, Training


class Spec(Section):
    """One experiment. Only `data.dataset` is required."""

    name: str | None = Field(default=None, max_length=200)
    """A label for people. It changes no result."""
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**64), WHOLE] = 0
    """Fixes the subsets, the order of batches and the noise draws."""
    data: Data
    """Which rows to use, and how to prepare them."""
    model: Linear = Linear()
    """The model of which every replica is a copy."""
    replicas: Replicas = Replicas()
    """How many replicas to train, and on which subsets."""
    training: Training = Training()
    """How each replica is trained."""
    privacy: tuple[Privacy, ...] = Field(default_factory=lambda spec: default_privacy(spec["replicas"]))
    """Each entry gives one privatized accuracy; [] gives none. Left out, it is one entry with a budget of
    1/128: `record` under `halves` with 8 replicas or more, else `replica`, and none under `identical`."""

    @field_validator("name")
    @classmethod
    def _is_one_line_of_text(cls, name: str | None) -> str | None:
        if name and any(unicodedata.category(character) == "Cc" for character in name):
            raise ValueError("Write the name on one line, without control characters.")
        return name
