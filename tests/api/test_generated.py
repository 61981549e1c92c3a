"""The stubs, the operator reference and the list of public names follow the code."""

import inspect
import subprocess
import sys
from pathlib import Path

import jedi
import pytest

import mxnet as mx

ROOT = Path(__file__).parents[2]


def test_generated_files_are_up_to_date():
    # In a new process, since other tests register operators.
    script = "import generate; print(*(p.name for p, text in generate.files().items() if p.read_text('utf-8') != text))"
    stale = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "tools", text=True).split()
    assert not stale, "Run `make generate`. A line that then leaves public_names.txt breaks programs: put it back."


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("mx.nd.Convo", "Convolution"),
        ("mx.nd.zer", "zeros"),
        ("mx.nd.random.nor", "normal"),
        ("mx.nd.relu(x).soft", "softmax"),
        ("mx.sym.contrib.box_", "box_nms"),
        ("mx.sym.Fully", "FullyConnected"),
        ("mx.np.ein", "einsum"),
    ],
)
def test_an_editor_completes_operators(code, name):
    project = jedi.Project(ROOT, added_sys_path=[Path(mx.__file__).parents[1]])
    script = jedi.Script(f"import mxnet as mx\n{code}", project=project, environment=jedi.InterpreterEnvironment())
    assert name in [each.name for each in script.complete()]


def test_help_shows_real_signatures():
    assert "num_filter" in inspect.signature(mx.nd.Convolution).parameters
    assert "filters" in inspect.getdoc(mx.sym.Convolution)
    assert list(inspect.signature(mx.gluon.nn.Dense).parameters)[:2] == ["units", "activation"]
