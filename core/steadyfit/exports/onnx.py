"""A release as one ONNX file, from raw columns or pixels to predictions. Only a network's export loads torch."""

import json

import numpy as np

from steadyfit.base.arrays import Array, strip_prefix
from steadyfit.base.errors import InputError
from steadyfit.data.tables.cells import quoted
from steadyfit.exports.graph import Graph, Value
from steadyfit.exports.prediction_graph import add_predictions
from steadyfit.exports.table_graph import column_inputs, split_columns, table_features
from steadyfit.exports.terms import pairs_of, repeated_name, terms_of
from steadyfit.exports.transform_graph import Batch, from_0_to_1, normalized, transformed
from steadyfit.releases.columns import columns_of, is_table
from steadyfit.releases.file import Manifest
from steadyfit.spec.models import NetworkModel
from steadyfit.spec.transforms import Backbone


def needs_torch(manifest: Manifest) -> bool:
    """Tell whether `onnx_bytes` loads torch for this release: if its model is a network, or it has a backbone."""
    has_backbone = any(isinstance(step.transform, Backbone) for step in manifest.transforms)
    return has_backbone or isinstance(manifest.model, NetworkModel)


def onnx_bytes(manifest: Manifest, tensors: dict[str, Array]) -> bytes:
    """Return the ONNX file of what `read_release` returned. The same release gives the same bytes.

    Raises `InputError`, with the reason, if the model cannot be exported.
    """
    graph, rows = _inputs(manifest)
    for number, step in enumerate(manifest.transforms):
        own = strip_prefix(f"transforms.{number}.", tensors)
        if isinstance(step.transform, Backbone):
            from steadyfit.exports.networks import backbone_features

            rows = backbone_features(graph, rows, step.transform, step.preprocessing, own)
        else:
            rows = transformed(graph, rows, step.transform, own)
    add_predictions(graph, _outputs(graph, rows, manifest, strip_prefix("model.", tensors)), manifest)
    labels = {"labels": json.dumps(manifest.labels, ensure_ascii=False)} if manifest.labels else {}
    white = {"max_value": str(manifest.pixels.max_value)} if manifest.pixels else {}
    return graph.to_bytes({"certificate": manifest.certificate.model_dump_json(), **labels, **white})


def _inputs(manifest: Manifest) -> tuple[Graph, Batch]:
    """Return a new graph with the release's inputs, and the rows as its first transform takes them."""
    terms, pairs = terms_of(manifest), pairs_of(manifest)
    if is_table(manifest):
        _check_names(manifest)
        graph = Graph(term.column.name for term in terms)
        columns = column_inputs(graph, terms)
    else:
        graph = Graph(["x"])
        x = graph.input("x", np.float32, manifest.input_shape)
        if not terms:
            return graph, Batch(x, manifest.input_shape, manifest.pixels)
        columns = split_columns(graph, x, terms)
    return graph, Batch(table_features(graph, columns, terms, pairs), (sum(one.width for one in terms + pairs),))


def _check_names(manifest: Manifest) -> None:
    """A column without a name goes by its position, which another may have as its name. Raises `InputError`."""
    names = {column.position: column.name for column in columns_of(manifest)}
    if repeated := repeated_name(names.values()):
        raise InputError(
            f"This release cannot be exported to ONNX: two of its inputs would have the name {quoted(repeated)}. Use "
            "its safetensors file, with steadyfit.load_release."
        )


def _outputs(graph: Graph, rows: Batch, manifest: Manifest, tensors: dict[str, Array]) -> Value:
    """Return the model's outputs as doubles [rows, outputs]."""
    if isinstance(manifest.model, NetworkModel):
        from steadyfit.exports.networks import network_outputs

        return graph.cast(network_outputs(graph, rows, manifest, tensors), np.float64)
    x = graph.op("Flatten", normalized(graph, from_0_to_1(graph, rows), manifest.preprocessing))
    x, weight, bias = (graph.cast(each, np.float64) for each in (x, tensors["head.weight"].T, tensors["head.bias"]))
    return graph.op("Add", graph.op("MatMul", x, weight), bias)
