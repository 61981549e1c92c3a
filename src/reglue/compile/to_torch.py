"""A model as a ``torch.nn.Module``."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from reglue.compile.model import Model
from reglue.compile.plan import checked
from reglue.core.devices import CPU, Context
from reglue.core.errors import MXNetTypeError
from reglue.core.modes import state, switched
from reglue.formats import symbol_json
from reglue.graph.graph import Graph
from reglue.graph.interpreter import run_on_tensors, specs_of
from reglue.graph.node import Entry
from reglue.ops.registry import Run
from reglue.passes.rewrite import Setting
from reglue.trace.tree import regroup

_SHAPES_KEPT = 16


def _leaves(arguments: Any) -> list[Tensor]:
    if isinstance(arguments, list | tuple):
        return [leaf for each in arguments for leaf in _leaves(each)]
    if arguments is not None and not isinstance(arguments, Tensor):
        raise MXNetTypeError(f"The module takes torch tensors, but was given a {type(arguments).__name__}.")
    return [] if arguments is None else [arguments]


class GraphModule(torch.nn.Module):
    """Runs a graph on torch's own tape. Its parameters and buffers are copies, under their MXNet names."""

    def __init__(
        self,
        graphs: Sequence[Graph],
        inputs: Sequence[str],
        weights: Mapping[str, Tensor],
        trainable: Collection[str],
        form: Any,
    ) -> None:
        """``graphs`` are those for prediction and for training. ``form`` nests the outputs, as ``_out_format`` does."""
        super().__init__()
        self._graphs, self._inputs, self._form, self._np_shape = list(graphs), list(inputs), form, state.np_shape
        self._ready: dict[Any, tuple[Graph, dict[str, Any]]] = {}
        self._attributes: dict[str, str] = {}
        for name, value in weights.items():
            attribute = name.replace(".", "_")
            while hasattr(self, attribute):
                attribute += "_"
            self._attributes[name], value = attribute, value.detach().clone()
            if name in trainable and value.is_floating_point():
                self.register_parameter(attribute, torch.nn.Parameter(value))
            else:
                self.register_buffer(attribute, value)

    def forward(self, *inputs: Any) -> Any:
        given = _leaves(inputs)
        if len(given) != len(self._inputs):
            raise MXNetTypeError(f"The module takes the inputs {self._inputs}, but was given {len(given)}.")
        values = {name: getattr(self, each) for name, each in self._attributes.items()} | dict(zip(self._inputs, given))
        device = given[0].device
        ctx = Context("gpu", device.index) if device.type == "cuda" else CPU
        # With torch's generator, torch.manual_seed decides the dropout.
        with switched(np_shape=self._np_shape, training=self.training, stream=torch.default_generator):
            graph, absent = self._graph_for(values, ctx)
            values |= {name: torch.zeros(shape, dtype=dtype, device=device) for name, (shape, dtype) in absent.items()}
            # A view, because a large embedding would give a parameter itself a sparse gradient.
            tensors = [x.view_as(x) if (x := values[node.name]).requires_grad else x for node in graph.variables]
            return regroup(iter(run_on_tensors(graph, tensors, Run(ctx, self.training))), self._form, tuple)

    def _graph_for(self, values: Mapping[str, Tensor], ctx: Context) -> tuple[Graph, dict[str, Any]]:
        """The graph with its open shapes filled in, and the specs of the labels that nobody gives."""
        specs = dict(zip(values, specs_of(list(values.values()))))
        key = self.training, *specs.values()
        if key not in self._ready:
            if len(self._ready) >= _SHAPES_KEPT:
                self._ready.clear()
            model = Model(self._graphs[self.training], {})
            variables = model.graph.variables
            found = model.specs({node.name: specs[node.name] for node in variables if node.name in specs})
            known = {node: found[Entry(node)] for node in variables}
            absent = {node.name: spec for node, spec in known.items() if node.name not in specs}
            if absent and self.training and torch.is_grad_enabled():
                raise MXNetTypeError(f"To train, the module needs {', '.join(absent)} among the block's inputs.")
            self._ready[key] = checked(model.graph, Setting(known, self.training, ctx=ctx)), absent
        return self._ready[key]

    def __getstate__(self) -> dict[str, Any]:
        """As text, since pickle would recurse along a deep graph."""
        with switched(np_shape=self._np_shape):
            return {**vars(self), "_graphs": list(map(symbol_json.dumps, self._graphs)), "_ready": {}}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        with switched(np_shape=fields["_np_shape"]):
            vars(self).update({**fields, "_graphs": list(map(symbol_json.loads, fields["_graphs"]))})

    def extra_repr(self) -> str:
        return f"inputs={self._inputs}, operators={len(self._graphs[0].operators)}"
