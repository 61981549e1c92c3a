"""Quantizing a symbol and its parameters."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from mxnet import ndarray
from mxnet.contrib.quantization._collectors import (
    _get_optimal_thresholds,
    _LayerHistogramCollector,
    _LayerOutputMinMaxCollector,
)
from mxnet.io import DataBatch, DataIter
from mxnet.module._types import Log
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.symbol import Symbol, load
from reglue.backends import cpu
from reglue.backends.regions import inline_regions
from reglue.compile import calibration
from reglue.compile.calibration import Batch, Range
from reglue.compile.model import Model
from reglue.core.checks import one_of, require
from reglue.core.devices import CPU, Context
from reglue.core.errors import Invalid, MXNetValueError, entry_point, suggestion
from reglue.core.progress import progress
from reglue.graph.graph import Graph
from reglue.graph.node import INT8, Entry
from reglue.ops.registry import lookup
from reglue.passes import quantize

Arrays = dict[str, Any]
Names = Sequence[str] | None


def _names(what: str, given: Any) -> list[str]:
    require(given is None or isinstance(given, list | tuple | set), f"{what} must be a list of names, not {given!r}.")
    return list(given or ())


def _operator(spelling: str) -> str:
    try:
        return lookup(spelling).name
    except Invalid as error:
        if spelling.startswith("_sg_mkldnn_"):  # MXNet fused first, so programs exclude its fused operators
            return {"conv": "Convolution", "fully_connected": "FullyConnected"}.get(spelling[11:], spelling)
        raise MXNetValueError(f"Cannot exclude an operator: {error}") from None


def _quantize_symbol(
    sym: Symbol,
    ctx: Context,
    excluded_symbols: Names = None,
    excluded_operators: Names = None,
    offline_params: Collection[str] | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
    calibrated: bool = True,
) -> tuple[Symbol, list[str]]:
    """Return the int8 symbol, and the outputs of the float one whose ranges it needs."""
    require(isinstance(ctx, Context) and ctx.device_type != "gpu", f"The int8 kernels run on a CPU, but ctx is {ctx}.")
    one_of("quantized_dtype", quantized_dtype, ("int8", "uint8", "auto"))
    one_of("quantize_mode", quantize_mode, ("smart", "full"))
    one_of("quantize_granularity", quantize_granularity, ("tensor-wise", "channel-wise"))
    graph = inline_regions(sym._graph)
    require(not graph.is_int8, "The model is quantized already.")
    names, known = _names("The excluded layers", excluded_symbols), [node.name for node in graph.operators]
    for name in sorted(set(names) - set(known)):
        warnings.warn(f"There is no layer {name!r} to exclude.{suggestion(name, known)}", stacklevel=2)
    operators = set(map(_operator, _names("The excluded operators", excluded_operators)))
    recipe = quantize.Recipe(
        set(offline_params or ()),
        lambda node: node.name in names or node.op in operators,
        quantized_dtype,
        quantize_mode == "full",
        quantize_granularity == "channel-wise",
        calibrated,
        cpu.weight_bits(),
    )
    graph = quantize.quantized(graph, recipe)
    return sym._of_entries(graph.heads, sym._is_group), quantize.measured_outputs(graph)


def tensors(arrays: Mapping[str, Any]) -> dict[str, Tensor]:
    return {name: each._data for name, each in arrays.items()}


def _quantize_params(qsym: Symbol, params: Mapping[str, Any], th_dict: Mapping[str, Range] | None = None) -> Arrays:
    """Return the arguments of the int8 symbol. Weights have ranges of their own, so ``th_dict`` holds none of them."""
    stored = quantize.stored_values(qsym._graph, tensors(params))
    kept = {name: params[name] for name in qsym.list_arguments() if name in params}
    return kept | {name: NDArray._wrap(value.cpu(), CPU) for name, value in stored.items()}


def _calibrate_quantized_sym(qsym: Symbol, th_dict: Mapping[str, Range] | None) -> Symbol:
    """Give the symbol the ranges that were measured, by the names of the float symbol's outputs."""
    graph = quantize.calibrated(qsym._graph, th_dict or {})
    for node in quantize.quantizers(graph):
        if node.values.out_type == "uint8" and (node.values.min_calib_range or 0) < 0:
            name = node.attrs[quantize.MEASURED_AT]
            warnings.warn(f"uint8 turns the negative values of {name} to 0. Use quantized_dtype='auto'.", stacklevel=2)
    return qsym._of_entries(graph.heads, qsym._is_group)


