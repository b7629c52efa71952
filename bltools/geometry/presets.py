"""Arrays that can be bought, with the channels that their drivers record. docs/arrays.md gives the origins."""

import numpy as np
from numpy.typing import ArrayLike

from bltools.geometry.arrays import Array, centred, circle


def _device(millimetres: ArrayLike, channels: int | None = None, first: int = 0) -> Array:
    mics = centred(np.asarray(millimetres) / 1000)
    return Array(mics, channels, range(first, first + len(mics)))


_UMA16 = [
    (21, -63), (63, -63), (21, -21), (63, -21), (21, 21), (63, 21), (21, 63), (63, 63),
    (-63, 63), (-21, 63), (-63, 21), (-21, 21), (-63, -21), (-21, -21), (-63, -63), (-21, -63),
]  # fmt: skip
_MATRIX_VOICE = [
    (0, 0), (-38.13, 3.58), (-20.98, 32.04), (11.97, 36.38),
    (35.91, 13.32), (32.81, -19.77), (5.00, -37.97), (-26.57, -27.58),
]  # fmt: skip

PRESETS = {
    "uma8": _device(circle(6, 43, center=True, start=90, clockwise=True), channels=8),
    "uma16": _device(_UMA16),
    "respeaker-usb": _device(circle(4, 32, start=180), channels=6, first=1),
    "respeaker-4": _device(circle(4, 40.5, start=180, clockwise=True)),
    "respeaker-6": _device(circle(6, 46.3, start=120), channels=8),
    "xvf3800": _device([(33, -33), (33, 33), (-33, 33), (-33, -33)], channels=6, first=2),
    "matrix-creator": _device(circle(8, 52.5, start=-67.5, clockwise=True)),
    "matrix-voice": _device(_MATRIX_VOICE),
    "azure-kinect": _device(circle(6, 40, center=True, start=180, clockwise=True)),
    "ps-eye": _device([(-30, 0), (10, 0), (-10, 0), (30, 0)]),
    "ami": _device(circle(8, 100)),
    "libricss": _device(circle(6, 42.5, center=True)),
}
