"""Putting off Ctrl-C and SIGTERM until work can stop without loss."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

ECHO_SECONDS = 1
"""`timeout` and job schedulers may send one signal twice, to a process and to its group."""


@contextmanager
def deferred() -> Iterator[Callable[[], bool]]:
    """Gives a function that says whether a signal waits. It is delivered when the block ends, or if another comes."""
    before: dict[int, Any] = {}
    waiting: list[tuple[int, float]] = []

    def deliver() -> None:
        while before:
            signal.signal(*before.popitem())
        if waiting:
            signal.raise_signal(waiting.pop()[0])

    def hold(number: int, frame: Any) -> None:
        if not waiting:
            waiting.append((number, time.monotonic()))
        elif time.monotonic() > waiting[0][1] + ECHO_SECONDS:
            deliver()

    for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
        if signal.getsignal(number) not in (signal.SIG_IGN, None):
            before[number] = signal.signal(number, hold)
    try:
        yield lambda: bool(waiting)
    finally:
        deliver()
