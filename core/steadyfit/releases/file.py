"""A released model as safetensors. Every later version must be able to read each format that was ever written."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import safetensors.numpy
from pydantic import ConfigDict, Field, ValidationError
from safetensors import SafetensorError

from steadyfit.base.arrays import Array
from steadyfit.base.errors import DataError
from steadyfit.base.frozen import FrozenModel
from steadyfit.releases.certificate import Certificate
from steadyfit.spec.columns import Encoding
from steadyfit.spec.dataset_info import Pixels
from steadyfit.spec.models import Model
from steadyfit.spec.schema import PrivateEncoding, Target
from steadyfit.spec.transforms import Transform

METADATA_KEY = "steadyfit"
_NEWEST_FORMAT = 3

LabelType = Literal["text", "int", "float", "bool"]


class _Stored(FrozenModel):
    """A part of the file's metadata. A field's alias is its name in the file."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)


class ImagePreprocessing(_Stored):
    """How images with values from 0 to 1 are resized and normalized for a network."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    size: int | None


class Step(_Stored):
    """One fitted transform. The tensors of the Nth are under `transforms.N.`, counting from 0."""

    transform: Annotated[Transform, Field(discriminator="kind")]
    preprocessing: ImagePreprocessing | None = Field(alias="intake")


@dataclass(frozen=True)
class Inputs:
    """The rows that a release takes, and the fitted transforms that they go through, each with its tensors."""

    shape: tuple[int, ...]
    pixels: Pixels | None = None
    steps: Sequence[tuple[Step, dict[str, Array]]] = ()


class Manifest(_Stored):
    """The file's metadata, which says how to rebuild the model. The model's own tensors are under `model.`."""

    format: Literal[1, 2, 3]
    """The oldest format that can hold the model, so that as many versions as possible read it. 2 adds `target`,
    and 3 the `everyone` guarantee with `private_encoding`, and dates and durations in `encoding`."""
    input_shape: tuple[int, ...]
    pixels: Pixels | None
    labels: tuple[str, ...]
    label_type: LabelType = Field(default="text", exclude_if=lambda name: name == "text")
    """What the labels were before they were written as text. Only an estimator knows of another type."""
    transforms: tuple[Step, ...]
    model: Annotated[Model, Field(discriminator="kind")]
    model_input_shape: tuple[int, ...]
    preprocessing: ImagePreprocessing | None = Field(alias="intake")
    certificate: Certificate
    encoding: Encoding | None = None
    private_encoding: PrivateEncoding | None = Field(default=None, exclude_if=lambda encoding: encoding is None)
    """What a table has under `everyone`, in place of `encoding`."""
    target: Target | None = Field(default=None, exclude_if=lambda target: target is None)
    """Set in regression, which has no `labels`."""


def release_bytes(manifest: Manifest, model: dict[str, Array], transforms: Sequence[dict[str, Array]]) -> bytes:
    """Return a release's file, from its manifest, the model's tensors and those of each transform."""
    tensors = {f"model.{name}": tensor for name, tensor in model.items()}
    for number, own in enumerate(transforms):
        tensors |= {f"transforms.{number}.{name}": tensor for name, tensor in own.items()}
    contiguous = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    return safetensors.numpy.save(contiguous, {METADATA_KEY: manifest.model_dump_json()})


def read_release(path: str | os.PathLike[str]) -> tuple[Manifest, dict[str, Array]]:
    """Return a release's manifest and tensors. Raises `DataError`. Nothing in the file is run or unpickled."""
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            text = (file.metadata() or {})[METADATA_KEY]
        if (written := json.loads(text)["format"]) > _NEWEST_FORMAT:
            raise DataError(f"{path} has the format {written}, which is newer than this steadyfit. Upgrade steadyfit.")
        return Manifest.model_validate_json(text), safetensors.numpy.load_file(path)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error}. Check the path.") from None
    except (SafetensorError, ValidationError, ValueError, KeyError, TypeError) as error:
        raise not_a_release(path, error) from None


def not_a_release(path: str | os.PathLike[str], cause: Exception) -> DataError:
    """Return the error for a file that is damaged, or is not a release."""
    return DataError(
        f"{path} is not a whole steadyfit release ({type(cause).__name__}: {str(cause)[:200]}). Download it again "
        "from /v1/releases/{id}/model."
    )
