"""Which of a release's files a path asks for, and whether a release that is still to be made will have it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from steadyfit.base.errors import InputError
from steadyfit.client.answers import Answer
from steadyfit.client.bodies import FilePath
from steadyfit.client.problems import with_code
from steadyfit.exports.formats import ExportFormat, will_have_scorecard

ReleaseFile = ExportFormat | Literal["card", "safetensors"]
_BY_ENDING: dict[str, ReleaseFile] = {".onnx": "onnx", ".csv": "csv", ".html": "card"}


def file_named(path: FilePath) -> ReleaseFile:
    """Return the file that is saved under this name."""
    return _BY_ENDING.get(Path(path).suffix.lower(), "safetensors")


def check_scorecard(path: FilePath, spec: Mapping[str, Any], dataset: Answer) -> None:
    """Raise `InputError` if `path` asks for a scorecard, and a release of this spec and data set would have none."""
    if file_named(path) == "csv" and not will_have_scorecard(spec, is_table=dataset.kind == "table"):
        reason = (
            f"{path} asks for a scorecard, and this release would have none. That takes a table, and a `linear`, "
            "`least_squares` or `auto` model after no transform but `standardize` or `pca`. Nothing was spent. "
            "Give a name that ends in .onnx or .safetensors."
        )
        raise with_code(InputError(reason), "not_exportable")
