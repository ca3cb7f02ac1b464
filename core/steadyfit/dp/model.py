"""An `auto` model as it is released: a map from rows to features, and one linear layer."""

from dataclasses import dataclass

import numpy as np

from steadyfit.base.arrays import Floats
from steadyfit.data.raw import RawColumns
from steadyfit.dp.encoding import encode
from steadyfit.dp.gradients import row_lengths
from steadyfit.spec.schema import PrivateEncoding, Target


def unit_rows(x: Floats) -> Floats:
    """Return the rows [n, d] in float64, each scaled to a length of 1. A row of zeros is left as it is."""
    x = x.astype(np.float64, copy=False)
    lengths = row_lengths(x)[:, None]
    scaled: Floats = x / np.where(lengths > 0, lengths, 1)
    return scaled


@dataclass(frozen=True)
class Projection:
    """Maps a backbone's features x to unit((unit(x) − mean) · factors)."""

    mean: Floats
    factors: Floats
    """A matrix [d, d], or one factor [d] for each feature."""

    def __call__(self, x: Floats) -> Floats:
        centred = unit_rows(x) - self.mean
        return unit_rows(centred @ self.factors if self.factors.ndim == 2 else centred * self.factors)


@dataclass(frozen=True)
class AutoModel:
    """A linear layer on a table's encoding, or on a projection of a backbone's features."""

    features: PrivateEncoding | Projection
    weight: Floats
    """float32 [outputs, d]: one output for each class, or one in regression."""
    bias: Floats
    """float32 [outputs]."""
    target: Target | None
    """In regression, the prediction is mean + std × output."""

    def outputs(self, rows: RawColumns | Floats) -> Floats:
        """Return the logits, or the standardized predictions, as float64 [n, outputs]."""
        if isinstance(self.features, Projection):
            assert not isinstance(rows, RawColumns)
            x = self.features(rows)
        else:
            assert isinstance(rows, RawColumns)
            x = encode(rows, self.features)
        outputs: Floats = x @ self.weight.T + self.bias
        return outputs
