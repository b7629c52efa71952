from typing import Annotated

from typer import Option

from bltools.cli import options as o


def command(
    audio: o.Audio = None,
    output: o.Out = None,
    model: Annotated[str, Option(metavar="PATH", help="A file from bl train.")] = "builtin",
    arch: Annotated[str | None, Option(metavar="MODULE:CLASS", help="For a model with your own module.")] = None,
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
    device: o.Device = "auto",
) -> None:
    """Estimate directions with a network, by default the built-in one.

    \b
    bl infer meeting.wav --array respeaker-usb
    bl infer data.h5 --model model.h5 -o preds.h5
    """
    from bltools import infer
    from bltools.cli.emit import emit_predictions

    reading = o.reading(array, channels, window, hop, min_confidence, raw, rate, raw_channels)
    emit_predictions(
        lambda: infer(
            audio or "-",
            model=model,
            arch=arch,
            sources=sources,
            threads=threads,
            scheduler=scheduler,
            device=device,
            **reading,
        ),
        output,
        form,
    )
