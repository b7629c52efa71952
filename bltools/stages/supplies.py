"""Where training gets its clips: from a file, or from a scene that is simulated as training goes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from bltools.acoustics.layout import draw_layouts
from bltools.acoustics.scene import LoadedScene, SourceSpec, load_scene
from bltools.acoustics.simulator import Simulator
from bltools.chance import Draws, digest, settle_seed
from bltools.errors import InputError
from bltools.models.batches import Clips
from bltools.signals.noise import SnrSpec
from bltools.signals.sources import Names, Signals
from bltools.stages.cat import cat
from bltools.stages.mix import mix
from bltools.stages.rir import simulate
from bltools.storage.columns import take
from bltools.storage.files import Header, Location, Records
from bltools.storage.loading import holds_hdf5, load_records
from bltools.storage.mapped import Mapped

WINDOWS_PER_ROOM = (3, 6)
"""For long windows, each with a signal of its own, and for short ones."""

SPARE_SECONDS = 0.3
USED = re.compile(r"id|split|fingerprint|snr|turns|path_time|(path_)?(azimuth|elevation|distance)")
"""The labels that training reads. The others of millions of records would fill the memory."""


class StoredSupply:
    draws_arrays = False

    def __init__(self, records: Records, seed: int) -> None:
        labels, name = records.labels, records.header.name
        if "azimuth" not in labels:
            raise InputError(f"{name} has no azimuth label to learn from")
        azimuth = labels["azimuth"].reshape(len(records), -1)
        self.sources = azimuth.shape[1]
        self.header, self.seed = records.header, seed
        self.labels = {"snr": np.full(len(records), np.inf)} | labels
        self.labels["split"] = records.splits
        self.longest: int | None = records.bulk.shape[2]
        self.steepest = float(np.abs(np.nan_to_num(labels.get("elevation", 0))).max())
        has_source = ~np.isnan(azimuth).all(axis=1)
        self.rows = {s: np.flatnonzero((self.labels["split"] == s) & has_source) for s in ("train", "validation")}
        for split, rows in self.rows.items():
            if not len(rows):
                raise InputError(f"{name} has no records in the {split} split; make at least ten")
        self.clips_on_disk = Mapped(records.bulk)

    @property
    def fingerprints(self) -> np.ndarray:
        """Of every record that training may draw."""
        rows = np.concatenate([*self.rows.values()])
        return self.labels["fingerprint"][rows] if "fingerprint" in self.labels else np.zeros(0, np.uint64)

    def clips(self, split: str, index: int, count: int, samples: int) -> Clips:
        members = self.rows[split]
        # Validation takes its records in turn, so that it repeats none before it has had all.
        picks = index * count + np.arange(count)
        rows = members[(Draws(self.seed, picks).bits("row") if split == "train" else picks) % len(members)]
        audio, header = [self.clips_on_disk[row] for row in rows.tolist()], self.header
        return Clips(audio, take(self.labels, rows), header.mics, header.sample_rate, header.name)


class SimulatedSupply:
    """New records for every batch, and a new array if the scene draws arrays."""

    longest: int | None = None
    fingerprints = np.zeros(0, np.uint64)

    def __init__(self, loaded: LoadedScene, signals: Names, interferers: Names, sir: SnrSpec | None, seed: int) -> None:
        self.scene, data, files = loaded
        self.sources = self.scene.sources.most
        self.signals, self.interferers, self.sir = Signals(signals), Signals(interferers) if interferers else None, sir
        self.seed, self.draws_arrays = seed, self.scene.array.random is not None
        self.simulator = Simulator(self.scene.with_array_drawn(self.seed))
        header = Header("rirs", self.scene.sample_rate, self.simulator.mics)
        header = header.after("rir", "rirs", files, scene=data, seed=self.seed)
        options = {"interferers": self.interferers.names, "sir": sir} if self.interferers else {}
        self.header = header.after("mix", "clips", self.signals.paths, signals=self.signals.names, **options)

    @property
    def steepest(self) -> float:
        return float(np.abs(draw_layouts(self.simulator.scene, Draws(0, np.arange(500)))["elevation"]).max())

    def clips(self, split: str, index: int, count: int, samples: int) -> Clips:
        simulator, scene, rate = self.simulator, self.scene, self.scene.sample_rate
        # Short windows share a clip, and would often miss all but one of several sources.
        spare = round(SPARE_SECONDS * rate) if samples < SPARE_SECONDS * rate / 2 else 0
        if spare and self.sources > 1:
            scene = scene.with_one_source()
        if scene.array.random or scene is not self.scene:
            simulator = Simulator(scene.with_array_drawn(digest(self.seed, split, index)))
        records = -(-count // WINDOWS_PER_ROOM[bool(spare)])
        # Random ids spread a batch over the scene's lists of values. They are higher than any that `bl rir` gives,
        # so no test set can hold one of these records, and a model need not remember them.
        tried = Draws(self.seed, np.arange(200 + 40 * records)).bits(split, index) >> 24
        draws = Draws(self.seed, tried.astype(np.int64) + (1 << 40))
        draws = draws[np.flatnonzero(draws.splits() == split)[:records]]
        responses = simulate(simulator, Header("rirs", rate, simulator.mics), draws)
        made = mix(
            responses,
            signals=self.signals,
            samples=samples + spare,
            per_rir=1 if spare else WINDOWS_PER_ROOM[0],
            interferers=self.interferers,
            sir=self.sir,
            seed=self.seed,
            threads=1,
        )
        return Clips(list(made.array()), made.labels, made.header.mics, rate, "the simulation")


def is_scene(data: Location | Records | dict[str, Any]) -> bool:
    return isinstance(data, dict) or not (isinstance(data, Records) or holds_hdf5(data))


def open_data(data: Sequence[Any]) -> Records | LoadedScene:
    if len(data) == 1 and is_scene(data[0]):
        loaded = load_scene(data[0])
        if loaded[0].moves or loaded[0].sources.has(*SourceSpec.TIMES):
            raise InputError("the scene changes over time; make clips of it with bl rir | bl mix, and train on those")
        Simulator(loaded[0].with_array_drawn(0))  # which checks the limits
        return loaded
    files = (load_records(source, "clips") for source in data)
    slim = (replace(file, labels={k: v for k, v in file.labels.items() if USED.fullmatch(k)}) for file in files)
    return cast(Records, cat(*slim))


def open_supply(
    opened: Records | LoadedScene,
    signals: Names,
    interferers: Names,
    sir: SnrSpec | None,
    seed: int | None,
    spare_seed: int,
) -> SimulatedSupply | StoredSupply:
    if not isinstance(opened, Records):
        return SimulatedSupply(opened, signals, interferers, sir, settle_seed(seed, opened[0].seed, spare_seed))
    if signals or interferers:
        raise InputError("--signals is for training on a scene; clips already have their sound")
    return StoredSupply(opened, settle_seed(seed, spare_seed))
