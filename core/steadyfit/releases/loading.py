"""A release's file as a module that predicts from raw inputs."""

import dataclasses
import math
import os
from numbers import Real

import numpy as np
import torch
from torch import Tensor, nn

from steadyfit.base.arrays import Array, Floats, strip_prefix
from steadyfit.base.errors import DataError, InputError, SpecError
from steadyfit.base.kernels import exact_kernels
from steadyfit.data.images.new_images import given_images, read_new_images
from steadyfit.models.build import build_network
from steadyfit.models.network import Network, Preprocessing
from steadyfit.models.tree import TreeNet
from steadyfit.releases.certificate import Certificate
from steadyfit.releases.file import ImagePreprocessing, Manifest, not_a_release, read_release
from steadyfit.spec.factories import Factory, using_factory
from steadyfit.spec.schema import PrivateEncoding
from steadyfit.spec.transforms import Backbone
from steadyfit.tasks.catalog import classification_by
from steadyfit.tasks.predictions import Predictions
from steadyfit.tasks.regression import Regression
from steadyfit.transforms.backbone import headless_backbone
from steadyfit.transforms.modules import pixels_after, row_map

_ROWS_AT_ONCE = 256


def load_release(path: str | os.PathLike[str], *, model: Factory | None = None) -> "ReleasedModel":
    """Load a file from `/v1/releases/{id}/model` as a model in evaluation mode, with no service and no download.

    A `custom` model needs its code: the installed entry point, or else its factory as `model`. Raises `DataError`.
    """
    manifest, tensors = read_release(path)
    try:
        with using_factory(model):
            return ReleasedModel(manifest, tensors).eval()
    except SpecError as error:
        raise DataError(f"Cannot load {path}. {error.errors[0].msg}") from error
    except (KeyError, RuntimeError) as error:
        raise not_a_release(path, error) from None


