"""Finding, loading and saving the model that a command names."""

import contextlib
import importlib.util
import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reglue.backends import registry
from reglue.compile.model import Model
from reglue.core import dtypes
from reglue.core.devices import CPU
from reglue.core.errors import MXNetValueError, suggestion
from reglue.core.modes import state, switched
from reglue.export.obstacles import listed, obstacles
from reglue.export.signature import Stripped, cut, without_heads
from reglue.formats import bundles, files, params, symbol_json
from reglue.graph.graph import Graph
from reglue.graph.node import Entry
from reglue.ops.rules import Spec, is_known

_GRAPH = "-symbol.json"


def cpu_backends() -> list[str]:
    """Without MKLDNN, which is one of the others."""
    return [name for name in registry.names() if name not in ("MKLDNN", "cuda_graphs")]


def stored_arrays(path: str, opener: Callable[[], Any] | None = None) -> dict[str, params.Stored]:
    with opener() if opener else files.reading(path) as file:
        arrays, names = params.read(file, path)
    return dict(zip(names or map(str, range(len(arrays))), arrays))


def _dense(array: params.Stored) -> Tensor:
    if array.stype == "csr":
        pointers, columns = array.indices
        return torch.sparse_csr_tensor(pointers, columns, array.data, array.shape, check_invariants=True).to_dense()
    if array.stype == "row_sparse":
        return array.data.new_zeros(array.shape).index_copy_(0, array.indices[0].long(), array.data)
    return array.data


def _weights_in(arrays: Mapping[str, params.Stored]) -> dict[str, Tensor]:
    return {params.bare_name(name): _dense(array) for name, array in arrays.items()}


def read_weights(path: str) -> dict[str, Tensor]:
    return _weights_in(stored_arrays(path))


def _latest_weights(prefix: str, members: bundles.Members) -> str | None:
    found = (re.fullmatch(rf"{re.escape(prefix)}(?:-(\d+))?\.params", name) for name in members)
    latest = max(filter(None, found), key=lambda each: int(each[1] or -1), default=None)
    return latest[0] if latest else None


class Loaded(NamedTuple):
    model: Model
    graph_file: str
    weights_file: str | None
    given: dict[str, Spec]  # by --input, or by the shape file of a folder or an archive

    def inputs(self) -> dict[str, Spec]:
        """The shape and dtype of every input, from the command line and in its order, or else from the file."""
        specs = self.model.specs(self.given)
        found = {node.name: specs[Entry(node)] for node in self.model.inputs}
        if unknown := [name for name, spec in found.items() if not is_known(spec.shape)]:
            raise MXNetValueError(f"Give the shape of {unknown[0]}, as in --input {unknown[0]}=1,3,224,224.")
        return {name: found[name] for name in (*self.given, *found) if name in found}

    def with_graph(self, graph: Graph) -> "Loaded":
        """The same weights and inputs, less those that a part of the graph does not need."""
        dropped = {v.name for v in self.model.graph.variables} - {v.name for v in graph.variables}
        given = {name: spec for name, spec in self.given.items() if name not in dropped}
        return self._replace(model=Model(graph, self.model.weights), given=given)

    def for_export(self) -> tuple["Loaded", Stripped]:
        stripped = without_heads(self.model.graph, {*self.model.weights, *self.given})
        return self.with_graph(stripped.graph), stripped


def _import(path: str) -> None:
    """Run a user's file, for the operators that it registers. As a script does, it finds the modules beside it."""
    spec = importlib.util.spec_from_file_location(f"_imported_{len(sys.modules)}", path)
    if spec is None or spec.loader is None or not os.path.isfile(path):
        raise MXNetValueError(f"--import needs a .py file, but there is none at {path}.")
    sys.path.append(os.path.dirname(os.path.abspath(path)))
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules[spec.name])
    except Exception as error:
        raise MXNetValueError(f"{path} failed: {type(error).__name__}: {error}") from error


