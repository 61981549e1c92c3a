"""Finding, loading and saving the model that a command names."""

import contextlib
import os
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from reglue.backends import registry
from reglue.compile.model import Model
from reglue.core import dtypes
from reglue.core.devices import CPU
from reglue.core.errors import MXNetValueError, suggestion
from reglue.core.modes import state, switched
from reglue.formats import files, params, symbol_json
from reglue.graph.node import Entry
from reglue.ops.rules import Spec, is_known

_GRAPH = "-symbol.json"


def cpu_backends() -> list[str]:
    """Without MKLDNN, which is one of the others."""
    return [name for name in registry.names() if name not in ("MKLDNN", "cuda_graphs")]


def stored_arrays(path: str) -> dict[str, params.Stored]:
    with files.reading(path) as file:
        arrays, names = params.read(file, path)
    return dict(zip(names or map(str, range(len(arrays))), arrays))


def _dense(array: params.Stored) -> Tensor:
    if array.stype == "csr":
        pointers, columns = array.indices
        return torch.sparse_csr_tensor(pointers, columns, array.data, array.shape, check_invariants=True).to_dense()
    if array.stype == "row_sparse":
        return array.data.new_zeros(array.shape).index_copy_(0, array.indices[0].long(), array.data)
    return array.data


def read_weights(path: str) -> dict[str, Tensor]:
    return {params.bare_name(name): _dense(array) for name, array in stored_arrays(path).items()}


def _latest_weights(prefix: str) -> str | None:
    folder, stem = os.path.split(prefix)
    found = (re.fullmatch(rf"{re.escape(stem)}(?:-(\d+))?\.params", name) for name in os.listdir(folder or "."))
    latest = max(filter(None, found), key=lambda each: int(each[1] or -1), default=None)
    return os.path.join(folder, latest[0]) if latest else None


class Loaded(NamedTuple):
    model: Model
    graph_file: str
    weights_file: str | None
    given: dict[str, Spec]  # by --input

    def inputs(self) -> dict[str, Spec]:
        """The shape and dtype of every input, from the command line or else from the file."""
        specs = self.model.specs(self.given)
        found = {node.name: specs[Entry(node)] for node in self.model.inputs}
        if unknown := [name for name, spec in found.items() if not is_known(spec.shape)]:
            raise MXNetValueError(f"Give the shape of {unknown[0]}, as in --input {unknown[0]}=1,3,224,224.")
        return found

    def samples(self, batch_factor: int = 1) -> dict[str, Tensor]:
        """Random inputs that are the same each time. One that goes to an embedding holds indices."""
        generator, batch = torch.Generator().manual_seed(0), {}
        limits = {n.inputs[0].name: n.values.input_dim for n in self.model.graph.operators if n.op == "Embedding"}
        for name, (shape, dtype) in self.inputs().items():
            sizes = [size * (1 if axis else batch_factor) for axis, size in enumerate(shape or ())]
            values = torch.rand(sizes, generator=generator)
            whole = name in limits or not (dtype and dtype.is_floating_point)
            batch[name] = ((values * limits.get(name, 2)).floor() if whole else values).to(dtype)
        return batch


@contextlib.contextmanager
def loading(arguments: Namespace, needs_weights: bool = True) -> Iterator[Loaded]:
    """Yield the model, in the mode of shapes that its file was written in."""
    named = arguments.model
    prefix = re.sub(r"(-symbol\.json|\.json|(-\d+)?\.params)$", "", named)
    graph_file = named if named.endswith(".json") else prefix + _GRAPH
    if not os.path.exists(graph_file):
        folder = os.path.dirname(graph_file)
        nearby = (
            [os.path.join(folder, name) for name in os.listdir(folder or ".")] if os.path.isdir(folder or ".") else []
        )
        raise MXNetValueError(
            f"There is no file {graph_file}.{suggestion(graph_file, (x for x in nearby if x.endswith('.json')))}"
        )
    weights_file = arguments.params or (named if named.endswith(".params") else _latest_weights(prefix))
    if weights_file is None and needs_weights:
        raise MXNetValueError(f"There is no {prefix}-NNNN.params. Name the weights with --params.")
    content = files.read_bytes(graph_file, "JSON")
    with switched(np_shape=b'"is_np_shape"' in content):
        given = {name: Spec(shape, dtypes.as_torch(dtype) if dtype else None) for name, shape, dtype in arguments.input}
        weights = read_weights(weights_file) if weights_file else {}
        model = Model(symbol_json.loads(content, graph_file), {k: v for k, v in weights.items() if k not in given})
        missing = [node.name for node in model.inputs if node in model.parameters and node.name not in given]
        if weights_file and missing:
            raise MXNetValueError(
                f"{weights_file} lacks {', '.join(missing[:3])}. Are these the weights of {graph_file}?"
            )
        yield Loaded(model, graph_file, weights_file, given)


def checkpoint_names(out: str, source: Loaded) -> tuple[str, str]:
    prefix = out.removesuffix(_GRAPH)
    names = prefix + _GRAPH, f"{prefix}-0000.params"
    if {*map(os.path.realpath, names)} & {*map(os.path.realpath, (source.graph_file, source.weights_file or ""))}:
        raise MXNetValueError(f"{out} would overwrite the model itself. Choose another prefix.")
    return names


def save(model: Model, names: Sequence[str]) -> None:
    kinds = {node.name: "aux" if node in model.graph.auxiliary else "arg" for node in model.graph.variables}
    arrays = [params.Stored(value.contiguous(), CPU) for value in model.weights.values()]
    with files.replacing(names[0]) as graph, files.replacing(names[1]) as weights:
        graph.write(symbol_json.dumps(model.graph).encode())
        params.write(weights, arrays, [f"{kinds[name]}:{name}" for name in model.weights], state.np_shape)


def largest_error(got: Sequence[Tensor], want: Sequence[Tensor]) -> float:
    """The largest difference in any array, over that array's largest value. A mismatch of any other kind is 1."""
    errors = [0.0]
    for ours, theirs in zip(got, want, strict=True):
        if ours.shape != theirs.shape:
            return 1.0
        ours, theirs = ours.double(), theirs.double()
        if ours.numel():
            same = (ours == theirs) | (ours.isnan() & theirs.isnan())
            scale = float(theirs.nan_to_num(0, 0, 0).abs().max()) or 1.0
            errors.append(float(((ours - theirs).abs() / scale).masked_fill(same, 0).nan_to_num(1, 1).max()))
    return max(errors)


def excess(error: float, tolerance: float | None) -> str | None:
    tolerance = 1e-4 if tolerance is None else tolerance
    return f"the largest error, {error:.1e}, is over the tolerance of {tolerance:g}." if error > tolerance else None
