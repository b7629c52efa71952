"""Scene in, impulse responses out."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bltools.acoustics.scene import load_scene
from bltools.acoustics.simulator import Simulator
from bltools.chance import Draws, settle_seed
from bltools.devices import simulation_device
from bltools.errors import InputError, within
from bltools.parallel import Mapper
from bltools.stages.workers import Workers
from bltools.storage.columns import Columns, take
from bltools.storage.files import Header, Location, Records
from bltools.storage.hdf5 import Bulk, batch_size
from bltools.storage.limits import MAX_RECORDS
from bltools.storage.loading import load_records
from bltools.storage.output import Output
from bltools.storage.unfinished import begin, unfinished

log = logging.getLogger(__name__)


def rir(
    scene: Location | dict[str, Any],
    *,
    records: int | None = None,
    shard: tuple[int, int] = (1, 1),
    output: Location | Output | None = None,
    resume: bool = False,
    report: Callable[[int, int], None] = lambda done, total: None,
    seed: int | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
) -> Records:
    """Simulate a scene, given as a YAML file or as a dict of the same keys.

    The responses, (records, sources, mics, samples), are computed as they are read. `shard=(i, n)` gives the
    i-th of n consecutive parts, counted from 1. With an `output` they are written at once, and a run that was
    stopped can `resume`.
    """
    workers, target = Workers(threads, scheduler), None if output is None else Output.at(output)
    if resume and not (target and target.is_file):
        raise InputError("--resume needs the file that was being written, as in -o rirs.h5")
    stopped = unfinished(target) if target and resume else None
    earlier = stopped.records if stopped else _finished(target) if target and resume else None
    spare_seed = earlier.header.latest("seed") if earlier else None
    simulator, header, draws = prepare(scene, records, shard, seed, device, spare_seed)
    changes, spread = header.changes(earlier.header) if earlier else {}, workers.mapper(math.prod(simulator.shape))

    def rendered(labels: Columns, first: int) -> Iterator[np.ndarray]:
        for batch in _render(simulator, labels, draws, spread, first):
            yield batch
            report(first := first + len(batch), len(draws.ids))

    if target and stopped:
        for change in changes.values():
            raise InputError(f"cannot resume {target.path}: {change}; repeat that command, or leave out --resume")
        log.warning("going on after %d of %d records", stopped.done, len(draws.ids))
        stopped.finish(target, rendered(stopped.records.labels, stopped.done))
        return load_records(str(target.path), "rirs")
    if target and earlier:
        if not changes:
            log.warning("%s is finished already", target.path)
            return earlier
        # That file is another run's, so it is kept, and its seed is not taken.
        target = replace(target, keep_old=True)
        simulator, header, draws = prepare(header.latest("scene"), records, shard, seed, device)
    if target:
        for path in () if resume else target.leftovers()[:1]:
            log.warning("starting anew beside the unfinished %s; --resume would go on from it", path.name)
        target.check(header.inputs, 4 * len(draws.ids) * math.prod(simulator.shape))
    labels = simulator.plan(draws, spread)
    if tails := int(np.isfinite(labels["tail_start"]).sum()):
        log.warning("%d of %d records end in a diffuse tail; the label tail_start says when", tails, len(draws.ids))
    made = Records(header, labels, Bulk((len(draws.ids), *simulator.shape), lambda: rendered(labels, 0)))
    if target:
        begin(target, made)
    return load_records(str(target.path), "rirs") if target and target.is_file else made


def prepare(
    scene: Location | dict[str, Any],
    records: int | None,
    shard: tuple[int, int],
    seed: int | None,
    device: str = "cpu",
    spare_seed: int | None = None,
) -> tuple[Simulator, Header, Draws]:
    spec, data, files = load_scene(scene)
    seed = settle_seed(seed, spec.seed, spare_seed)
    total = spec.records if records is None else records
    draws = Draws(seed, _shard_ids(total, *shard))
    simulator = Simulator(spec.with_array_drawn(seed), simulation_device(device))
    options = {"scene": data, "records": total, "shard": list(shard), "seed": seed}
    return simulator, Header("rirs", spec.sample_rate, simulator.mics).after("rir", "rirs", files, **options), draws


def simulate(simulator: Simulator, header: Header, draws: Draws) -> Records:
    """The records with these ids, on this thread."""
    labels = simulator.plan(draws)
    return Records(header, labels, Bulk((len(draws.ids), *simulator.shape), lambda: _render(simulator, labels, draws)))


def _render(
    simulator: Simulator, labels: Columns, draws: Draws, spread: Mapper = map, first: int = 0
) -> Iterator[np.ndarray]:
    step = min(32, batch_size(simulator.shape))
    parts = (slice(start, start + step) for start in range(first, len(draws.ids), step))
    return spread(simulator.render, ((take(labels, rows), draws[rows]) for rows in parts))


def _finished(target: Output) -> Records | None:
    with suppress(InputError, OSError):
        return load_records(str(target.path), "rirs")
    return None


def _shard_ids(records: int, index: int, shards: int) -> np.ndarray:
    within("the number of records", records, 1, 10**10)
    if not 1 <= index <= shards <= records:
        raise InputError(f"--shard {index}/{shards} must be I/N with 1 ≤ I ≤ N, and N at most the {records} records")
    first, last = records * (index - 1) // shards, records * index // shards
    within("the number of records in one file", last - first, 1, MAX_RECORDS, "; split the job with --shard")
    return np.arange(first, last)
