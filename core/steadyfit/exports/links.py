"""How a model's outputs become predictions. `tasks/` says the same, but loads torch."""

from typing import Literal

from steadyfit.releases.file import Manifest
from steadyfit.spec.models import LeastSquares

SOFTPLUS_SHARPNESS = 50

Link = Literal["identity", "softmax", "softplus"]
"""With `identity`, the one output is the prediction. Otherwise there is an output s for each class, whose probability
is in proportion to exp(s) with `softmax`, and to log(1 + exp(50 s)) with `softplus`."""


def link_of(manifest: Manifest) -> Link:
    """Return the link of the release's model."""
    return "identity" if manifest.target else "softplus" if isinstance(manifest.model, LeastSquares) else "softmax"
