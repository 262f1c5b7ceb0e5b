"""An ONNX graph is written as arithmetic on named values, and expressions are translated to it.

Expressions of one type are computed together, as the columns of one tensor, so that a graph of a
thousand numeric columns has no more operators than a graph of two.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import checker, helper, numpy_helper

from separatrix import __version__
from separatrix.terms import expression as node
from separatrix.terms.cells import Input
from separatrix.terms.expression import Expression

_OPSET, _IR_VERSION = 17, 8
_NOT_A_NUMBER = "Cannot export column {!r} to ONNX: it holds {}, not numbers. SQL can hold it."


class Graph:
    def __init__(self, width: int, dtype: DTypeLike) -> None:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs = [helper.make_tensor_value_info("X", kind, ["rows", width])]
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._names: dict[bytes, str] = {}  # Whatever is added twice is held and computed once.

    def __call__(self, operator: str, *inputs: ArrayLike, **attributes: int) -> str:
        """Add a node. An input is another node's name, or else a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        added = helper.make_node(operator, names, [], **attributes)
        if (key := added.SerializeToString()) not in self._names:
            self._names[key] = f"v{len(self._nodes)}"
            added.output.append(self._names[key])
            self._nodes.append(added)
        return self._names[key]

    def _constant(self, value: ArrayLike) -> str:
        added = numpy_helper.from_array(np.asarray(value))
        if (key := added.SerializeToString()) not in self._names:
            added.name = self._names[key] = f"c{len(self._constants)}"
            self._constants.append(added)
        return self._names[key]

    def affine(self, x: str, matrix: ArrayLike, offsets: ArrayLike) -> str:
        product = self("MatMul", x, np.asarray(matrix, np.float64))
        return self("Add", product, np.asarray(offsets, np.float64))

    def row_sums(self, x: str) -> str:
        return self("ReduceSum", x, [-1])

    def clip(self, x: str, low: float, high: float) -> str:
        return self("Min", self("Max", x, float(low)), float(high))

    def limited(self, x: str, low: float, high: float) -> str:
        """Clip to limits that may be infinite, and keep NaN, as Min and Max may not."""
        for test, limit in (("Less", float(low)), ("Greater", float(high))):
            x = self("Where", self(test, x, limit), limit, x) if np.isfinite(limit) else x
        return x

    def as_double(self, x: str) -> str:
        return self("Cast", x, to=onnx.TensorProto.DOUBLE)

    def output(self, name: str, value: str, dtype: DTypeLike, *shape: int) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    def finish(self, about: dict[str, str]) -> onnx.ModelProto:
        model = helper.make_model(
            helper.make_graph(self._nodes, "model", self._inputs, self._outputs, self._constants),
            producer_name="separatrix",
            producer_version=__version__,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", _OPSET)],
        )
        helper.set_model_props(model, about)
        checker.check_model(model)
        return model


