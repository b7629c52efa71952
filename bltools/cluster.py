"""Work on a Dask cluster. Each worker is given the work once, and then only tasks."""

import logging
import pickle
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import Any

import dask
import distributed

from bltools.errors import InputError
from bltools.parallel import in_order
from bltools.version import VERSION

log = logging.getLogger(__name__)

GROUP = 4
"""Our tasks in one of Dask's, each of which costs the scheduler milliseconds."""

MOST_IN_FLIGHT = 256
CONNECT_SECONDS = 10
SETTINGS = {"distributed.admin.large-graph-warning-threshold": "4GB"}
LOST = (CancelledError, distributed.comm.CommClosedError, distributed.client.ClosedClientError)


class _Job(distributed.WorkerPlugin):
    """A plugin, since Dask also hands those to workers that join later. The scheduler need not unpickle the work."""

    def __init__(self, work: Callable[[Any], Any]) -> None:
        self.packed, self.version = pickle.dumps(work), VERSION

    @cached_property
    def work(self) -> Callable[[Any], Any]:
        if self.version != VERSION:
            raise InputError(f"a worker has bltools {VERSION}, but this is {self.version}; install one version on all")
        return pickle.loads(self.packed)


def cluster_map(work: Callable[[Any], Any], tasks: Iterable[Any], address: str) -> Iterator[Any]:
    name, told, remaining = f"bltools-{secrets.token_hex(8)}", set(), iter(tasks)
    groups = iter(lambda: list(islice(remaining, GROUP)), [])
    with _connected(address) as client:
        client.register_plugin(_Job(work), name=name)
        threads, counted = 0, -1.0

        def ahead() -> int:
            nonlocal threads, counted
            if time.monotonic() > counted + 1:
                threads, counted = sum(client.nthreads().values()), time.monotonic()
                tell([] if threads else [f"waiting for workers to join {address}"])
            return min(2 * threads + 1, MOST_IN_FLIGHT)

        def tell(messages: list[str]) -> None:
            for message in (message for message in messages if message not in told):
                told.add(message)
                log.warning("%s", message)

        def submit(group: list[Any]) -> Any:
            with dask.config.set(SETTINGS):
                # As bytes, or Dask would search the tasks for futures and rebuild their dataclasses.
                return client.submit(_run, name, pickle.dumps(group, pickle.HIGHEST_PROTOCOL), pure=False)

        try:
            for results, messages in in_order(submit, groups, ahead):
                tell(messages)
                yield from results
        finally:
            if client.status == "running":
                with suppress(OSError):  # a worker that has just died cannot be told
                    client.unregister_worker_plugin(name)


@contextmanager
def _connected(address: str) -> Iterator[distributed.Client]:
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address}; give the address that dask scheduler prints"
        ) from error
    try:
        with client:
            yield client
    except distributed.KilledWorker as error:
        raise InputError(f"one task killed several workers of {address} in turn; give them more memory") from error
    except LOST as error:
        raise InputError(f"the scheduler at {address} stopped, or cancelled this job") from error
    except ImportError as error:
        raise InputError(f"{address} or one of its workers lacks {error.name}; install bltools there") from error


def _run(name: str, group: bytes) -> tuple[list[Any], list[str]]:
    """On a worker: the results of some tasks, and the messages that the user would have seen."""
    job, thread, messages = distributed.get_worker().plugins[name], threading.get_ident(), []
    assert isinstance(job, _Job)

    def keep(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            messages.append(record.getMessage())
        return False

    handler = logging.Handler()
    handler.addFilter(keep)
    logging.getLogger("bltools").addHandler(handler)
    try:
        return list(map(job.work, pickle.loads(group))), messages
    finally:
        logging.getLogger("bltools").removeHandler(handler)
