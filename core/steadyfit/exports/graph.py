"""Build an ONNX graph one operator at a time."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from steadyfit.base.arrays import Array
from steadyfit.base.errors import InputError

# The first with RegexFullMatch, and the version of the file's format that came with it.
OPSET, _IR_VERSION = 20, 9
# Protocol buffers hold less than 2 GiB, of which the operators take a little.
_MAX_WEIGHT_BYTES = 2**31 - 2**26

Value = str
"""The name of a tensor in the graph."""
Operand = Value | Array | np.generic | float | list[int]
"""A value, or a constant. Python's floats become doubles, and its whole numbers int64."""


class Graph:
    """A graph whose inputs and outputs have the rows as their first dimension. `taken` lists its inputs' names."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._graph, self._taken, self._numbers = onnx.GraphProto(name="steadyfit"), {*taken}, count()
        self._weight_bytes = 0

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int] = ()) -> Value:
        """Add an input [rows, *shape]. The dtype of text is `object`."""
        self._graph.input.append(_described(name, dtype, shape))
        return name

    def output(self, name: str, value: Value, dtype: DTypeLike, shape: Sequence[int] = ()) -> None:
        """Make a value an output [rows, *shape]. If an input has the name, the output's gets an underscore."""
        while name in self._taken:
            name += "_"
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(_described(name, dtype, shape))

    def op(self, operator: str, *operands: Operand, **attributes: Any) -> Value:
        """Add an operator, and return its one output."""
        return self.op_with_outputs(1, operator, *operands, **attributes)[0]

    def op_with_outputs(self, outputs: int, operator: str, *operands: Operand, **attributes: Any) -> list[Value]:
        """Add an operator, and return its first so many outputs."""
        inputs = [each if isinstance(each, str) else self._constant(np.asarray(each)) for each in operands]
        names = [self._new_name() for _ in range(outputs)]
        self._graph.node.append(helper.make_node(operator, inputs, names, **attributes))
        return names

    def cast(self, value: Operand, dtype: DTypeLike) -> Value:
        return self.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def include(self, other: onnx.GraphProto, x: Value) -> Value:
        """Add a graph of one input and one output, fed with `x`, and return its output.

        Only what it computes is copied. Its names and notes stay behind, with the paths and source code in them.
        """
        names = {"": "", other.input[0].name: x}  # an optional operand that is left out has no name
        self._copy(other, self._graph, names)
        return names[other.output[0].name]

    def to_bytes(self, metadata: Mapping[str, str]) -> bytes:
        """Return the ONNX file."""
        model = helper.make_model(
            self._graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="steadyfit",
        )
        helper.set_model_props(model, dict(metadata))
        content: bytes = model.SerializeToString(deterministic=True)
        return content

    def _constant(self, array: Array, graph: onnx.GraphProto | None = None) -> Value:
        self._weight_bytes += array.nbytes
        if self._weight_bytes > _MAX_WEIGHT_BYTES:
            raise InputError(
                "This model's weights do not fit in the 2 GB of one ONNX file. Use its safetensors file, with "
                "steadyfit.load_release."
            )
        name = self._new_name()
        (self._graph if graph is None else graph).initializer.append(numpy_helper.from_array(array, name))
        return name

    def _new_name(self) -> Value:
        return next(name for number in self._numbers if (name := f"_{number}") not in self._taken)

    def _copy(self, source: onnx.GraphProto, target: onnx.GraphProto, names: dict[str, Value]) -> None:
        """Copy the operators and the constants that they use, and add each value's new name to `names`."""
        for tensor in source.initializer:
            names[tensor.name] = self._constant(numpy_helper.to_array(tensor), target)
        for node in source.node:
            names |= {name: self._new_name() for name in node.output if name}
            copy = helper.make_node(
                node.op_type, [*map(names.__getitem__, node.input)], [names[n] for n in node.output]
            )
            copy.attribute.extend(self._attribute(each, names) for each in node.attribute)
            target.node.append(copy)

    def _attribute(self, attribute: onnx.AttributeProto, names: dict[str, Value]) -> onnx.AttributeProto:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto):
            value = numpy_helper.from_array(numpy_helper.to_array(value))
        elif isinstance(value, onnx.GraphProto):  # a branch of an If, or the body of a Loop
            body, value = value, onnx.GraphProto(name=attribute.name)
            names = names | {each.name: self._new_name() for each in body.input}
            self._copy(body, value, names)
            value.input.extend(onnx.ValueInfoProto(name=names[each.name], type=each.type) for each in body.input)
            value.output.extend(onnx.ValueInfoProto(name=names[each.name]) for each in body.output)
        return helper.make_attribute(attribute.name, value, attr_type=attribute.type)


def _described(name: str, dtype: DTypeLike, shape: Sequence[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", *shape])
