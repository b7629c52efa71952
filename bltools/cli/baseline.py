from typing import Annotated

from typer import Option

from bltools.cli import options as o


def command(
    audio: o.Audio = None,
    output: o.Out = None,
    method: Annotated[
        str, Option(metavar="NAME", help="srp-phat, music, normmusic, gcc-phat, gcc, cssm, waves, tops or frida.")
    ] = "srp-phat",
    band: Annotated[str | None, Option(metavar="LOW:HIGH", help="Hertz. Default: by method.")] = None,
    nfft: Annotated[int | None, Option(metavar="N", help="Samples in an STFT frame. Default: by window.")] = None,
    search: Annotated[str, Option(metavar="auto|horizon|sphere", help="horizon finds azimuth alone.")] = "auto",
    sound_speed: Annotated[float, Option(metavar="M/S", help="The speed of sound.")] = 343,
    array: o.Array = None,
    channels: o.Channels = None,
    window: o.Window = None,
    hop: o.Hop = None,
    sources: o.Sources = "1",
    min_confidence: o.MinConfidence = None,
    form: o.Format = None,
    raw: o.Raw = None,
    rate: o.Rate = None,
    raw_channels: o.RawChannels = None,
    threads: o.Threads = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Estimate directions with a classical method.

    \b
    bl baseline data.h5 --method music --band 100:4000 | bl score
    bl baseline meeting.wav --array mics.csv --window all
    """
    from bltools import baseline
    from bltools.cli.emit import emit_predictions

    emit_predictions(
        lambda: baseline(
            audio or "-",
            method=method,
            band=o.numbers("--band", band, ":", float, "100:4000", 2) if band else None,
            nfft=nfft,
            search=search,
            sources=sources,
            sound_speed=sound_speed,
            threads=threads,
            scheduler=scheduler,
            **o.reading(array, channels, window, hop, min_confidence, raw, rate, raw_channels),
        ),
        output,
        form,
    )
