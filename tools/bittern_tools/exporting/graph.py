"""Reads and cuts a TFLite graph."""

import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from bittern.quiet import silenced
from bittern_tools.packaging import add_buffer, pack, unpack

_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
# These pass a score on as a score.
_CARRIERS = {"DEQUANTIZE", "QUANTIZE", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "MEAN", "REDUCE_MAX"}


class TracedGraph:
    """A graph that LiteRT's interpreter has run once, which shows every tensor's true shape."""

    def __init__(self, flatbuffer: bytes, input_shape: Sequence[int]) -> None:
        self._flatbuffer = flatbuffer
        self._model = unpack(flatbuffer)
        self._graph = self._model.subgraphs[0]
        self.input, self.outputs = int(self._graph.inputs[0]), list(map(int, self._graph.outputs))
        with silenced(), warnings.catch_warnings(action="ignore"):
            self._interpreter = Interpreter(
                model_content=flatbuffer, experimental_preserve_all_tensors=True
            )
            self._interpreter.resize_tensor_input(self.input, list(input_shape))
            self._interpreter.allocate_tensors()
        self.run(np.zeros(input_shape))

    @cached_property
    def _details(self) -> dict[int, dict[str, Any]]:
        return {each["index"]: each for each in self._interpreter.get_tensor_details()}

    def run(self, values: NDArray[np.floating]) -> None:
        (details,) = self._interpreter.get_input_details()
        scale, zero_point = details["quantization"]
        if scale:
            limits = np.iinfo(details["dtype"])
            values = np.clip(np.rint(values / scale) + zero_point, limits.min, limits.max)
        self._interpreter.set_tensor(
            self.input, values.astype(details["dtype"]).reshape(details["shape"])
        )
        self._interpreter.invoke()

    def shape(self, tensor: int) -> tuple[int, ...]:
        return tuple(map(int, self._details[tensor]["shape"]))

    def value(self, tensor: int) -> NDArray[Any]:
        """As of the last run, and no longer quantized."""
        scale, zero_point = self._details[tensor]["quantization"]
        stored = np.asarray(self._interpreter.get_tensor(tensor))
        return (stored.astype(np.float32) - zero_point) * scale if scale else stored

    def is_one_row_of_floats(self, tensor: int) -> bool:
        is_float = bool(self._details[tensor]["dtype"] == np.float32)
        return is_float and self.shape(tensor)[:-1] == (1,)

    def kind(self, operator: Any) -> str:
        code = self._model.operatorCodes[operator.opcodeIndex]
        return str(_NAMES.get(max(code.builtinCode, code.deprecatedBuiltinCode)))

    def operators(self, kind: str) -> list[Any]:
        return [each for each in self._graph.operators if self.kind(each) == kind]

    def before(self, tensor: int) -> Iterator[Any]:
        """The operators that lead to it, the nearest first, by way of their first inputs."""
        for operator in reversed(self._graph.operators):
            if tensor in operator.outputs:
                yield operator
                tensor = operator.inputs[0]

    def after(self, tensor: int) -> Iterator[Any]:
        """The operators that follow from its values, in order."""
        reached = {tensor}
        for operator in self._graph.operators:
            if self.kind(operator) != "SHAPE" and reached.intersection(operator.inputs):
                reached.update(operator.outputs)
                yield operator

    def gives_scores(self, output: int) -> bool:
        """Rather than logits."""
        kinds = (kind for kind in map(self.kind, self.before(output)) if kind not in _CARRIERS)
        return next(kinds, "") in ("LOGISTIC", "SOFTMAX")

    def cut(self, first: int, last: int) -> bytes:
        """The graph between two tensors, with every shape fixed.

        What only works out shapes becomes constants. LiteRT's fast kernels can then take the whole
        graph in one piece, and its C interface can size its buffers.
        """
        model = unpack(self._flatbuffer)
        graph = model.subgraphs[0]
        flowing = {first}.union(*(operator.outputs for operator in self.after(first)))
        needed, operators = {last}, []
        for operator in reversed(graph.operators):
            results = needed.intersection(operator.outputs) - {first}
            # Half-precision weights stay as they are stored.
            if results & flowing or (results and self.kind(operator) == "DEQUANTIZE"):
                operators.append(operator)
                needed.update(operator.inputs, operator.outputs)
                continue
            for constant in results:
                content = np.asarray(self._interpreter.get_tensor(constant)).tobytes()
                graph.tensors[constant].buffer = add_buffer(model, content)

        places = {-1: -1} | {old: new for new, old in enumerate(sorted(needed - {-1} | {first}))}
        graph.tensors = [graph.tensors[old] for old in places if old >= 0]
        for old, tensor in zip(list(places)[1:], graph.tensors, strict=True):
            tensor.shape, tensor.shapeSignature = self.shape(old), None
        for operator in operators:
            operator.inputs = [places[old] for old in operator.inputs]
            operator.outputs = [places[old] for old in operator.outputs]
        graph.operators = operators[::-1]
        graph.inputs, graph.outputs, model.signatureDefs = [places[first]], [places[last]], None

        used = {tensor.buffer for each in model.subgraphs for tensor in each.tensors}
        used.update(entry.buffer for entry in model.metadata or [])
        for place in set(range(len(model.buffers))) - used:
            model.buffers[place].data = None
        return pack(model)


def input_shape(flatbuffer: bytes) -> list[int] | None:
    """With -1 for a length that is left open. None unless there is exactly one input."""
    graph = unpack(flatbuffer).subgraphs[0]
    if len(graph.inputs) != 1:
        return None
    tensor = graph.tensors[graph.inputs[0]]
    stated = tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature
    return [] if stated is None else list(map(int, stated))


def with_last_layer(flatbuffer: bytes, weights: NDArray[Any], biases: NDArray[Any]) -> bytes:
    """A float graph, followed by a dense layer of weights shaped (outputs, inputs)."""
    model = unpack(flatbuffer)
    graph = model.subgraphs[0]
    first = len(graph.tensors)
    for name, array in [("head/weights", weights), ("head/biases", biases), ("logits", None)]:
        shape = [1, len(biases)] if array is None else list(array.shape)
        buffer = 0 if array is None else add_buffer(model, array.astype("<f4").tobytes())
        graph.tensors.append(schema.TensorT(shape, schema.TensorType.FLOAT32, buffer, name))
    code = schema.BuiltinOperator.FULLY_CONNECTED
    model.operatorCodes.append(schema.OperatorCodeT(code, builtinCode=code))
    options = schema.BuiltinOptions.FullyConnectedOptions, schema.FullyConnectedOptionsT()
    inputs = [graph.outputs[0], first, first + 1]
    graph.operators.append(
        schema.OperatorT(len(model.operatorCodes) - 1, inputs, [first + 2], *options)
    )
    graph.outputs = [first + 2]
    return pack(model)
