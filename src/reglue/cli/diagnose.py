"""``reglue diagnose``: the installation, for a bug report. It must work when nothing else does."""

import importlib
import os
import platform
import shutil
import subprocess
import sys
from argparse import Namespace
from importlib import metadata
from typing import Any

import reglue
from reglue.cli.output import Outcome, one_line
from reglue.core import settings
from reglue.core.installation import compiler_names, conflict

_PACKAGES = ("numpy", "torch", "onnx", "onnxruntime", "openvino", "scipy")
_FEATURES = ("avx2", "avx512_f", "avx512_vnni", "avx_vnni", "amx_int8", "avx512_bf16", "neon", "dot", "i8mm", "sve")
# A message may have many lines, of which the first says what is wrong. A traceback would end with the last.
_TRY_IMPORT = """
import sys
sys.path[:] = sys.argv[1:]
try:
    import mxnet
except Exception as error:
    sys.exit(f"{type(error).__name__}: {error}".splitlines()[0])
"""


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _import_failure() -> str | None:
    """In a process of its own, since the old wheel's library may crash it."""
    command = [sys.executable, "-c", _TRY_IMPORT, *sys.path]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    return (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1] if done.returncode else None


def _machine() -> dict[str, Any]:
    torch = importlib.import_module("torch")
    store = importlib.import_module("reglue.tune.store")
    features = torch.cpu.get_capabilities()
    return {
        "cpu": features.get("cpu_name") or platform.processor(),
        "cpu features": [name for name in _FEATURES if features.get(name)],
        "threads": f"{torch.get_num_threads()} of {os.cpu_count()}",
        "gpus": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
        "int8 weight bits": importlib.import_module("reglue.backends.cpu").weight_bits(),
        "tuning folder": str(store.folder()),
        "tuned": [f"{key}: {choice.variant}" for key, choice in store.kept()],
    }


def main(arguments: Namespace) -> Outcome:
    versions = {package: _version(package) for package in _PACKAGES}
    fields: dict[str, Any] = {
        "reglue": reglue.__version__,
        "python": f"{platform.python_version()} ({platform.python_implementation()})",
        "system": platform.platform(),
        **versions,
        "opencv": next(
            filter(None, map(_version, ("opencv-python-headless", "opencv-python", "opencv-contrib-python"))), None
        ),
    }
    try:
        fields |= _machine()
    except Exception as error:
        fields["machine"] = f"unknown: {one_line(error)}"
    compiler = any(map(shutil.which, compiler_names()))
    usable: dict[str, Any] = {
        "aten": versions["torch"],
        **{name: versions[name] for name in ("onnxruntime", "openvino")},
        "inductor": compiler,
    }
    usable["cuda_graphs"] = fields.get("gpus")
    fields["backends"] = [name for name, present in usable.items() if present]
    fields["MKLDNN means"] = "openvino" if versions["openvino"] else "onnxruntime"
    fields["environment"] = [f"{key}={value}" for key, value in settings.in_force().items()]
    failure, old = _import_failure(), conflict()
    fields |= {"import mxnet": f"fails: {failure}" if failure else "works", "conflict": old}
    lines = [f"{key:<17} {(', '.join(x) if isinstance(x, list) else x) or 'none'}" for key, x in fields.items()]
    problem = "another mxnet is installed." if old else "import mxnet fails." if failure else None
    return Outcome(fields, "\n".join(lines), problem)
