"""Convolution as matrix products, against the direct method in float64."""

import pytest
import torch

from reglue.ops import unfolding
from reglue.ops.windows import Window

WINDOWS = [
    Window.of((1, 1)),
    Window.of((1, 1), (2, 3)),
    Window.of((3, 3), pad=(1, 1)),
    Window.of((3, 2), (2, 1)),
    Window.of((2, 5), (3, 2), pad=(1, 2)),
]


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("data", "filters"), [((3, 4, 7, 8), 2), ((2, 3, 4, 5), 40), ((1, 1, 3, 3), 1)])
@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("order", [1, 2])
def test_values_and_gradients(window, data, filters, layout, order):
    stream = torch.Generator().manual_seed(0)
    operands = [
        torch.randn(shape, generator=stream) for shape in (data, (filters, data[1], *window.kernel), (filters,))
    ]
    operands[0] = operands[0].contiguous(memory_format=layout)

    def run(function, dtype):
        inputs = [each.to(dtype).requires_grad_() for each in operands]
        output = function(*inputs).mul_(0.5)
        gradients = torch.autograd.grad(output.sin().sum(), inputs, create_graph=order == 2)
        return output, *(gradients if order == 1 else torch.autograd.grad(gradients[0].square().sum(), inputs))

    want = run(lambda *inputs: torch.conv2d(*inputs, window.stride, window.pad), torch.float64)
    got = run(lambda *inputs: unfolding.convolve(*inputs, window=window), torch.float32)
    for ours, theirs in zip(got, want, strict=True):
        torch.testing.assert_close(ours.double(), theirs, rtol=0, atol=3e-5 * float(theirs.detach().abs().max()))
