"""Find where a sound comes from with a microphone array. Each function is the command of the same name."""

import importlib
from typing import TYPE_CHECKING, Any

from bltools.errors import InputError as InputError
from bltools.version import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from bltools.stages.array import array as array
    from bltools.stages.augment import augment as augment
    from bltools.stages.baseline import baseline as baseline
    from bltools.stages.cat import cat as cat
    from bltools.stages.dataset import Dataset as Dataset
    from bltools.stages.export import export as export
    from bltools.stages.import_ import import_ as import_
    from bltools.stages.infer import infer as infer
    from bltools.stages.info import info as info
    from bltools.stages.mix import mix as mix
    from bltools.stages.plot import plot as plot
    from bltools.stages.rir import rir as rir
    from bltools.stages.score import score as score
    from bltools.stages.select import select as select
    from bltools.stages.synth import synth as synth
    from bltools.stages.track import track as track
    from bltools.stages.train import train as train
    from bltools.storage.files import Model as Model
    from bltools.storage.files import Predictions as Predictions
    from bltools.storage.files import Records as Records
    from bltools.storage.files import from_arrays as from_arrays
    from bltools.storage.loading import load as load

COMMANDS = ["rir", "mix", "augment", "train", "infer", "baseline", "track", "score", "plot", "info", "array"]
COMMANDS += ["import_", "export", "cat", "select", "synth"]
_HOMES = {name: f"stages.{name}" for name in COMMANDS} | {"Dataset": "stages.dataset", "load": "storage.loading"}
_HOMES |= dict.fromkeys(("from_arrays", "Records", "Predictions", "Model"), "storage.files")


def __getattr__(name: str) -> Any:
    """Import a stage when it is first used, since some need torch or numba."""
    if name not in _HOMES:
        raise AttributeError(f"module 'bltools' has no attribute '{name}'")
    return getattr(importlib.import_module(f"bltools.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "InputError"]
