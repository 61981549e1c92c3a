"""The inference benchmarks as ONNX files, given straight to a runtime."""

import subprocess
import sys
import tempfile
from pathlib import Path

import common


def export(name, count, precision, folder):
    import on_gluon

    import mxnet as mx

    x = mx.nd.array(common.images(int(count)))
    net = on_gluon.pretrained(name, x)
    net = on_gluon.quantized(net) if precision == "int8" else net
    net(x)
    mx.onnx.export_model(*net.export(Path(folder, "model")), [x.shape], onnx_file_path=Path(folder, "model.onnx"))


def onnxruntime(path, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would disturb the next contender
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x})[0]


def openvino(path, threads):
    sys.modules.update({"openvino.tools.ovc": None, "openvino_telemetry": None})  # which would report to a server
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "ENABLE_HYPER_THREADING": True}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda x: request.infer([x], share_inputs=True)[0]


def inference(name, count, precision, runtime):
    with tempfile.TemporaryDirectory() as folder:
        # In another process, so that torch adds nothing to the memory of this one.
        subprocess.run([sys.executable, __file__, name, str(count), precision, folder], check=True)
        run = globals()[runtime](str(Path(folder, "model.onnx")), common.threads())
    x = common.images(count)
    return lambda: run(x)


if __name__ == "__main__":
    export(*sys.argv[1:])
