"""Quantizing a Gluon block."""

from __future__ import annotations

import inspect
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from mxnet import numpy
from mxnet.contrib.quantization._symbols import Arrays, Names, _names, batches, quantized, tensors
from mxnet.gluon import _export
from mxnet.gluon._hybrid_block import HybridBlock
from mxnet.gluon._symbol_block import SymbolBlock
from mxnet.module._types import Log
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.symbol import Symbol
from reglue.compile import calibration
from reglue.compile.model import Model
from reglue.core import dtypes
from reglue.core.checks import require
from reglue.core.devices import CPU, Context
from reglue.core.errors import entry_point
from reglue.core.modes import state
from reglue.trace.arguments import Arguments


def _input_count(network: Any, available: int) -> int:
    """A batch may end in labels, which the block does not take."""
    if isinstance(network, SymbolBlock):
        return len(network._cached_graph[0])
    if network._last_call_made is not None:
        return len(network._last_call_made.arrays)
    function, skipped = (network.forward, 0) if network._traces_forward else (network.hybrid_forward, 1)
    named = list(inspect.signature(function).parameters.values())[skipped:]
    needed = [p for p in named if p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty]
    return min(available, max(1, sum(p.name not in network._reg_params for p in needed)))


def _examples(network: Any, calib_data: Any, data_shapes: Any) -> tuple[list[Any] | None, Any]:
    """Return inputs to trace the block on, and the data, from which none of its batches has been lost."""
    described = data_shapes or getattr(calib_data, "provide_data", None)
    if described:
        types = (dtypes.as_torch(getattr(each, "dtype", "float32")) for each in described)
        return [torch.ones(tuple(each[1]), dtype=dtype) for each, dtype in zip(described, types)], calib_data
    if calib_data is None:
        return None, None
    items = iter([calib_data] if hasattr(calib_data, "shape") else calib_data)
    first = next(items, None)
    require(first is not None, "calib_data has no batches.")
    count = _input_count(network, len(first) if isinstance(first, list | tuple) else 1)
    return list(next(batches([first], list(map(str, range(count))), None)).values()), itertools.chain([first], items)


def _parts(network: Any, calib_data: Any, data_shapes: Any = None) -> tuple[_export.Frozen, Any]:
    require(
        isinstance(network, HybridBlock), f"Only a HybridBlock has a graph, but this is a {type(network).__name__}."
    )
    examples, calib_data = _examples(network, calib_data, data_shapes)
    cls: Any = numpy.ndarray if state.np_array else NDArray
    arguments = examples and Arguments.of(tuple(cls._wrap(each, CPU) for each in examples), {})
    return network._as_frozen_graph(arguments or None), calib_data


@entry_point
def quantize_net_v2(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    exclude_layers: Names = None,
    exclude_layers_match: Names = None,
    exclude_operators: Names = None,
    calib_data: Iterable[Any] | None = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str = "none",
    num_calib_examples: int | None = None,
    ctx: Context = CPU,
    LayerOutputCollector: Any = None,
    logger: Log | None = None,
) -> SymbolBlock:
    """Return an int8 SymbolBlock, and leave ``network`` as it is. See ``quantize_model`` for the modes.

    ``exclude_layers_match`` has regular expressions, each of which excludes the layers in whose names it is found.
    Without ``calib_data``, the graph is that for ``data_shapes``, or else that of the block's last call.
    """
    frozen, calib_data = _parts(network, calib_data, data_shapes)
    sym: Symbol = frozen.symbol
    patterns = _names("exclude_layers_match", exclude_layers_match)
    matched = [node.name for node in sym._graph.operators if any(re.search(each, node.name) for each in patterns)]
    auxiliary = set(sym.list_auxiliary_states())
    args: Arrays = {name: each for name, each in frozen.arrays.items() if name not in auxiliary}
    qsym, qargs, aux = quantized(
        sym,
        args,
        {name: frozen.arrays[name] for name in auxiliary},
        [each.name for each in frozen.inputs if each.name],
        calib_data,
        num_calib_examples,
        ctx=ctx,
        excluded_sym_names=[*_names("exclude_layers", exclude_layers), *matched],
        excluded_op_names=exclude_operators,
        calib_mode=calib_mode,
        quantized_dtype=quantized_dtype,
        quantize_mode=quantize_mode,
        quantize_granularity=quantize_granularity,
        LayerOutputCollector=LayerOutputCollector,
        logger=logger,
    )
    block = SymbolBlock(qsym, frozen.inputs)
    block._out_format = frozen.out_format
    block.params.setattr("grad_req", "null")
    copies = {name: NDArray._wrap(each._data.clone(), CPU) for name, each in (qargs | aux).items()}
    block.params.load_dict(copies, ctx, allow_missing=True, cast_dtype=True, dtype_source="saved")
    return block


@entry_point
def quantize_net(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    exclude_layers: Names = None,
    exclude_layers_match: Names = None,
    exclude_operators: Names = None,
    calib_data: Iterable[Any] | None = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str = "none",
    num_calib_examples: int | None = None,
    ctx: Context = CPU,
    logger: Log | None = None,
) -> SymbolBlock:
    """As ``quantize_net_v2``, with one scale for the weights of a dense layer."""
    return quantize_net_v2(**locals())


@entry_point
def error_report(
    network: HybridBlock, quantized_network: Any, data: Any, num_examples: int | None = 32
) -> calibration.Report:
    """Measure each int8 layer's error against float on ``data``. Print the result, or read its ``worth_excluding``.

    Each model is a block, or a tuple of a symbol, its arguments and its auxiliary states.
    """
    models, names = [], []
    for each in (network, quantized_network):
        if isinstance(each, tuple):
            models.append(Model(each[0]._graph, tensors({**each[1], **each[2]})))
            names = [node.name for node in models[0].inputs]
        else:
            frozen, data = _parts(each, data)
            models.append(frozen.model)
            names = [str(variable.name) for variable in frozen.inputs]
    return calibration.report(models[0], models[1], batches(data, names, num_examples))
