"""For a graph whose weights are constants: each convolution takes in the norm, the sum and the activation after it."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import Entry, Node, Operation
from reglue.ops import packed
from reglue.ops.call import Call
from reglue.ops.convolving import Problem
from reglue.ops.families.convolution import problem_of
from reglue.ops.registry import op
from reglue.ops.rules import Spec
from reglue.passes.folding import folded
from reglue.passes.patterns import P
from reglue.passes.rewrite import Pass, PassConfig, Replacement, Site, drop_dead_nodes, rewrite_pass, rule
from reglue.passes.simplify import constant_node

# A fused ReLU turns NaN into 0. From finite values these give none, unless a sum overflows.
_KEEPING_FINITE = frozenset(
    {"Convolution", "Deconvolution", "BatchNorm", "Pooling", "UpSampling", "Concat", "Pad", "Reshape", "transpose"}
    | {"relu", "clip", "sigmoid", "tanh", "LeakyReLU", "broadcast_add", "broadcast_sub", "broadcast_mul"}
    | {"_plus_scalar", "_minus_scalar", "_mul_scalar", "FullyConnected", "slice_axis", "SliceChannel"}
)


@op(
    "_fused_convolution",
    shape=lambda shapes, attrs: attrs.spec.shape,
    dtype=lambda types, attrs: attrs.spec.dtype,
    specializer=lambda attrs, inputs: attrs.kernel,
    fresh=True,
    internal=True,
)
def fused_convolution(data: Tensor, addend: Tensor | None = None, *, kernel: Any, spec: Any) -> Tensor:
    """Run a convolution that holds its own weights. The result takes the memory of ``addend``."""
    return kernel(data, addend)  # type: ignore[no-any-return]


def _values(entries: Sequence[Entry]) -> list[Tensor] | None:
    nodes = [entry.node for entry in entries]
    return [node.values.value for node in nodes] if all(node.op == "_constant" for node in nodes) else None


def _activation(node: Node) -> packed.PostOp | None:
    if node.op == "clip" and -math.inf < node.values.a_min < node.values.a_max < math.inf:
        return packed.PostOp("hardtanh", [node.values.a_min, node.values.a_max])
    if node.op == "LeakyReLU" and node.values.act_type == "leaky":
        return packed.PostOp("leaky_relu", [node.values.slope])
    return packed.PostOp("relu", []) if node.op == "relu" else None


def _cast(entry: Entry, dtype: torch.dtype) -> Entry:
    return Entry(Node.of("Cast", f"{entry.name}_cast", [entry], entry.node.origin, dtype=dtype))


@rule(P.Cast(P.Cast().named("wide")).named("narrow"))
def cancel_casts(site: Site, wide: Node, narrow: Node) -> Replacement:
    there_and_back = site.spec(wide.inputs[0]).dtype is narrow.values.dtype is torch.bfloat16
    return wide.inputs[0] if there_and_back and wide.values.dtype is torch.float32 else None


@dataclass
class _Chain:
    """A convolution and what it takes in. It will run where the last of those nodes stood."""

    first: Node
    last: Node
    problem: Problem
    weights: list[Tensor]
    norm: Node | None = None
    addend: Entry | None = None
    activation: packed.PostOp | None = None


class _Chains:
    def __init__(self, graph: Graph, specs: Inference, finite: Container[Node]) -> None:
        self._graph, self._specs = graph, specs
        self._order = {node: number for number, node in enumerate(graph.nodes)}
        self._users: dict[Entry, list[Node]] = defaultdict(list)
        for node in graph.operators:
            for entry in node.inputs:
                self._users[entry].append(node)
        self._sums: dict[Entry, Node] = {}  # for each addend, the sum that is written over it
        self.found = {node: chain for node in graph.operators if (chain := self._begin(node))}
        for chain in reversed(self.found.values()):  # of two convolutions, the later one does the sum
            if (user := self._next(chain)) and user.op == "broadcast_add" and user not in self._sums.values():
                other = user.inputs[user.inputs[0].node is chain.last]
                if specs[other] == specs[Entry(chain.last)] and self._dies_at(other, user, chain):
                    chain.last, chain.addend, self._sums[other] = user, other, user
            if (user := self._next(chain)) and user in finite and (activation := _activation(user)):
                chain.last, chain.activation = user, activation

    def _begin(self, node: Node) -> _Chain | None:
        inputs = [self._specs[entry] for entry in node.inputs]
        if node.op != "Convolution" or inputs[0].dtype is not torch.float32 or node.values.cudnn_off:
            return None
        problem, weights = problem_of(node.values, inputs), _values(node.inputs[1:])
        if problem is None or weights is None:
            return None
        chain = _Chain(node, node, problem, weights)
        norm = self._next(chain)
        if norm and norm.op == "BatchNorm" and _is_fresh(norm) and (statistics := _values(norm.inputs[1:])):
            chain.last, chain.norm, chain.weights = norm, norm, [*weights, *statistics]
        return chain

    def _next(self, chain: _Chain) -> Node | None:
        """The only user of the chain's result, if its data is still there by then."""
        users, overwriting = self._users[Entry(chain.last)], self._sums.get(chain.first.inputs[0])
        if len(users) != 1 or self._graph.uses[Entry(chain.last)] != 1:
            return None
        return None if overwriting and self._order[overwriting] <= self._order[users[0]] else users[0]

    def _dies_at(self, entry: Entry, total: Node, chain: _Chain) -> bool:
        """Whether its memory is its own, and everything else has read it before the sum."""
        others = [node for node in self._users[entry] if node is not total]
        ends = [self.found[node].last if node in self.found else node for node in others]
        is_own = all(map(_is_fresh, (entry.node, *others))) and entry not in self._graph.heads
        return is_own and chain.first not in others and all(self._order[node] < self._order[total] for node in ends)


