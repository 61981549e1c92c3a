"""A backend is a list of passes, an answer to "do you support this node?", and a way to build a region."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from torch import Tensor

from reglue.core.errors import MXNetValueError, suggestion
from reglue.graph.graph import Graph, walk
from reglue.graph.inference import Inference
from reglue.graph.node import Entry, Node
from reglue.passes.partition import partition
from reglue.passes.rewrite import Pass, PassConfig, run_passes

# The inputs that hold a layer's weights. Fed by variables, they are constants of their region.
_WEIGHTS = frozenset({"weight", "bias", "gamma", "beta", "moving_mean", "moving_var", "parameters"})
# The operators that stand between such a variable and its layer, in a fused RNN or an int8 graph.
_PREPARING = frozenset({"Reshape", "_rnn_param_concat", "Cast", "broadcast_mul", "_contrib_dequantize"})


def fixed_axes(rank: int) -> tuple[int, ...]:
    """A build for any size holds the channels of images fixed, because a runtime chooses its layout by them."""
    return (1,) if rank >= 4 else ()


class Built(NamedTuple):
    """A region, ready to run."""

    function: Callable[[Sequence[Tensor]], Sequence[Tensor]]  # takes the inputs that are not constants
    any_size: bool = False  # it also serves other batch and image sizes
    note: str | None = None  # for debug.explain
    # A forked child may go on calling it, and so shares its memory. If it raises Unsupported there, it is built anew.
    survives_fork: bool = False


class Unsupported(Exception):
    """Raised by ``build`` when these shapes or types rule the backend out. The region then runs in torch."""


@dataclass(frozen=True)
class Backend:
    name: str
    passes: Sequence[Pass] = ()
    # Returns why a node cannot be in a region, or None if it can.
    objection: Callable[[Node], str | None] = lambda node: "the backend takes no nodes"
    # Builds a region from its graph, the specs of its entries, and the values of its constant variables.
    build: Callable[[Graph, Inference, Mapping[Node, Tensor]], Built] | None = None
    worthwhile: Callable[[Graph], bool] = lambda region: True
    # Makes a faster function of a whole emitted one, given the node behind each kernel that it calls.
    compile: Callable[[Any, dict[str, Node]], Callable[..., Any]] | None = None
    options: Sequence[str] = ()  # the keywords that its passes read from ``PassConfig.options``
    builder: Callable[[Mapping[str, Any]], str] | None = None  # names the backend that builds regions for such options
    # The pipelines that it joins. Its passes must keep gradients for "training", in which regions never run.
    joins: Sequence[Literal["predicting", "training"]] = ("predicting",)


_backends: dict[str, Backend] = {}


def register(backend: Backend, *aliases: str) -> Backend:
    for name in (backend.name, *aliases):
        _backends[name] = backend
    return backend


def names() -> list[str]:
    """The backends, without their other names."""
    return list(dict.fromkeys(backend.name for backend in _backends.values()))


def find(name: str) -> Backend:
    if name not in _backends:
        raise MXNetValueError(
            f"There is no backend {name!r}.{suggestion(str(name), _backends)} The choices are {', '.join(_backends)}."
        )
    return _backends[name]


class BackendChoice:
    """A backend, as a user named it, with their options."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self.name, self.options = name, dict(options)
        known = find(name).options
        for option in options:
            if option not in known:
                raise MXNetValueError(f"Backend {name} has no option {option!r}. It has {', '.join(known) or 'none'}.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BackendChoice) and (self.name, self.options) == (other.name, other.options)

    __hash__ = None  # type: ignore[assignment]

    def apply(self, graph: Graph, remarks: list[str] | None = None) -> Graph:
        """Run the backend's passes, and fuse what it supports. ``remarks`` receives why anything was left out."""
        backend = find(self.name)
        config = PassConfig(options=self.options, remarks=[] if remarks is None else remarks)
        graph = run_passes(graph, backend.passes, config)
        if backend.build is None:
            return graph
        backend = find(backend.builder(self.options)) if backend.builder else backend
        live = set(graph.pruned().nodes)

        def supported(node: Node) -> bool:
            if node not in live:
                return False
            objection = "a scope sets its mode" if node.training else backend.objection(node)
            if objection:
                config.remarks.append(f"{node.name} ({node.op}) is in no region: {objection}")
            return not objection

        def fuse(region: Graph, inputs: list[Entry]) -> Node | None:
            if not backend.worthwhile(region):
                names = ", ".join(node.name for node in region.operators)
                config.remarks.append(f"{names}: too little work for a region")
                return None
            return _region_node(backend, region, inputs)

        return run_passes(graph, [lambda graph, _: partition(graph, supported, fuse, weights_of(graph))], config)


def weights_of(graph: Graph) -> set[Node]:
    """The variables that hold weights, and the nodes that prepare those for their layers."""
    prepared = set(graph.variables)
    for node in graph.operators:
        if node.op in _PREPARING and all(entry.node in prepared for entry in node.inputs):
            prepared.add(node)
    taken = [
        entry.node
        for node in graph.operators
        for name, entry in zip(node.call.input_names if node.call else (), node.inputs)
        if name in _WEIGHTS and entry.node in prepared
    ]
    return set(walk(taken))


def _region_node(backend: Backend, region: Graph, inputs: list[Entry]) -> Node:
    weights = weights_of(region)
    constants = tuple(
        i for i, variable in enumerate(region.variables) if variable in weights and not inputs[i].node.call
    )
    last = region.operators[-1]
    attrs = {"backend": backend.name, "constants": constants, "subgraphs": (region,)}
    return Node.of("_region", f"{backend.name}_{last.name}", inputs, last.origin, **attrs)


register(Backend("aten"), "default", "NONE")


Choice = BackendChoice  # as pickles of 0.1.0 name it
