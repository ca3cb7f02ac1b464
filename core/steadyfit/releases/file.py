"""A released model as safetensors. Every later version must be able to read each format that was ever written."""

import json
import os
from typing import Annotated, Literal

import numpy as np
import safetensors.numpy
from pydantic import ConfigDict, Field, ValidationError
from safetensors import SafetensorError

from steadyfit.base.arrays import Array
from steadyfit.base.errors import DataError
from steadyfit.base.frozen import FrozenModel
from steadyfit.models.network import Preprocessing
from steadyfit.releases.certificate import Certificate
from steadyfit.spec.columns import Encoding
from steadyfit.spec.dataset_info import Pixels
from steadyfit.spec.experiment import Spec
from steadyfit.spec.models import Model
from steadyfit.spec.transforms import Backbone, Transform
from steadyfit.transforms.prepared_data import PreparedData

_KEY = "steadyfit"
_NEWEST_FORMAT = 2


class _Stored(FrozenModel):
    """A part of the file's metadata. A field's alias is its name in the file."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)


class Step(_Stored):
    """One fitted transform. The tensors of the Nth are under `transforms.N.`, counting from 0."""

    transform: Annotated[Transform, Field(discriminator="kind")]
    preprocessing: Preprocessing | None = Field(alias="intake")


class Target(_Stored):
    """The scale of a regression's target. The model gives z, and its prediction is mean + std * z."""

    mean: float
    std: float


class Manifest(_Stored):
    """The file's metadata, which says how to rebuild the model. The model's own tensors are under `model.`."""

    format: Literal[1, 2]
    """The oldest format that can hold the model, so that as many versions as possible read it. 2 adds `target`."""
    input_shape: tuple[int, ...]
    pixels: Pixels | None
    labels: tuple[str, ...]
    transforms: tuple[Step, ...]
    model: Annotated[Model, Field(discriminator="kind")]
    model_input_shape: tuple[int, ...]
    preprocessing: Preprocessing | None = Field(alias="intake")
    certificate: Certificate
    encoding: Encoding | None = None
    target: Target | None = Field(default=None, exclude_if=lambda target: target is None)
    """Set in regression, which has no `labels`."""


def write_release(
    spec: Spec,
    data: PreparedData,
    model: dict[str, Array],
    preprocessing: Preprocessing | None,
    certificate: Certificate,
) -> bytes:
    """Return the bytes of a release's file: the noised `model`, the fitted transforms and the certificate."""
    tensors = {f"model.{name}": tensor for name, tensor in model.items()}
    for number, fitted in enumerate(data.fitted):
        tensors |= {f"transforms.{number}.{name}": tensor for name, tensor in fitted.tensors().items()}
    info = data.dataset.info
    manifest = Manifest(
        format=2 if info.target else 1,
        input_shape=info.shape,
        pixels=info.pixels,
        labels=info.class_names,
        transforms=tuple(
            Step(transform=_without_lab_names(each.transform), preprocessing=each.preprocessing) for each in data.fitted
        ),
        model=spec.model,
        model_input_shape=data.info.shape,
        preprocessing=preprocessing,
        certificate=certificate,
        encoding=Encoding.of(info.columns, bool(info.header)) if info.columns else None,
        target=Target(mean=info.target.mean, std=info.target.std) if info.target else None,
    )
    contiguous = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    return safetensors.numpy.save(contiguous, {_KEY: manifest.model_dump_json()})


def read_release(path: str | os.PathLike[str]) -> tuple[Manifest, dict[str, Array]]:
    """Return a release's manifest and tensors. Raises `DataError`. Nothing in the file is run or unpickled."""
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            text = (file.metadata() or {})[_KEY]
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


def _without_lab_names(transform: Transform) -> Transform:
    """Return the transform without the names and hashes of the lab's files and data sets."""
    is_backbone = isinstance(transform, Backbone)
    return transform.model_copy(update={"weights": None, "pretrain": None}) if is_backbone else transform