def _is_fresh(node: Node) -> bool:
    return node.call is not None and node.call.fresh


class Fuser:
    """Makes the passes for one region. What they pack is kept, for its plans of other sizes."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._made: dict[Any, Any] = {}
        self.passes: Sequence[Pass] = [self.fuse_convolutions]
        if dtype is not torch.float32:
            narrow = rule(P.FullyConnected().named("layer"))(self._narrow_layer)
            self.passes = [self.fuse_convolutions, rewrite_pass("narrow", narrow, cancel_casts)]

    def _once(self, kind: Any, tensors: Sequence[Tensor], make: Callable[[], Any]) -> Any:
        key = kind, *map(id, tensors)
        if key not in self._made:
            self._made[key] = make(), tensors  # kept alive, since their ids are keys
        return self._made[key][0]

    def _narrow_layer(self, site: Site, layer: Node) -> Replacement:
        if (values := _values(layer.inputs[1:])) is None or site.spec(Entry(layer)).dtype is not torch.float32:
            return None
        narrow = self._once("narrow", values, lambda: [each.to(self._dtype) for each in values])
        inputs = [_cast(layer.inputs[0], self._dtype), *(Entry(constant_node(each, layer)) for each in narrow)]
        return _cast(Entry(layer.replace(inputs)), torch.float32)

    def _finite(self, graph: Graph) -> set[Node]:
        """The nodes whose outputs are finite if the variables are."""
        found = set(graph.variables)
        for node in graph.operators:
            if node.op == "_constant":
                value = node.values.value
                holds = self._once("finite", [value], lambda value=value: math.isfinite(value.sum()))  # type: ignore[misc]
            else:
                holds = node.op in _KEEPING_FINITE and all(entry.node in found for entry in node.inputs)
                holds = holds and math.isfinite(getattr(node.values, "scalar", 0))
                if holds and node.op == "BatchNorm":
                    variance = _values(node.inputs[4:])
                    holds = variance is not None and bool(variance[0].min() + node.values.eps > 0)
            found.update([node] * holds)
        return found

    def _fused(self, chain: _Chain, may_round: bool, spec: Spec) -> Entry:
        norm = chain.norm and chain.norm.values

        def prepare(kind: Any, make: Callable[..., Any]) -> Any:
            key = kind, chain.problem.groups, norm and (norm.eps, norm.fix_gamma)
            return self._once(key, chain.weights, lambda: make(*folded(chain.weights, norm)))

        kernel = packed.convolution(chain.problem, prepare, chain.activation, self._dtype, may_round)
        operands = [each for each in (chain.first.inputs[0], chain.addend) if each is not None]
        narrows = self._dtype is not spec.dtype
        call = Call(fused_convolution, {"kernel": kernel, "spec": Spec(spec.shape, self._dtype)}, len(operands))
        operands = [_cast(each, self._dtype) for each in operands] if narrows else operands
        fused = Entry(Operation(call, chain.last.name, operands, origin=chain.first.origin))
        return _cast(fused, torch.float32) if narrows else fused

    def fuse_convolutions(self, graph: Graph, config: PassConfig) -> Graph:
        """No pass that moves nodes may follow: a sum is written over its other term."""
        if not packed.is_available():
            return graph
        specs, finite = config.specs(graph), self._finite(graph)
        replacements = {
            chain.last: [
                self._fused(chain, chain.last is not chain.first and chain.first in finite, specs[Entry(chain.last)])
            ]
            for chain in _Chains(graph, specs, finite).found.values()
        }
        return drop_dead_nodes(graph.substitute(replacements), config)
