"""``reglue launch``: MXNet's flags for starting workers, over the process manager of ``torchrun``."""

import logging
import os
import shlex
import shutil
import socket
import subprocess
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch.distributed as dist
from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, SignalException, SubprocessContext

from reglue.cli import hosts
from reglue.core import settings

_GRACE = 5  # seconds from SIGTERM to SIGKILL
# Runs a worker in a process group of its own, and ends the whole group when the worker or the launcher ends.
# The launcher's end is seen as that of stdin, which also reaches through ssh, and even if it was killed.
_KEEPER = f"""set -m
bash -c "$1" </dev/null & job=$!
{{ read -r; kill -TERM -- -$job; sleep {_GRACE}; kill -KILL -- -$job; }} >/dev/null 2>&1 & guard=$!
set +m
exec 2>/dev/null
wait $job; status=$?
kill -KILL -- -$guard -$job; wait
exit $status"""
_FORWARDED = ("OMP_NUM_THREADS", "KMP_AFFINITY", "LD_LIBRARY_PATH", "DMLC_INTERFACE", settings.DIST_TIMEOUT.name)
_OPERATORS = ("&&", "||", ";", "|", "<", ">", ">>", "2>&1")


class _RemoteWorkers(SubprocessContext):
    """Stops workers by closing their stdin, and waits for them, since a signal would only reach ``ssh``."""

    hang_up: Any
    failures: dict[int, int] | None = None

    def close(self, *args: Any, **kwargs: Any) -> None:
        processes = {rank: handler.proc for rank, handler in self.subprocess_handlers.items()}
        if self.failures is None:
            self.failures = {rank: status for rank, each in processes.items() if (status := each.poll())}
        self.hang_up()
        for each in processes.values():
            with suppress(subprocess.TimeoutExpired):
                each.wait(2 * _GRACE)
        super().close(*args, **kwargs)


@contextmanager
def _stdin_from_pipe() -> Iterator[Any]:
    """Workers inherit stdin. Yield the function that closes its other end."""
    usual, (reading, writing) = os.dup(0), os.pipe()
    os.dup2(reading, 0)
    os.close(reading)
    try:
        with open(writing, "wb") as end:
            yield end.close
    finally:
        os.dup2(usual, 0)
        os.close(usual)


def _run(commands: list[list[str]]) -> int:
    logging.getLogger(SubprocessContext.__module__).setLevel(logging.CRITICAL)
    arguments = {rank: tuple(command[1:]) for rank, command in enumerate(commands)}
    job = _RemoteWorkers(
        "worker", commands[0][0], arguments, {rank: {} for rank in arguments}, DefaultLogsSpecs(os.devnull)
    )
    with _stdin_from_pipe() as job.hang_up:
        try:
            job.start()
            job.wait(period=0.05)
        except SignalException as stop:
            return 128 + int(stop.sigval)
        finally:
            job.close()
    if not job.failures:
        return 0
    # A worker that only lost its peers ends with 1, so any other status is nearer the cause.
    rank, status = max(job.failures.items(), key=lambda failure: abs(failure[1]))
    print(f"reglue launch: worker {rank} ended with status {status}, so the job was stopped.", file=sys.stderr)
    return status if status > 0 else 128 - status


def _shell_text(words: list[str]) -> str:
    """The first word may be a whole command in quotes. The others are arguments, unless the shell's own."""
    first, *rest = words[words[0] == "--" :]
    if os.path.isfile(first):
        first = shlex.quote(first if os.sep in first else f"./{first}")
    return " ".join([first, *(word if word in _OPERATORS else shlex.quote(word) for word in rest)])


def _identity(rank: int, places: list[str]) -> dict[str, Any]:
    """The variables of torch's launcher, and those of MXNet's."""
    return {
        **dict.fromkeys(["RANK", "DMLC_TASK_ID", "DMLC_WORKER_ID"], rank),
        **dict.fromkeys(["WORLD_SIZE", "DMLC_NUM_WORKER"], len(places)),
        "LOCAL_RANK": places[:rank].count(places[rank]),
        "LOCAL_WORLD_SIZE": places.count(places[rank]),
        "DMLC_NODE_HOST": places[rank],
        "DMLC_NUM_SERVER": 0,
        "DMLC_ROLE": "worker",
    }


