"""Work on threads or in processes, with results in order and a bounded amount of it in flight."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from typing import Any, TypeVar

from bltools.errors import InputError, within

Task = TypeVar("Task")
Result = TypeVar("Result")

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Like `map`. The work and its tasks must survive pickling, since they may go to other machines."""

_work: Callable[[Any], Any]
"""What this process does, if `process_map` started it."""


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
    """With no `workers`, this process does the work."""
    if not workers:
        yield from map(work, tasks)
        return
    pool = futures.ProcessPoolExecutor(workers, multiprocessing.get_context(start_method), _enlist, (work,))
    try:
        yield from in_order(lambda task: pool.submit(_do, task), tasks, lambda: 8 * workers)
    except futures.BrokenExecutor as error:
        raise InputError("a worker process was killed; if it ran out of memory, lower --workers") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _enlist(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to answer
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def follow_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def _do(task: Any) -> Any:
    return _work(task)
