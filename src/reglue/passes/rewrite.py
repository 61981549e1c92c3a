"""The driver that applies rules until none matches. It owns traversal, rewiring, names and origins."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reglue.core.devices import CPU, Context
from reglue.core.errors import MXNetError
from reglue.graph.effects import must_run
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference, infer
from reglue.graph.node import Entry, Node
from reglue.ops.rules import Spec
from reglue.passes.patterns import Pattern

_SWEEPS = 100


@dataclass
class PassConfig:
    """What a pass may assume about the runs of a graph."""

    inputs: Mapping[Node, Spec] = field(default_factory=dict)
    training: bool = False
    recording: bool = False
    ctx: Context = CPU
    options: Mapping[str, Any] = field(default_factory=dict)  # the user's keywords for a backend
    remarks: list[str] = field(default_factory=list)  # why something was not done, for debug.explain
    merges: bool = True  # whether common subexpressions are computed once
    tracked: Sequence[bool] = ()  # in a recorded run, for each variable, whether it is on the tape
    _inferred: tuple[Graph, Inference] | None = None

    def specs(self, graph: Graph) -> Inference:
        if self._inferred is None or self._inferred[0] is not graph:
            self._inferred = graph, infer(graph, self.inputs)
        return self._inferred[1]

    def trains(self, node: Node) -> bool:
        return self.training if node.training is None else node.training


Pass = Callable[[Graph, PassConfig], Graph]
Setting = PassConfig  # its name in 0.1.0


class Decline(NamedTuple):
    """What a rule returns when its pattern matches but it must not apply."""

    reason: str


class Site:
    """What a rule can see and build at the node that its pattern matched."""

    def __init__(self, graph: Graph, config: PassConfig, root: Node) -> None:
        self.graph, self.config, self.root = graph, config, root
        self.setting = config  # its name in 0.1.0
        self.added: list[Node] = []

    def spec(self, entry: Entry) -> Spec:
        return self.config.specs(self.graph)[entry]

    def add(self, op: str, *inputs: Entry, **attrs: Any) -> Entry:
        """Make a node, with the origin of the matched one."""
        name = f"{self.root.name}_{op.strip('_').lower()}{len(self.added)}"
        self.added.append(Node.of(op, name, inputs, self.root.origin, **attrs))
        return Entry(self.added[-1])


Replacement = Entry | Node | Sequence[Entry] | Decline | None


class Rule(NamedTuple):
    pattern: Pattern
    build: Callable[..., Replacement]


def rule(pattern: Pattern) -> Callable[[Callable[..., Replacement]], Rule]:
    """Decorate a function of the site and the named nodes, which returns what is to replace the pattern's root."""
    return lambda build: Rule(pattern, build)


def _try_rule(each: Rule, graph: Graph, config: PassConfig, node: Node) -> Sequence[Entry] | None:
    found: dict[str, Node] = {}
    if not each.pattern.match(node, graph, found):
        return None
    site = Site(graph, config, node)
    result = each.build(site, **found)
    if isinstance(result, Decline):
        remark = f"{each.build.__name__} declined {node.name}: {result.reason}"
        if remark not in config.remarks:
            config.remarks.append(remark)
        return None
    entries = [result] if isinstance(result, Entry) else result.outputs if isinstance(result, Node) else result
    if entries and entries[0].node in site.added:
        entries[0].node.name = node.name  # users pick internal outputs by name
    return entries


def rewrite_pass(name: str, *rules: Rule, most_sweeps: int | None = None) -> Pass:
    """It sweeps over the graph until no rule applies, or else ``most_sweeps`` times."""
    by_root: dict[str, list[Rule]] = {}
    for each in rules:
        for op in each.pattern.ops:
            by_root.setdefault(op, []).append(each)

    def run(graph: Graph, config: PassConfig) -> Graph:
        for _ in range(most_sweeps or _SWEEPS):
            replacements = {}
            for node in graph.operators:
                for each in by_root.get(node.op, ()):
                    if entries := _try_rule(each, graph, config, node):
                        replacements[node] = entries
                        break
            if not replacements:
                return graph
            graph = drop_dead_nodes(graph.substitute(replacements), config)
        if most_sweeps:
            return graph
        raise MXNetError(f"The rules of pass {name} were still rewriting after {_SWEEPS} sweeps.")

    run.__name__ = name
    run.roots = frozenset(by_root)  # type: ignore[attr-defined]
    return run


def drop_dead_nodes(graph: Graph, config: PassConfig) -> Graph:
    pruned = graph.pruned(keep=(node for node in graph.operators if must_run(node, config.training)))
    return graph if len(pruned.nodes) == len(graph.nodes) else pruned


def run_passes(graph: Graph, passes: Sequence[Pass], config: PassConfig) -> Graph:
    """Run the passes in order, and name any that breaks the graph."""
    for each in passes:
        result = each(graph, config)
        if result is not graph:
            try:
                result.verify()
                if len(result.heads) != len(graph.heads):
                    raise ValueError(f"it has {len(result.heads)} outputs instead of {len(graph.heads)}")
            except ValueError as error:
                raise MXNetError(f"Pass {getattr(each, '__name__', each)} broke the graph: {error}.") from None
        graph = result
    return graph
