"""Work on threads or in processes, with results in order and a bounded amount of it in flight."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from contextlib import ExitStack, closing, suppress
from itertools import cycle
from multiprocessing import util
from typing import Any, TypeVar

from bltools.errors import InputError, within

Task = TypeVar("Task")
Result = TypeVar("Result")

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Like `map`. The work and its tasks must survive pickling, since they may go to other machines."""


def thread_count(threads: int | None) -> int:
    """The count that was asked for, or one for each core that this process may use."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    within("--threads", threads, 1, 1024)
    return threads


def in_order(submit: Callable[[Task], Any], tasks: Iterable[Task], ahead: Callable[[], int]) -> Iterator[Any]:
    """The results of the futures that `submit` gives, of which only so many are `ahead` of the one that is due."""
    running: deque[Any] = deque()
    for task in tasks:
        running.append(submit(task))
        while len(running) > ahead():
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def thread_map(work: Callable[[Task], Result], tasks: Iterable[Task], threads: int | None) -> Iterator[Result]:
    count = thread_count(threads)
    if count == 1:
        yield from map(work, tasks)
        return
    pool = futures.ThreadPoolExecutor(count)
    try:
        yield from in_order(lambda task: pool.submit(work, task), tasks, lambda: count + 1)
    finally:
        pool.shutdown(cancel_futures=True)


def process_map(
    work: Callable[[Task], Result], tasks: Iterable[Task], workers: int, start_method: str | None = None
) -> Generator[Result, None, None]:
    """For small tasks that the `workers` take in turn. With none, this process does the work.

    Each has a pipe of its own, since a ProcessPoolExecutor hangs if a worker is killed while it sends a result.
    """
    if not workers:
        yield from map(work, tasks)
        return
    with ExitStack() as stack:
        turns = cycle([stack.enter_context(closing(_Worker(work, start_method))) for _ in range(workers)])
        yield from in_order(lambda task: next(turns).submit(task), tasks, lambda: 8 * workers)


class _Worker:
    """A process that answers its tasks in order, so that it can stand for the future of each."""

    def __init__(self, work: Callable[[Any], Any], start_method: str | None) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(work, far_end), daemon=True)
        with far_end:
            self.process.start()
        # Also at exit, where multiprocessing would wait for it to heed SIGTERM.
        self.close = util.Finalize(self, self.process.kill, exitpriority=0)

    def submit(self, task: Any) -> "_Worker":
        with suppress(OSError):  # `result` will tell
            self.pipe.send(task)
        return self

    def result(self) -> Any:
        try:
            answer = self.pipe.recv()
        except (EOFError, OSError) as error:
            raise InputError("a worker process ended early; if it ran out of memory, lower --workers") from error
        if isinstance(answer, InputError):
            raise answer
        return answer


def _serve(work: Callable[[Any], Any], pipe: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # these reach a whole job, and are for the parent to answer
        signal.signal(number, signal.SIG_IGN)

    def follow_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    sender = futures.ThreadPoolExecutor(1)
    while True:
        try:
            sender.submit(pipe.send, work(pipe.recv()))
        except InputError as error:
            sender.submit(pipe.send, error)
