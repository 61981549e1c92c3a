"""Decides when a graph's predictions have earned what is costly to prepare: packed weights, or a runtime.

It counts arithmetic and never seconds, so that every run of a program changes over at the same call.
"""

from collections.abc import Sequence

from torch import Tensor

from reglue.backends.registry import weights_of
from reglue.compile.fastest import MOST_WEIGHTS_COPIED
from reglue.core import settings
from reglue.core.storage import Watch
from reglue.graph.effects import Effect, effects_of
from reglue.graph.graph import Graph

_FEWEST_CALLS = 4
# Rough costs of preparing, in multiplications.
_PER_WEIGHT, _PER_NODE, _STARTING_A_RUNTIME = 500, 10**8, 3 * 10**10
# What the calls so far must have cost, as a multiple of preparing. Weights that were trained here may well be trained
# again, as between validations, so that the preparation is lost.
_PATIENCE, _PATIENCE_IF_TRAINED = 0.5, 12
_MOST_WRITES_UNTRAINED = 4  # initializing and loading


def is_wanted() -> bool:
    return settings.SUBGRAPH_BACKEND.get() != "NONE"


class Heat:
    """The work that a graph has done since its weights last changed."""

    def __init__(self, graph: Graph) -> None:
        weights = weights_of(graph)
        self._watch = Watch([number for number, node in enumerate(graph.variables) if node in weights])
        self._nodes = len(graph.operators)
        self._calls, self._work, self._needed = 0, 0.0, 0.0
        self.is_hot = False

    @classmethod
    def of(cls, graph: Graph) -> "Heat | None":
        """Regions change the order of nodes, so a graph that draws numbers or writes is left as it is."""
        effects = {effect for node in graph.operators for effect in effects_of(node, training=False)}
        is_heavy = any(node.call is not None and node.call.op.multiplies for node in graph.operators)
        return cls(graph) if is_heavy and effects <= {Effect.CHECKS, Effect.VALUES} and is_wanted() else None

    def check(self, tensors: Sequence[Tensor]) -> None:
        """Bring ``is_hot`` up to date, for a call with these variables."""
        watch = self._watch
        if watch.changed(tensors):
            self._calls, self._work, self._needed, self.is_hot = 0, 0.0, 0.0, False
        elif not self.is_hot and self._calls >= _FEWEST_CALLS - 1:
            self._needed = self._needed or self._cost()
            if self._work >= self._needed and all(each.holds_still for each in watch.storages) and is_wanted():
                self.is_hot = True
                for storage in watch.storages:
                    storage.derived = None  # drop the packed weights, since the regions pack their own

    def add(self, work: float) -> None:
        self._calls += 1
        self._work += work

    def _cost(self) -> float:
        count = sum(each.numel() for each in self._watch.tensors)
        cost = _PER_WEIGHT * count + _PER_NODE * self._nodes + _STARTING_A_RUNTIME * (count <= MOST_WEIGHTS_COPIED)
        is_trained = any(each.version > _MOST_WRITES_UNTRAINED for each in self._watch.storages)
        return cost * (_PATIENCE_IF_TRAINED if is_trained else _PATIENCE)
