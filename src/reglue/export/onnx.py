"""A model as an ONNX file."""

import os
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reglue.backends import onnxruntime
from reglue.backends.onnx.lowering import OPSET, FixedAxis, OnnxBuilder, Size, Target
from reglue.backends.registry import Unsupported
from reglue.compile.model import Model
from reglue.core import dtypes
from reglue.core.errors import Invalid, MXNetError, MXNetValueError
from reglue.core.report import operator_error
from reglue.export.half import in_float16
from reglue.export.signature import output_names
from reglue.export.sizes import Axes, FixedSize, Variation
from reglue.export.spelling import for_onnx
from reglue.formats import files
from reglue.graph.node import Entry, Node
from reglue.ops.rules import Spec
from reglue.passes.rewrite import PassConfig

OLDEST_OPSET = 11
_OLDEST_BUILT = 13  # ONNX's own converter makes the opsets before this, and those after OPSET
_MOST_EMBEDDED = 2**31 - 2**26  # bytes of weights. A protocol buffer ends at 2 GB.
_ALIGNMENT = 2**16  # at which runtimes can map an array from the file


class OnnxModel(NamedTuple):
    """A graph, and its large constants. Until it is whole, the graph has those as inputs."""

    graph: Any
    apart: Mapping[str, Tensor]

    @property
    def is_large(self) -> bool:
        return sum(each.nbytes for each in self.apart.values()) > _MOST_EMBEDDED

    def _bare(self) -> Any:
        model = type(self.graph)()
        model.CopyFrom(self.graph)
        inputs = [each for each in self.graph.graph.input if each.name not in self.apart]
        model.graph.ClearField("input")
        model.graph.input.extend(inputs)
        return model

    def whole(self) -> Any:
        import onnx

        model = self._bare()
        for name, value in self.apart.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(dtypes.to_numpy(value), name))
        return model

    def save(self, path: files.Path) -> list[str]:
        """Return the names of the files. Weights that do not fit in the first go to a second, ending in ``.data``."""
        if not self.is_large:
            with files.replacing(path) as file:
                file.write(self.whole().SerializeToString())
            return [os.fspath(path)]
        model, beside = self._bare(), f"{os.fspath(path)}.data"
        types = {each.name: each.type.tensor_type.elem_type for each in self.graph.graph.input}
        with files.replacing(path) as file, files.replacing(beside) as data:
            for name, value in self.apart.items():
                data.write(bytes(-data.tell() % _ALIGNMENT))
                stored = model.graph.initializer.add(name=name, dims=value.shape, data_type=types[name])
                stored.data_location = stored.EXTERNAL
                for key, field in (
                    ("location", os.path.basename(beside)),
                    ("offset", data.tell()),
                    ("length", value.nbytes),
                ):
                    stored.external_data.add(key=key, value=str(field))
                data.write(dtypes.to_numpy(value.contiguous()).data)
            file.write(model.SerializeToString())
        return [os.fspath(path), beside]


def _refusal(node: Node, reason: object) -> MXNetError:
    problem = Invalid(f"cannot export {node.name} to ONNX: {reason}.", fix="Cut the graph before it.")
    return operator_error(node.op, problem, (), node.origin, node.name)


def _warn_unless_it_loads(model: Any) -> None:
    """ONNX allows more types than runtimes have kernels for. The file is still right, and another may run it."""
    try:
        onnxruntime.new_session(model)
    except Exception as error:  # its exceptions have no base class of their own
        reason = str(error).rpartition(" : ")[2].rstrip(".")
        warnings.warn(f"ONNX Runtime cannot load this model: {reason}. Cast it to float32 first.", stacklevel=1)


def _converted(model: Any, opset: int) -> Any:
    import onnx.version_converter

    try:
        model = onnx.version_converter.convert_version(model, opset)
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        reason = str(error).rpartition("failed: ")[2].rstrip(".")
        raise MXNetValueError(f"This model cannot be written in opset {opset}: {reason}. Try {OPSET}.") from None
    model.ir_version = onnx.helper.find_min_ir_version_for(list(model.opset_import))
    return model


def onnx_model(
    model: Model, given: Mapping[str, Spec], dynamic: Axes, opset: int = OPSET, float16: bool = False
) -> OnnxModel:
    """Return the checked model for inputs of these shapes and dtypes, whose ``dynamic`` axes take any size.

    An axis that a weight fixes, such as the channels, stays as it is, provided that some other axis is free.
    """
    import onnx

    if missing := [node.name for node in model.inputs if node.name not in given]:
        raise MXNetValueError(f"There is neither a value nor an input shape for {', '.join(missing[:8])}.")
    if not OLDEST_OPSET <= opset <= (newest := onnx.defs.onnx_opset_version()):
        raise MXNetValueError(f"The opset must be from {OLDEST_OPSET} to {newest}, but it is {opset}.")
    by_name = {node.name: node for node in model.graph.variables}
    names = output_names(model.graph.heads, by_name)
    model = Model(for_onnx(model.graph, PassConfig()), model.weights)
    model = Model(in_float16(model.graph, model.specs(given)), model.weights) if float16 else model
    graph, variation = model.graph, Variation(model, given, dynamic)
    sizes, specs = variation.sizes, variation.sizes.specs
    variation.require(variation.free or variation.wanted)
    sources = {sizes.history(Entry(by_name[name]), axis): (name, axis) for name, axis in reversed(variation.free)}

    def described(entry: Entry, name: str) -> tuple[str, list[Size]]:
        found = [sizes.history(entry, axis) for axis in range(len(specs[entry].shape or ()))]
        labels = ("{}_dim{}".format(*sources.get(each, (name, axis))) for axis, each in enumerate(found))
        return name, [each[0] if len(set(each)) == 1 else label for each, label in zip(found, labels)]

    target = Target(dynamic=bool(sizes.others), opset=min(max(opset, _OLDEST_BUILT), OPSET))
    builder = OnnxBuilder(specs, target, sizes if target.dynamic else None)
    try:
        builder.lower(
            graph, {v: model.weights[v.name] for v in graph.variables if v.name in model.weights.keys() - given}
        )
    except FixedAxis as reason:
        raise FixedSize(*_refusal(builder.node, reason).args) from None
    except Unsupported as reason:
        raise _refusal(builder.node, reason) from None
    inputs = {by_name[name]: described(Entry(by_name[name]), name) for name in given}
    apart: dict[str, Tensor] = {}
    result = builder.model(inputs, list(map(described, graph.heads, names)), apart)
    try:
        onnx.checker.check_model(result, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        culprit = next((node for node in graph.operators if f"ame: {node.name}_" in str(error)), graph.heads[0].node)
        raise _refusal(culprit, str(error).strip().splitlines()[0]) from None
    if any(spec.dtype is not torch.float32 for spec in (*given.values(), *map(specs.__getitem__, graph.uses))):
        _warn_unless_it_loads(result)
    return OnnxModel(result if opset == target.opset else _converted(result, opset), apart)


def to_onnx(model: Model, given: Mapping[str, Spec], dynamic: Axes) -> Any:
    return onnx_model(model, given, dynamic).whole()
