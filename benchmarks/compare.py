"""Time reglue beside MXNet 1.9.1, PyTorch and ONNX Runtime, alternating in one run, after checking that they agree."""

import argparse
import importlib
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

import common
import numpy as np
import report

HERE = Path(__file__).resolve().parent
TRAINING = ("factorization", "mlp", "gru", "poisson", "resnet18")
UNTUNED = ("lstm", "attention", "lenet")
NETWORKS = ("resnet50_v1", "mobilenetv2_1.0")
# How each program calls its model, the model, and the shapes of its inputs.
WRITTEN = {
    "predicting": [
        ("module", "resnet50", [(1, 3, 224, 224)]),
        ("module", "small mobilenet", [(1, 3, 112, 112)]),
        ("module", "pyramid", [(1, 3, int(240 * 0.7**i), int(320 * 0.7**i)) for i in range(7)]),
        ("imported", "squeezenet", [(1, 3, 224, 224)]),
        ("hybridized", "mobilenetv2", [(8, 3, 224, 224)]),
        ("hybridized", "encoder", [(1, 128, 768)]),
        ("hybridized", "lstm", [(35, 8)]),
        ("eager", "resnet18", [(1, 3, 224, 224)]),
    ],
    "training": [
        ("module", "mlp", [(128, 784)]),
        ("module", "cifar resnet18", [(16, 3, 32, 32)]),
        ("eager", "mlp", [(128, 784)]),
        ("hybridized", "resnet50", [(4, 3, 224, 224)]),
        ("hybridized", "mobilenetv2", [(8, 3, 128, 128)]),
        ("hybridized", "encoder", [(4, 128, 768)]),
        ("hybridized", "lstm", [(35, 32)]),
        ("hybridized", "gru", [(35, 32)]),
    ],
}

RUNTIMES = {"onnxruntime": "ONNX Runtime", **({"openvino": "OpenVINO"} if find_spec("openvino") else {})}


def write_pictures(folder):
    """Write JPEGs of the usual size and texture, and return the path of their file."""
    import cv2

    import mxnet as mx

    stream, path = np.random.RandomState(0), Path(folder, "pictures.rec")
    file = mx.recordio.MXIndexedRecordIO(path.with_suffix(".idx"), path, "w")
    for key in range(common.PICTURES):
        smooth = cv2.resize(stream.randint(256, size=(12, 16, 3)).astype("float32"), (500, 375))
        picture = np.clip(smooth + 8 * stream.standard_normal(smooth.shape), 0, 255).astype("uint8")
        file.write_idx(key, mx.recordio.pack_img(mx.recordio.IRHeader(0, key, key, 0), picture, quality=90))
    file.close()
    return str(path)


def works(scale, folder, only):
    """Yield each piece of work, with the worker's arguments for each contender and the error that it is allowed."""
    for job, how, model, shapes in ((job, *each) for job, programs in WRITTEN.items() for each in programs):
        if re.search(only, work := f"written {job} {how} {model}"):
            contenders = {who: ["written", job, how, model, shapes] for who in ("reglue", "MXNet")}
            source = importlib.import_module("written").write_for_torch(model, shapes, folder)
            yield (
                work,
                contenders | {"PyTorch": ["on_torch", "written", source, model, shapes, job == "training"]},
                1e-2,
            )
    for name in (*TRAINING, *UNTUNED):
        modes = {"reglue": "hybridized", "MXNet": "hybridized", "reglue eager": "eager"}
        contenders = {who: ["on_gluon", "training", name, mode, scale] for who, mode in modes.items()}
        contenders["PyTorch"] = ["on_torch", "training", name, "eager", scale]
        if name in TRAINING:  # compiling takes most of the run
            contenders["reglue inductor"] = ["on_gluon", "training", name, "inductor", scale]
            contenders["torch.compile"] = ["on_torch", "training", name, "compile", scale]
        yield f"train {name}", contenders, 2e-3
    for name in ("chain", "add"):
        modules = {"reglue": "on_gluon", "MXNet": "on_gluon", "PyTorch": "on_torch"}
        yield f"eager {name}", {who: [module, name, "eager"] for who, module in modules.items()}, 1e-4
    for name, precision, count in itertools.product(NETWORKS, ("fp32", "int8"), (1, 16)):
        # MXNet's quantized graphs are fused already.
        modes = {"reglue": "MKLDNN", "MXNet": "MKLDNN" if precision == "fp32" else "hybridized"}
        modes |= {"reglue onnxruntime": "onnxruntime"} if "openvino" in RUNTIMES else {}
        modes |= {"reglue hybridized": "hybridized", "reglue eager": "eager"} if precision == "fp32" else {}
        arguments = ["inference", name, count, precision]
        contenders = {who: ["on_gluon", *arguments, mode] for who, mode in modes.items()}
        contenders |= {who: ["on_runtime", *arguments, runtime] for runtime, who in RUNTIMES.items()}
        # Without VNNI, MXNet's int8 kernels saturate, so only a gross error can be told from theirs.
        yield f"infer {name} x{count} {precision}", contenders, 1e-3 if precision == "fp32" else 0.5
    path = write_pictures(folder)
    for kind in ("ImageRecordIter", "DataLoader"):
        yield f"load {kind}", {who: ["on_gluon", "loading", kind, path] for who in ("reglue", "MXNet")}, 2e-2


