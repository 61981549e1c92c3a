"""Lazy optimizer steps, which change only the rows that a row_sparse gradient stores."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor

from reglue.core.storage import writable
from reglue.ops.attributes import Shape
from reglue.ops.call import Call
from reglue.ops.sparse.layouts import Operand, Rows, SparseLayout, rows_of
from reglue.ops.sparse.routes import ROWS, Route, run, storage_rule

_STEPS = "_contrib_group_adagrad_update _sparse_adagrad_update adam_update ftrl_update sgd_mom_update sgd_update"
STEPS = frozenset(_STEPS.split())


def is_lazy(call: Call, stypes: Sequence[str]) -> bool:
    if call.op.name not in STEPS or stypes[1] != ROWS or "csr" in stypes:
        return False
    if call.op.name == "ftrl_update":  # which moves even the weights whose gradient is zero
        return stypes[0] == ROWS
    return bool(call.values.get("lazy_update", not call.values.get("wd")))


@contextmanager
def lending_rows(rows: Tensor, compact: bool = True) -> Iterator[Callable[[Tensor], Tensor]]:
    """Yield a function that copies these rows of a tensor, or else all of it. At the end, the rows are written back."""
    copies: list[tuple[Tensor, Tensor]] = []

    def lend(source: Tensor) -> Tensor:
        copies.append((source, rows_of(source, rows) if compact else source.clone()))
        return copies[-1][1]

    yield lend
    for target, part in copies:
        writable(target).index_copy_(0, rows, (part if compact else rows_of(part, rows)).to(target.dtype))


def step(call: Call, weight: Tensor, grad: Rows, *states: Tensor) -> None:
    """Change the rows of ``weight`` and of the states in place."""
    with lending_rows(grad.keys()) as lend:
        part = lend(weight)
        part.copy_(run(call, part, grad.values, *map(lend, states)))


def _stepped(call: Call, weight: Operand, grad: Rows, *states: Tensor) -> Operand:
    full = weight.filled() if isinstance(weight, SparseLayout) else weight
    new = (full.values if isinstance(full, SparseLayout) else full).clone()
    step(call, new, grad, *states)
    return full.holding(new) if isinstance(full, SparseLayout) else new


@storage_rule(*STEPS)
def _(call: Call, kinds: tuple[str, ...], shapes: Sequence[Shape]) -> Route | None:
    return Route(kinds[0], functools.partial(_stepped, call)) if is_lazy(call, kinds) else None
