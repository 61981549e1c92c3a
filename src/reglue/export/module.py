"""A model as a ``torch.nn.Module``."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from reglue.compile.model import Model
from reglue.compile.plan import checked
from reglue.core.devices import CPU, Context
from reglue.core.errors import MXNetError, MXNetTypeError
from reglue.core.modes import state, switched
from reglue.export.signature import HEADS, PREDICTING_HEADS, prediction
from reglue.export.source import to_source
from reglue.formats import symbol_json
from reglue.graph.graph import Graph
from reglue.graph.interpreter import run_on_tensors, specs_of
from reglue.graph.node import Entry, Node
from reglue.ops.registry import Run
from reglue.ops.rules import Spec
from reglue.passes.rewrite import PassConfig
from reglue.trace.tree import regroup

_SHAPES_KEPT = 16


def _leaves(arguments: Any) -> list[Tensor]:
    if isinstance(arguments, list | tuple):
        return [leaf for each in arguments for leaf in _leaves(each)]
    if arguments is not None and not isinstance(arguments, Tensor):
        raise MXNetTypeError(f"The module takes torch tensors, but was given a {type(arguments).__name__}.")
    return [] if arguments is None else [arguments]


def _predicting_without_labels(graph: Graph, provided: Collection[str]) -> Graph:
    """A head that gets no label has no loss of its own, so the user's goes through it."""
    heads = [node for node in graph.operators if node.op in PREDICTING_HEADS]
    labels = {node: Graph.of([node.input("label")]).variables for node in heads}
    unlabelled = {node: [prediction(node)] for node in heads if any(v.name not in provided for v in labels[node])}
    return Graph.of(graph.substitute(unlabelled).heads)


class GraphModule(torch.nn.Module):
    """Runs a graph on torch's own tape. Its parameters and buffers are copies, under their MXNet names."""

    def __init__(
        self,
        graphs: Sequence[Graph],
        inputs: Sequence[str],
        weights: Mapping[str, Tensor],
        trainable: Collection[str],
        form: Any,
        example: Sequence[Spec] = (),
    ) -> None:
        """``graphs`` are those for prediction and for training. ``form`` nests the outputs, as ``_out_format`` does.

        It can be traced once it has an ``example`` of its inputs, which its first call otherwise gives.
        """
        super().__init__()
        self._graphs = [_predicting_without_labels(graph, {*inputs, *weights}) for graph in graphs]
        self._inputs, self._form, self._np_shape = list(inputs), form, state.np_shape
        self._example = dict(zip(inputs, example))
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
        self._prepare()

    def _prepare(self) -> None:
        self._heads = [[node for node in graph.operators if node.op in HEADS] for graph in self._graphs]
        self._plain = [self._in_plain_torch(training) for training in (False, True)]  # in a list, so not submodules

    def _in_plain_torch(self, training: bool) -> torch.nn.Module | None:
        """The graph's PyTorch source, which takes the weights too. Our kernels check shapes and dtypes as numbers."""
        weights = specs_of([getattr(self, each) for each in self._attributes.values()])
        given = dict(zip(self._attributes, weights)) | self._example
        model = Model(self._graphs[training], {})
        if any(node.name not in given for node in model.graph.variables):
            return None

        def has_own_rules(node: Node) -> bool:
            return node.op in HEADS or (
                training and node.call is not None and bool(node.call.mutated) and not node.subgraphs
            )

        specs = model.specs({node.name: given[node.name] for node in model.graph.variables})
        taken = {node.name: specs[Entry(node)] for node in model.graph.variables}
        return to_source(model, taken, (), has_own_rules, self._inputs).module().train(training)

    def forward(self, *inputs: Any) -> Any:
        given = _leaves(inputs)
        if len(given) != len(self._inputs):
            raise MXNetTypeError(f"The module takes the inputs {self._inputs}, but was given {len(given)}.")
        values = {name: getattr(self, each) for name, each in self._attributes.items()} | dict(zip(self._inputs, given))
        device = given[0].device
        if (heads := self._heads[int(self.training)]) and torch.is_grad_enabled():
            warnings.warn(
                f"{heads[0].op} {heads[0].name} sends back the gradient of its own loss, and ignores a loss on its "
                "output. To train with yours, leave the label out of the block's inputs, or end the graph before it.",
                stacklevel=1,
            )
        is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
        if not (self._example or is_traced):
            self._example = dict(zip(self._inputs, specs_of(given)))
            with torch.autocast(device.type, enabled=False), switched(np_shape=self._np_shape):
                self._prepare()
        if (plain := self._plain[int(self.training)]) and (is_traced or torch.is_autocast_enabled(device.type)):
            plain = plain if all(each.device == device for each in plain.buffers()) else plain.to(device)
            outputs = plain.forward(*(values[node.name] for node in self._graphs[int(self.training)].variables))
            return regroup(iter(outputs if isinstance(outputs, tuple) else [outputs]), self._form, tuple)
        ctx = Context("gpu", device.index) if device.type == "cuda" else CPU
        # With torch's generator, torch.manual_seed decides the dropout.
        with switched(np_shape=self._np_shape, training=self.training, stream=torch.default_generator):
            graph, absent = self._graph_for(values, ctx)
            values |= {name: torch.zeros(shape, dtype=dtype, device=device) for name, (shape, dtype) in absent.items()}
            # A view, because a large embedding would give a parameter itself a sparse gradient.
            tensors = [x.view_as(x) if (x := values[node.name]).requires_grad else x for node in graph.variables]
            try:
                return regroup(iter(run_on_tensors(graph, tensors, Run(ctx, self.training))), self._form, tuple)
            except MXNetError as error:
                # Activation checkpointing ends its second run with an exception, which it must get back as it is.
                is_signal = type(error.__cause__).__module__ == "torch.utils.checkpoint"
                raise (error.__cause__ if is_signal and error.__cause__ else error)  # noqa: B904

    def _graph_for(self, values: Mapping[str, Tensor], ctx: Context) -> tuple[Graph, dict[str, Any]]:
        """The graph with its open shapes filled in, and the specs of the labels that nobody gives."""
        specs = dict(zip(values, specs_of(list(values.values()))))
        key = self.training, *specs.values()
        if key not in self._ready:
            if len(self._ready) >= _SHAPES_KEPT:
                self._ready.clear()
            model = Model(self._graphs[int(self.training)], {})
            variables = model.graph.variables
            found = model.specs({node.name: specs[node.name] for node in variables if node.name in specs})
            known = {node: found[Entry(node)] for node in variables}
            absent = {node.name: spec for node, spec in known.items() if node.name not in specs}
            if absent and self.training and torch.is_grad_enabled():
                raise MXNetTypeError(f"To train, the module needs {', '.join(absent)} among the block's inputs.")
            self._ready[key] = checked(model.graph, PassConfig(known, self.training, ctx=ctx)), absent
        return self._ready[key]

    def __getstate__(self) -> dict[str, Any]:
        """As text, since pickle would recurse along a deep graph."""
        with switched(np_shape=self._np_shape):
            return {
                **vars(self),
                "_graphs": list(map(symbol_json.dumps, self._graphs)),
                "_ready": {},
                "_heads": [],
                "_plain": [],
            }

    def __setstate__(self, fields: dict[str, Any]) -> None:
        with switched(np_shape=fields["_np_shape"]):
            vars(self).update({"_example": {}, **fields, "_graphs": list(map(symbol_json.loads, fields["_graphs"]))})
            self._prepare()

    def extra_repr(self) -> str:
        return f"inputs={self._inputs}, operators={len(self._graphs[0].operators)}"
