"""The `bl` command. A command's module imports its stage only when it runs, so that start-up stays short."""

import contextlib
import gc
import importlib
import logging
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from bltools import COMMANDS
from bltools.cli.display import printable
from bltools.errors import InputError
from bltools.version import VERSION

app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False)
for name in COMMANDS:
    app.command(name.rstrip("_"))(importlib.import_module(f"bltools.cli.{name}").command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"bltools {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Find where a sound comes from with a microphone array.

    \b
    bl rir room.yaml | bl mix --signals speech/ | bl baseline | bl score
    """


def main() -> None:
    # Stages run a thread on each core already; BLAS threads beside them would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    name = " ".join(["bl", *{command.name or "" for command in app.registered_commands}.intersection(sys.argv[1:2])])
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"{name}: %(message)s"))
    logging.getLogger("bltools").addHandler(handler)
    for part in ("client", "batched"):  # Dask would print tracebacks about a lost worker or scheduler
        logging.getLogger(f"distributed.{part}").disabled = True
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that partial files are removed
    _tune_linux()
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="bl", standalone_mode=False))
    except (InputError, MemoryError) as error:
        _fail(name, str(error) or "out of memory")
    except OSError as error:
        _fail(name, f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
    except typer.Abort:
        sys.exit(130)
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer exports no base class for its usage errors
            raise
        _fail(name, f"{error.format_message().rstrip('.')}; see {name} --help", 2)
    finally:
        gc.freeze()  # or Python's exit would search all that was imported for garbage, which can take half a second


def _fail(name: str, message: str, status: int = 1) -> NoReturn:
    print(f"{name}: {printable(message)}", file=sys.stderr)
    sys.exit(status)


def _tune_linux() -> None:
    if sys.platform == "linux":
        import ctypes
        import fcntl

        # glibc would hand each batch's memory back, and fault it in again page by page for the next.
        with contextlib.suppress(AttributeError):
            trim_threshold, mmap_threshold = -1, -3
            ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
            ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        # A pipe of 64 kB would make two stages wake each other ten thousand times a second.
        for descriptor in (0, 1):
            with contextlib.suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1 << 20)
