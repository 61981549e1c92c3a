"""A module whose gradients have less variance."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mxnet._frontend.types import Contexts, GradReqs
from mxnet.module._types import GroupContexts, InputShapes, Log
from mxnet.module.module import Module, Names
from mxnet.ndarray.ndarray import NDArray
from reglue.core.checks import require
from reglue.core.devices import CPU

if TYPE_CHECKING:
    from mxnet.symbol.symbol import Symbol

__all__ = ["SVRGModule"]


class SVRGModule(Module):
    """Corrects each batch's gradient by how far that batch is from the average, at an earlier copy of the weights.

    ``fit`` renews the copy every ``update_freq`` epochs. Any other loop calls ``update_full_grads`` itself.
    """

    def __init__(
        self,
        symbol: Symbol,
        data_names: Names = ("data",),
        label_names: Names = ("softmax_label",),
        logger: Log = logging,
        context: Contexts = CPU,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Names = None,
        state_names: Names = None,
        group2ctxs: GroupContexts | None = None,
        compression_params: Mapping[str, Any] | None = None,
        update_freq: Any = None,
    ) -> None:
        settings = data_names, label_names, logger, context, work_load_list, fixed_param_names, state_names, group2ctxs
        super().__init__(symbol, *settings, compression_params)
        require(isinstance(update_freq, int) and update_freq > 0, f"update_freq must be 1 or more, not {update_freq}.")
        self.update_freq, self._mod_aux = update_freq, Module(symbol, *settings)
        self._mean_gradients: list[Any] = []

    def bind(
        self,
        data_shapes: InputShapes,
        label_shapes: InputShapes | None = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Module | None = None,
        grad_req: GradReqs = "write",
    ) -> None:
        """Make the arrays for these inputs, and for training those of the copy too."""
        super().bind(data_shapes, label_shapes, for_training, inputs_need_grad, force_rebind, shared_module, grad_req)
        if for_training:
            self._mod_aux.bind(data_shapes, label_shapes, force_rebind=force_rebind, grad_req=grad_req)

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Compute the outputs. In training the copy runs too."""
        super().forward(data_batch, is_train)
        if self._mean_gradients and (self.for_training if is_train is None else is_train):
            self._mod_aux.forward(data_batch, True)

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        """Compute the gradients at the present weights and at the copy."""
        super().backward(out_grads)
        if self._mean_gradients:
            self._mod_aux.backward(out_grads)

    def update(self) -> None:
        """Correct the gradients, once there is a copy, and apply them."""
        for gradient, earlier, mean in zip(_gradients(self), _gradients(self._mod_aux), self._mean_gradients):
            gradient += mean - earlier
        super().update()

    def update_full_grads(self, train_data: Any) -> None:
        """Copy the weights, and average their gradient over all of ``train_data``."""
        self._mod_aux.set_params(*self.get_params())
        totals, batches = [each.zeros_like() for each in _gradients(self._mod_aux)], 0.0
        train_data.reset()
        for batch in train_data:
            self._mod_aux.forward_backward(batch)
            batches += 1 - (batch.pad or 0) / self._exec_group.batch_size
            totals = [total + each for total, each in zip(totals, _gradients(self._mod_aux))]
        require(batches, "train_data gave no batch.")
        self._mean_gradients = [total / batches for total in totals]

    def _prepare_for_epoch(self, epoch: int, train_data: Any) -> None:
        if epoch % self.update_freq == 0:
            self.update_full_grads(train_data)
            train_data.reset()


def _gradients(module: Module) -> list[Any]:
    return [each for copies in module._group_at(1).grad_arrays for each in copies if each is not None]
