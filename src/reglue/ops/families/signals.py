"""Fourier transforms, count sketches, and the likelihood of event sequences."""

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops import rules
from reglue.ops.attributes import Positive, Shape
from reglue.ops.families.gathering import positions
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes, size_of


@op("_contrib_fft", widen="integers")
def fft(data: Tensor, *, compute_size: int = 128) -> Tensor:
    """Return the Fourier transform along the last axis, with real and imaginary parts in turn."""
    return torch.view_as_real(torch.fft.fft(data)).flatten(-2)


@fft.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data")
    return (*data[:-1], size_of((data[-1], 2)))


@op("_contrib_ifft", widen="integers")
def ifft(data: Tensor, *, compute_size: int = 128) -> Tensor:
    """Return the real part of the inverse of ``fft``, not divided by the length."""
    result: Tensor = torch.fft.ifft(torch.complex(data[..., ::2], data[..., 1::2]), norm="forward").real
    return result


@ifft.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data")
    if data[-1] != -1 and data[-1] % 2:
        raise Invalid(f"the last axis holds pairs of a real and an imaginary part, but its size is {data[-1]}.")
    return (*data[:-1], data[-1] // 2)


@op("_contrib_count_sketch", dtype=rules.dtype_of("data", "s"), no_gradient=["h", "s"])
def count_sketch(data: Tensor, h: Tensor, s: Tensor, *, out_dim: Positive, processing_batch_size: int = 32) -> Tensor:
    """Add feature ``i``, times the sign ``s[i]``, to feature ``h[i]`` of an output with ``out_dim`` features."""
    places = positions(h.reshape(-1), out_dim, "raise", data.dim() - 1)
    return data.new_zeros(*data.shape[:-1], out_dim).index_add(-1, places, data * s.reshape(-1))


@count_sketch.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data")
    for name in ("h", "s"):
        shapes.unify(name, data[-1:] if len(shapes[name] or ()) == 1 else (1, data[-1]))
    return (*data[:-1], attrs.out_dim)


@op(
    "_contrib_hawkesll",
    outputs=2,
    output_names=["output", "out_state"],
    dtype=rules.dtype_of("lda", "alpha", "beta", "state", "lags", "max_time"),
    no_gradient=["state", "lags", "marks", "valid_length", "max_time"],
)
def hawkes_log_likelihood(
    lda: Tensor,
    alpha: Tensor,
    beta: Tensor,
    state: Tensor,
    lags: Tensor,
    marks: Tensor,
    valid_length: Tensor,
    max_time: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return the log-likelihood of each sequence under a Hawkes process for each mark, and the state at ``max_time``.

    The intensity is ``lda + alpha * beta * state``. An event adds 1 to the state, which decays at the rate ``beta``.
    """
    valid = torch.arange(lags.shape[1], device=lags.device) < valid_length[:, None]
    kinds = positions(marks.masked_fill(~valid, 0), len(beta), "raise", 1)
    events = (kinds[..., None] == torch.arange(len(beta), device=lags.device)) & valid[..., None]
    times = torch.cat([lags.masked_fill(~valid, 0).double().cumsum(1), max_time[:, None]], 1)
    decay = times[..., None] * beta
    # The state before each event, and at the end, is a sum over earlier events. As logarithms, the terms stay finite.
    earlier = torch.nn.functional.pad(decay[:, :-1].masked_fill(~events, -1e4), (0, 0, 1, 0), value=-1e4)
    states = (earlier.logcumsumexp(1) - decay).exp() + state[:, None] * (-decay).exp()
    intensities = (lda[:, None] + alpha * beta * states[:, :-1]).masked_fill(~events, 1)
    expected = lda * max_time[:, None] + alpha * (state + events.sum(1) - states[:, -1])
    return (intensities.log().sum((1, 2)) - expected.sum(1)).to(lda.dtype), states[:, -1].detach().to(lda.dtype)


@hawkes_log_likelihood.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    shapes.same("lda", "state", output=False)
    shapes.same("lags", "marks", output=False)
    batch, kinds = shapes.ranked("lda", 2)
    for names, shape in (("alpha beta", (kinds,)), ("lags marks", (batch, -1)), ("valid_length max_time", (batch,))):
        for name in names.split():
            shapes.unify(name, shape)
    return [(batch,), (batch, kinds)]
