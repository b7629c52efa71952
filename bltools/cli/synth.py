from pathlib import Path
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
    seed: o.Seed = None,
    threads: o.Threads = None,
    device: o.Device = "auto",
) -> None:
    """Learn a generator of training signals from a corpus, or sample one.

    \b
    bl synth speech/ --width 8 --batch 16 --max-time 600 -o gan.h5
    bl synth gan.h5 --count 500 -o generated/
    """
    from bltools.cli.emit import hdf5_output, pick_format
    from bltools.storage.files import holds_hdf5
    from bltools.storage.output import Output

    target: str | Output | None = output
    if not holds_hdf5(source):
        pick_format(None, output, ["h5"])
        target = hdf5_output(output, "generator.h5") if output else Output(Path("generator.h5"), keep_old=True)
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
            report=update,
            seed=seed,
            threads=threads,
            device=device,
        )
