"""What a subcommand hands back, and how it is shown."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from reglue.core.terminal import escaped

FAILED, CHECK_FAILED, INTERRUPTED = 1, 3, 130  # and argparse exits with 2
_LONGEST_LINE = 1000


class Outcome(NamedTuple):
    fields: dict[str, Any]  # for --json
    text: str
    problem: str | None = None  # why a check did not pass

    @property
    def status(self) -> int:
        return CHECK_FAILED if self.problem else 0


def printable(text: str) -> str:
    return "\n".join(map(escaped, text.split("\n")))


def one_line(message: object) -> str:
    first, *rows = (" ".join(line.split()) for line in str(message).strip().splitlines() or [""])
    rows = [row for row in rows if not row.startswith("at ")]  # the line would be the command's own
    line = printable(f"{first} ({'; '.join(rows)})" if rows else first)
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..."


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Numbers go to the right, and text to the left. None is a blank."""

    def shown(cell: object) -> str:
        return f"{cell:,}" if isinstance(cell, int | float) else "" if cell is None else escaped(cell)

    cells = [list(header), *([shown(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    right = [any(isinstance(row[i], int | float) for row in rows) for i in range(len(header))]
    return "\n".join(
        "  ".join((str.rjust if r else str.ljust)(cell, width) for cell, width, r in zip(row, widths, right)).rstrip()
        for row in cells
    )


def show_sizes(shape: Sequence[int] | None) -> str:
    return "?" if shape is None else "x".join("?" if size < 0 else str(size) for size in shape) or "scalar"
