"""What a node does besides computing its outputs. Passes and backends ask here, and the operator's record answers."""

import enum

from reglue.graph.node import Node


class Effect(enum.StrEnum):
    PYTHON = "runs Python"
    DRAWS = "draws random numbers"
    WRITES = "writes to an input"
    CHECKS = "checks values"
    VALUES = "depends on values for its shape or its course"


_NONE: tuple[Effect, ...] = ()


def effects_of(node: Node, training: bool) -> tuple[Effect, ...]:
    """Return those of a run in which the caller's mode is ``training``."""
    call = node.call
    if call is None or call.is_pure:
        return _NONE
    training = training if node.training is None else node.training
    holds = {
        Effect.PYTHON: call.op.runs_python,
        Effect.DRAWS: training if call.random == "training" else call.random,
        Effect.WRITES: call.mutated and (training or not call.differentiable),  # or else they are moving statistics
        Effect.CHECKS: call.op.checks,
        Effect.VALUES: call.op.dynamic or node.subgraphs,
    }
    inner = {effect for subgraph in node.subgraphs for each in subgraph.nodes for effect in effects_of(each, training)}
    return tuple(effect for effect in Effect if holds[effect] or effect in inner)


def must_run(node: Node, training: bool) -> bool:
    """Whether running the node matters even if nothing uses it. Such a node is never dropped, merged or folded."""
    effects = effects_of(node, training)
    return bool(effects) and effects != (Effect.VALUES,)