def batches(data: Any, names: Sequence[str], limit: int | None, labels: Collection[str] = ()) -> Iterator[Batch]:
    """Read a DataIter, or anything that yields arrays or tuples of them, until ``limit`` samples have been seen.

    Of a DataIter's labels, those that ``labels`` names are read too.
    """
    require(isinstance(data, Iterable), f"calib_data must be a DataIter or a DataLoader, but it is {data!r}.")
    if isinstance(data, DataIter):
        data.reset()
    seen = 0
    for item in [data] if hasattr(data, "shape") else data:
        parts = item.data if isinstance(item, DataBatch) else item if isinstance(item, list | tuple) else [item]
        require(len(parts) >= len(names), f"A batch has {len(parts)} arrays, but the model takes {list(names)}.")
        batch = {name: (x if hasattr(x, "_data") else ndarray.array(x))._data.cpu() for name, x in zip(names, parts)}
        given = zip(getattr(data, "provide_label", None) or (), getattr(item, "label", None) or ())
        yield batch | {desc[0]: label._data.cpu() for desc, label in given if desc[0] in labels}
        seen += len(batch[names[0]])
        if limit is not None and seen >= limit:
            return
    require(seen, "calib_data has no batches.")


def collect(model: Model, data: Iterable[Batch], collector: Any, wanted: Collection[str], total: int | None) -> None:
    def see(entry: Entry, value: Tensor) -> None:
        if entry.name in wanted:
            collector.collect(entry.name.encode(), NDArray._wrap(value, CPU))

    with progress("Calibrating", total, "samples") as bar:
        for batch in data:
            calibration.observe(model, batch, see)
            bar.update(len(next(iter(batch.values()))))


@entry_point
def quantize_graph(
    sym: Symbol,
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
    ctx: Context = CPU,
    excluded_sym_names: Names = None,
    excluded_op_names: Names = None,
    calib_mode: str = "entropy",
    quantized_dtype: str = "int8",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    LayerOutputCollector: Any = None,
    logger: Log | None = None,
) -> tuple[Symbol, Arrays, Any, Any]:
    """Return an int8 symbol without ranges, its parameters, and a collector for ``calib_graph``.

    Show the collector the float model's outputs, as with ``executor.set_monitor_callback(collector.collect, True)``.
    With ``calib_mode="customize"`` it is ``LayerOutputCollector``, which has ``collect`` and ``min_max_dict``.
    """
    one_of("calib_mode", calib_mode or "none", ("none", "naive", "entropy", "customize"))
    calibrated = calib_mode not in (None, "none")
    require(
        (calib_mode == "customize") == (LayerOutputCollector is not None),
        "A LayerOutputCollector goes with calib_mode='customize'.",
    )
    floats = [name for name, each in arg_params.items() if each._data.dtype is torch.float32]
    settings = quantized_dtype, quantize_mode, quantize_granularity, calibrated
    qsym, measured = _quantize_symbol(sym, ctx, excluded_sym_names, excluded_op_names, floats, *settings)
    if logger is not None:
        logger.info("Quantizing %d layers", sum(INT8 in node.attrs for node in qsym._graph.operators))
    collector = LayerOutputCollector
    if calib_mode == "entropy":
        collector = _LayerHistogramCollector(include_layer=measured, logger=logger)
    elif calib_mode == "naive":
        collector = _LayerOutputMinMaxCollector(quantized_dtype, measured, logger)
    return qsym, _quantize_params(qsym, arg_params), aux_params, collector


