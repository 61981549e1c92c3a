"""The ways to run a row. Each returns a function from "with gradients?" to a ``Result``, which runs on fresh inputs."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import mxnet as mx
from mxnet import autograd


class Result(NamedTuple):
    outputs: list
    gradients: dict  # by input name
    inputs: dict  # as the call left them


def as_list(outputs):
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]


def arrays_of(row):
    make = mx.np.array if row.is_numpy else mx.nd.array
    return {name: make(values, dtype=values.dtype) for name, values in row.inputs.items()}


def symbol_of(row):
    variables = [mx.sym.var(name) for name in row.inputs]
    symbol = row.call(mx.sym, [each.as_np_ndarray() for each in variables] if row.is_numpy else variables)
    return mx.sym.Group(symbol) if isinstance(symbol, list) else symbol


def variables_of(row):
    """The inputs that get a gradient: those of a float type that the operator does not write to."""
    states = symbol_of(row).list_auxiliary_states()
    return [name for name, values in row.inputs.items() if values.dtype.kind == "f" and name not in states]


def _head_gradients(row, outputs):
    return [mx.nd.array(row.head_gradient(i, output), dtype=output.dtype) for i, output in enumerate(outputs)]


def _result(outputs, gradients, arrays):
    gradients, arrays = ({name: each.asnumpy() for name, each in group.items()} for group in (gradients, arrays))
    return Result([output.asnumpy() for output in outputs], gradients, arrays)


def _on_tape(row, function):
    def run(with_gradients):
        arrays = arrays_of(row)
        variables = variables_of(row) if with_gradients else []
        for name in variables:
            arrays[name].attach_grad()
        with (autograd.record if with_gradients else autograd.pause)(train_mode=row.is_training):
            outputs = as_list(function(list(arrays.values())))
        if variables:
            autograd.backward(outputs, _head_gradients(row, outputs), train_mode=row.is_training)
        return _result(outputs, {name: arrays[name].grad for name in variables}, arrays)

    return run


def _bound(row, symbol):
    def run(with_gradients):
        arrays = arrays_of(row)
        gradients = {name: mx.nd.zeros_like(arrays[name]) for name in (variables_of(row) if with_gradients else ())}
        executor = symbol.bind(
            mx.current_context(),
            [arrays[name] for name in symbol.list_arguments()],
            gradients,
            aux_states=[arrays[name] for name in symbol.list_auxiliary_states()],
        )
        outputs = executor.forward(is_train=row.is_training)
        if gradients:
            executor.backward(_head_gradients(row, outputs), is_train=row.is_training)
        return _result(outputs, gradients, arrays)

    return run


def eager(row):
    def call(arrays):
        return row.call(mx.nd, arrays, out=[arrays[position].copy() for position in row.out_like] or None)

    return _on_tape(row, call)


def symbol(row):
    return _bound(row, symbol_of(row))


def hybridized(row):
    class Block(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, x, *operands):  # a block needs an input, and not every operator has one
            return row.call(F, operands), -x

    block = Block()
    block.hybridize()
    return _on_tape(row, lambda arrays: block(mx.nd.zeros(1), *arrays)[0])


def fused(row):
    """With enough operators around the row's for their backward pass to be emitted as one."""

    def forward(F, *operands):
        outputs = row.call(F, operands)
        outputs = list(outputs) if outputs._is_group else [outputs]
        return [-(-output * F.ones((1,), dtype=output.dtype)) * 2 / 2 for output in outputs]

    block = mx.gluon.nn.HybridLambda(forward)
    block.hybridize()
    return _on_tape(row, lambda arrays: block(*arrays))


def saved_and_loaded(row):
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "symbol.json"))
        symbol_of(row).save(path, remove_amp_cast=False)
        return _bound(row, mx.sym.load(path))


MODES = [eager, symbol, hybridized, saved_and_loaded]