def _workers(arguments: Namespace, places: list[str], port: int, shared: dict[str, Any]) -> list[list[str]]:
    """The command of each worker. They meet at the first one's machine."""
    address, folder = shared.get("MASTER_ADDR", places[0]), arguments.sync_dst_dir or os.getcwd()
    meeting = {"MASTER_ADDR": address, "MASTER_PORT": port, "DMLC_PS_ROOT_URI": address, "DMLC_PS_ROOT_PORT": port}
    folder = f"~/{shlex.quote(folder[2:])}" if folder.startswith("~/") else shlex.quote(folder)
    commands = []
    for rank in range(len(places)):
        variables = meeting | shared | _identity(rank, places) | dict(arguments.env_worker)
        exports = shlex.join(f"{name}={value}" for name, value in variables.items())
        script = f"cd {folder} || exit; export {exports}; {_shell_text(arguments.line)}"
        commands.append(["bash", "-c", _KEEPER, "worker", script])
    return commands


def _locally(arguments: Namespace) -> int:
    if arguments.hostfile or arguments.sync_dst_dir:
        raise ValueError("--hostfile and --sync-dst-dir go with --launcher ssh.")
    listener = socket.create_server(("127.0.0.1", 0))
    address, port = listener.getsockname()
    # As in torchrun, the launcher keeps the store at which the workers meet.
    store = dist.TCPStore(address, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())
    shared: dict[str, Any] = {"TORCHELASTIC_USE_AGENT_STORE": True}
    if not settings.passed_on(["OMP_NUM_THREADS"]):  # or each worker would take every core
        shared["OMP_NUM_THREADS"] = max((os.cpu_count() or 1) // arguments.num_workers, 1)
    return _run(_workers(arguments, [address] * arguments.num_workers, store.port, shared))


def _over_ssh(arguments: Namespace) -> int:
    if not arguments.hostfile:
        raise ValueError("Name the machines with -H FILE, or run on this one with --launcher local.")
    machines = hosts.place(arguments.hostfile, arguments.num_workers)
    for program in ["ssh", *["rsync"] * bool(arguments.sync_dst_dir)]:
        if shutil.which(program) is None:
            raise ValueError(f"There is no {program} on the PATH.")
    for host in dict.fromkeys(machines) if arguments.sync_dst_dir else ():
        if subprocess.run(host.copying(os.getcwd(), arguments.sync_dst_dir), check=False).returncode:
            raise ValueError(f"rsync could not copy this folder to {host.name}.")
    with socket.create_server(("127.0.0.1", 0)) as probe:  # a port that is free here is seldom taken there
        port = probe.getsockname()[1]
    shared = settings.passed_on([*_FORWARDED, "MASTER_ADDR", "MASTER_PORT", *arguments.env])
    commands = _workers(arguments, [host.address for host in machines], int(shared.get("MASTER_PORT", port)), shared)
    return _run([host.running(command) for host, command in zip(machines, commands)])


def main(arguments: Namespace) -> int:
    if arguments.launcher not in ("local", "ssh"):
        raise ValueError(
            f"There is no {arguments.launcher} launcher. Have your scheduler run torchrun on each machine."
        )
    given = {"--num-servers": arguments.num_servers, "--env-server": arguments.env_server, "--p3": arguments.p3}
    for flag in filter(given.get, given):
        warnings.warn(f"{flag} has no effect: the workers sum gradients without parameter servers.", stacklevel=1)
    for name in sorted(set(arguments.env) - settings.passed_on(arguments.env).keys()):
        warnings.warn(f"--env {name}: there is no such variable here.", stacklevel=1)
    return _locally(arguments) if arguments.launcher == "local" else _over_ssh(arguments)
