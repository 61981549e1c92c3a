"""``to_torch()`` works with the rest of torch."""

import copy
import pickle

import pytest
import torch

import mxnet as mx
from export.helpers import DATA, S, checkpoint
from mxnet.gluon import nn


@pytest.fixture
def module():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.Activation("relu"), nn.GlobalAvgPool2D(), nn.Dense(3))
    net.initialize()
    net.hybridize()
    net(mx.nd.ones((2, 3, 8, 8)))
    return net.to_torch()


def test_the_torch_module_trains_under_autocast(module):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        scores = module.train()(torch.rand(2, 3, 8, 8))
    scores.float().square().sum().backward()
    assert all(each.grad.dtype == torch.float32 for each in module.parameters())


def test_the_torch_module_trains_with_activation_checkpointing(module):
    from torch.utils.checkpoint import checkpoint as recomputed

    images = torch.rand(2, 3, 8, 8, requires_grad=True)
    (want,) = torch.autograd.grad(module(images).square().sum(), images)
    recomputed(module, images, use_reentrant=False).square().sum().backward()
    torch.testing.assert_close(images.grad, want)


def test_the_torch_module_exports_with_a_dynamic_batch(module):
    example, images = torch.rand(2, 3, 8, 8), torch.rand(5, 3, 8, 8)
    sizes = torch.export.ShapesCollection()
    sizes[example] = {0: torch.export.Dim("batch")}
    program = torch.export.export(module, (example,), dynamic_shapes=sizes)
    torch.testing.assert_close(program.module()(images), module(images))


def test_a_torch_loss_on_a_softmax_head_is_not_ignored_in_silence(recwarn):
    """The head's own gradient replaces that of the loss, so the step would go towards the placeholder label."""
    label = S.var("label")
    net = mx.gluon.SymbolBlock(S.SoftmaxOutput(S.FullyConnected(DATA, num_hidden=3), label), [DATA, label])
    net.initialize()
    net(mx.nd.ones((1, 2)), mx.nd.zeros(1))
    recwarn.clear()
    module = net.to_torch().train()
    (-module(torch.ones(1, 2), torch.zeros(1))[0, 2].log()).backward()
    bias = next(value for name, value in module.named_parameters() if name.endswith("bias"))
    assert bias.grad.argmin() == 2 or any("SoftmaxOutput" in str(each.message) for each in recwarn)


def test_under_autocast_it_computes_in_the_narrow_type_and_keeps_its_statistics(module):
    images, twin = torch.rand(2, 3, 8, 8), copy.deepcopy(module).train()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        scores = module.train()(images)
    wanted = twin(images)
    for each in (scores, wanted):
        each.sum().backward()
    assert scores.dtype == torch.bfloat16
    torch.testing.assert_close([scores.float(), *module.buffers()], [wanted, *twin.buffers()], atol=2e-3, rtol=0.02)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "error::torch.jit.TracerWarning")
def test_it_is_traced_for_any_batch_size(module):
    images = torch.rand(5, 3, 9, 9)
    torch.testing.assert_close(torch.jit.trace(module, torch.rand(2, 3, 8, 8))(images), module(images))
    torch.testing.assert_close(torch.compile(module, backend="eager", fullgraph=True)(images), module(images))


def test_a_head_without_its_label_passes_on_the_gradient_of_a_torch_loss(tmp_path):
    prefix, _ = checkpoint(tmp_path, S.SoftmaxOutput(S.FullyConnected(DATA, num_hidden=3, name="fc")), data=(1, 2))
    net = mx.gluon.SymbolBlock(mx.sym.load(f"{prefix}-symbol.json"), DATA)
    net.collect_params().load(f"{prefix}-0000.params", allow_missing=True, cast_dtype=True)
    module = net.to_torch().train()
    (-module(torch.ones(1, 2))[0, 2].log()).backward()
    assert module.fc_bias.grad.argmin() == 2


def test_a_module_that_release_0_1_pickled_opens(module):
    content = pickle.dumps(module, 0).replace(b"reglue.export.module", b"reglue.compile.to_torch")
    again, images = pickle.loads(content.replace(b"V_example", b"V_unknown")), torch.rand(2, 3, 8, 8)
    torch.testing.assert_close(again(images), module(images))
