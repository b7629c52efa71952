"""Writing results so that nothing is lost and nothing partial looks whole."""

import logging
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import BinaryIO

from bltools.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Output:
    """A file, or standard output if `path` is None. With `keep_old`, a file of that name is renamed."""

    path: Path | None
    keep_old: bool = False

    @classmethod
    def at(cls, place: "str | os.PathLike[str] | Output") -> "Output":
        return place if isinstance(place, Output) else cls(None if place == "-" else Path(place))

    def check(self, inputs: Iterable[Path], size: int = 0) -> None:
        """Refuse now what would fail, or destroy an input, after the work is done."""
        if self.path is None:
            if size and stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode) and hasattr(os, "fstatvfs"):
                disk = os.fstatvfs(sys.stdout.fileno())
                _check_space("standard output", size, disk.f_bavail * disk.f_frsize)
            return
        if self.path.is_dir():
            raise InputError(f"{self.path} is a folder; give -o the name of a file")
        if self.is_device:
            return
        if self.path.exists() and not self.keep_old and any(p.exists() and self.path.samefile(p) for p in inputs):
            raise InputError(f"{self.path} is an input of this command; give -o another name")
        folder = self.path.resolve().parent
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"cannot write {self.path}: the folder {self.path.parent} is missing or read-only")
        _check_space(str(self.path), size, shutil.disk_usage(folder).free)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """A stream whose file takes its name only when the block ends without an error."""
        if self.path is None:
            # Under PYTHONUNBUFFERED, sys.stdout's own would drop the rest of a write that Ctrl-Z cuts short.
            sys.stdout.flush()
            with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
                yield stream
            return
        if self.is_device:
            with self.path.open("wb") as stream:
                yield stream
            return
        with self.named() as partial, partial.open("xb") as stream:
            yield stream

    @contextmanager
    def named(self, suffix: str = "") -> Iterator[Path]:
        """As `open`, for a library that opens the file itself and may insist on a suffix."""
        assert self.path is not None
        target = self.path if self.keep_old else self.path.resolve()
        partial = Path(f"{_partial(target)}{suffix}")
        try:
            yield partial
            if target.exists() and self.keep_old:
                _set_aside(target)
            elif target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        if self.keep_old:
            log.warning("wrote %s", self.path)

    @property
    def is_device(self) -> bool:
        return self.path is not None and self.path.exists() and not self.path.is_file()


@contextmanager
def checkpoint(target: Output | None) -> Iterator[Path | None]:
    """Where a long job may keep its best result so far. The file stays only if the job does not finish."""
    if target is None or target.path is None or target.is_device:
        yield None
        return
    path = target.path.with_name(f"{target.path.stem}.checkpoint-{secrets.token_hex(2)}{target.path.suffix}")
    try:
        yield path
    except BaseException:
        if path.exists():
            log.warning("stopped early; the best result so far is in %s", path)
        raise
    path.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path, size: int) -> Iterator[Path]:
    """A folder to fill with about so many bytes, which takes its name only when the block ends without an error."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} exists and is not an empty folder; give -o a new name")
    target = path.resolve()
    partial = _partial(target)
    Output(partial).check((), size)
    partial.mkdir()
    try:
        yield partial
        partial.replace(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _partial(target: Path) -> Path:
    return target.with_name(f".{target.name[:200]}.{secrets.token_hex(4)}.partial")


def _set_aside(path: Path) -> None:
    names = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in count(1))
    free = next(name for name in names if not os.path.lexists(name))
    path.rename(free)
    log.warning("the earlier %s is now %s", path, free)


def _check_space(name: str, size: int, free: int) -> None:
    if size > free:
        raise InputError(
            f"{name} needs {size / 1e9:,.2f} GB, but its disk has {free / 1e9:,.2f} GB free; "
            "make fewer records, or pipe them into the next command"
        )
