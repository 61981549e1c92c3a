"""reglue needs nothing that macOS or Windows lacks. This takes those things away; it does not run either system."""

from processes import last_line

WITHOUT_LINUX = """
import os, platform, signal, socket, sys, sysconfig
sysconfig.get_config_vars()  # it finds them by the name of the platform
# These have their own builds for each system.
import cv2, numpy as np, onnx, onnxruntime, scipy.sparse, torch.distributed.elastic.multiprocessing, tqdm

for name in '''fork register_at_fork pread memfd_create chown fchmod getuid sysconf sched_getaffinity killpg'''.split():
    vars(os).pop(name, None)
del signal.SIGKILL, signal.SIGALRM, signal.SIGUSR1, socket.send_fds, socket.recv_fds
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
sys.platform = "win32"
platform.libc_ver = lambda: ("", "")
platform.machine = lambda: "arm64"
torch.backends.mkldnn.is_available = torch.backends.mkl.is_available = lambda: False
"""


def test_every_module_imports_and_a_model_is_trained_saved_and_fused(tmp_path):
    program = """
    import importlib, pkgutil
    import mxnet as mx, reglue
    from mxnet import autograd, gluon, nd

    for package in (mx, reglue):
        for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)

    with mx.recordio.MXRecordIO("images.rec", "w") as records:
        for shade in range(4):
            records.write(mx.recordio.pack_img((0, shade % 2, 0, 0), np.full((8, 8, 3), shade, "uint8"), 9, ".png"))
    np.savetxt("rows.csv", np.eye(2), delimiter=",")
    assert next(mx.io.CSVIter(data_csv="rows.csv", data_shape=(2,), batch_size=2)).data[0].sum() == 2

    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(64, 3), gluon.nn.BatchNorm(), gluon.nn.Dense(64), gluon.nn.Dense(2))
    net.initialize()
    net.hybridize(static_alloc=True)
    trainer = gluon.Trainer(net.collect_params(), "adam")
    for batch in mx.io.ImageRecordIter(path_imgrec="images.rec", data_shape=(3, 8, 8), batch_size=2):
        x = batch.data[0]
        with autograd.record():
            loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(x), batch.label[0])
        loss.backward()
        trainer.step(2)
        graph, weights = net.export("net")  # the second time, over the first

    for backend in ("packed", "onnxruntime"):
        again = gluon.SymbolBlock.imports(graph, "data", weights)
        again.optimize_for(x, backend=backend)
        np.testing.assert_allclose(again(x).asnumpy(), net(x).asnumpy(), rtol=1e-4, atol=1e-5)
    print("done")
    """
    assert last_line(program, tmp_path, prelude=WITHOUT_LINUX) == "done"
