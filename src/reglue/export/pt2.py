"""A model as a program of ``torch.export``. It is the export of the model's PyTorch source."""

import builtins
import contextlib
import io
import logging
import re
import warnings
from collections.abc import Iterator, Mapping

import torch

from reglue.compile.model import Model
from reglue.core.errors import MXNetError
from reglue.export import source
from reglue.export.signature import output_names, trainable
from reglue.export.sizes import Axes, FixedSize, Variation
from reglue.export.source.printing import identifier
from reglue.graph.node import Node
from reglue.ops.rules import Spec

_LONGEST_REASON = 200


def objection(node: Node) -> str | None:
    """An operator without a PyTorch form is traced through its kernel, which may or may not work."""
    if node.call and source.objection(node) and (node.call.op.runs_python or node.call.op.dynamic):
        return "it has no PyTorch form, and its kernel cannot be traced"
    return None


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """When torch.export fails it prints the whole graph, and it warns of much that no user can change."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def _name_outputs(program: torch.export.ExportedProgram, names: list[str]) -> None:
    """The outputs of a program are called after the nodes that make them."""
    nodes = {node.name: node for node in program.graph.nodes}
    taken = {*nodes, *dir(builtins), "torch", "self"}
    specs = [each for each in program.graph_signature.output_specs if each.kind.name == "USER_OUTPUT"]
    for old, name in zip([spec.arg.name for spec in specs], names):
        if (node := nodes.pop(old, None)) and node.op != "placeholder":
            node.name = identifier(name, taken - {old})
            taken.add(node.name)
            program.graph_signature.replace_all_uses(old, node.name)
    program.graph_module.recompile()


def to_pt2(model: Model, given: Mapping[str, Spec], dynamic: Axes) -> torch.export.ExportedProgram:
    variation = Variation(model, given, dynamic)
    variation.require(variation.wanted)
    written = source.to_source(model, given, trainable(model.graph), borrows=lambda node: False)
    # torch takes a size of 1 as fixed, in a feature map too. So the example is large, and its lower bounds go.
    examples = tuple(torch.empty(shape or (), dtype=dtype) for shape, dtype in variation.largest().values())
    axes = tuple(dict.fromkeys(dynamic.get(name, ()), torch.export.Dim.DYNAMIC) for name in given)
    try:
        with quietly():
            program = torch.export.export(written.module(), examples, dynamic_shapes=axes)
    except Exception as error:  # its errors have no base class of their own
        reason = " ".join(str(error).split())[:_LONGEST_REASON]
        if fixed := re.match(r"Constraints violated \(L\['(\w+)'\]\.size\(\)\[(\d+)", reason):
            raise FixedSize(
                f"In a .pt2, axis {fixed[2]} of {fixed[1]} must have one size, as a loop's length must."
            ) from None
        borrowed = sorted({node.op for node in written.kernels.values()})
        cause = f" These have no PyTorch form: {', '.join(borrowed[:8])}." if borrowed else ""
        kind = FixedSize if variation.wanted else MXNetError
        raise kind(f"torch.export cannot trace the model.{cause} It says: {reason}") from None
    program.example_inputs = None
    for size, bounds in program.range_constraints.items():
        program.range_constraints[size] = type(bounds)(min(bounds.lower, 2), bounds.upper)
    _name_outputs(program, output_names(model.graph.heads, given))
    return program
