"""Mixed precision for training, by casts around each operator, and for inference, by converting a graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch

from mxnet import symbol
from mxnet._frontend import dispatch as _dispatch
from mxnet._frontend.types import Contexts, DType
from mxnet.contrib.amp.lists import symbol_fp16 as _lists
from mxnet.contrib.amp.loss_scaler import LossScaler
from mxnet.gluon import HybridBlock, SymbolBlock, Trainer, _export
from mxnet.module import BucketingModule
from reglue.array import tape
from reglue.core import dtypes
from reglue.core.checks import one_of, require
from reglue.core.errors import MXNetTypeError, entry_point
from reglue.core.modes import state
from reglue.formats.params import bare_name
from reglue.graph.node import Entry
from reglue.ops import rules
from reglue.ops.call import Call
from reglue.ops.registry import operators
from reglue.passes.precision import Policy, insert_casts

if TYPE_CHECKING:
    from mxnet.symbol.symbol import Symbol

__all__ = [
    "convert_bucketing_module",
    "convert_hybrid_block",
    "convert_model",
    "convert_symbol",
    "init",
    "init_trainer",
    "list_conditional_fp32_ops",
    "list_fp32_ops",
    "list_loss_output_functions",
    "list_lp16_fp32_ops",
    "list_lp16_ops",
    "list_lp16_use_fp32_params",
    "list_widest_type_cast",
    "scale_loss",
    "unscale",
]

_amp_initialized = False
Names = Sequence[str] | None


def _target(target_dtype: Any) -> torch.dtype:
    dtype = dtypes.as_torch(target_dtype)
    one_of("target_dtype", dtypes.name_of(dtype), ("float16", "bfloat16"))
    return dtype


def _policy(target_dtype: Any, narrow: Names, wide: Names, conditional: Any, extend: bool) -> Policy:
    """With ``extend`` the lists add to the defaults, and otherwise they replace them."""
    require(not set(narrow or ()) & set(wide or ()), f"An operator cannot be in both {narrow} and {wide}.")

    def merged(given: Any, default: Sequence[Any], overruled: Names) -> list[Any]:
        kept = [each for each in default if each not in (overruled or ())] if extend or given is None else []
        return [*kept, *(given or ())]

    return Policy(
        _target(target_dtype),
        merged(narrow, _lists.FP16_FUNCS, wide),
        merged(wide, _lists.FP32_FUNCS, narrow),
        merged(conditional, _lists.CONDITIONAL_FP32_FUNCS, ()),
    )


def _cast_operands(policy: Policy, call: Call, operands: list[Any]) -> list[Any]:
    dtype, positions = policy.casts(call)
    chosen = [operands[position] for position in positions]
    arrays = [each._values[0].array if isinstance(each, _dispatch.Symbolic) else each for each in chosen]
    types = {None if each is None else each._data.dtype for each in arrays}
    if not chosen or (None not in types and len(types | {dtype} - {None}) == 1):
        return operands
    if dtype is None:
        attrs = {"num_outputs": len(chosen)}
        chosen = list(_dispatch.apply(chosen[0]._result_class, "amp_multicast", chosen, attrs))
    else:
        chosen = [_dispatch.apply(each._result_class, "amp_cast", [each], {"dtype": dtype}) for each in chosen]
    changed = dict(zip(positions, chosen))
    return [changed.get(position, each) for position, each in enumerate(operands)]


@entry_point
def init(
    target_dtype: DType = "float16",
    target_precision_ops: Names = None,
    conditional_fp32_ops: Sequence[tuple[str, str, Sequence[str]]] | None = None,
    fp32_ops: Names = None,
) -> None:
    """From now on, cast the inputs of every operator to the precision that suits it. Parameters stay float32.

    Call this before the model first runs. The three lists add to those of ``amp.lists``.
    """
    global _amp_initialized
    policy = _policy(target_dtype, target_precision_ops, fp32_ops, conditional_fp32_ops, extend=True)
    type(state).casting = staticmethod(lambda call, operands: _cast_operands(policy, call, operands))
    _amp_initialized = True


def _scaled(trainer: Any) -> Any:
    require(getattr(trainer, "_amp_loss_scaler", None), "Call amp.init_trainer(trainer) first.")
    return trainer


@entry_point
def init_trainer(optimizer_or_trainer: Any) -> None:
    """Make a Trainer scale its loss, and skip any step whose gradients overflow."""
    require(_amp_initialized, "Call amp.init() first.")
    trainer: Any = optimizer_or_trainer
    if not isinstance(optimizer_or_trainer, Trainer):
        raise MXNetTypeError(f"Loss scaling needs a gluon.Trainer, but was given a {type(trainer).__name__}.")
    require(not trainer._kvstore_params["update_on_kvstore"], "A step cannot be skipped with update_on_kvstore=True.")
    trainer._kvstore_params["update_on_kvstore"] = False
    trainer._amp_loss_scaler, trainer._amp_original_scale = LossScaler(), trainer._scale


@contextmanager
def scale_loss(loss: Any, optimizer_or_trainer: Any) -> Iterator[Any]:
    """Yield the loss, or list of losses, to call backward on. The next step undoes the scaling."""
    trainer = _scaled(optimizer_or_trainer)
    scale = trainer._amp_loss_scaler.loss_scale
    trainer._scale = trainer._amp_original_scale / scale
    widened = [
        each.astype("float32", copy=False) * scale for each in (loss if isinstance(loss, list | tuple) else [loss])
    ]
    for each in widened:
        # SoftmaxOutput and its like ignore head gradients, so they need the scale.
        if (tensor := tape.place_of(each)) is not None:
            tensor.register_hook(lambda gradient: setattr(state, "loss_scale", scale))
    yield widened if isinstance(loss, list | tuple) else widened[0]


@entry_point
def unscale(optimizer_or_trainer: Any) -> None:
    """Undo the scaling in the gradients now, so that they can be clipped or read before the step."""
    trainer = _scaled(optimizer_or_trainer)
    for parameter in trainer._params:
        for gradient in parameter._grad or ():
            gradient *= trainer._scale / trainer._amp_original_scale
    trainer._scale = trainer._amp_original_scale


@entry_point
def convert_symbol(
    sym: Symbol,
    target_dtype: DType = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Sequence[tuple[str, str, Sequence[str]]] | None = None,
    excluded_sym_names: Names = None,
    data_names: Names = None,
    cast_optional_params: bool = False,
) -> Any:
    """Return the graph with casts inserted. Its outputs are float32. A list that is given replaces the default one.

    With ``cast_optional_params``, a variable that is only ever used in ``target_dtype`` is declared to have that type,
    unless it is among ``data_names``.
    """
    policy = _policy(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops, extend=False)
    graph = insert_casts(sym._graph, policy, excluded_sym_names or ())
    narrowed = {}
    for node in graph.operators if cast_optional_params else ():
        if node.op == "amp_cast" and node.values.dtype is policy.dtype:
            source = node.inputs[0].node
            if source.call is None and graph.uses[Entry(source)] == 1 and source.name not in (data_names or ()):
                narrowed[source] = source.replace(__dtype__=dtypes.CODES[policy.dtype]).outputs
    return sym._of_entries(graph.substitute(narrowed).heads)


def _as_declared(sym: Any, params: Mapping[str, Any], dtype: torch.dtype) -> dict[str, Any]:
    narrowed = {v.name for v in sym._graph.variables if v.attrs.get("__dtype__") == str(dtypes.CODES[dtype])}
    return {name: array.astype(dtype) if name in narrowed else array for name, array in params.items()}


@entry_point
def convert_model(
    sym: Symbol,
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
    target_dtype: DType = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Sequence[tuple[str, str, Sequence[str]]] | None = None,
    excluded_sym_names: Names = None,
    cast_optional_params: bool = False,
) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """As ``convert_symbol``, for a checkpoint. Returns the new symbol, arguments and auxiliary states."""
    data_names = [name for name in sym.list_inputs() if name not in arg_params and name not in aux_params]
    lists = target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names
    converted = convert_symbol(sym, target_dtype, *lists, data_names, cast_optional_params)
    return converted, _as_declared(converted, arg_params, _target(target_dtype)), dict(aux_params)


@entry_point
def convert_hybrid_block(
    block: HybridBlock,
    target_dtype: DType = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Sequence[tuple[str, str, Sequence[str]]] | None = None,
    excluded_sym_names: Names = None,
    ctx: Contexts | None = None,
    cast_optional_params: bool = False,
) -> SymbolBlock:
    """As ``convert_model``, for a block that has been called. The result is on ``ctx``, or where the block is."""
    if isinstance(block, SymbolBlock):
        (inputs, outputs), arrays = block._cached_graph, {name: p._reduce() for name, p in block.params.items()}
    else:
        graph = _export.exported(block)
        inputs, outputs = graph.inputs, graph.symbol
        arrays = {bare_name(name): array for name, array in graph.arrays().items()}
    lists = target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names
    converted, arrays, _ = convert_model(outputs, arrays, {}, target_dtype, *lists, cast_optional_params)
    result = SymbolBlock(converted, [symbol.var(each.name) for each in inputs])
    result._out_format = block._out_format
    ctx = ctx or block.collect_params().list_ctx()
    result.params.load_dict(arrays, ctx, cast_dtype=True, dtype_source="saved")
    return result


@entry_point
def convert_bucketing_module(
    bucketing_mod: BucketingModule,
    target_dtype: DType = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Sequence[tuple[str, str, Sequence[str]]] | None = None,
    excluded_sym_names: Names = None,
    cast_optional_params: bool = False,
) -> Any:
    """As ``convert_model``, for every bucket. The new module has the parameters, and is still to be bound."""
    args, aux = bucketing_mod.get_params()
    settings = target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names, cast_optional_params
    converted = {
        key: convert_model(module.symbol, args, aux, *settings) for key, module in bucketing_mod._buckets.items()
    }
    key = bucketing_mod._default_bucket_key

    def sym_gen(bucket: Any) -> Any:
        sym, *names = bucketing_mod._sym_gen(bucket)
        return convert_model(sym, args, aux, *settings)[0], *names

    symbols = {bucket: each[0] for bucket, each in converted.items()}
    return BucketingModule.load_dict(symbols, sym_gen, key, *converted[key][1:], **bucketing_mod._settings)


def list_lp16_ops(target_dtype: DType) -> list[str]:
    """Return the operators that run in ``target_dtype``."""
    _target(target_dtype)
    return list(_lists.FP16_FUNCS)


def list_fp32_ops(target_dtype: DType) -> list[str]:
    """Return the operators that run in float32."""
    _target(target_dtype)
    return [name for name in _lists.FP32_FUNCS if not name.startswith("_python")]


def _unlisted(target_dtype: Any, joining: bool) -> list[str]:
    listed = {*list_lp16_ops(target_dtype), *list_fp32_ops(target_dtype)}
    others = (op for op in operators() if not op.internal and op.name not in listed)
    return [
        op.name for op in others if joining == (op.dtype is rules.same_dtype and bool(op.variadic or op.inputs[1:]))
    ]


def list_widest_type_cast(target_dtype: DType) -> list[str]:
    """Return the operators whose inputs are cast to the widest type among them."""
    return _unlisted(target_dtype, joining=True)


def list_lp16_fp32_ops(target_dtype: DType) -> list[str]:
    """Return the operators that take their inputs as they come."""
    return _unlisted(target_dtype, joining=False)


def list_conditional_fp32_ops(target_dtype: DType) -> list[Any]:
    """Return the operators that run in float32 for some values of an attribute."""
    _target(target_dtype)
    return list(_lists.CONDITIONAL_FP32_FUNCS)


def list_lp16_use_fp32_params(target_dtype: DType) -> dict[str, list[str]]:
    """Return the operators that keep some inputs in float32 beside narrow data, with those inputs."""
    _target(target_dtype)
    return {"BatchNorm": ["gamma", "beta", "moving_mean", "moving_var"]}


def list_loss_output_functions(target_dtype: DType) -> list[str]:
    """Return the operators that make their own gradient."""
    _target(target_dtype)
    return list(_lists.LOSS_OUTPUT_FUNCTIONS)
