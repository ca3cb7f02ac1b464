"""Backbones and networks in an ONNX graph, by torch's exporter. This is the one module here that loads torch."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from steadyfit.base.arrays import Array
from steadyfit.base.errors import InputError, SpecError
from steadyfit.base.messages import listed
from steadyfit.exports.graph import OPSET, Graph, Value
from steadyfit.exports.transform_graph import Batch, from_0_to_1, normalized
from steadyfit.models.build import build_network
from steadyfit.models.tree import TreeNet
from steadyfit.releases.file import ImagePreprocessing, Manifest
from steadyfit.spec.transforms import Backbone
from steadyfit.transforms.backbone import headless_backbone

_USE_THE_RELEASE = "Use the release's safetensors file, with steadyfit.load_release."


def backbone_features(
    graph: Graph, rows: Batch, backbone: Backbone, preprocessing: ImagePreprocessing | None, tensors: dict[str, Array]
) -> Batch:
    """Return the backbone's features of the images. Raises `InputError`."""
    network = headless_backbone(backbone, ("transforms",), tensors)
    network.load(tensors)
    return _included(graph, _preprocessed(graph, rows, preprocessing), network.module, backbone.model)


def network_outputs(graph: Graph, rows: Batch, manifest: Manifest, tensors: dict[str, Array]) -> Value:
    """Return the network's outputs [rows, outputs]; of a tree net, those of all nodes. Raises `InputError`."""
    model = manifest.model
    try:
        network = build_network(model, manifest.model_input_shape, rows.pixels, manifest.labels, fetch=False)
        network.load(tensors)
    except SpecError as error:
        raise InputError(f"This release cannot be exported to ONNX. {error.errors[0].msg}") from error
    module = _AllNodes(network.module) if isinstance(network.module, TreeNet) else network.module
    inputs = _preprocessed(graph, rows, manifest.preprocessing)
    return _included(graph, inputs, module, getattr(model, "name", model.kind)).value


class _AllNodes(nn.Module):
    """Gives the logits of all of a tree net's nodes, side by side."""

    def __init__(self, tree: TreeNet) -> None:
        super().__init__()
        self.nodes = nn.ModuleList(tree.children())

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([node(x) for node in self.nodes], dim=1)


def _preprocessed(graph: Graph, rows: Batch, preprocessing: ImagePreprocessing | None) -> Batch:
    """Return the rows as a network takes them: floats, and images resized and normalized."""
    x = graph.cast(from_0_to_1(graph, rows), np.float32)
    if preprocessing is None:
        return Batch(x, rows.shape)
    (channels, height, width), size = rows.shape, preprocessing.size
    if size and (height, width) != (size, size):
        down, across = (_resizing(side, size, antialias=max(height, width) > size) for side in (height, width))
        x, height, width = graph.op("MatMul", down.T, graph.op("MatMul", x, across)), size, size
    return Batch(normalized(graph, x, preprocessing), (max(channels, len(preprocessing.mean)), height, width))


def _resizing(before: int, after: int, antialias: bool) -> Array:
    """Return the matrix [before, after] that resizes a line of pixels as torch's bicubic interpolation does.

    ONNX's own Resize differs from it at the edges.
    """
    lines = torch.eye(before)[:, None, None, :]
    return functional.interpolate(lines, (1, after), mode="bicubic", antialias=antialias)[:, 0, 0].numpy()


def _included(graph: Graph, rows: Batch, module: nn.Module, name: str) -> Batch:
    """Add the module to the graph, and return its outputs, flattened. Raises `InputError`."""
    module, example = nn.Sequential(module, nn.Flatten()).eval().requires_grad_(False), torch.zeros(2, *rows.shape)
    try:
        with _quietly():
            exported = _export(module, example)
    except MemoryError:
        raise
    except Exception as error:  # the module's own code runs here, and each stage of the exporter has its own errors
        raise InputError(
            f"The model {name!r} cannot be exported to ONNX: {_reason(error)} {_USE_THE_RELEASE}"
        ) from error
    if foreign := sorted({node.op_type for node in exported.graph.node if node.domain}):
        raise InputError(
            f"The model {name!r} cannot be exported to ONNX, which lacks {listed(foreign, 5)}. {_USE_THE_RELEASE}"
        )
    return Batch(graph.include(exported.graph, rows.value), tuple(module(example).shape[1:]))


def _export(module: nn.Module, example: Tensor) -> onnx.ModelProto:
    """Return the module for any number of rows.

    Only the strict capture follows `len(x)`. Left to capture the module itself, the ONNX exporter would settle for a
    fixed number of rows.
    """
    any_rows = ({0: torch.export.Dim("rows")},)
    program = torch.export.export(module, (example,), dynamic_shapes=any_rows, strict=True)
    exported = torch.onnx.export(program, opset_version=OPSET, verbose=False)
    assert exported is not None
    return exported.model_proto


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns, logs and prints about its own insides, on which a user cannot act."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _reason(error: BaseException) -> str:
    """Return the first line of the first cause, since the rest is a trace with this machine's paths."""
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300].rstrip('.')}."
