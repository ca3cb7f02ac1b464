"""The transforms that need no network, in an ONNX graph.

Each step rounds to float32 where `transforms/modules.py` does, since `quantize` would make much of a small difference.
"""

from dataclasses import dataclass, replace
from typing import assert_never

import numpy as np

from steadyfit.base.arrays import Array
from steadyfit.exports.graph import Graph, Value
from steadyfit.releases.file import ImagePreprocessing
from steadyfit.spec import transforms as kinds
from steadyfit.spec.dataset_info import Pixels
from steadyfit.spec.transforms import Transform

_LUMA = (0.299, 0.587, 0.114)


@dataclass(frozen=True)
class Batch:
    """Rows [rows, *shape] in the graph: floats or doubles. `pixels` is set while they are images."""

    value: Value
    shape: tuple[int, ...]
    pixels: Pixels | None = None


def transformed(graph: Graph, rows: Batch, transform: Transform, fitted: dict[str, Array]) -> Batch:
    """Return the rows after a transform, whose tensors are `fitted`."""
    rows = replace(rows, value=graph.cast(rows.value, np.float32))
    match transform:
        case kinds.Standardize() | kinds.Pca():
            return _affine(graph, _as_features(graph, rows), fitted["mean"], fitted["factors"])
        case kinds.UnitNorm():
            return _unit_norm(graph, _as_features(graph, rows), transform.scale)
        case kinds.Downsample():
            square, (channels, *sides) = [transform.factor] * 2, rows.shape
            pooled = graph.op("AveragePool", rows.value, kernel_shape=square, strides=square)
            return Batch(pooled, (channels, *(side // transform.factor for side in sides)), rows.pixels)
        case kinds.Grayscale():
            return _grayscale(graph, rows)
        case kinds.Quantize():
            return _quantize(graph, rows, transform.levels, fitted["low"], fitted["high"])
        case kinds.Backbone() | kinds.GaussianNoise():
            raise ValueError(f"{transform.kind} is not a plain map of rows")
        case _:
            assert_never(transform)


def from_0_to_1(graph: Graph, rows: Batch) -> Value:
    """Return images divided by the value of white, and other rows as they are."""
    if rows.pixels is None:
        return rows.value
    return graph.op("Div", graph.cast(rows.value, np.float32), np.float32(rows.pixels.max_value))


def normalized(graph: Graph, x: Value, preprocessing: ImagePreprocessing | None) -> Value:
    """Return images with each channel normalized. Grey becomes colour, if there are three means."""
    if preprocessing is None:
        return x
    mean, std = np.array([preprocessing.mean, preprocessing.std], np.float32)[:, :, None, None]
    return graph.op("Div", graph.op("Sub", graph.cast(x, np.float32), mean), std)


def _as_features(graph: Graph, rows: Batch) -> Batch:
    x = rows.value
    if pixels := rows.pixels:
        mean, std = pixels.max_value * np.array([pixels.mean, pixels.std], np.float32)[:, :, None, None]
        x = graph.op("Div", graph.op("Sub", x, mean), std)
    return Batch(graph.op("Flatten", x), (int(np.prod(rows.shape)),))


def _affine(graph: Graph, rows: Batch, mean: Array, factors: Array) -> Batch:
    dtype = np.result_type(np.float32, mean, factors)
    centred = graph.op("Sub", graph.cast(rows.value, dtype), mean.astype(dtype))
    return Batch(graph.op("MatMul" if factors.ndim == 2 else "Mul", centred, factors.astype(dtype)), factors.shape[-1:])


def _unit_norm(graph: Graph, rows: Batch, scale: float) -> Batch:
    x = graph.cast(rows.value, np.float64)
    lengths = graph.op("ReduceL2", x, [1])
    divisors = graph.op("Where", graph.op("Greater", lengths, 0.0), graph.op("Div", lengths, float(scale)), 1.0)
    return replace(rows, value=graph.op("Div", x, divisors))


def _grayscale(graph: Graph, rows: Batch) -> Batch:
    if rows.shape[0] == 1:
        return rows
    red, green, blue = (
        graph.op("Mul", graph.op("Gather", rows.value, [channel], axis=1), np.float32(weight))
        for channel, weight in enumerate(_LUMA)
    )
    pixels = rows.pixels
    if pixels:
        mean, std = (float(np.sum(np.multiply(each, _LUMA))) for each in (pixels.mean, pixels.std))
        pixels = Pixels(max_value=pixels.max_value, mean=(mean,), std=(std,))
    return Batch(graph.op("Add", graph.op("Add", red, green), blue), (1, *rows.shape[1:]), pixels)


def _quantize(graph: Graph, rows: Batch, levels: int, low: Array, high: Array) -> Batch:
    step = (high - low) / (levels - 1)
    low, high = low.astype(step.dtype), high.astype(step.dtype)
    clipped = graph.op("Min", graph.op("Max", graph.cast(rows.value, step.dtype), low), high)
    steps = graph.op("Round", graph.op("Div", graph.op("Sub", clipped, low), np.where(step > 0, step, 1)))
    return replace(rows, value=graph.op("Add", graph.op("Mul", steps, step), low))
