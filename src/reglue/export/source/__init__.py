"""A model as PyTorch source that needs nothing of ours. Each module of forms registers one family of operators."""

import functools
import os
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reglue.compile.model import Model
from reglue.core import dtypes
from reglue.core.devices import CPU, Context
from reglue.core.errors import MXNetValueError
from reglue.export.signature import output_names
from reglue.export.sizes import Variation, every_axis
from reglue.export.source import arithmetic, detection, gathering, layers, library, moves, numpy, sequences
from reglue.export.source.code import placeholders
from reglue.export.source.grouping import group
from reglue.export.source.printing import Printer
from reglue.export.source.writer import Writer, objection, written_operators
from reglue.formats import files
from reglue.graph.node import Node, Operation
from reglue.ops.registry import Run
from reglue.ops.rules import Spec

__all__ = ["TorchSource", "objection", "to_source", "written_operators"]
_FORMS = arithmetic, detection, gathering, layers, moves, numpy, sequences
_LOAD = '''def load(path=None):
    """Return the model in eval mode, with the weights in `path` or in the .pth file beside this one."""
    model = Model()
    model.load_state_dict(torch.load(path or Path(__file__).with_suffix(".pth"), weights_only=True))
    return model.eval()'''


def _run_kernel(node: Operation, training: bool, *tensors: Tensor) -> Any:
    device = tensors[0].device if tensors else CPU.device
    run = {"run": Run(Context("gpu", device.index) if device.type == "cuda" else CPU, training)}
    results = node.call.kernel(*tensors, **(run if node.call.op.needs_run else {}))
    return results[0] if len(node.outputs) == 1 and not isinstance(results, Tensor) else results


class TorchSource(NamedTuple):
    text: str
    state: dict[str, Tensor]
    kernels: Mapping[str, Operation]  # the nodes that the text runs with reglue's kernels, if it was allowed to

    def module(self) -> torch.nn.Module:
        """Run the text, and return its model in eval mode. It shares the memory of the weights."""
        namespace: dict[str, Any] = {name: functools.partial(_run_kernel, node) for name, node in self.kernels.items()}
        exec(compile(self.text, "<converted model>", "exec"), namespace)
        with torch.random.fork_rng(devices=[]):  # layers draw first weights, which must not move the user's stream
            module: torch.nn.Module = namespace["Model"]()
        module.load_state_dict(self.state)
        return module.eval()

    def save(self, path: files.Path) -> tuple[str, str]:
        """Write the text to ``path``, and the state dict beside it. Return both names."""
        stem, extension = os.path.splitext(path)
        if extension != ".py":
            raise MXNetValueError(f"The name of the source must end in .py, but it is {path}.")
        with files.replacing(path) as code, files.replacing(f"{stem}.pth") as weights:
            code.write(self.text.encode())
            torch.save(self.state, weights)
        return os.fspath(path), f"{stem}.pth"


def _about(given: Mapping[str, Spec]) -> str:
    examples = [f"{dtypes.name_of(dtype or torch.float32)} {shape}" for shape, dtype in given.values()]
    line = f"Takes {'inputs' if len(given) > 1 else 'an input'} such as {', '.join(examples)}."
    return line if len(line) <= 100 and given else f"Takes {len(given)} inputs."


def to_source(
    model: Model,
    given: Mapping[str, Spec],
    trainable: Collection[str],
    borrows: Callable[[Node], bool] | None = None,
    varying: Collection[str] | None = None,
) -> TorchSource:
    """``forward`` takes the inputs in the order of ``given``.

    Those that are ``varying``, by default all, may have any size. For ``borrows``, see ``Writer``.
    """
    if missing := [v.name for v in model.graph.variables if v.name not in given and v.name not in model.weights]:
        raise MXNetValueError(f"There is neither a value nor an input shape for {', '.join(missing[:8])}.")
    w = Writer(model.weights, trainable, borrows)
    places = {name: w.fresh(name) for name in given}
    places |= {name: w.weight(name) for name in model.weights if name not in given}
    used = {node.name: given[node.name] for node in model.graph.variables if node.name in given}
    sizes = Variation(model, used, every_axis({k: v for k, v in used.items() if varying is None or k in varying})).sizes
    scope = w.scope(sizes, {}, {node: places[node.name] for node in model.graph.variables})
    scope.parameters = [places[name] for name in given]
    for result, title in zip(scope.results, output_names(model.graph.heads, given)):
        w.titles.update({name: title for name in placeholders(result, "_v") if name not in scope.parameters})
    for inner in [scope, *(member.scope for member in w.members.values() if member.scope)]:
        group(w, inner)
    printer = Printer(w)
    code = library.with_helpers([*printer.classes(scope, _about(given)), _LOAD])
    return TorchSource(
        f'"""A model that was converted from MXNet. `load()` returns it."""\n\n{code}', printer.state, w.kernels
    )
