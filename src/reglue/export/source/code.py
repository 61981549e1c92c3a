"""A module's code before anything in it has a name. Placeholders, such as ``_v3``, stand for values and members."""

import ast
import copy
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor


@dataclass
class Statement:
    """``targets = expression``."""

    name: str  # of the layer that it comes from
    targets: ast.expr
    expression: ast.expr
    failure: Exception | None = None  # why it cannot be written, which matters only if something needs it

    @property
    def defines(self) -> list[str]:
        return placeholders(self.targets, "_v")

    @property
    def reads(self) -> list[str]:
        return placeholders(self.expression, "_v")

    @property
    def members(self) -> list[str]:
        return placeholders(self.expression, "_m")


@dataclass
class ForwardBody:
    """A module's ``forward``."""

    parameters: list[str]
    steps: list[Statement]
    results: list[ast.expr]
    as_tuple: bool = False  # even if there is one result

    def prune(self) -> None:
        """Drop the steps that no result needs."""
        needed, live = {name for result in self.results for name in placeholders(result, "_v")}, []
        for step in reversed(self.steps):
            if not needed.isdisjoint(step.defines):
                needed.update(step.reads)
                live.append(step)
        self.steps = live[::-1]


@dataclass
class Member:
    """What ``__init__`` makes: a layer, an array of the state dict, a constant, or a module with a scope."""

    name: str
    kind: Literal["layer", "parameter", "buffer", "constant", "module"]
    constructor: str = ""
    # By attribute, or by "" for the member itself: what the array is made from, and its value.
    arrays: Mapping[str, tuple[Hashable, Tensor]] = field(default_factory=dict)
    frozen: Iterable[str] = ()
    scope: ForwardBody | None = None


def parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def placeholders(expression: ast.AST, prefix: str = "") -> list[str]:
    """The names with this prefix, from left to right, and as often as they occur."""
    if isinstance(expression, ast.Name):
        return [expression.id] if expression.id.startswith(prefix) else []
    return [name for child in ast.iter_child_nodes(expression) for name in placeholders(child, prefix)]


def substituted(expression: ast.expr, replacements: Mapping[str, ast.expr]) -> ast.expr:
    class Substitution(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return replacements.get(node.id, node)

    result: ast.expr = Substitution().visit(copy.deepcopy(expression))
    return result
