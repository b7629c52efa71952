from typing import Annotated

from typer import Option

import bltools
from bltools.cli import options as o


def command(
    clips: o.Input = "-",
    output: o.Out = None,
    snr: Annotated[
        str | None, Option(metavar="DB", help="10; a copy at each of 0,10,20; drawn from 0:30 or 5:inf.")
    ] = None,
    noise: Annotated[str, Option(metavar="KIND", help="white, diffuse, coloured, or a path to recordings.")] = "white",
    gain_error: o.GainError = 0,
    phase_error: o.PhaseError = 0,
    clip: Annotated[float, Option(metavar="DB", help="Clip this far below each clip's peak.")] = 0,
    seed: o.Seed = None,
    threads: o.Threads = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Add noise, microphone mismatch and clipping to clips.

    \b
    bl augment data.h5 --snr=-1,5,20 --noise diffuse -o noisy.h5
    """
    from bltools.cli.emit import emit_records

    emit_records(
        lambda: bltools.augment(
            clips,
            snr=snr,
            noise=noise,
            gain_error=gain_error,
            phase_error=phase_error,
            clip=clip,
            seed=seed,
            threads=threads,
            scheduler=scheduler,
        ),
        output,
        "data.h5",
    )
