"""The `data` section."""

import os
import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from steadyfit.spec.base import WHOLE, Rows, Section, SomeRows


class Backbone(Section):
    """Replace each image by the pooled features of a frozen, pretrained network."""

    kind: Literal["backbone"]
    """Selects this transform."""
    model: str = Field(max_length=200)
    """The name of a pretrained timm model, such as `timm/resnet18.a1_in1k`."""
    image_size: Annotated[int, Field(strict=True, ge=8, le=1024), WHOLE] = 224
    """Images are resized (bicubic) to a square of this many pixels a side."""

    @field_validator("model")
    @classmethod
    def _is_a_timm_name(cls, model: str) -> str:
        # timm would also take a folder or anyone's repository, which a spec must not choose.
        if not re.fullmatch(r"(timm/)?\w[\w.-]*", model, re.ASCII):
            raise ValueError("Give the name of one of timm's own models, such as 'timm/resnet18.a1_in1k'.")
        return model


class Data(Section):
    """A data set, its split into public, private and validation rows, and its transforms."""

    dataset: str = Field(min_length=1, max_length=1000)
    """`digits`, `cifar10`, `cifar100`, or the name of an uploaded data set."""
    sha256: str | None = Field(default=None, max_length=64)
    """The data set's hash, filled in at submission. If given, the data set must have this hash."""
    public_size: Rows = 0
    """Training rows set aside as public: left out of the private pool, and given no protection."""
    validation_size: Rows = 0
    """Training rows set aside for choosing between recipes: left out of the pool, and given no protection."""
    pool_size: SomeRows | None = None
    """Use only this many rows of the private pool; null uses all."""
    test_size: SomeRows | None = None
    """Use only this many test rows; null uses all."""
    transforms: tuple[Backbone, ...] = ()
    """Applied in order, once, and cached."""

    @field_validator("dataset", mode="before")
    @classmethod
    def _path_as_text(cls, dataset: object) -> object:
        return os.fspath(dataset) if isinstance(dataset, os.PathLike) else dataset
