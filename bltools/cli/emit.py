"""Where a command's result goes, and in which format."""

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from bltools.cli.display import progress, table
from bltools.errors import InputError, choice
from bltools.storage import hdf5, text
from bltools.storage.files import Predictions, Records, Rows
from bltools.storage.output import Output

Part = TypeVar("Part")
SUFFIXES = dict.fromkeys(hdf5.SUFFIXES, "h5") | {".csv": "csv", ".json": "json", ".jsonl": "jsonl", ".txt": "table"}


def pick_format(asked: str | None, output: str | None, allowed: Sequence[str]) -> str | None:
    """What `--format` or the output's suffix says, if either does."""
    if asked:
        return choice("format", asked, allowed)
    suffix = Path(output or "").suffix.lower()
    if suffix and SUFFIXES.get(suffix) not in allowed:
        known = ", ".join(s for s, name in SUFFIXES.items() if name in allowed and s not in hdf5.SUFFIXES[1:])
        raise InputError(f"this command cannot write {suffix} files; end the output's name in {known}")
    return SUFFIXES.get(suffix)


def hdf5_output(output: str | None, default_name: str) -> Output:
    """HDF5 never goes to a terminal."""
    pick_format(None, output, ["h5"])
    if output in (None, "-") and sys.stdout.isatty():
        return Output(Path(default_name), keep_old=True)
    return Output.at(output or "-")


def model_output(output: str | None, default_name: str) -> Output:
    """A model goes to a pipe only if that is asked for."""
    return hdf5_output(output, default_name) if output else Output(Path(default_name), keep_old=True)


@contextlib.contextmanager
def counting(target: Output) -> Iterator[Callable[[int, int], None]]:
    """Takes the records done and their total. Only the last stage of a pipeline, which writes a file, draws a bar."""
    with progress(target.path is not None or stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)) as update:
        yield lambda done, total: update(done / total, f"{done:,} of {total:,}")


def emit_records(make: Callable[[], Records], output: str | None, default_name: str) -> None:
    target = hdf5_output(output, default_name)
    target.check(())
    records = make()
    bulk = replace(records.bulk, batches=lambda: _tracked(records.bulk.batches(), len, len(records), target))
    replace(records, bulk=bulk).save(target)


def emit_predictions(make: Callable[[], Predictions], output: str | None, asked: str | None) -> None:
    form, target = pick_format(asked, output, ["h5", "table", "csv", "jsonl"]), Output.at(output or "-")
    made = make()
    if form is None:
        is_for_reading = made.count is None and output in (None, "-") and sys.stdout.isatty()
        form = "jsonl" if made.is_live else "table" if is_for_reading else "h5"
    if form == "h5" and output in (None, "-"):
        target = hdf5_output(output, "preds.h5")
    parts = _tracked(made.parts(), lambda rows: len(rows.labels["id"]), made.count, target)
    if made.is_live:
        parts = _until_interrupted(parts)
    if form == "h5":
        replace(made, parts=lambda: parts).save(target)
    else:
        emit_text(_lines(parts, form), target, made.header.inputs)


def emit_either(make: Callable[[], Records | Predictions], output: str | None) -> None:
    made = make()
    if isinstance(made, Predictions):
        emit_predictions(lambda: made, output, None)
    else:
        emit_records(lambda: made, output, "rirs.h5" if made.header.kind == "rirs" else "data.h5")


def emit_text(pieces: Iterable[str], target: Output, inputs: Iterable[Path]) -> None:
    target.check(inputs)
    with target.open() as stream:
        for piece in pieces:
            stream.write(piece.encode(errors="replace"))
            stream.flush()


def _until_interrupted(parts: Iterable[Rows]) -> Iterator[Rows]:
    """Ctrl-C is how a live stream ends, so what has come by then is the whole result."""
    with contextlib.suppress(KeyboardInterrupt):
        yield from parts


def _lines(parts: Iterable[Rows], form: str) -> Iterator[str]:
    widths: list[int] = []
    for number, part in enumerate(parts):
        rows = list(text.estimate_rows(part))
        heading = [text.ESTIMATE_COLUMNS] * (number == 0)
        if form == "jsonl":
            yield "".join(map(text.to_json, rows))
        elif form == "csv":
            yield text.to_csv([*heading, *(row.values() for row in rows)])
        else:
            cells = [_cells(row) for row in rows if not row["source"] or row["azimuth"] is not None]
            widths = [max(len(cells[-1][0]), 6, *widths[:1]), 8, 6, 7, 9, 10]
            yield table([*heading, *cells], [True] + [False] * 5, widths)


def _cells(row: dict[str, Any]) -> list[str]:
    specs = ("", ".3f", "d", ".1f", ".1f", ".2f")
    return ["" if value is None else format(value, spec) for value, spec in zip(row.values(), specs, strict=True)]


def _tracked(parts: Iterable[Part], size: Callable[[Part], int], total: int | None, target: Output) -> Iterator[Part]:
    if total is None:
        yield from parts
        return
    with counting(target) as report:
        done = 0
        for part in parts:
            yield part
            report(done := done + size(part), total)
