"""A torch module of the user's own, named as `package.module:Class` or `file.py:Class`."""

import pkgutil
import runpy
import sys
from typing import Any

import numpy as np
import torch

from bltools.errors import InputError
from bltools.models.batches import Regimen
from bltools.models.frames import FrameNetwork

USUAL_FRAME = 1024


def is_plugged(arch: str) -> bool:
    return ":" in arch


def find(arch: str) -> Any:
    """Imports it, which runs its code. The current folder is searched too."""
    place, _, name = arch.rpartition(":")
    sys.path.append("")
    try:
        return runpy.run_path(place)[name] if place.endswith(".py") else pkgutil.resolve_name(arch)
    except (ImportError, AttributeError, KeyError, ValueError) as error:
        raise InputError(
            f"--arch {arch} cannot be imported ({error}); write it as module:Class or file.py:Class"
        ) from error
    finally:
        sys.path.pop()


class Plugged(FrameNetwork):
    """The class is called with the numbers of microphones and outputs. Its frames come at unit power."""

    frames_at_once = 64

    def __init__(
        self,
        mics: np.ndarray,
        sample_rate: int,
        *,
        make: Any,
        frame: int,
        classes: int | None,
        elevation: bool,
        target: str,
    ) -> None:
        super().__init__(mics, sample_rate, frame, classes, target, elevation)
        self.shortest, self.overlap = frame, 0
        try:
            self.module = make(len(mics), len(self.outputs))
            shape = tuple(self.module.eval()(torch.ones(2, len(mics), frame)).shape)
        except (TypeError, AttributeError, RuntimeError) as error:
            raise InputError(
                f"the module must take (mics, outputs), and then (frames, {len(mics)}, {frame}): {error}"
            ) from error
        if shape != (2, len(self.outputs)) or not list(self.module.train().parameters()):
            raise InputError(
                f"the module needs weights, and must give (frames, {len(self.outputs)}); for 2 it gave {shape}"
            )

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.module(frames / frames.square().mean(dim=(1, 2), keepdim=True).sqrt().clamp(min=1e-20))

    def regimen(self, sample_rate: int, longest: int | None) -> Regimen:
        return Regimen(((32, self.frame),), steps=5000, learning_rate=1e-3, final_rate=1e-5)
