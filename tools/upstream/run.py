"""Run MXNet 1.9.1's own tests on the `mxnet` that this Python imports. Run it as `make upstream MXNET=PATH`.

The checkout is only read. Its tests run unmodified from a temporary copy of tests/python, which has no python/ beside
it, so the installed package is the one that they find. tests.tsv says which are run. One that is skipped, crashes, runs
out of time or does not load has not passed. It needs a POSIX system, and exits with 0 only if all pass.
"""

import argparse
import fnmatch
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

HERE = Path(__file__).resolve().parent
SEED = "42"
LOAD_SECONDS = 180  # for importing mxnet and one test file
FILE_ENVIRONMENT = {
    # As in MXNet's CI for CPU builds. Without these, most of the file returns before checking anything.
    "quantization/test_quantization.py": {"ENABLE_MKLDNN_QUANTIZATION_TEST": "1", "MXNET_SUBGRAPH_BACKEND": "NONE"},
}

Result = namedtuple("Result", "outcome seconds detail", defaults=(0.0, ""))


def read_catalog():
    """Return {file: [names of its tests that are in scope]}."""
    lines = (HERE / "tests.tsv").read_text(encoding="utf-8").splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    files = {}
    for file, test, scope in rows[1:]:
        names = files.setdefault(file, [])
        if scope.split(",")[0] == "in":
            names.append(test)
    return files


def files_named(stem, files):
    """Accept test_gluon, gluon, test_gluon.py, mkl/test_subgraph or a pattern such as 'test_numpy*'."""
    stem = re.sub(r"\.py$", "", stem)
    patterns = (f"{stem}.py", f"*/{stem}.py", f"*/test_{stem}.py")
    return [file for file in files if any(fnmatch.fnmatchcase(file, pattern) for pattern in patterns)]


