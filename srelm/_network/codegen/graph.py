"""An ONNX graph under construction.

Parts use only standard operators, and in float64 only those that ONNX Runtime has in float64. It
lacks Conv, AveragePool and Asinh, and has gained Cos only lately, so these are spelled out.
"""

from typing import Any

import numpy as np

from srelm._extras import require
from srelm._typing import Array

MAX_BYTES = 2**31 - 2**27  # Protocol Buffers stop at 2 GiB; the rest is room for the metadata.


class Graph:
    """Methods return the name of the value that they add."""

    def __init__(self, precision: str) -> None:
        self.onnx = require("onnx", "onnx")
        self.precision = precision
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.outputs: list[Any] = []
        self.n_bytes = 0

    def op(self, kind: str, *inputs: str | Array, name: str = "", **attributes: Any) -> str:
        """Apply an operator to values, given by name, and to arrays, which become constants."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        name = name or f"{kind}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(kind, names, [name], name, **attributes))
        return name

    def constant(self, array: Array) -> str:
        self.n_bytes += array.nbytes
        if self.n_bytes > MAX_BYTES:
            raise ValueError("This model is past the 2 GiB limit of an ONNX file. Lower n_keep.")
        name = f"constant_{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def real(self, values: Any) -> str:
        """A constant in the network's precision."""
        return self.constant(np.asarray(values, self.precision))

    def cast(self, value: str | Array, dtype: Any) -> str:
        return self.op("Cast", value, to=self._element_type(dtype))

    def reshape(self, value: str, *row_shape: int) -> str:
        return self.op("Reshape", value, np.array([-1, *row_shape], np.int64))

    def output(self, name: str, value: str, dtype: Any, *row_shape: int) -> None:
        self.op("Identity", value, name=name)
        self.outputs.append(self.describe(name, dtype, *row_shape))

    def describe(self, name: str, dtype: Any, *row_shape: int) -> Any:
        shape = ["rows", *row_shape]
        return self.onnx.helper.make_tensor_value_info(name, self._element_type(dtype), shape)

    def _element_type(self, dtype: Any) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
