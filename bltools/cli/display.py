"""Tables and progress bars."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


def table(rows: Sequence[Sequence[str]], left: Sequence[bool], widths: Sequence[int] | None = None) -> str:
    """Plain aligned columns, which stay whole in a narrow terminal and in a pipe."""
    widths = widths or [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(
            printable(c).ljust(w) if is_left else c.rjust(w) for c, w, is_left in zip(row, widths, left, strict=True)
        )
        for row in rows
    )
    return "".join(line.rstrip() + "\n" for line in lines)


def printable(text: Any) -> str:
    """A file's name or label must not steer the terminal."""
    return "".join(c if c.isprintable() else "?" for c in str(text))


@contextmanager
def progress(wanted: bool = True) -> Iterator[Callable[[float, str], None]]:
    """A function that takes the share done and a note. It draws only on a terminal."""
    if not wanted or not sys.stderr.isatty():
        yield lambda share, note: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn(), "left", "{task.description}")
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda share, note: bar.update(task, completed=share, description=note)