def _bundled_graph(named: str, members: bundles.Members) -> str:
    graphs = bundles.graphs_in(members)
    if len(graphs) != 1:
        advice = f": {', '.join(map(os.path.basename, graphs[:5]))}. Name one, unpacked." if graphs else "."
        raise MXNetValueError(f"{named} must hold one {_GRAPH} file, but it holds {len(graphs)}{advice}")
    return graphs[0]


def _read(arguments: Namespace, needs_weights: bool) -> tuple[str, bytes, str | None, dict[str, Tensor], Any]:
    """Return the graph's name and content, the weights' name and content, and the inputs that a file lists."""
    named = arguments.model
    is_prefix = os.path.exists(named + _GRAPH)
    if not is_prefix and (os.path.isdir(named) or named.lower().endswith(bundles.ARCHIVES)):
        with bundles.opened(named) as members:
            graph_file = _bundled_graph(named, members)
            prefix = re.sub(r"-?symbol\.json$", "", graph_file)
            lone = [name for name in members if name.endswith(".params")]
            weights_file = arguments.params or _latest_weights(prefix, members) or (lone[0] if len(lone) == 1 else None)
            opener = None if arguments.params else members.get(weights_file or "")
            weights = _weights_in(stored_arrays(weights_file, opener)) if weights_file else {}
            content = bundles.read_text(members, graph_file)
            shapes = {} if arguments.input else bundles.input_shapes(members, prefix)
    else:
        prefix = re.sub(r"(-symbol\.json|\.json|(-\d+)?\.params)$", "", named)
        graph_file = named if named.endswith(".json") else prefix + _GRAPH
        folder = os.path.dirname(graph_file)
        nearby = bundles.in_folder(folder) if os.path.isdir(folder or ".") else {}
        if not os.path.exists(graph_file):
            advice = suggestion(graph_file, (name for name in nearby if name.endswith(".json")))
            raise MXNetValueError(f"There is no file {graph_file}.{advice}")
        latest = _latest_weights(os.path.join(folder, os.path.basename(prefix)), nearby)
        weights_file = arguments.params or (named if named.endswith(".params") else latest)
        content, shapes = files.read_bytes(graph_file, "JSON"), {}
        weights = read_weights(weights_file) if weights_file else {}
    if weights_file is None and needs_weights:
        raise MXNetValueError(f"There is no {prefix}-NNNN.params. Name the weights with --params.")
    return graph_file, content, weights_file, weights, shapes


def require_registered(graph: Graph) -> None:
    if unknown := obstacles(graph):
        advice = "Register custom operators with --import FILE, or cut the graph before them with --output LAYER."
        raise MXNetValueError(f"The model cannot run. {listed(unknown)}. {advice}")


@contextlib.contextmanager
def loading(arguments: Namespace, needs_weights: bool = True, must_run: bool = True) -> Iterator[Loaded]:
    """Yield the model, in the mode of shapes that its file was written in."""
    for path in arguments.imports:
        _import(path)
    graph_file, content, weights_file, weights, shapes = _read(arguments, needs_weights)
    with switched(np_shape=b'"is_np_shape"' in content):
        graph = symbol_json.loads(content, graph_file, stand_ins=True)
        data = {node.name for node in graph.variables if "label" not in node.name} - weights.keys()
        stated = arguments.input or [(name, *spec) for name, spec in shapes.items() if name in data]
        given = {name: Spec(shape, dtypes.as_torch(dtype) if dtype else None) for name, shape, dtype in stated}
        loaded = Loaded(
            Model(graph, {k: v for k, v in weights.items() if k not in given}), graph_file, weights_file, given
        )
        loaded = loaded.with_graph(cut(loaded.model.graph, arguments.output)) if arguments.output else loaded
        model = loaded.model
        missing = [node.name for node in model.inputs if node in model.parameters and node.name not in given]
        if weights_file and missing:
            raise MXNetValueError(
                f"{weights_file} lacks {', '.join(missing[:3])}. Are these the weights of {graph_file}?"
            )
        if must_run:
            require_registered(model.graph)
        yield loaded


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
