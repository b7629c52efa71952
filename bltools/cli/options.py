"""The options that several commands share, and how their text is read."""

from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from bltools.errors import InputError

Input = Annotated[str, Argument(metavar="INPUT", help="A file, or - for standard input.", show_default=False)]
Out = Annotated[str | None, Option("--output", "-o", metavar="PATH", help="Write here, not to standard output.")]
Seed = Annotated[int | None, Option(metavar="N", help="Default: a fresh one, which the output records.")]
Threads = Annotated[int | None, Option(metavar="N", help="Default: up to one for each core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Compute on this Dask cluster.")]
Resume = Annotated[bool, Option("--resume", help="Go on where this command was stopped.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="auto gives a GPU to networks, and simulates on the CPU.")]

Signals = Annotated[
    list[str] | None, Option(metavar="SOURCE", help="Dry audio, noise, bsar or tones. Repeatable; SOURCE=3 weighs.")
]
Interferers = Annotated[
    list[str] | None, Option(metavar="SOURCE", help="What the scene's interferers emit. Default: noise. Repeatable.")
]
Sir = Annotated[str | None, Option(metavar="DB", help="Sources over interferers: 10 (default), 0,10 or 0:20.")]
GainError = Annotated[float, Option(metavar="DB", help="Standard deviation of each microphone's gain.")]
PhaseError = Annotated[float, Option(metavar="DEGREES", help="Standard deviation of each microphone's phase.")]
Steps = Annotated[int | None, Option(metavar="N", help="Stop after so many batches.")]
MaxTime = Annotated[float | None, Option(metavar="S", help="Stop after so many seconds.")]
ScoredClasses = Annotated[int | None, Option(metavar="N", help="Score as classes. Default: a classifier's own.")]

Audio = Annotated[
    list[str] | None, Argument(metavar="INPUT...", help="Clips, recordings, a folder, or - for standard input.")
]
Array = Annotated[str | None, Option(metavar="PRESET|FILE", help="The array that made a recording.")]
Channels = Annotated[str | None, Option(metavar="1,2,3,4", help="Each microphone's channel, counted from 0.")]
Window = Annotated[str | None, Option(metavar="S|all", help="Default: all for clips, 0.25 for recordings.")]
Hop = Annotated[float | None, Option(metavar="S", help="Time between windows. Default: the window.")]
Sources = Annotated[str, Option(metavar="N|auto", help="Sources to find in each window; auto counts them.")]
MinConfidence = Annotated[
    float | None, Option(metavar="P", help="No estimate below this. Default: 0 for clips, more for recordings.")
]
Format = Annotated[
    str | None, Option("--format", metavar="h5|table|csv|jsonl", help="Default: from the output's suffix.")
]
Raw = Annotated[str | None, Option(metavar="s16le", help="Samples with no header: u8, s16le, s24le, s32le or f32le.")]
Rate = Annotated[int | None, Option(metavar="HZ", help="The sample rate of --raw samples.")]
RawChannels = Annotated[int | None, Option(metavar="N", help="Channels in --raw samples. Default: the array's.")]


def numbers(
    option: str, text: str, separator: str, kind: Callable[[str], Any], example: str, count: int | None = None
) -> Any:
    try:
        values = tuple(kind(part) for part in text.split(separator))
    except ValueError:
        values = ()
    if not values or len(values) != (count or len(values)):
        raise InputError(f"{option} is '{text}'; write it as in {option} {example}")
    return values


def channel_list(text: str | None) -> tuple[int, ...] | None:
    return None if text is None else numbers("--channels", text, ",", int, "1,2,3,4")


def reading(array: str | None, channels: str | None, window: str | None, *others: Any) -> dict[str, Any]:
    """The keywords with which `infer` and `baseline` read their input."""
    length: Any = window and window.lower()
    if length and length != "all":
        length = numbers("--window", length, ",", float, "0.25, or --window all", 1)[0]
    rest = dict(zip(("hop", "min_confidence", "raw", "rate", "raw_channels"), others, strict=True))
    return {"array": array, "channels": channel_list(channels), "window": length, **rest}