class Translator:
    """A translator adds expressions to a graph whose `X` has the named columns. NaN is missing."""

    def __init__(self, graph: Graph, X: str, columns: list[str]) -> None:
        self._graph = graph
        self._X = X
        self._positions = {column: k for k, column in enumerate(columns)}

    def __call__(self, expressions: Sequence[Expression]) -> str:
        """Return the name of a tensor with a column for each expression."""
        groups: dict[type, list[Expression]] = {}
        for each in dict.fromkeys(expressions):
            groups.setdefault(type(each), []).append(each)
        tensor = self._side_by_side([self._of_one_type(nodes) for nodes in groups.values()])
        computed = [each for nodes in groups.values() for each in nodes]
        positions = {each: k for k, each in enumerate(computed)}
        return self._take(tensor, len(computed), [positions[each] for each in expressions])

    def _of_one_type(self, nodes: list[Any]) -> str:
        graph = self._graph
        match nodes[0]:
            case node.Imputed():
                values, is_missing = self._read([each.source for each in nodes])
                return graph("Where", is_missing, [float(each.default) for each in nodes], values)
            case node.IsMissing():
                return graph.as_double(self._read([each.source for each in nodes])[1])
            case node.Logarithm():
                values = self._read([each.source for each in nodes])[0]
                return graph("Log", graph("Where", graph("Greater", values, 0.0), values, np.nan))
            case node.Standardised():
                values = self([each.operand for each in nodes])
                centred = graph("Sub", values, [float(each.centre) for each in nodes])
                return graph("Mul", centred, [float(each.slope) for each in nodes])
            case node.Interpolation():
                return self._side_by_side([self._interpolate(each) for each in nodes])
            case node.Product():
                left = self([each.left for each in nodes])
                return graph("Mul", left, self([each.right for each in nodes]))
            case node.Sum():
                return self._sums(nodes)
            case node.Surface():
                return self._side_by_side([self._on_surface(each) for each in nodes])
            case node.LookUp():
                return self._side_by_side([self._by_code(each) for each in nodes])
        raise TypeError(f"Cannot export {type(nodes[0]).__name__} to ONNX.")

    def _side_by_side(self, tensors: list[str]) -> str:
        return tensors[0] if len(tensors) == 1 else self._graph("Concat", *tensors, axis=1)

    def _take(self, tensor: str, width: int, positions: list[int]) -> str:
        is_whole = positions == list(range(width))
        return tensor if is_whole else self._graph("Gather", tensor, positions, axis=1)

    def _read(self, sources: list[Input]) -> tuple[str, str]:
        """Return the columns' values, and whether each is missing."""
        if dates := [source.column for source in sources if source.reading == "date"]:
            raise ValueError(_NOT_A_NUMBER.format(dates[0], "dates"))
        positions = [self._positions[source.column] for source in sources]
        values = self._take(self._X, len(self._positions), positions)
        return values, self._graph("Not", self._graph("Equal", values, values))

    def _interpolate(self, line: node.Interpolation) -> str:
        """Return the first value, plus each segment's rise times the share of it that x passes."""
        graph = self._graph
        knots = np.asarray(line.knots, np.float64)
        passed = graph("Div", graph("Sub", self([line.operand]), knots[:-1]), np.diff(knots))
        return graph.affine(graph.clip(passed, 0, 1), np.diff(line.values)[:, None], line.values[0])

    def _on_surface(self, surface: node.Surface) -> str:
        graph = self._graph
        down, across = map(
            self._weights, (surface.row, surface.column), surface.values.shape, strict=True
        )
        heights = graph("MatMul", down, np.asarray(surface.values, np.float64))
        return graph.row_sums(graph("Mul", heights, across))

    def _weights(self, position: Expression, size: int) -> str:
        """Return each place's weight, which falls from one to zero at the next place."""
        graph = self._graph
        offsets = graph("Sub", graph.clip(self([position]), 0, size - 1), np.arange(float(size)))
        return graph("Max", graph("Sub", 1.0, graph("Abs", offsets)), 0.0)

    def _by_code(self, look_up: node.LookUp) -> str:
        """Return the value of each level, of a column whose levels are numbers."""
        graph, source = self._graph, Input(look_up.column, "date" if look_up.part else "stored")
        x, is_missing = self._read([source])
        try:
            codes = np.array([float(key or "nan") for key in look_up.keys])
        except ValueError:
            raise ValueError(_NOT_A_NUMBER.format(look_up.column, "words")) from None
        if len(np.unique(codes)) < len(codes):  # Such are "01" and "1".
            raise ValueError(_NOT_A_NUMBER.format(look_up.column, "words"))
        flags = graph("Or", graph("Equal", x, codes), graph("And", is_missing, np.isnan(codes)))
        values, other = look_up.values[:-1, None], look_up.values[-1]
        return graph.affine(graph.as_double(flags), values - other, other)

    def _sums(self, nodes: list[node.Sum]) -> str:
        # An empty sum still needs a tensor with a row for each case.
        zero = [(0.0, node.IsMissing(Input(next(iter(self._positions)))))]
        sums = [[addend for addend in each.addends if addend[0]] or zero for each in nodes]
        if all(len(addends) == 1 for addends in sums):
            weights, operands = zip(*(addends[0] for addends in sums), strict=True)
            return self._graph("Mul", self(operands), weights)
        distinct = dict.fromkeys(operand for addends in sums for _, operand in addends)
        positions = {operand: k for k, operand in enumerate(distinct)}
        matrix = np.zeros((len(distinct), len(sums)))
        for k, addends in enumerate(sums):
            for weight, operand in addends:
                matrix[positions[operand], k] += weight
        return self._graph("MatMul", self(list(distinct)), matrix)
