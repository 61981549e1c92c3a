"""Batch normalization."""

import warnings
from typing import Any

import torch
from torch import Tensor

from reglue.core.modes import state
from reglue.core.storage import writable
from reglue.ops.attributes import Shape
from reglue.ops.batch_statistics import normalize
from reglue.ops.call import as_list
from reglue.ops.gradients import with_zero_gradients
from reglue.ops.registry import Run, op
from reglue.ops.rules import Attrs, DTypes, Shapes, axis_in

_PER_CHANNEL = ("gamma", "beta", "moving_mean", "moving_var")


def _shapes(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    shapes.same("data")
    data = shapes.ranked("data")
    channels = (data[axis_in(getattr(attrs, "axis", 1), len(data))],)
    for name in _PER_CHANNEL:
        shapes.unify(name, channels)
    return [data, channels, channels][: len(shapes.outputs)]


def _dtypes(types: DTypes, attrs: Attrs) -> list[torch.dtype]:
    types.same("data")
    data = types.known("data")
    statistics = torch.promote_types(data, torch.float32)
    for name in _PER_CHANNEL:
        types.unify(name, statistics)
    return [data, statistics, statistics][: len(types.outputs)]


# The facts that every variant of the operator shares.
BATCH_NORM: dict[str, Any] = {
    "shape": _shapes,
    "dtype": _dtypes,
    "outputs": lambda attrs: 3 if attrs.output_mean_var else 1,
    "output_names": ("output", "mean", "var"),
    "mutates": ("moving_mean", "moving_var"),
    "initializers": {"moving_mean": '["zero", {}]', "moving_var": '["one", {}]'},
}


@op(
    "BatchNorm",
    aliases=["_npx_batch_norm"],
    saves=["inputs"],
    fresh=lambda attrs: attrs.axis == 1 and not attrs.output_mean_var,
    **BATCH_NORM,
)
def batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    *,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    axis: int = 1,
    cudnn_off: bool = False,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
    run: Run,
) -> Tensor | list[Tensor]:
    """Normalize each channel along ``axis``, then scale by ``gamma`` and shift by ``beta``.

    The result is ``(data - mean) / sqrt(variance + eps) * gamma + beta``, in the shape of ``data``. Training uses the
    batch's mean and biased variance, and prediction uses the moving ones. Training also updates those in place: during
    backward on a CPU, and during forward on a GPU.

    Args:
        data: The input.
        gamma: The scale. This and the next three have the shape (channels,).
        beta: The shift.
        moving_mean: The running mean. In a graph it is an auxiliary state.
        moving_var: The running variance, which is one too.
        eps: Added to the variance.
        momentum: The share of a moving statistic that an update keeps.
        fix_gamma: Scale by 1 instead of ``gamma``, whose gradient is then 0. Note that this is the default.
        use_global_stats: Use the moving statistics in training too, and leave them as they are.
        output_mean_var: Also return the mean and the inverse standard deviation that were used.
        axis: The axis of the channels.
        cudnn_off: Do not use cuDNN with the moving statistics.
        min_calib_range: The lowest output that calibration found. Only the quantized form reads it.
        max_calib_range: The highest one.

    Example:
        >>> x, ones, zeros = nd.array([[1], [3]]), nd.ones(1), nd.zeros(1)
        >>> with autograd.train_mode():
        ...     y = nd.BatchNorm(x, ones, zeros, zeros.copy(), ones.copy())
        >>> y.asnumpy().round(2).tolist()
        [[-1.0], [1.0]]
        >>> sym.BatchNorm(sym.var("x"), name="bn").list_auxiliary_states()
        ['bn_moving_mean', 'bn_moving_var']
    """
    shape = data.shape
    if data.dim() == 1:
        data = data.unsqueeze(0)
    elif axis != 1:
        data = data.movedim(axis, 1)
    scale = with_zero_gradients(torch.ones_like(gamma), [gamma]) if fix_gamma else gamma
    if run.training and not use_global_stats:
        output, mean, inverse_std = normalize(data, scale, beta, eps)
        _update_statistics(output, moving_mean, moving_var, mean, inverse_std, momentum, eps)
    else:
        output = torch.batch_norm(data, scale, beta, moving_mean, moving_var, False, 0.0, eps, not cudnn_off)
        if output_mean_var:
            mean, inverse_std = moving_mean, (moving_var + eps).rsqrt()
    if len(shape) == 1:
        output = output.reshape(shape)
    elif axis != 1:
        output = output.movedim(1, axis)
    return [output, mean, inverse_std] if output_mean_var else output


@op("_contrib_BatchNormWithReLU", **BATCH_NORM)
def batch_norm_with_relu(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    *,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    axis: int = 1,
    cudnn_off: bool = False,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
    run: Run,
) -> Tensor | list[Tensor]:
    """Apply ``BatchNorm``, and then a ReLU."""
    settings = {"eps": eps, "momentum": momentum, "fix_gamma": fix_gamma, "use_global_stats": use_global_stats}
    output, *moments = as_list(
        batch_norm(
            data,
            gamma,
            beta,
            moving_mean,
            moving_var,
            **settings,
            output_mean_var=output_mean_var,
            axis=axis,
            cudnn_off=cudnn_off,
            run=run,
        )
    )
    return [output.relu(), *moments] if moments else output.relu()


@op("BatchNorm_v1", **BATCH_NORM)
def batch_norm_v1(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    *,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    run: Run,
) -> Tensor | list[Tensor]:
    """The first version of ``BatchNorm``. Its axis is 1, and its third output is the variance."""
    settings = {"eps": eps, "momentum": momentum, "fix_gamma": fix_gamma, "use_global_stats": use_global_stats}
    output, *moments = as_list(
        batch_norm(data, gamma, beta, moving_mean, moving_var, **settings, output_mean_var=output_mean_var, run=run)
    )
    return [output, moments[0], moments[1].pow(-2) - eps] if moments else output


@op("_contrib_SyncBatchNorm", **BATCH_NORM)
def sync_batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    *,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    ndev: int = 1,
    key: str = "",
    run: Run,
) -> Any:
    """Apply ``BatchNorm_v1``. MXNet pooled the statistics of ``ndev`` devices; here each uses its own, with a warning.

    Calls run one after another, so the first device's result is due before the next one's data is known.
    """
    if ndev > 1 and run.training and not use_global_stats and not state.dry:
        warnings.warn(f"SyncBatchNorm normalizes each of its {ndev} devices by that device's own batch.", stacklevel=1)
    settings = {"eps": eps, "momentum": momentum, "fix_gamma": fix_gamma, "use_global_stats": use_global_stats}
    return batch_norm_v1(
        data, gamma, beta, moving_mean, moving_var, **settings, output_mean_var=output_mean_var, run=run
    )


def _update_statistics(
    output: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    mean: Tensor,
    inverse_std: Tensor,
    momentum: float,
    eps: float,
) -> None:
    """MXNet did this in forward on a GPU and in backward on a CPU, and trained models depend on which."""

    def update(*_: Any) -> None:
        writable(moving_mean).lerp_(mean, 1 - momentum)
        writable(moving_var).lerp_(inverse_std.pow(-2).sub_(eps).clamp_min_(0), 1 - momentum)

    if output.is_cuda:
        if not state.dry:
            update()
    elif output.grad_fn is not None:
        output.grad_fn.register_prehook(update)
