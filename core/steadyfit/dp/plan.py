"""What `auto` settles before it descends: how rows become whitened inputs, and the descent's settings."""

import json
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from steadyfit.base.arrays import Array, Floats, Indices
from steadyfit.base.chunks import chunked
from steadyfit.data.dataset import Examples
from steadyfit.dp.descent import Descent
from steadyfit.dp.encoding import encode
from steadyfit.dp.gradients import LinearRows
from steadyfit.dp.model import AutoModel, Projection, unit_rows
from steadyfit.spec.schema import PrivateEncoding, Target

_ROWS_AT_ONCE = 4096
# A standardized target is cut off here, far beyond where its gradient is clipped, so that it cannot overflow.
_LARGEST_TARGET = 1e30


def bounded_features(rows: Examples, encoding: PrivateEncoding | None) -> Floats:
    """Return features [n, d] of length at most 1: a table's encoded row over √columns, or a backbone's at length 1."""
    if encoding is None:
        return unit_rows(rows.x)
    assert rows.raw is not None
    x = encode(rows.raw, encoding)
    x /= math.sqrt(len(encoding.columns))
    return x


def centred_features(rows: Examples, encoding: PrivateEncoding | None, mean: Floats) -> Floats:
    """Return `bounded_features` less their mean. A backbone's are then scaled to length 1 again."""
    centred = bounded_features(rows, encoding)
    centred -= mean
    return centred if encoding else unit_rows(centred)


def standardized(y: Array, target: Target | None) -> Array:
    """Return the targets as a model is fitted to them. Class numbers stay as they are."""
    if target is None:
        return y
    with np.errstate(over="ignore"):
        return np.clip((y - target.mean) / target.std, -_LARGEST_TARGET, _LARGEST_TARGET)


def as_layer(weights: Floats, descent: Descent, features: int) -> tuple[Floats, Floats]:
    """Return a descent's weights as a matrix [outputs, features] and a bias [outputs], with a row for each class."""
    if descent.loss == "logistic":
        weights = np.concatenate([np.zeros_like(weights), weights])
    return weights[:, :features], weights[:, features:].sum(axis=1)


@dataclass(frozen=True)
class Plan:
    """Whitening and descent for rows of d features. A table has an `encoding`, and a backbone's features have none."""

    encoding: PrivateEncoding | None
    target: Target | None
    mean: Floats
    """[d]."""
    whitening: Floats
    """[d, d], symmetric."""
    descent: Descent

    def inputs(self, rows: Examples) -> Floats:
        """Return what the descent sees, [n, `descent.inputs`]: whitened rows, either with a 1 added or at length 1."""
        x, width = np.ones((len(rows), self.descent.inputs)), len(self.mean)
        for some in chunked(np.arange(len(rows)), _ROWS_AT_ONCE):
            whitened = centred_features(rows.take(some), self.encoding, self.mean) @ self.whitening
            x[some[0] : some[-1] + 1, :width] = whitened if self._has_bias else unit_rows(whitened)
        return x

    def linear_rows(self, rows: Examples, persons: Indices | None) -> LinearRows:
        """Return the inputs and targets of the descent."""
        return LinearRows(self.inputs(rows), standardized(rows.y, self.target), self.descent.loss, persons)

    def model(self, weights: Floats) -> AutoModel:
        """Return the model with the descent's weights, into which all steps that are linear are folded."""
        weight, bias = as_layer(weights, self.descent, len(self.mean))
        features: PrivateEncoding | Projection
        if self.encoding:
            features, weight = self.encoding, weight @ self.whitening
            weight, bias = weight / math.sqrt(len(self.encoding.columns)), bias - weight @ self.mean
        elif self._has_bias:
            features, weight = _rounded_projection(self.mean, np.ones_like(self.mean)), weight @ self.whitening
        else:
            features = _rounded_projection(self.mean, self.whitening)
        # Rounding to float32 also drops the low bits, in which floating-point noise can betray what it hides.
        return AutoModel(features, weight.astype(np.float32), bias.astype(np.float32), self.target)

    def arrays(self) -> dict[str, Array]:
        """Return the plan as named arrays, to be stored with the replicas that share it."""
        parts = [part and part.model_dump() for part in (self.encoding, self.target, self.descent)]
        settings = np.frombuffer(json.dumps(parts).encode(), dtype=np.uint8)
        return {"mean": self.mean, "whitening": self.whitening, "settings": settings}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        """Rebuild what `arrays` returned."""
        encoding, target, descent = json.loads(arrays["settings"].tobytes())
        return cls(
            PrivateEncoding.model_validate(encoding) if encoding else None,
            Target.model_validate(target) if target else None,
            arrays["mean"],
            arrays["whitening"],
            Descent.model_validate(descent),
        )

    @property
    def _has_bias(self) -> bool:
        return self.descent.inputs > len(self.mean)


def _rounded_projection(mean: Floats, factors: Floats) -> Projection:
    return Projection(mean.astype(np.float32), factors.astype(np.float32))
