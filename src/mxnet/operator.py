"""Operators written in Python, and what there is to know about the built-in ones."""

from typing import NamedTuple

from reglue.core.errors import Invalid, entry_point
from reglue.core.report import operator_error
from reglue.ops import registry

__all__ = ["OperatorArguments", "get_all_registered_operators", "get_operator_arguments"]


class OperatorArguments(NamedTuple):
    """The number of an operator's inputs and attributes, their names, and what each must be."""

    narg: int
    names: list[str]
    types: list[str]


def get_all_registered_operators() -> list[str]:
    """Return the name and every alias of each operator."""
    return sorted(name for name, op in registry.spellings() if not op.internal)


@entry_point
def get_operator_arguments(op_name: str) -> OperatorArguments:
    """Describe the inputs and attributes of an operator."""
    try:
        op = registry.lookup(op_name)
    except Invalid as problem:
        raise operator_error("get_operator_arguments", problem) from None
    types = dict.fromkeys(op.inputs, "NDArray-or-Symbol") | (
        {op.variadic: "NDArray-or-Symbol[]"} if op.variadic else {}
    )
    for name, (parser, default) in op.attributes.items():
        kind = f"{{{', '.join(map(repr, sorted(parser.choices)))}}}" if parser.choices else parser.expects
        types[name] = f"{kind}, required" if default is registry.REQUIRED else f"{kind}, optional, default={default!r}"
    return OperatorArguments(len(types), list(types), list(types.values()))
