"""Which files a release will have, as far as its spec tells before it is made. This module loads no library."""

from collections.abc import Mapping
from typing import Any, Literal

ExportFormat = Literal["onnx", "csv"]

_LINEAR_MODELS = ("linear", "least_squares", "auto")
_LINEAR_TRANSFORMS = ("standardize", "pca", "gaussian_noise")  # a release leaves the noise out


def will_have_scorecard(spec: Mapping[str, Any], *, is_table: bool) -> bool:
    """Tell whether a release of this resolved spec has a scorecard. `scorecard_fault` says the same of its file."""
    is_linear = all(transform["kind"] in _LINEAR_TRANSFORMS for transform in spec["data"].get("transforms", ()))
    return is_table and is_linear and spec["model"]["kind"] in _LINEAR_MODELS
