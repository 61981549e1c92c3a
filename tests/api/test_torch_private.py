"""reglue works without any one of the private names that it takes from torch."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import reglue
from reglue.core import torch_private

PROGRAM = """
import operator, os, sys, traceback
import numpy as np
import torch

def train():
    import mxnet as mx
    from mxnet import autograd, gluon, nd
    from reglue.core import torch_private

    mx.random.seed(0)
    net, loss = gluon.nn.HybridSequential(), gluon.loss.SoftmaxCrossEntropyLoss()
    net.add(gluon.nn.Dense(256, "tanh"), gluon.nn.HybridLambda("softmax"), gluon.nn.Dense(3))
    net.initialize()
    squared = gluon.loss.L2Loss()
    squared.hybridize()
    x, y = nd.random.normal(shape=(128, 256)), nd.arange(128) % 3
    for active in (False, True):
        net.hybridize(active), loss.hybridize(active)
        for name, more in (("adam", {"epsilon": 1e-3}), ("sgd", {"momentum": 0.9}), ("nag", {"momentum": 0.9})):
            trainer = gluon.Trainer(net.collect_params(), name, {"learning_rate": 0.1, "wd": 0.01, **more})
            for _ in range(2):
                with autograd.record():
                    value = loss(net(x), y) + squared(net(x), x[:, :3])
                value.backward()
                trainer.step(128)
    net.hybridize(), loss.hybridize()
    for _ in range(4):  # a chain of links
        with autograd.record():
            value = loss(net(x), y)
        value.backward()
        trainer.step(128)
    assert abs(nd.random.gamma(2, 3, shape=4000).mean().asscalar() - 6) < 0.5
    assert nd.eye(2).tostype("csr").shape == (2, 2) and "LAPACK" in mx.runtime.Features()
    torch_private.try_all()
    return net(x).asnumpy(), torch_private.PRESENT

class Without:
    def __init__(self, owner, name):
        vars(self).update(owner=owner, name=name)

    def __getattr__(self, name):
        if name == self.name:
            raise AttributeError(name)
        return getattr(self.owner, name)

class FromTorchAlone(Without):
    def __getattr__(self, name):
        inside = sys._getframe(1).f_globals["__name__"].startswith("torch.")
        return getattr(self.owner, name) if inside else super().__getattr__(name)

def remove(path):
    if path.startswith("ops."):  # these are made on demand
        torch.ops.mkldnn = Without(torch.ops.mkldnn, path.split(".")[2])
    elif path.startswith("_C._nn."):
        torch._C._nn = FromTorchAlone(torch._C._nn, path.split(".")[2])
    elif path == "_C._set_grad_enabled":  # torch's own code needs it
        torch._C = FromTorchAlone(torch._C, path.split(".")[1])
    else:
        parent, _, name = path.rpartition(".")
        delattr(operator.attrgetter(parent)(torch) if parent else torch, name)

for path in ["", *sys.argv[1:]]:
    if os.fork() == 0:
        try:
            if not path:
                np.save("want.npy", train()[0])
            else:
                remove(path)
                got, present = train()
                assert not present[path]
                np.testing.assert_allclose(got, np.load("want.npy"), rtol=1e-3, atol=1e-5)
                print(path, flush=True)
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks, so that torch is imported only once")
def test_training_gives_the_same_result_without_each_name(tmp_path):
    torch_private.try_all()
    paths = [path for path, present in torch_private.PRESENT.items() if present]
    env = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": str(Path(reglue.__file__).parents[1])}
    run = subprocess.run([sys.executable, "-c", PROGRAM, *paths], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert len(paths) > 10 and run.stdout.split() == paths, run.stderr


def test_no_other_module_names_anything_private_of_torch():
    private = re.compile(r"\btorch(\.\w+)*\._[a-zA-Z]|from torch[\w.]* import _|\btorch\.ops\.(?!aten)")
    sources = Path(reglue.__file__).parents[1].glob("*/**/*.py")
    assert [each.name for each in sources if private.search(each.read_text(encoding="utf-8"))] == ["torch_private.py"]
