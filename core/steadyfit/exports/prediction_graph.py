"""The end of an ONNX graph, which turns a model's outputs into `probabilities` and `label`, or into `value`."""

import numpy as np

from steadyfit.base.arrays import Array
from steadyfit.exports.graph import Graph, Value
from steadyfit.exports.links import SOFTPLUS_SHARPNESS, link_of
from steadyfit.releases.file import Manifest
from steadyfit.spec.hierarchy import Hierarchy, leaves, numbered
from steadyfit.spec.models import Tree


def add_predictions(graph: Graph, outputs: Value, manifest: Manifest) -> None:
    """Add the graph's outputs. `outputs` are the model's doubles [rows, outputs]; of a tree net, those of all nodes."""
    if target := manifest.target:
        z = graph.op("Gather", outputs, 0, axis=1)
        graph.output("value", graph.op("Add", graph.op("Mul", z, target.std), target.mean), np.float64)
        return
    if isinstance(manifest.model, Tree):
        assert manifest.model.hierarchy is not None
        logits, scores = _tree(graph, outputs, numbered(manifest.model.hierarchy, manifest.labels))
    else:
        logits, scores = _log_softplus(graph, outputs) if link_of(manifest) == "softplus" else outputs, outputs
    labels = _labels(manifest)
    graph.output("probabilities", graph.op("Softmax", logits, axis=1), np.float64, [len(labels)])
    graph.output("label", graph.op("Gather", labels, graph.op("ArgMax", scores, axis=1, keepdims=0)), labels.dtype)


def _labels(manifest: Manifest) -> Array:
    """Return the classes in the type that `predict` gives them."""
    match manifest.label_type:
        case "bool":
            return np.array([name == "True" for name in manifest.labels])
        case "float":
            return np.array([float(name) for name in manifest.labels])
        case "int" if all(-(2**63) <= int(name) < 2**63 for name in manifest.labels):
            return np.array([int(name) for name in manifest.labels], np.int64)
        case _:
            return np.array(manifest.labels, dtype=object)


def _log_softplus(graph: Graph, outputs: Value) -> Value:
    """Return log(log(1 + exp(k·x))). Beyond ±18, the softplus is exp(k·x) or k·x to eight digits."""
    sharpened = graph.op("Mul", outputs, float(SOFTPLUS_SHARPNESS))
    middle = graph.op("Log", graph.op("Add", graph.op("Exp", graph.op("Clip", sharpened, -18.0, 18.0)), 1.0))
    below = graph.op("Min", graph.op("Add", sharpened, 18.0), 0.0)
    return graph.op("Add", graph.op("Log", graph.op("Max", middle, sharpened)), below)


def _tree(graph: Graph, outputs: Value, hierarchy: Hierarchy) -> tuple[Value, Value]:
    """Return each class's log-probability; and scores that are largest for the class that hard decisions reach.

    A class's score is minus the number of nodes on the way to it that choose another branch.
    """
    classes, start, logs, scores = len(leaves(hierarchy)), 0, [], []
    for fork in _forks(hierarchy):
        logits, start = graph.op("Slice", outputs, [start], [start + len(fork)], [1]), start + len(fork)
        leads_to = np.array([np.isin(range(classes), leaves(branch)) for branch in fork], np.float64)
        logs.append(graph.op("MatMul", graph.op("LogSoftmax", logits, axis=1), leads_to))
        scores.append(
            graph.op("Gather", leads_to - leads_to.sum(axis=0), graph.op("ArgMax", logits, axis=1, keepdims=0))
        )
    return graph.op("Sum", *logs), graph.op("Sum", *scores)


def _forks(fork: Hierarchy) -> list[Hierarchy]:
    """Return the forks in the order of a tree net's nodes, which is depth first."""
    return [fork, *(each for branch in fork if isinstance(branch, tuple) for each in _forks(branch))]