class Worker:
    def __init__(self, python, arguments, threads):
        environment = os.environ | {"OMP_NUM_THREADS": str(threads), "ORT_DISABLE_TELEMETRY": "1"}
        if python != sys.executable:
            environment.pop("PYTHONPATH", None)
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        command = [python, str(HERE / "worker.py"), json.dumps(arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process = subprocess.Popen(command, env=environment, text=True, **pipes)
        self.rounds, self.peak = [], 0

    def hear(self):
        for line in self._process.stdout:
            if line.startswith("@"):
                return json.loads(line[1:])
        self._log.seek(0)
        raise SystemExit(f"{self._process.args} failed:\n{self._log.read()[-3000:]}")

    def time_round(self, seconds):
        print(seconds, file=self._process.stdin, flush=True)
        reply = self.hear()
        self.rounds.append(statistics.median(reply["times"]))
        self.peak = reply["peak"]

    def close(self):
        self._process.stdin.close()  # it then ends, and takes its loader's workers with it
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        self._process.kill()
        self._process.wait()
        self._log.close()


def measure(work, contenders, tolerance, args):
    with ExitStack() as stack:
        workers, starts = {}, {}
        for who, arguments in contenders.items():
            workers[who] = Worker(args.mxnet if who == "MXNet" else sys.executable, arguments, args.threads)
            stack.callback(workers[who].close)
            starts[who] = workers[who].hear()
        want = np.array(next(iter(starts.values()))["result"])
        for who, start in starts.items():
            error = start["error"] = np.abs(np.array(start["result"]) - want).max() / np.abs(want).max()
            if not error <= tolerance:
                raise SystemExit(f"{work}: the result of {who} is off by {error:.2g} of its scale")
        for _ in range(args.rounds):
            for worker in workers.values():
                worker.time_round(args.seconds)
        return {
            who: {
                "rounds": each.rounds,
                "peak": each.peak,
                "first": starts[who]["first"],
                "error": starts[who]["error"],
            }
            for who, each in workers.items()
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mxnet", required=True, help="a Python that has the real MXNet 1.9.1")
    parser.add_argument("--only", default="", help="a regular expression for the work to run")
    parser.add_argument("--who", default="", help="a regular expression for the contenders to run")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the batch size of the training steps")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.4, help="per round and contender")
    parser.add_argument(
        "--out", type=Path, default=Path("build/benchmarks"), help="for the table, the data and the chart"
    )
    args = parser.parse_args()
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for work, contenders, tolerance in works(args.scale, folder, args.only):
            if re.search(args.only, work):
                chosen = {who: each for who, each in contenders.items() if re.search(args.who, who)}
                results[work] = measure(work, chosen, tolerance, args)
                print(report.line(work, results[work]), flush=True)
                report.write(results, args.out)  # a run that is cut short keeps what it has measured
    if not results:
        parser.error(f"no work matches {args.only!r}")
    print(*report.means(results), sep="\n")
    print(f"\nThe table and the chart are in {args.out}.")


if __name__ == "__main__":
    main()
