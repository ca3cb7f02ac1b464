"""The part of an ONNX graph that turns a table's columns into features."""

from collections.abc import Mapping, Sequence
from typing import assert_never

import numpy as np

from steadyfit.exports.date_graph import place_in_cycle
from steadyfit.exports.graph import Graph, Value
from steadyfit.exports.spellings import CategoryPatterns, category_patterns
from steadyfit.exports.terms import Intervals, Number, OneHot, Pair, Ramps, Scaled, Term, Text


def column_inputs(graph: Graph, terms: Sequence[Term]) -> dict[str, Value]:
    """Add an input [rows] for each column, and return them by name."""
    dtypes = {term.column.name: object if isinstance(term.column, Text) else np.float64 for term in terms}
    return {name: graph.input(name, dtype) for name, dtype in dtypes.items()}


def split_columns(graph: Graph, x: Value, terms: Sequence[Term]) -> dict[str, Value]:
    """Return the columns of an array [rows, ...] as doubles [rows], by the names that the terms give them."""
    flat = graph.cast(graph.op("Flatten", x), np.float64)
    return {term.column.name: graph.op("Gather", flat, place, axis=1) for place, term in enumerate(terms)}


def table_features(graph: Graph, columns: Mapping[str, Value], terms: Sequence[Term], pairs: Sequence[Pair]) -> Value:
    """Return the features as doubles [rows, the widths of the terms and pairs]."""
    blocks, one_hots = [], {}
    for term in terms:
        column = columns[term.column.name]
        match term:
            case Scaled():
                blocks += _scaled(graph, column, term)
            case Ramps():
                blocks += _ramps(graph, column, term)
            case OneHot():
                one_hots[term] = _one_hot(graph, column, term)
                blocks.append(one_hots[term])
            case _:
                assert_never(term)
    for pair in pairs:
        first, second = (
            _category(graph, one_hots[bins], bins)
            if isinstance(bins, OneHot)
            else _interval(graph, columns[bins.column.name], bins)
            for bins in (pair.first, pair.second)
        )
        cell = graph.op("Add", graph.op("Mul", first, pair.points.shape[1]), second)
        blocks.append(graph.op("Gather", pair.points.reshape(-1, pair.width), cell))
    return graph.op("Concat", *blocks, axis=1)


def _numbers(graph: Graph, column: Value, number: Number) -> tuple[Value, Value]:
    """Return the column's numbers [rows, 1], and where they are missing."""
    x = graph.op("Unsqueeze", column, [1])
    is_missing = graph.op("IsNaN", x)
    for code in number.missing_codes:
        is_missing = graph.op("Or", is_missing, graph.op("Equal", x, code))
    return x, is_missing


def _scaled(graph: Graph, column: Value, term: Scaled) -> list[Value]:
    x, is_missing = _numbers(graph, column, term.column)
    scaled = graph.op("Where", is_missing, 0.0, graph.op("Div", graph.op("Sub", x, term.mean), term.std))
    return [scaled, graph.cast(is_missing, np.float64)] if term.flags_missing else [scaled]


def _ramps(graph: Graph, column: Value, term: Ramps) -> list[Value]:
    x, is_missing = _numbers(graph, column, term.column)
    flag, knots = graph.cast(is_missing, np.float64), np.array(term.knots)
    if len(knots) == 1:
        return [flag]
    risen = graph.op("Clip", graph.op("Div", graph.op("Sub", x, knots[:-1]), np.diff(knots)), 0.0, 1.0)
    return [graph.op("Where", is_missing, 0.0, graph.op("Mul", graph.op("Sub", risen, 0.5), term.height)), flag]


def _one_hot(graph: Graph, column: Value, term: OneHot) -> Value:
    if isinstance(term.column, Text):
        return _matches(graph, column, category_patterns(term.column, term.categories))
    x, is_missing = _numbers(graph, column, term.column.date)
    places = graph.op("Where", is_missing, -1, place_in_cycle(graph, x, term.column.part))
    return graph.cast(graph.op("Equal", places, np.arange(term.width)), np.float64)


def _matches(graph: Graph, column: Value, patterns: CategoryPatterns) -> Value:
    """Each distinct text is matched once, as there are far fewer of them than rows."""
    distinct, _, places = graph.op_with_outputs(3, "Unique", column)
    texts = graph.op("Unsqueeze", distinct, [1])
    matches = [graph.op("RegexFullMatch", texts, pattern=pattern) for pattern in patterns.categories]
    found = graph.op("Concat", *matches, axis=1)
    if patterns.missing:
        found = graph.op("And", found, graph.op("Not", graph.op("RegexFullMatch", texts, pattern=patterns.missing)))
    return graph.op("Gather", graph.cast(found, np.float64), places)


def _category(graph: Graph, one_hot: Value, term: OneHot) -> Value:
    """Return each row's bin [rows]: its category's index, or the number of categories."""
    last = len(term.categories)
    from_last = graph.op("MatMul", one_hot, np.arange(term.width, dtype=np.float64) - last)
    return graph.op("Add", graph.cast(from_last, np.int64), last)


def _interval(graph: Graph, column: Value, bins: Intervals) -> Value:
    """Return each row's bin [rows]: how many cuts lie below its number, or the last bin."""
    x, is_missing = _numbers(graph, column, bins.column)
    below = graph.op("ReduceSum", graph.cast(graph.op("Greater", x, np.array(bins.cuts)), np.int64), [1])
    return graph.op("Squeeze", graph.op("Where", is_missing, len(bins.cuts) + 1, below), [1])
