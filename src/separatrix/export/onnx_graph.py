"""Writing an ONNX graph as arithmetic on named values."""

from typing import Any

import numpy as np
from onnx import TensorProto, checker, helper, numpy_helper

from separatrix import __version__

DOUBLE = TensorProto.DOUBLE
_OPSET, _IR_VERSION = 17, 8


class Graph:
    def __init__(self, width: int, dtype: Any) -> None:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs = [helper.make_tensor_value_info("X", kind, ["rows", width])]
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._outputs: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. An input is another node's name, or else a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"v{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def affine(self, x: str, matrix: Any, offsets: Any) -> str:
        product = self("MatMul", x, np.asarray(matrix, np.float64))
        return self("Add", product, np.asarray(offsets, np.float64))

    def row_sums(self, x: str) -> str:
        return self("ReduceSum", x, [-1])

    def clip(self, x: str, low: float, high: float) -> str:
        return self("Min", self("Max", x, float(low)), float(high))

    def flag(self, condition: str) -> str:
        return self("Cast", condition, to=DOUBLE)

    def output(self, name: str, value: str, dtype: Any, *shape: int) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    def finish(self, about: dict[str, str]) -> Any:
        graph = helper.make_graph(
            self._nodes, "model", self._inputs, self._outputs, self._constants
        )
        model = helper.make_model(
            graph,
            producer_name="separatrix",
            producer_version=__version__,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", _OPSET)],
        )
        helper.set_model_props(model, about)
        checker.check_model(model)
        return model
