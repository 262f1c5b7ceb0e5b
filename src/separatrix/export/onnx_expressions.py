"""Expressions as ONNX operators.

Nodes of one type are computed together, as the columns of one tensor, so that a graph of a
thousand numeric columns has no more operators than a graph of two.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from separatrix.export.onnx_graph import Graph
from separatrix.terms.cells import Input
from separatrix.terms.expression import (
    Expression,
    Imputed,
    Interpolation,
    IsMissing,
    LookUp,
    Product,
    Standardised,
    Sum,
)


class Translator:
    """Adds expressions to a graph in which `X` has the named columns, and NaN is missing."""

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
            case Imputed():
                values, is_missing = self._read([each.source for each in nodes])
                return graph("Where", is_missing, [float(each.default) for each in nodes], values)
            case IsMissing():
                return graph.flag(self._read([each.source for each in nodes])[1])
            case Standardised():
                values = self([each.operand for each in nodes])
                centred = graph("Sub", values, [float(each.centre) for each in nodes])
                return graph("Mul", centred, [float(each.slope) for each in nodes])
            case Interpolation():
                return self._side_by_side([self._interpolate(each) for each in nodes])
            case Product():
                left = self([each.left for each in nodes])
                return graph("Mul", left, self([each.right for each in nodes]))
            case Sum():
                return self._sums(nodes)
            case LookUp(column):
                raise ValueError(f"Cannot export column {column!r} to ONNX: it is read as levels.")
        raise TypeError(f"Cannot export {type(nodes[0]).__name__} to ONNX.")

    def _side_by_side(self, tensors: list[str]) -> str:
        return tensors[0] if len(tensors) == 1 else self._graph("Concat", *tensors, axis=1)

    def _take(self, tensor: str, width: int, positions: list[int]) -> str:
        is_whole = positions == list(range(width))
        return tensor if is_whole else self._graph("Gather", tensor, positions, axis=1)

    def _read(self, sources: list[Input]) -> tuple[str, str]:
        """Return the columns' values, and whether each is missing."""
        positions = [self._positions[source.column] for source in sources]
        values = self._take(self._X, len(self._positions), positions)
        return values, self._graph("Not", self._graph("Equal", values, values))

    def _interpolate(self, node: Interpolation) -> str:
        """Return the first value, plus each segment's rise times the share of it that x passes."""
        graph = self._graph
        knots = np.asarray(node.knots, np.float64)
        passed = graph("Div", graph("Sub", self([node.operand]), knots[:-1]), np.diff(knots))
        return graph.affine(graph.clip(passed, 0, 1), np.diff(node.values)[:, None], node.values[0])

    def _sums(self, nodes: list[Sum]) -> str:
        # An empty sum still needs a tensor with a row for each case.
        zero = [(0.0, IsMissing(Input(next(iter(self._positions)))))]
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
