"""Turn a release's file into another. That loads onnx, pyarrow or torch, so only a subprocess may call these.

The API imports this module to name its functions, so they import those libraries themselves.
"""

from collections.abc import Callable
from tempfile import NamedTemporaryFile

from steadyfit.base.arrays import Array
from steadyfit.base.errors import InputError
from steadyfit.releases.file import Manifest, read_release
from steadyfit_app.cards.history import History

Conversion = Callable[[Manifest, dict[str, Array]], bytes]


def convert(content: bytes, conversion: Conversion) -> bytes | InputError:
    """Return what `conversion` makes of a release's file, or the error that says why there is no such file."""
    with NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        try:
            return conversion(*read_release(file.name))
        except InputError as error:
            return error


def to_onnx(manifest: Manifest, tensors: dict[str, Array]) -> bytes:
    """Return the release's ONNX file."""
    from steadyfit.exports.onnx import onnx_bytes

    return onnx_bytes(manifest, tensors)


def to_scorecard(manifest: Manifest, tensors: dict[str, Array]) -> bytes:
    """Return the release's scorecard as CSV."""
    from steadyfit.exports.scorecard import scorecard_of
    from steadyfit.exports.scorecard_csv import scorecard_csv

    return scorecard_csv(scorecard_of(manifest, tensors)).encode()


def to_card(history: History, manifest: Manifest, tensors: dict[str, Array]) -> bytes:
    """Return the release's model card as HTML."""
    from steadyfit_app.cards.page import render_card

    return render_card(history, manifest, tensors).encode()
