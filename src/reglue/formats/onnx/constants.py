"""Computes the nodes of an ONNX graph whose inputs are all known, at a cost in proportion to the file."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from reglue.core.errors import Invalid

Array = np.ndarray[Any, Any]

SPARE_BYTES = 2**28  # that any model may compute
GROWTH = 16  # and for each byte of the model

# These take time in proportion to their inputs and outputs.
_NO_LARGER = """
    Abs Acos Acosh Asin Asinh Atan Atanh BitCast BitwiseNot Cast CastLike Ceil Clip Compress Concat Cos Cosh CumProd
    CumSum DepthToSpace DynamicQuantizeLinear Erf Exp Expm1 Flatten Floor Gelu Identity IsInf IsNaN Log Log1p
    LogSoftmax Neg NonZero Not Reciprocal Relu Reshape ReverseSequence Round ScatterElements ScatterND Shape Sigmoid
    Sign Sin Sinh Size Slice Softmax Softplus SpaceToDepth Split Sqrt Squeeze Tan Tanh TopK Transpose Trilu Unique
    Unsqueeze
"""
_MAY_GROW = """
    Add And ArgMax ArgMin BitShift BitwiseAnd BitwiseOr BitwiseXor BlackmanWindow Constant ConstantOfShape
    DequantizeLinear Div Equal Expand EyeLike Gather GatherElements GatherND Greater GreaterOrEqual HammingWindow
    HannWindow Less LessOrEqual Max Mean Min Mod Mul OneHot Or Pad Pow QuantizeLinear Range ReduceL1 ReduceL2 ReduceMax
    ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Sub Sum Tile Where Xor
"""
_SLOW, _SLOWNESS = "AffineGrid MelWeightMatrix Resize Upsample", 64  # their loops are in Python
# Any other node is never run while a file is read.
COMPUTED = frozenset(f"{_NO_LARGER} {_MAY_GROW} {_SLOW} Einsum".split())


class Calculator:
    def __init__(self, opset: int, model_bytes: int) -> None:
        self._opset = opset
        self._left = self._limit = SPARE_BYTES + GROWTH * model_bytes

    def run(self, node: Any, inputs: Mapping[str, Array]) -> list[Array]:
        from onnx import helper
        from onnx.reference import ReferenceEvaluator

        self._left -= self._output_bytes(node, inputs) * (_SLOWNESS if node.op_type in _SLOW.split() else 1)
        if node.op_type == "Einsum":
            self._left -= math.prod(inputs[name].size for name in node.input)
        if self._left < 0:
            raise Invalid(f"the constants that the model computes pass the limit of {self._limit >> 20} MiB.")
        given, made = (list(map(helper.make_empty_tensor_value_info, names)) for names in (inputs, node.output))
        evaluator = ReferenceEvaluator(helper.make_graph([node], "", given, made), opsets={"": self._opset})
        return [np.asarray(each) for each in evaluator.run(None, dict(inputs))]

    def _output_bytes(self, node: Any, inputs: Mapping[str, Array]) -> int:
        from onnx import helper, numpy_helper, shape_inference

        described = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
            for name, each in inputs.items()
        ]
        sizes = [numpy_helper.from_array(each, name) for name, each in inputs.items() if each.size <= 64]
        graph = helper.make_graph([node], "", described, [], sizes)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self._opset)])
        outputs = [each.type.tensor_type for each in shape_inference.infer_shapes(model).graph.value_info]
        if outputs and all(x.HasField("shape") and all(d.HasField("dim_value") for d in x.shape.dim) for x in outputs):
            return sum(
                math.prod(abs(dim.dim_value) for dim in each.shape.dim)
                * helper.tensor_dtype_to_np_dtype(each.elem_type).itemsize
                for each in outputs
            )
        if node.op_type not in _NO_LARGER.split():
            raise Invalid("its inputs do not tell the size of its result.")
        return sum(inputs[name].nbytes for name in node.input if name)
