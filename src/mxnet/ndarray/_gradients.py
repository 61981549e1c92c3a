"""The side of an NDArray that works with autograd."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from mxnet._frontend.methods import Methods
from mxnet._frontend.types import MaybeNone
from reglue.array import sparse, tape
from reglue.array.array import Array
from reglue.core.allocator import zeros_like
from reglue.core.checks import one_of
from reglue.core.errors import entry_point
from reglue.ops.sparse.layouts import LAYOUTS

if TYPE_CHECKING:
    from mxnet.ndarray.ndarray import NDArray


class Differentiable(Methods, Array):
    if TYPE_CHECKING:

        @property
        def stype(self) -> str: ...

    @entry_point
    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Make this a variable: ``backward`` will put its gradient in ``grad``, which starts as zeros.

        Call it before the operators are recorded. The array is cut off from whatever it was computed from.

        Args:
            grad_req: "write" replaces ``grad`` at each backward, "add" adds to it, and "null" computes none.
            stype: The storage type of ``grad``, by default that of the array.

        Example:
            >>> x = nd.array([1, 2])
            >>> x.attach_grad()
            >>> with autograd.record():
            ...     y = (x * x).sum()
            >>> y.backward()
            >>> x.grad.asnumpy().tolist()
            [2.0, 4.0]
        """
        stype = stype or self.stype
        one_of("stype", stype, ("default", *LAYOUTS))
        tape.leave_trace("attaches a gradient")
        if stype == "default":
            is_parameter = self._label is not None
            buffer = self._wrap(zeros_like(self._data, lazily=is_parameter), self._ctx)
        else:
            buffer = sparse.zeros(stype, self._data.shape, self._data.dtype, self._ctx)
        tape.mark_variable(self, buffer, grad_req)

    @property
    def grad(self) -> Self | MaybeNone:
        """The array that receives the gradient, or None."""
        return None if self._leaf is None else self._leaf.sink.buffer

    @property
    def _fresh_grad(self) -> bool:
        """Whether backward has written the gradient since this was last set to False."""
        return self._leaf is not None and self._leaf.sink.fresh

    @_fresh_grad.setter
    def _fresh_grad(self, fresh: bool) -> None:
        if self._leaf is not None:
            self._leaf.sink.fresh = fresh

    def detach(self) -> Self:
        """Return a view that is not on the tape, so that no gradient flows back through it.

        Example:
            >>> x = nd.array([3])
            >>> x.attach_grad()
            >>> with autograd.record():
            ...     y = x * x.detach()
            >>> y.backward()
            >>> x.grad.asnumpy().tolist()
            [3.0]
        """
        view = self._apply("_detach", view=True)
        view._detached = True
        return view

    @entry_point
    def backward(self, out_grad: NDArray | None = None, retain_graph: bool = False, train_mode: bool = True) -> None:
        """Compute the gradient of this array, weighted by ``out_grad``, for the variables that it came from.

        Args:
            out_grad: A weight for each element, in the shape of the array. By default all are 1, which gives the
                gradient of the sum.
            retain_graph: Keep what was recorded, so that ``backward`` can be called again.
            train_mode: What ``autograd.is_training()`` says to custom gradients during the pass.

        Example:
            >>> x = nd.array([1, 2])
            >>> x.attach_grad()
            >>> with autograd.record():
            ...     y = 3 * x
            >>> y.backward(nd.array([1, 10]))
            >>> x.grad.asnumpy().tolist()
            [3.0, 30.0]
        """
        tape.backward([self], [out_grad], retain_graph, train_mode)
