"""What a traced run did besides returning its result. A replay does it again, with the code that eager mode uses."""

import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from reglue.array import dispatch, tape, writes
from reglue.array.array import Array
from reglue.ops.call import Call
from reglue.trace import tree
from reglue.trace.values import Watched


class Write(NamedTuple):
    """A write to an argument, a parameter or a captured array."""

    variable: int
    output: int  # of the graph
    paused: bool

    def __call__(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> bool:
        """Return whether it was made. Eager code may not write to a variable while recording, so a copy stands in."""
        target = inputs[self.variable]
        with tape.ModeScope(recording=False if self.paused else None, training=None):
            if is_allowed := not writes.is_recorded_variable(target):
                writes.write(target, outputs[self.output])
        return is_allowed


class Alias(NamedTuple):
    """An output that is an input or another output, or a view of one."""

    output: int
    source: int  # a position among the inputs followed by the outputs
    views: Sequence[tuple[Call, type[Array]]]


class ArrayEffects(NamedTuple):
    writes: Sequence[Write]
    aliases: Sequence[Alias]

    def __call__(self, inputs: Sequence[Array], outputs: list[Array]) -> None:
        arrays = [*inputs, *outputs]
        for write in self.writes:
            if not write(inputs, outputs):
                arrays[write.variable] = outputs[write.output]
        for output, source, views in self.aliases:
            array = arrays[source]
            for call, cls in views:
                (array,) = dispatch.execute(call, [array], cls, view=True)
            outputs[output] = array


class Store(NamedTuple):
    """An assignment to an attribute of a block. The arrays in its value are further outputs of the graph."""

    block: weakref.ref[Watched]
    name: str
    structure: Any

    def __call__(self, outputs: Iterator[Array]) -> None:
        value = tree.unflatten(self.structure, outputs)
        if (block := self.block()) is not None:
            block._put(self.name, value)
