"""The old wheel and ours own the same folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import mxnet
import reglue
from reglue.core import installation


def install_old_wheel(site):
    """What matters of it: its native library, its record, and code that imports ``libinfo`` first."""
    (site / "mxnet").mkdir(exist_ok=True)
    (site / "mxnet/libmxnet.so").touch()
    (site / "mxnet/libinfo.py").touch()
    (site / "mxnet/__init__.py").write_text("from . import libinfo\n")
    (record := site / "mxnet_cu112-1.9.1.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: mxnet-cu112\nVersion: 1.9.1\n")
    (record / "RECORD").write_text("mxnet/libmxnet.so,,\n")


def test_clean_installation_has_no_conflict():
    assert installation.conflict() is None


def test_import_explains_being_overwritten(tmp_path):
    shutil.copytree(Path(mxnet.__file__).parent / "libinfo", tmp_path / "mxnet/libinfo")
    install_old_wheel(tmp_path)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(Path(reglue.__file__).parents[1])])}
    run = subprocess.run([sys.executable, "-c", "import mxnet"], env=environment, capture_output=True, text=True)
    assert run.returncode == 1
    assert "pip uninstall --yes mxnet-cu112" in run.stderr
    assert "pip install --force-reinstall" in run.stderr
