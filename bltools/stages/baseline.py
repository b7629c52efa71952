"""Directions by a classical method."""

from dataclasses import replace
from typing import Any

from bltools.geometry.directions import SOUND_SPEED
from bltools.localize.classical import Classical
from bltools.localize.estimator import Sources
from bltools.stages.locate import locate
from bltools.stages.reading import Audio, Reading, options_of
from bltools.stages.workers import Workers
from bltools.storage.files import Predictions


def baseline(
    audio: Audio,
    *,
    method: str = "srp-phat",
    band: tuple[float, float] | None = None,
    nfft: int | None = None,
    search: str = "auto",
    sources: int | str = 1,
    sound_speed: float = SOUND_SPEED,
    threads: int | None = None,
    scheduler: str | None = None,
    **reading: Any,
) -> Predictions:
    """Estimate directions in clips, in audio files, or in a numpy array (channels, samples).

    A recording needs `array`: a preset's name, a geometry file or positions (mics, 3), and may need `channels`.
    It gets an estimate for each `window` (seconds, or "all"), `hop` seconds apart, unless the confidence is below
    `min_confidence`. Samples without a header need `rate`; in a file or a pipe, also `raw` and `raw_channels`.
    """
    how = Reading(**reading)
    classical = Classical(method, band, nfft, Sources.parse(sources), search, sound_speed)
    made = locate(audio, classical, how, Workers(threads, scheduler).mapper())
    options = {"band": band, "nfft": nfft, "search": search, "sources": sources, "sound_speed": sound_speed}
    header = made.header.after("baseline", "predictions", method=classical.name, **options, **options_of(how))
    return replace(made, header=header)
