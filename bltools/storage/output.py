"""Writing results so that nothing is lost and nothing partial looks whole."""

import errno
import glob
import logging
import os
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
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
    found: tuple[int, ...] | None = field(init=False)  # the file that had the name when the command began
    began: float = field(init=False, default_factory=time.time)

    def __post_init__(self) -> None:
        object.__setattr__(self, "found", self.path and _identity(self.path))

    @classmethod
    def at(cls, place: "str | os.PathLike[str] | Output") -> "Output":
        return place if isinstance(place, Output) else cls(None if place == "-" else Path(place))

    def check(self, inputs: Iterable[Path], size: int = 0) -> None:
        """Refuse now what would fail, or destroy an input, after the work is done."""
        if self.path is None:
            if size and stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode) and hasattr(os, "fstatvfs"):
                disk = os.fstatvfs(sys.stdout.fileno())
                check_space("standard output", size, disk.f_bavail * disk.f_frsize)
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
        check_space(str(self.path), size, shutil.disk_usage(folder).free)

    @contextmanager
    def open(self, resumable: bool = False, begun: Path | None = None) -> Iterator[BinaryIO]:
        """A stream whose file takes its name only when the block ends without an error.

        If it is `resumable`, its unfinished file is then left, and can be given as `begun` the next time.
        """
        if self.path is None:
            # Under PYTHONUNBUFFERED, sys.stdout's own would drop the rest of a write that Ctrl-Z cuts short.
            sys.stdout.flush()
            with writing("standard output"), open(sys.stdout.fileno(), "wb", closefd=False) as stream:
                yield stream
            return
        if self.is_device:
            with writing(self.path), self.path.open("wb") as stream:
                yield stream
            return
        with self._committed(begun or _partial(self._target), resumable) as partial:  # noqa: SIM117
            with partial.open("r+b" if begun else "xb") as stream:
                if _lock(stream) is False:
                    raise InputError(f"another command is still writing {self.path}; wait for it, or stop it")
                yield stream
                if self.found:  # a crash of the machine must not leave neither file
                    stream.flush()
                    os.fsync(stream.fileno())

    def named(self, suffix: str) -> AbstractContextManager[Path]:
        """As `open`, for a library that opens the file itself and insists on a suffix."""
        return self._committed(Path(f"{_partial(self._target)}{suffix}"), False)

    def leftovers(self) -> list[Path]:
        """The unfinished files of other commands that were to write this one, the newest first."""
        if not self.is_file:
            return []
        pattern = f".{glob.escape(self._target.name[:200])}.{'[0-9a-f]' * 8}.partial"
        return newest_first(self._target.parent.glob(pattern))

    @contextmanager
    def _committed(self, partial: Path, resumable: bool) -> Iterator[Path]:
        target = self._target
        try:
            with writing(self.path):
                yield partial
            if (present := _identity(target)) and present != self.found:
                log.warning("another command wrote %s while this one ran; both results are kept", self.path)
            if present and (self.keep_old or present != self.found):
                _set_aside(target)
            elif present:
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            if not resumable:
                partial.unlink(missing_ok=True)
        for path in self.leftovers():
            with suppress(OSError), path.open("r+b") as stream:
                if path.stat().st_mtime < self.began and _lock(stream):
                    path.unlink()
        if self.keep_old:
            log.warning("wrote %s", self.path)

    @property
    def _target(self) -> Path:
        assert self.path is not None
        return self.path if self.keep_old else self.path.resolve()

    @property
    def is_file(self) -> bool:
        return self.path is not None and not self.is_device

    @property
    def is_device(self) -> bool:
        return self.path is not None and self.path.exists() and not self.path.is_file()


@contextmanager
def writing(name: object) -> Iterator[None]:
    """The system does not say which file found the disk full."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(f"cannot write {name}: {os.strerror(error.errno)}; free space, or use another disk") from error


def newest_first(paths: Iterable[Path]) -> list[Path]:
    dated = [(identity[-1], path) for path in paths if (identity := _identity(path))]
    return [path for _, path in sorted(dated, reverse=True)]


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
        with writing(path):
            yield partial
        if target.exists() and any(target.iterdir()):
            log.warning("another command wrote %s while this one ran; both results are kept", path)
            _set_aside(target)
        partial.replace(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _partial(target: Path) -> Path:
    return target.with_name(f".{target.name[:200]}.{secrets.token_hex(4)}.partial")


def _identity(path: Path) -> tuple[int, ...] | None:
    try:
        facts = path.stat()
    except OSError:
        return None
    return facts.st_ino, facts.st_size, facts.st_mtime_ns


def _lock(stream: BinaryIO) -> bool | None:
    """Whether no other process holds this file, which this one then does. None where there are no locks."""
    try:
        import fcntl

        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (ImportError, OSError) as error:
        return False if isinstance(error, BlockingIOError) else None
    return True


def _set_aside(path: Path) -> None:
    names = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in count(1))
    free = next(name for name in names if not os.path.lexists(name))
    path.rename(free)
    log.warning("the earlier %s is now %s", path, free)


def check_space(name: str, size: int, free: int) -> None:
    if size > free:
        raise InputError(
            f"{name} needs {size / 1e9:,.2f} GB, but its disk has {free / 1e9:,.2f} GB free; "
            "make fewer records, or pipe them into the next command"
        )
