"""Record what the scenarios give on the real MXNet 1.9.1, run eagerly: ``python record.py MODULE [PART-OF-NAME]``."""

import contextlib
import importlib
import json
import os
import sys
import tempfile
from pathlib import Path

# With MKL-DNN, MXNet gives max pooling a wrong gradient in predict mode. Without it, its recurrent layers fail.
os.environ["MXNET_MKLDNN_ENABLED"] = "0" if sys.argv[1] == "vision" else "1"

import harness

import mxnet as mx


def record(module, only=""):
    assert not hasattr(mx, "debug"), "this must be the real MXNet"
    importlib.import_module(module)
    path = Path(__file__).resolve().with_name("recorded") / f"{module}.json"
    recorded = json.loads(path.read_text()) if only else {}
    for name in harness.SCENARIOS:
        if only in name:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                recorded[name] = {key: harness.summary(each) for key, each in harness.run(name, False).items()}
    lines = (f"{json.dumps(name)}: {json.dumps(recorded[name])}" for name in harness.SCENARIOS if name in recorded)
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(*sys.argv[1:])
