"""The text of ``repr`` that several layers share."""

from collections.abc import Iterable, Mapping
from typing import Any


def _indent(s_: str, numSpaces: int) -> str:
    """Indent every line but the first."""
    return s_.replace("\n", "\n" + " " * numSpaces)


def with_children(block: Any, indent: str = "  ") -> str:
    """A container's name, then one numbered entry for each child."""
    entries = (_indent(f"{indent}({key}): {child!r}", 2) for key, child in block._children.items())
    return "{}(\n{}\n)".format(type(block).__name__, "\n".join(entries))


def with_settings(block: Any, settings: Mapping[str, Any]) -> str:
    return f"{type(block).__name__}({', '.join(f'{key}={value!r}' for key, value in settings.items())})"


def mapping(weight: Any) -> str:
    """What a weight maps from and to, as in ``3 -> 8``."""
    outputs, inputs = weight.shape[:2]
    return f"{inputs or None} -> {outputs}"


def _brief_print_list(lst: Iterable[Any], limit: int = 7) -> str:
    """Quote the items. Of more than ``limit``, leave out the middle ones."""
    items = [f"'{each}'" for each in lst]
    if len(items) > limit:
        items[limit // 2 : len(items) - (limit + 1) // 2] = ["..."]
    return ", ".join(items)
