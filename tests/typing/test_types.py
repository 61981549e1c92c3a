"""mypy accepts correct programs, and catches each mistake marked ``# type: ignore[code]`` with that code.

The other files in this folder are those programs. They are checked, and never run.
"""

import subprocess
import sys
from importlib import resources
from operator import attrgetter
from pathlib import Path

import pytest

import mxnet as mx

HERE = Path(__file__).parent
NAMESPACES = [kind + part for kind in ("nd", "sym") for part in ("", ".contrib", ".linalg", ".random", ".sparse")]
NAMESPACES += ["np", "np.linalg", "np.random", "npx", "image", "io", "random"]


def public_names():
    """The functions and classes of the namespaces that are filled at run time."""
    for space in NAMESPACES:
        module = attrgetter(space)(mx)
        for name in module.__all__:
            if name[0] != "_" and getattr(getattr(module, name), "__module__", "").startswith("mxnet"):
                yield f"mx.{space}.{name}"


def test_mypy_finds_the_marked_mistakes_and_no_others(tmp_path):
    (tmp_path / "every_name.py").write_text("\n".join(["import mxnet as mx", *public_names()]))
    programs = [tmp_path / "every_name.py", *sorted(path for path in HERE.glob("*.py") if path != Path(__file__))]
    command = [sys.executable, "-m", "mypy", "--config-file", HERE / "mypy.ini", *programs]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("package", ["mxnet", "reglue"])
def test_package_declares_its_types(package):
    assert (resources.files(package) / "py.typed").is_file()
