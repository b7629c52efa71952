"""Sound through responses that change along a path, and sound that starts and stops."""

import numpy as np

from bltools.signals.convolution import Convolver
from bltools.storage.audio import resample

OVERSAMPLING = 4
RAMP_SECONDS = 0.01


class PathConvolver:
    """Each point's response gives the sound around its time, and neighbours fade into each other.

    Their direct paths differ in length, so a plain fade would be a comb filter. Each point therefore gets the signal
    delayed by as much as the true path is longer than its own at each moment, which also gives the Doppler shift.
    """

    def __init__(self, taps: int, samples: int, step: float, mics: int, torch_device: str | None) -> None:
        """`step` is the samples between points."""
        self.samples, self.step = samples, step
        self.around = Convolver(taps, 2 * int(np.ceil(step)) + 1, mics, torch_device)

    def apply(self, responses: np.ndarray, delays: np.ndarray, dry: np.ndarray) -> np.ndarray:
        """(mics, samples) from (points, mics, taps), their direct delays in samples, and `dry` as for a Convolver."""
        from scipy import ndimage

        around, step = self.around, self.step
        spline = ndimage.spline_filter1d(resample(np.pad(dry, (0, 64)), 1, OVERSAMPLING), output=np.float32)
        wet, offsets = (
            np.zeros((responses.shape[1], self.samples), np.float32),
            np.arange(1 - around.taps, around.samples),
        )
        knots = np.arange(len(delays)) * step
        for point, knot in enumerate(knots[knots < self.samples + step - 1]):
            first = max(0, int(np.ceil(knot - step)))
            times = first + offsets
            emitted = times + (around.taps - 1) + delays[point] - np.interp(times + delays[point], knots, delays)
            warped = ndimage.map_coordinates(spline, [OVERSAMPLING * emitted], prefilter=False)
            part = around.apply(around.transform(responses[point]), warped)[:, : self.samples - first]
            fade = 1 - np.abs(first + np.arange(part.shape[1]) - knot) / step
            wet[:, first : first + part.shape[1]] += part * fade.clip(min=0).astype(np.float32)
        return wet


def gate(turns: np.ndarray, first: int, samples: int, rate: int) -> np.ndarray:
    """The gain, from sample `first` on, of a source that sounds in its (turns, 2). One that starts at 0 always has."""
    time, gain = (first + np.arange(samples)) / rate, np.zeros(samples, np.float32)
    for start, stop in turns[turns[:, 1] > turns[:, 0]]:
        start = start if start > 0 else -np.inf
        part = slice(*np.searchsorted(time, [start, stop]))
        gain[part] = (
            np.sin(np.pi / 2 * (np.minimum(time[part] - start, stop - time[part]) / RAMP_SECONDS).clip(max=1)) ** 2
        )
    return gain
