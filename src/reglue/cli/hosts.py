"""The machines of a host file, and the commands that reach them."""

import itertools
import re
import shlex
from typing import NamedTuple

from reglue.formats import files, text

_LINE = re.compile(r"(?:(\w[\w.@-]*)@)?(\w[\w.-]*|\[[\da-fA-F:.]+\])(?::(\d+))?(?:\s+slots\s*=\s*([1-9]\d*))?")


class Host(NamedTuple):
    user: str | None
    name: str
    port: int | None
    slots: int

    @property
    def address(self) -> str:
        return self.name.strip("[]")

    def _ssh(self) -> list[str]:
        """Nobody could answer a question about a password or a new key."""
        port = ["-p", str(self.port)] if self.port else []
        return ["ssh", "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=accept-new", *port]

    def _login(self, name: str) -> str:
        return f"{self.user}@{name}" if self.user else name

    def running(self, command: list[str]) -> list[str]:
        return [*self._ssh(), self._login(self.address), shlex.join(command)]

    def copying(self, folder: str, destination: str) -> list[str]:
        return [
            "rsync",
            "-az",
            "--rsh",
            shlex.join(self._ssh()),
            f"{folder}/",
            f"{self._login(self.name)}:{destination}",
        ]


def _parse(line: str) -> Host | None:
    if not (line := line.partition("#")[0].strip()):
        return None
    found = _LINE.fullmatch(line)
    if found is None or not 0 < int(found[3] or 1) < 2**16:
        raise ValueError
    return Host(found[1], found[2], int(found[3]) if found[3] else None, int(found[4] or 1))


def place(path: str, workers: int) -> list[Host]:
    """Deal the workers out in turn. A host with ``slots=N`` gets N for each one that a plain host gets."""
    hosts = list(filter(None, text.parse_lines(files.read_bytes(path), path, _parse, "[USER@]HOST[:PORT] [slots=N]")))
    if not hosts:
        raise ValueError(f"{path} names no host.")
    turns = [host for turn in range(workers) for host in hosts if host.slots > turn]
    return list(itertools.islice(itertools.cycle(turns), workers))
