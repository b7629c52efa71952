"""Find where a sound comes from with a microphone array. Each function is the command of the same name."""

import importlib
from typing import TYPE_CHECKING, Any

from bltools.errors import InputError
from bltools.version import VERSION as __version__

if TYPE_CHECKING:
    from bltools.stages.array import array
    from bltools.stages.augment import augment
    from bltools.stages.baseline import baseline
    from bltools.stages.import_ import import_
    from bltools.stages.infer import infer
    from bltools.stages.info import info
    from bltools.stages.mix import mix
    from bltools.stages.plot import plot
    from bltools.stages.rir import rir
    from bltools.stages.score import score
    from bltools.stages.synth import synth
    from bltools.stages.track import track
    from bltools.stages.train import train
    from bltools.storage.files import load

__all__ = [
    "InputError",
    "__version__",
    "array",
    "augment",
    "baseline",
    "import_",
    "infer",
    "info",
    "load",
    "mix",
    "plot",
    "rir",
    "score",
    "synth",
    "track",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import a stage when it is first used, since some need torch or numba."""
    if name not in __all__:
        raise AttributeError(f"module 'bltools' has no attribute '{name}'")
    return getattr(
        importlib.import_module("bltools.storage.files" if name == "load" else f"bltools.stages.{name}"), name
    )
