"""Finds the helpers and the imports that some code needs. The helpers are copied, as text, from ``helpers``."""

import ast
import functools
from collections.abc import Iterable
from importlib import resources

from reglue.export.source.code import placeholders

_FILES = ("arrays.py", "layers.py", "sequences.py", "control_flow.py", "regions.py", "boxes.py")
_IMPORTS = ("math", "Path", "torch", "F", "Tensor", "nn", "Any", "Callable", "Sequence")


@functools.cache
def _helpers() -> dict[str, str]:
    found = {}
    for file in _FILES:
        text = resources.files("reglue.export.source.helpers").joinpath(file).read_text(encoding="utf-8")
        for each in ast.parse(text).body:
            if isinstance(each, ast.FunctionDef | ast.ClassDef):
                found[each.name] = "\n".join(text.splitlines()[each.lineno - 1 : each.end_lineno])
    return found


def names() -> list[str]:
    return [*_helpers(), *_IMPORTS]


def with_helpers(definitions: Iterable[str]) -> str:
    """Return the imports, the helpers that ``definitions`` need, and then those."""
    pending, used = list(definitions := list(definitions)), set[str]()
    while pending:
        new = set(placeholders(ast.parse(pending.pop()))) - used
        pending += [text for name, text in _helpers().items() if name in new]
        used |= new

    def some(module: str, *offered: str) -> list[str]:
        needed = [name for name in offered if name in used]
        return [f"from {module} import {', '.join(needed)}"] if needed else []

    standard = ["import math"] * ("math" in used) + some("collections.abc", "Callable", "Sequence")
    standard += some("pathlib", "Path") + some("typing", "Any")
    of_torch = ["import torch", *["import torch.nn.functional as F"] * ("F" in used), *some("torch", "Tensor", "nn")]
    imports = "\n\n".join(filter(None, map("\n".join, (standard, of_torch))))
    return "\n\n\n".join([imports, *(text for name, text in _helpers().items() if name in used), *definitions]) + "\n"