@entry_point
def calib_graph(
    qsym: Symbol,
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
    collector: Any,
    calib_mode: str = "entropy",
    quantized_dtype: str = "int8",
    logger: Log = logging,
) -> tuple[Symbol, Arrays, Any]:
    """Give the symbol of ``quantize_graph`` the ranges that its collector saw. ``arg_params`` are the float ones."""
    one_of("calib_mode", calib_mode, ("naive", "entropy", "customize"))
    graph: Graph = qsym._graph
    ranges = dict(collector.min_max_dict)
    if calib_mode == "entropy":
        clipped = collector.hist_dict.keys() - quantize.last_outputs(graph)
        histograms = {name: each for name, each in collector.hist_dict.items() if name in clipped}
        ranges |= _get_optimal_thresholds(histograms, quantized_dtype, logger=None if logger is logging else logger)
    if missing := [name for name in quantize.measured_outputs(graph) if name not in ranges]:
        warnings.warn(f"The collector has no range for {', '.join(missing[:5])}, which is slower.", stacklevel=3)
    qsym = _calibrate_quantized_sym(qsym, ranges)
    return qsym, _quantize_params(qsym, arg_params), aux_params


def quantized(
    sym: Symbol, args: Arrays, aux: Arrays, names: Sequence[str], data: Any, limit: int | None, **settings: Any
) -> tuple[Symbol, Arrays, Any]:
    """Quantize and calibrate. ``settings`` are those of ``quantize_graph``."""
    qsym, qargs, _, collector = quantize_graph(sym, args, aux, **settings)
    if collector is None:
        return qsym, qargs, aux
    mode = settings["calib_mode"]
    require(data is not None, f"calib_mode={mode!r} needs calib_data. To do without, use calib_mode='none'.")
    model, wanted = Model(sym._graph, tensors(args | aux)), set(quantize.measured_outputs(qsym._graph))
    collect(model, batches(data, names, limit, [node.name for node in model.inputs]), collector, wanted, limit)
    return calib_graph(qsym, args, aux, collector, mode, settings["quantized_dtype"], settings["logger"])


@entry_point
def quantize_model(
    sym: Symbol,
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
    data_names: Sequence[str] = ("data",),
    label_names: Names = ("softmax_label",),
    ctx: Context = CPU,
    excluded_sym_names: Names = None,
    excluded_op_names: Names = None,
    calib_mode: str = "entropy",
    calib_data: Iterable[Any] | None = None,
    num_calib_examples: int | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
    logger: Log | None = None,
) -> tuple[Symbol, Arrays, Any]:
    """Return an int8 symbol, its arguments and its auxiliary states.

    ``calib_mode`` sets the range of each layer's data: ``"naive"`` to the extremes over ``calib_data``, ``"entropy"``
    to what loses the least information there, and ``"none"`` to the extremes of each batch as it comes, which is
    slower. ``quantized_dtype`` is for data that enters int8 from float; ``"auto"`` is uint8 where it is never negative.
    A sum or a concatenation is int8 if all its inputs are, or with ``quantize_mode="full"`` if any is.
    ``"channel-wise"`` gives each output of a dense layer its own scale, as a convolution's always has.
    """
    sym = load(sym) if isinstance(sym, str) else sym
    names = [data_names] if isinstance(data_names, str) else list(data_names)
    if described := [each[0] for each in getattr(calib_data, "provide_data", None) or ()]:
        names = described if set(described) == set(names) else names
    inputs = {*names, *(label_names or ())}
    return quantized(
        sym,
        {name: each for name, each in arg_params.items() if name not in inputs},
        dict(aux_params),
        names,
        calib_data,
        num_calib_examples,
        ctx=ctx,
        excluded_sym_names=excluded_sym_names,
        excluded_op_names=excluded_op_names,
        calib_mode=calib_mode,
        quantized_dtype=quantized_dtype,
        quantize_mode=quantize_mode,
        quantize_granularity=quantize_granularity,
        logger=logger,
    )


quantize_model_mkldnn = quantize_model  # every int8 graph is fused when it is bound
