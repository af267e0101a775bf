"""Builds an ONNX graph of one input, node by node."""

from typing import TYPE_CHECKING

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from ..version import __version__

if TYPE_CHECKING:
    pass

ML = "ai.onnx.ml"
OPSETS = {"": 21, ML: 5}
ROWS = "n_rows"


class Graph:
    """Each value is known by its name, which the method that adds it returns."""

    def __init__(self, input_name: str, n_columns: int) -> None:
        try:
            import onnx
        except ImportError as error:
            raise ImportError("to_onnx needs ONNX: pip install 'fastbag[onnx]'") from error
        self.onnx = onnx
        rows = onnx.helper.make_tensor_value_info(input_name, onnx.TensorProto.DOUBLE, [ROWS, n_columns])
        self.model = onnx.helper.make_model_gen_version(
            onnx.helper.make_graph([], "fastbag", [rows], []),
            opset_imports=[onnx.helper.make_opsetid(*each) for each in OPSETS.items()],
            producer_name="fastbag",
            producer_version=__version__,
        )
        self.graph = self.model.graph

    def add(self, operator: str, *inputs: str | Array, **attributes: int) -> str:
        """An input that is an array becomes a constant."""
        names = [each if isinstance(each, str) else self._add_constant(each) for each in inputs]
        output = f"{operator}_{len(self.graph.node)}"
        node = self.graph.node.add(op_type=operator, input=names, output=[output])
        node.attribute.extend(self.onnx.helper.make_attribute(*each) for each in attributes.items())
        return output

    def _add_constant(self, array: Array) -> str:
        name = f"constant_{len(self.graph.initializer)}"
        self.graph.initializer.append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def add_trees(
        self, rows: str, splits: dict[str, Array], targets: Ints, amounts: Floats, n_targets: int
    ) -> str:
        """The sums, by row and target, of the amounts of the leaves that the rows reach."""
        output = self.add("TreeEnsemble", rows, n_targets=n_targets)
        node, kinds = self.graph.node[-1], self.onnx.AttributeProto
        node.domain = ML
        for name, array in {**splits, "leaf_targetids": targets, "leaf_weights": amounts}.items():
            if array.dtype in (bool, np.int64):
                node.attribute.add(name=name, type=kinds.INTS, ints=array.astype(np.int64).tolist())
            elif len(array):
                node.attribute.add(name=name, type=kinds.TENSOR, t=self.onnx.numpy_helper.from_array(array))
        return output

    def cast_to_integers(self, value: str) -> str:
        return self.add("Cast", value, to=self.onnx.TensorProto.INT64)

    def add_output(
        self, name: str, value: str, dtype: np.dtype[np.generic], row_shape: tuple[int, ...]
    ) -> None:
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(dtype)
        self.graph.node.add(op_type="Identity", input=[value], output=[name])
        self.graph.output.append(self.onnx.helper.make_tensor_value_info(name, kind, [ROWS, *row_shape]))
