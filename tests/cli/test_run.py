"""``reglue run`` is ``python``, with the old names of Python and NumPy."""

import subprocess
import sys


def run(folder, *arguments):
    command = [sys.executable, "-m", "reglue", "run", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def test_script_gets_the_old_names_its_arguments_and_its_neighbours(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/neighbour.py").write_text("import numpy as np\nKIND = np.int\n")
    (tmp_path / "sub/old.py").write_text(
        "import sys, numpy as np, neighbour\n"
        "print(__name__, sys.argv, np.zeros(1, np.float).dtype, neighbour.KIND, np.object, np.product([2, 3]))\n"
        "sys.exit(7)\n"
    )
    done = run(tmp_path, "sub/old.py", "--help", "-m", "x")
    assert done.stdout == "__main__ ['sub/old.py', '--help', '-m', 'x'] float64 <class 'int'> <class 'object'> 6\n"
    assert done.returncode == 7


def test_traceback_starts_in_the_script(tmp_path):
    (tmp_path / "bad.py").write_text("1 / 0\n")
    for arguments in (["bad.py"], ["-m", "bad"]):
        done = run(tmp_path, *arguments)
        assert done.returncode == 1 and "bad.py" in done.stderr.splitlines()[1] and "ZeroDivisionError" in done.stderr


def test_missing_script_is_one_line(tmp_path):
    done = run(tmp_path, "absent.py")
    assert (done.returncode, done.stderr) == (1, "reglue run: there is no file absent.py.\n")


def test_spawned_children_get_the_old_names(tmp_path):
    (tmp_path / "old.py").write_text(
        "import multiprocessing\n"
        "from collections import Mapping\n"
        "def work(): return Mapping.__name__\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.get_context('spawn').Pool(1) as pool: print(pool.apply_async(work).get(60))\n"
    )
    assert run(tmp_path, "old.py").stdout == "Mapping\n"


def test_the_cpu_stands_in_for_gpus(tmp_path):
    (tmp_path / "old.py").write_text(
        "import mxnet as mx\n"
        "net, gpus = mx.gluon.nn.Dense(1), [mx.gpu(0), mx.gpu(1)]\n"
        "net.initialize(mx.init.One(), ctx=gpus)\n"
        "parts = mx.gluon.utils.split_and_load(mx.nd.ones((2, 3)), gpus)\n"
        "print([(net(x).asscalar().item(), x.context) for x in parts], mx.context.num_gpus())\n"
    )
    assert run(tmp_path, "--gpu-as-cpu", "old.py").stdout == "[(3.0, cpu(0)), (3.0, cpu(1))] 1\n"
