"""Scene in, impulse responses out."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from bltools.acoustics.scene import load_scene
from bltools.acoustics.simulator import Simulator
from bltools.chance import Draws, settle_seed
from bltools.devices import simulation_device
from bltools.errors import InputError, within
from bltools.parallel import ordered_map
from bltools.storage.files import MAX_RECORDS, Header, Location, Records, take
from bltools.storage.hdf5 import Bulk, batch_size

log = logging.getLogger(__name__)


def rir(
    scene: Location | dict[str, Any],
    *,
    records: int | None = None,
    shard: tuple[int, int] = (1, 1),
    seed: int | None = None,
    threads: int | None = None,
    device: str = "auto",
) -> Records:
    """Simulate a scene, given as a YAML file or as a dict of the same keys.

    The responses, (records, sources, mics, samples), are computed as they are read. `shard=(i, n)` gives the
    i-th of n consecutive parts, counted from 1.
    """
    simulator, header, draws = prepare(scene, records, shard, seed, device)
    made = simulate(simulator, header, draws, threads)
    if tails := int(np.isfinite(made.labels["tail_start"]).sum()):
        log.warning("%d of %d records end in a diffuse tail; the label tail_start says when", tails, len(made))
    return made


def prepare(
    scene: Location | dict[str, Any], records: int | None, shard: tuple[int, int], seed: int | None, device: str
) -> tuple[Simulator, Header, Draws]:
    spec, data, files = load_scene(scene)
    seed = settle_seed(spec.seed if seed is None else seed)
    total = spec.records if records is None else records
    draws = Draws(seed, _shard_ids(total, *shard))
    simulator = Simulator(spec.with_array_drawn(seed), simulation_device(device))
    options = {"scene": data, "records": total, "shard": list(shard), "seed": seed}
    return simulator, Header("rirs", spec.sample_rate, simulator.mics).after("rir", "rirs", files, **options), draws


def simulate(simulator: Simulator, header: Header, draws: Draws, threads: int | None) -> Records:
    """The records with these ids."""
    labels = simulator.plan(draws, threads)
    count, step = len(draws.ids), min(32, batch_size(simulator.shape))

    def work(start: int) -> np.ndarray:
        rows = np.arange(start, min(start + step, count))
        return simulator.render(take(labels, rows), draws[rows])

    def batches() -> Iterator[np.ndarray]:
        return ordered_map(work, range(0, count, step), threads)

    return Records(header, labels, Bulk((count, *simulator.shape), batches))


def _shard_ids(records: int, index: int, shards: int) -> np.ndarray:
    within("the number of records", records, 1, 10**10)
    if not 1 <= index <= shards <= records:
        raise InputError(f"--shard {index}/{shards} must be I/N with 1 ≤ I ≤ N, and N at most the {records} records")
    first, last = records * (index - 1) // shards, records * index // shards
    within("the number of records in one file", last - first, 1, MAX_RECORDS, "; split the job with --shard")
    return np.arange(first, last)
