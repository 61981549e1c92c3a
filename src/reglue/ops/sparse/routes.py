"""Storage rules: for the storage types of its inputs, how an operator is computed and how its output is stored.

An operator without a route for its inputs gets dense copies of them, and gives dense outputs.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reglue.core.devices import CPU
from reglue.ops.attributes import Shape
from reglue.ops.call import Call
from reglue.ops.registry import Op, Run, lookup
from reglue.ops.sparse.layouts import Operand, SparseLayout, densified

DENSE, ROWS, CSR = "default", "row_sparse", "csr"
Backward = Callable[..., Operand | None]


class Route(NamedTuple):
    stype: str  # of the output
    forward: Callable[..., Operand]  # takes the operands; its result is converted to ``stype``
    # Takes an input's position, the output's gradient (dense or by rows) and the operands, and returns that input's
    # gradient. Where it is missing or returns None, the dense kernel is differentiated.
    backward: Backward | None = None
    by_rows: Sequence[int] = ()  # the inputs to which an executor gives a row_sparse gradient
    densifies: bool = False  # ``forward`` makes dense copies, which deserves the warning


StorageRule = Callable[[Call, tuple[str, ...], Sequence[Shape]], Route | None]
_rules: dict[Op, StorageRule] = {}


def storage_rule(*names: str) -> Callable[[StorageRule], StorageRule]:
    """Decorate the rule of these operators. It is given the call, and each input's storage type and shape."""

    def register(rule: StorageRule) -> StorageRule:
        _rules.update(dict.fromkeys(map(lookup, names), rule))
        return rule

    return register


def find(call: Call, stypes: tuple[str, ...], shapes: Sequence[Shape]) -> Route | None:
    rule = _rules.get(call.op)
    return rule(call, stypes, shapes) if rule else None


def run(call: Call, *tensors: Tensor) -> Tensor:
    """Run the dense kernel of an operator that has one output and draws nothing."""
    return call.run(tensors, Run(CPU, False))[0]


def derivative(function: Callable[..., Tensor], tensors: Sequence[Tensor], position: int, gradient: Tensor) -> Tensor:
    """The gradient of one argument of ``function``."""
    variable = tensors[position].detach()
    if variable.is_floating_point():
        with torch.enable_grad():
            result = function(*tensors[:position], variable.requires_grad_(), *tensors[position + 1 :])
        if result.requires_grad:
            return torch.autograd.grad(result, variable, gradient.to(result.dtype), materialize_grads=True)[0]
    return torch.zeros_like(variable)


def dense_gradient(call: Call, position: int, gradient: Operand, *operands: Operand) -> Tensor:
    tensors = [densified(each) for each in operands]
    return derivative(lambda *inputs: run(call, *inputs), tensors, position, densified(gradient))


def through_values(forward: Callable[[Any], Operand]) -> Backward:
    """The backward of a kernel of one operand, where only stored entries have a gradient."""

    def backward(position: int, gradient: Operand, data: SparseLayout) -> SparseLayout:
        result = forward(data)
        if isinstance(result, SparseLayout):
            head = gradient.at(result.keys()) if isinstance(gradient, SparseLayout) else result.spread(gradient)
        else:
            head = densified(gradient)

        def on_values(values: Tensor) -> Tensor:
            output = forward(data.holding(values))
            return output if isinstance(output, Tensor) else output.values

        return data.holding(derivative(on_values, [data.values], 0, head))

    return backward
