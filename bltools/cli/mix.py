from typing import Annotated

from typer import Option

import bltools
from bltools.cli import options as o


def command(
    rirs: o.Input = "-",
    signals: o.Signals = None,
    output: o.Out = None,
    duration: Annotated[float | None, Option(metavar="S", help="Seconds in a clip. Default: 1.")] = None,
    samples: Annotated[int | None, Option(metavar="N", help="Samples in a clip, instead.")] = None,
    per_rir: Annotated[int, Option(metavar="K", help="Clips from each response.")] = 1,
    onset: Annotated[bool, Option("--onset", help="Start the source with the clip.")] = False,
    pauses: Annotated[str, Option(metavar="avoid|keep|vad", help="vad cuts them out of the signals.")] = "avoid",
    interferers: o.Interferers = None,
    sir: o.Sir = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    scheduler: o.Scheduler = None,
    device: o.Device = "auto",
) -> None:
    """Play dry signals through responses, to make clips.

    \b
    bl rir room.yaml | bl mix --signals speech/ -o data.h5
    """
    from bltools.cli.emit import emit_records

    emit_records(
        lambda: bltools.mix(
            rirs,
            signals=signals or (),
            duration=duration,
            samples=samples,
            per_rir=per_rir,
            onset=onset,
            pauses=pauses,
            interferers=interferers,
            sir=sir,
            seed=seed,
            threads=threads,
            scheduler=scheduler,
            device=device,
        ),
        output,
        "data.h5",
    )
