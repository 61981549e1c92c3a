"""Which sizes in a graph follow which axes of its inputs, learned by inferring it at several sizes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

from reglue.backends.registry import Unsupported
from reglue.compile.model import Model
from reglue.core.errors import MXNetError
from reglue.graph.control_flow import subgraph_inputs
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference, infer
from reglue.graph.node import Entry, Node
from reglue.ops.rules import Spec

Axes = Mapping[str, Collection[int]]
Axis = tuple[str, int]
Change = Callable[[int], int]
# Networks want multiples of their stride, and a table of positions or offsets sets a largest size.
_CHANGES: Sequence[Change] = (
    lambda size: size * 2,
    lambda size: size * 3,
    lambda size: size + 32,
    lambda size: size + 1,
    lambda size: size // 2,
    lambda size: size - 32,
    lambda size: size - 1,
)


class FixedSize(MXNetError):
    """An axis cannot be dynamic."""


class SizeProbe:
    """The specs of a graph's entries at the given sizes, and at others."""

    def __init__(self, graph: Graph, specs: Inference, others: Callable[[], Sequence[Inference]] = list) -> None:
        self.graph, self.specs, self._others = graph, specs, others

    @cached_property
    def others(self) -> Sequence[Inference]:
        return self._others()

    def history(self, entry: Entry, axis: int) -> tuple[int, ...]:
        shapes = (each[entry].shape or () for each in (self.specs, *self.others))
        return tuple(shape[axis] if axis < len(shape) else 0 for shape in shapes)

    def varies(self, entry: Entry, axis: int) -> bool:
        return len(set(self.history(entry, axis))) > 1

    def source(self, node: Node, axis: int) -> int | tuple[Entry, int]:
        """A size that a node leaves to its uses: a number, or an axis of an earlier value that always has that size."""
        wanted = self.history(Entry(node), axis)
        if len(set(wanted)) == 1:
            return wanted[0]
        earlier = reversed([each for each in self.graph.nodes[: self.graph.nodes.index(node)] if each.call])
        for entry in (entry for each in (*earlier, *self.graph.variables) for entry in each.outputs):
            for position in range(len(self.specs[entry].shape or ())):
                if self.history(entry, position) == wanted:
                    return entry, position
        raise Unsupported(f"the size of its axis {axis} is not that of any value before it")

    def within(self, node: Node, number: int) -> "SizeProbe":
        """The sizes in one of a node's subgraphs."""
        body = node.subgraphs[number]

        def inferred(outer: Inference) -> Inference:
            inputs = subgraph_inputs(node, [outer[entry] for entry in node.inputs])[number]
            return infer(body, dict(zip(body.variables, inputs)))

        return SizeProbe(body, inferred(self.specs), lambda: list(map(inferred, self.others)))


class Variation:
    """The other sizes that a model takes on some axes of its inputs."""

    def __init__(self, model: Model, given: Mapping[str, Spec], wanted: Axes) -> None:
        self._model, self._given = model, given
        self.wanted = [(name, axis) for name in wanted for axis in wanted[name]]
        self.refusal = ""  # why the model refused the first other size that was tried

    def _inferred(self, inputs: Mapping[str, Spec]) -> Inference:
        """Inference leaves it to the run to refuse a condition of several elements."""
        sizes = SizeProbe(self._model.graph, self._model.specs(inputs))
        for node in self._model.graph.operators:
            test = sizes.within(node, 0) if node.op in ("_cond", "_while_loop") else None
            if test and max(test.specs[test.graph.heads[0]].shape or (1,)) > 1:
                raise MXNetError(f"The condition of {node.name} would have several elements.")
        return sizes.specs

    def _changed(
        self, axes: Collection[Axis], count: int, changes: Sequence[Change] = _CHANGES
    ) -> list[tuple[dict[str, Spec], Inference]]:
        found: list[tuple[dict[str, Spec], Inference]] = []
        for change in changes if axes else ():
            inputs = {
                name: Spec(tuple(change(n) if (name, i) in axes else n for i, n in enumerate(shape or ())), dtype)
                for name, (shape, dtype) in self._given.items()
            }
            if len(found) < count and all((inputs[name].shape or ())[axis] > 0 for name, axis in axes):
                try:
                    found.append((inputs, self._inferred(inputs)))
                except MXNetError as error:
                    self.refusal = self.refusal or str(error)
        return found

    @cached_property
    def _trials(self) -> list[tuple[Collection[Axis], dict[str, Spec], Inference]]:
        """All the axes at once, then each alone, then those that may have to change together."""
        groups: dict[object, list[Axis]] = {"all": self.wanted}
        for name, axis in self.wanted:
            for key in ((name, axis), ("position", "", axis), ("size", "", (self._given[name].shape or ())[axis])):
                groups.setdefault(key, []).append((name, axis))
        distinct = dict.fromkeys(map(tuple, groups.values()))
        return [(axes, *each) for i, axes in enumerate(distinct) for each in self._changed(axes, 1 if i else 2)]

    @property
    def free(self) -> list[Axis]:
        return [each for each in self.wanted if any(each in axes for axes, _, _ in self._trials)]

    @property
    def is_free(self) -> bool:
        return self.free == self.wanted

    def require(self, axes: Collection[Axis]) -> None:
        for name, axis in axes:
            if (name, axis) not in self.free:
                raise FixedSize(f"The model does not take other sizes on axis {axis} of {name}. {self.refusal}")

    def largest(self) -> Mapping[str, Spec]:
        """Inputs in which all the axes are some times larger, as far as the model takes that."""
        growths: list[Change] = [lambda size: size * 8, lambda size: size * 4, *_CHANGES[:4]]
        return next((inputs for inputs, _ in self._changed(self.wanted, 1, growths)), self._given)

    def examples(self) -> list[dict[str, Spec]]:
        """A few sets of inputs in which, between them, every free axis has another size."""
        found, seen = [], set[Axis]()
        modest: list[Change] = [lambda size: size + (1 if size < 16 else 32), *_CHANGES]  # which is quick to run
        for axes, _, _ in self._trials:
            if not seen.issuperset(axes):
                found.append(self._changed(axes, 1, modest)[0][0])
                seen.update(axes)
        return found

    @cached_property
    def sizes(self) -> SizeProbe:
        return SizeProbe(self._model.graph, self._model.specs(self._given), lambda: [each[2] for each in self._trials])


def every_axis(given: Mapping[str, Spec]) -> Axes:
    return {name: range(len(spec.shape or ())) for name, spec in given.items()}


def batch_choices(model: Model, given: Mapping[str, Spec]) -> list[Axes]:
    """The axes that may count as the batch, the most generous choice first. The last choice has none.

    It is the first axis of each input. If that is time, or is fixed as in the states of an RNN, it is the second.
    """
    first, second = (
        {name: {min(axis, len(shape) - 1)} for name, (shape, _) in given.items() if shape} for axis in (0, 1)
    )
    along_first, along_second = Variation(model, given, first), Variation(model, given, second)
    loops = [node for node in model.graph.operators if node.op in ("RNN", "_foreach")]
    if along_first.is_free:
        if any(along_first.sizes.varies(node.inputs[0], 0) for node in loops) and along_second.is_free:
            return [{name: first[name] | second[name] for name in first}, second, {}]
        return [first, {}]
    if len(given) > 1 and along_second.is_free:
        return [second, {}]
    some = {name: {axis} for name, axis in along_first.free}  # the others may be settings, and not samples
    return [some, {}] if some and Variation(model, given, some).is_free else [{}]