class Suite:
    """A temporary copy of the tests, and the pytest processes that run them."""

    def __init__(self, checkout, scratch, timeout):
        self.scratch, self.timeout = scratch, timeout
        self.tests = scratch / "tree" / "tests" / "python"
        self.stopping = threading.Event()
        shutil.copytree(checkout / "tests" / "python", self.tests, copy_function=shutil.copyfile)
        for directory, _, _ in os.walk(self.tests):
            os.chmod(directory, 0o700)  # the checkout may be read-only
        (scratch / "pytest.ini").write_text("[pytest]\n")

    def environment(self, work):
        # A proxy on the loopback interface would carry downloads past the guard.
        env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTHONOPTIMIZE", "MXNET_TEST_COUNT", "MXNET_HOME"):
            env.pop(name, None)
        inherited = [os.path.abspath(entry) for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry]
        env.setdefault("OMP_NUM_THREADS", "1")
        env.setdefault("MXNET_TEST_SEED", SEED)
        env.update(
            PYTHONPATH=os.pathsep.join([str(HERE / "startup"), *inherited]),
            PYTHONHASHSEED="0",
            PYTHONDONTWRITEBYTECODE="1",
            PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
            MXNET_MODULE_SEED=env["MXNET_TEST_SEED"],
            HOME=str(work),  # so that no model or data set is found in ~/.mxnet
            TMPDIR=str(work),
            no_proxy="*",
            UPSTREAM_TESTS=str(self.tests),
        )
        return env

    def describe_package(self):
        code = "import mxnet, numpy; print('mxnet from', mxnet.__file__, 'with NumPy', numpy.__version__)"
        environment = self.environment(self.scratch)
        subprocess.run([sys.executable, "-c", code], cwd=self.scratch, env=environment, check=True)

    def run_file(self, file, names):
        """Return {name: Result}, starting a new process after each crash or timeout."""
        results = {}
        while len(results) < len(names) and not self.stopping.is_set():
            work = Path(tempfile.mkdtemp(prefix="", dir=self.scratch))
            self.run_process(file, [name for name in names if name not in results], work, results)
            shutil.rmtree(work, ignore_errors=True)
        return results

    def run_process(self, file, names, work, results):
        """Run pytest once. Unless the run is being stopped, this settles at least one test."""
        events_path, output_path = work / "events.jsonl", work / "output.txt"
        events_path.touch()
        env = {**self.environment(work), **FILE_ENVIRONMENT.get(file, {})}
        env.update(UPSTREAM_EVENTS=str(events_path), UPSTREAM_NAMES=json.dumps(names))
        command = [sys.executable, "-m", "pytest", str(self.tests / file), "-c", str(self.scratch / "pytest.ini")]
        command += ["-p", "upstream_plugin", "-q", "-s", "--tb=short", "--assert=plain"]
        command += [f"-pno:{plugin}" for plugin in ("cacheprovider", "warnings", "logging", "nose")]

        def output_since(offset):
            text = output_path.read_bytes()[offset:].decode(errors="replace").strip()
            return f"\n--- output\n{text[-4000:]}" if text else ""

        with open(output_path, "ab") as output, open(events_path) as events:
            process = subprocess.Popen(
                command,
                cwd=work,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            waiting, running, offset, unread, since = list(names), None, 0, "", time.monotonic()
            try:
                while waiting and not self.stopping.wait(0.05):
                    ended = process.poll() is not None
                    *lines, unread = (unread + events.read()).split("\n")
                    for event in map(json.loads, lines):
                        since, name = time.monotonic(), event.pop("name")
                        if event["outcome"] == "started":
                            running, offset = name, event["offset"]
                            continue
                        running = None
                        waiting.remove(name)
                        results[name] = Result(**event)
                    elapsed = time.monotonic() - since
                    if not ended and elapsed < (self.timeout if running else LOAD_SECONDS):
                        continue
                    if ended:
                        outcome, why = "crashed", f"the process ended with status {process.returncode}"
                    else:
                        outcome, why = "timeout", f"stopped after {elapsed:.0f} s"
                        process.send_signal(signal.SIGUSR1)  # prints where it is
                        time.sleep(0.5)
                    # A process that dies between tests is restarted. One that never reaches a test fails them all.
                    blamed = [running] if running else (waiting if waiting == names else [])
                    for name in blamed:
                        results[name] = Result(outcome, elapsed, why + output_since(offset))
                    return
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def write_failures(path, chosen, results):
    with open(path, "w", encoding="utf-8", errors="replace") as out:
        for file, names in chosen.items():
            previous = None
            for name in names:
                result = results[file][name]
                if result.outcome != "passed":
                    print(f"=== {file}::{name} {result.outcome}", file=out)
                    print("(as above)" if result.detail == previous else result.detail, end="\n\n", file=out)
                    previous = result.detail


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, metavar="CHECKOUT")
    parser.add_argument("stems", nargs="*", default=[], metavar="FILE", help="such as test_gluon or 'test_numpy*'")
    parser.add_argument("-k", default="", metavar="TEXT", help="only tests whose name contains this")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="files to run at once (default 1)")
    parser.add_argument("--timeout", type=float, default=300, metavar="SECONDS", help="per test (default 300)")
    parser.add_argument(
        "--failures", type=Path, default=Path("upstream-failures.txt"), metavar="FILE", help="default %(default)s"
    )
    args = parser.parse_intermixed_args()
    if not (args.checkout / "tests" / "python" / "unittest" / "common.py").is_file():
        parser.error(f"{args.checkout} is not an MXNet source tree: it lacks tests/python/unittest/common.py")
    if args.jobs < 1 or args.timeout <= 0:
        parser.error("--jobs and --timeout must be positive")
    catalog, chosen = read_catalog(), {}
    for stem in args.stems or ["*"]:
        for file in files_named(stem, catalog) or parser.error(f"no file in tests.tsv is called {stem}"):
            names = [name for name in catalog[file] if args.k in name]
            if names:
                chosen[file] = names
    if not chosen:
        parser.error("no test in scope matches")
    return args, chosen


def main():
    args, chosen = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started, results, passed = time.monotonic(), {}, 0
    with tempfile.TemporaryDirectory(prefix="upstream-") as scratch, ThreadPoolExecutor(args.jobs) as pool:
        suite = Suite(args.checkout, Path(scratch).resolve(), args.timeout)
        suite.describe_package()
        print(f"{'file':<46}{'passed/in scope':>16}{'seconds':>9}", flush=True)
        try:
            for file, outcomes in zip(chosen, pool.map(suite.run_file, chosen, chosen.values())):
                results[file] = outcomes
                count = sum(result.outcome == "passed" for result in outcomes.values())
                seconds = sum(result.seconds for result in outcomes.values())
                print(f"{file:<46}{f'{count}/{len(outcomes)}':>16}{seconds:>9.1f}", flush=True)
                passed += count
        except KeyboardInterrupt:
            sys.exit("interrupted")
        finally:
            suite.stopping.set()
    total = sum(map(len, chosen.values()))
    write_failures(args.failures, chosen, results)
    print(f"took {time.monotonic() - started:.0f} s" + (f"; failures are in {args.failures}" if passed < total else ""))
    print(f"{passed} of {total} upstream tests pass")
    return 0 if passed == total else 1


if __name__ == "__main__":
    sys.exit(main())
