from typing import Annotated

from typer import Argument, Option

import bltools
from bltools.cli import options as o
from bltools.cli.display import progress


def command(
    source: Annotated[str, Argument(metavar="AUDIO|GENERATOR", help="A folder or file to learn from, or to sample.")],
    output: Annotated[
        str | None, Option("--output", "-o", metavar="PATH", help="Default: generator.h5. For sounds, a new folder.")
    ] = None,
    method: Annotated[str | None, Option(metavar="NAME", help="wavegan (default) or bsar.")] = None,
    width: Annotated[int | None, Option(metavar="N", help="A WaveGAN's narrowest layer. Default: 64.")] = None,
    batch: Annotated[int | None, Option(metavar="N", help="Sounds in each of its steps. Default: 64.")] = None,
    steps: o.Steps = None,
    max_time: o.MaxTime = None,
    count: Annotated[int | None, Option(metavar="N", help="Sounds to sample. Default: 1000.")] = None,
    resume: o.Resume = False,
    seed: o.Seed = None,
    threads: o.Threads = None,
    device: o.Device = "auto",
) -> None:
    """Learn a generator of training signals from a corpus, or sample one.

    \b
    bl synth speech/ --width 8 --batch 16 --max-time 600 -o gan.h5
    bl synth gan.h5 --count 500 -o generated/
    """
    from bltools.cli.emit import model_output
    from bltools.storage.loading import holds_hdf5

    target = output if holds_hdf5(source) else model_output(output, "generator.h5")
    with progress() as update:
        bltools.synth(
            source,
            output=target,
            method=method,
            width=width,
            batch=batch,
            steps=steps,
            max_time=max_time,
            count=count,
            resume=resume,
            report=update,
            seed=seed,
            threads=threads,
            device=device,
        )