class ReleasedModel(nn.Module):
    """A released model together with its transforms.

    A classifier gives each row a score for each of `labels`. A regression has no `labels`, and gives one number.
    It takes a batch of rows as the data set had them, as a tensor or an array.

    A model of a table takes raw rows, unscaled and with categories as text, also as a data frame or a file's path.
    A model of images also takes their files' paths, or PIL images.
    """

    certificate: Certificate
    labels: tuple[str, ...]

    def __init__(self, manifest: Manifest, tensors: dict[str, Array]) -> None:
        super().__init__()
        self.certificate, self.labels = manifest.certificate, manifest.labels
        self._shape, self._max_value = manifest.input_shape, manifest.pixels.max_value if manifest.pixels else None
        self._pixels = manifest.pixels
        self._encoding, target = manifest.private_encoding or manifest.encoding, manifest.target
        self._task = (
            Regression(target.mean, target.std) if target else classification_by(manifest.model, len(self.labels))
        )

        self.transforms, pixels = nn.Sequential(), manifest.pixels
        for number, step in enumerate(manifest.transforms):
            own = strip_prefix(f"transforms.{number}.", tensors)
            if isinstance(step.transform, Backbone):
                backbone = headless_backbone(step.transform, ("transforms", number), own)
                self.transforms.append(
                    _NetworkStage(backbone, own, step.preprocessing, pixels.max_value if pixels else 1)
                )
            else:
                self.transforms.append(row_map(step.transform, pixels, own))
            pixels = pixels_after(step.transform, pixels)
        network = build_network(manifest.model, manifest.model_input_shape, pixels, manifest.labels, fetch=False)
        self.model = _NetworkStage(
            network, strip_prefix("model.", tensors), manifest.preprocessing, pixels.max_value if pixels else 1
        )

    def forward(self, x: object) -> Tensor:
        """Return the scores [n, labels] of a batch of rows, or in regression the float64 predictions [n, 1].

        Raises `DataError`.
        """
        outputs, task = self._outputs(self._inputs(x)), self._task
        return task.mean + task.std * outputs.double() if isinstance(task, Regression) else outputs

    def predict(self, x: object, threshold: float | None = None) -> list[str] | list[float]:
        """Return each row's likeliest label as the data set spelled it, or in regression a number in its units.

        With two classes, `threshold` predicts the second label wherever its probability is at least that.
        Raises `DataError` for the rows, and `InputError` for the threshold.
        """
        values = self._predictions(x, threshold).values.tolist()
        return [self.labels[number] for number in values] if self.labels else values

    def predict_proba(self, x: object) -> Floats:
        """Return the float64 probabilities [n, labels]. Raises `DataError`, or in regression `InputError`."""
        if not self.labels:
            raise InputError("This model predicts a number and has no classes, so no probabilities. Use `predict`.")
        probabilities = self._predictions(x).probabilities
        assert probabilities is not None
        return probabilities

    def _predictions(self, x: object, threshold: float | None = None) -> Predictions:
        """Return what `predict` and `predict_proba` are made of, in the form that the metrics are computed from."""
        if threshold is not None:
            self._check_threshold(threshold)
        inputs = self._inputs(x)
        predicted = self._task.predictions(self._outputs_in_batches(inputs))
        if isinstance(self.model.module, TreeNet):  # its outputs are hard decisions
            predicted = Predictions(predicted.values, self._outputs_in_batches(inputs, as_probabilities=True))
        if threshold is None:
            return predicted
        assert predicted.probabilities is not None
        return Predictions((predicted.probabilities[:, 1] >= threshold).astype(np.int64), predicted.probabilities)

    def _inputs(self, x: object) -> Tensor:
        if self._encoding:
            from steadyfit.data.tables.new_rows import encode_new_rows, read_new_cells
            from steadyfit.dp.encoding import encode

            rows = x.numpy(force=True) if isinstance(x, Tensor) else x
            if isinstance(self._encoding, PrivateEncoding):
                return torch.from_numpy(encode(read_new_cells(rows, self._encoding), self._encoding)).float()
            x = encode_new_rows(rows, self._encoding)
        elif self._pixels and (images := given_images(x)):
            return torch.from_numpy(read_new_images(images, self._shape, self._pixels))
        try:
            return self._shaped(x if isinstance(x, Tensor) else torch.from_numpy(np.array(x, dtype=np.float32)))
        except (ValueError, TypeError):
            raise DataError("This model was not trained on a table. Give it an array or a tensor of numbers.") from None

    def _outputs(self, x: Tensor, **options: bool) -> Tensor:
        """Return the network's own outputs [n, outputs]. `options` are those of its `forward`."""
        outputs: Tensor = self.model(self.transforms(x.to(next(self.model.parameters()))), **options)
        return outputs

    @torch.no_grad()
    @exact_kernels()
    def _outputs_in_batches(self, x: Tensor, **options: bool) -> Floats:
        """Return `_outputs` for any number of rows, as a float64 array."""
        batches = [self._outputs(batch, **options).cpu() for batch in torch.split(x, _ROWS_AT_ONCE) if len(batch)]
        return torch.cat(batches).double().numpy() if batches else np.empty((0, self._task.outputs))

    def _check_threshold(self, threshold: object) -> None:
        if len(self.labels) != 2:
            predicts = f"has {len(self.labels)} classes" if self.labels else "predicts a number"
            raise InputError(f"A threshold decides between two classes, and this model {predicts}. Leave it out.")
        if isinstance(threshold, bool) or not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
            raise InputError(
                f"The threshold {threshold!r} is no probability. Give a number from 0 to 1, such as 0.2, from which "
                f"{self.labels[1]!r} is predicted."
            )

    def _shaped(self, x: Tensor) -> Tensor:
        """Reshape a batch to the data set's shape, from any layout that an upload may have. Raises `DataError`.

        Flat rows are accepted too, but not of colour images, since the order of their values is unknown.
        """
        given, flat = (
            tuple(x.shape[1:]),
            (math.prod(self._shape),) if not self._max_value or self._shape[0] == 1 else None,
        )
        if self._max_value and x.numel() and 0 < x.max() <= 1 and (x != x.float().round()).any():
            raise DataError(
                f"These images seem to go from 0 to 1. Give them from 0 to {self._max_value}, as they were."
            )
        if self._max_value and given != self._shape and given == (*self._shape[1:], self._shape[0]):
            return x.permute(0, 3, 1, 2)
        lone_channel = self._shape[0] == 1 and given == self._shape[1:]
        if x.ndim == 0 or not (given in (self._shape, flat) or lone_channel):
            wanted = ", ".join(map(str, self._shape))
            raise DataError(f"The input has the shape {list(x.shape)}. Give a batch of rows, of shape [n, {wanted}].")
        return x.reshape(len(x), *self._shape)


class _NetworkStage(nn.Module):
    """A backbone or the model itself, with its stored tensors and the preprocessing of its input."""

    def __init__(
        self, network: Network, tensors: dict[str, Array], preprocessing: ImagePreprocessing | None, max_value: int
    ) -> None:
        super().__init__()
        network.load(tensors)
        self.module, self._network, self._max_value = (
            network.module,
            dataclasses.replace(
                network, preprocessing=Preprocessing(**preprocessing.model_dump()) if preprocessing else None
            ),
            max_value,
        )

    def forward(self, x: Tensor, **options: bool) -> Tensor:
        output: Tensor = self.module(self._network.preprocess(x / self._max_value), **options)
        return output.flatten(1)
