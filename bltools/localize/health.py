"""Which channels of a window can be trusted."""

import numpy as np

SOUND, DEAD, CLIPPED = range(3)
FAULTS = {DEAD: "dead", CLIPPED: "clipped"}
FEW_STEPS = 64 / 32768
"""A 16-bit channel that swings less than this sits at its extremes only because it has so few levels."""


def channel_states(windows: np.ndarray) -> np.ndarray:
    """(windows, mics). In digital silence every channel is dead.

    A channel is dead if it is 30 dB below the typical one, and clipped if it sits at its extremes for 2% of the
    time while most others do not.
    """
    samples, mics = windows.shape[2], windows.shape[1]
    step = max(1, samples // 1024)
    some = np.ascontiguousarray(windows[..., ::step])
    top, bottom = windows.max(axis=2, keepdims=True), windows.min(axis=2, keepdims=True)
    changes = windows[..., 1:] - windows[..., :-1]  # an offset or a mains hum is no sign of life
    power = np.vecdot(changes, changes)
    typical = np.sort(power, axis=1)[:, [max(mics // 2, mics - 2)]]
    dead = power <= 1e-3 * typical
    pinned = ((some == top) | (some == bottom)).sum(axis=2) >= max(0.02 * some.shape[2], 8)
    clipped = pinned & ~dead & ((top - bottom)[..., 0] > FEW_STEPS)
    few = (2 * clipped.sum(axis=1) < mics) & ((~clipped & ~dead).sum(axis=1) >= 3)
    return DEAD * dead + CLIPPED * (clipped & few[:, None])
