from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import bltools
from bltools.cli import options as o


def _print_example(wanted: bool) -> None:
    if wanted:
        print(Path(bltools.__file__).with_name("acoustics").joinpath("example.yaml").read_text("utf-8"), end="")
        raise Exit


def command(
    scene: Annotated[str, Argument(metavar="SCENE", help="A YAML file, or - for standard input.")],
    output: o.Out = None,
    records: Annotated[int | None, Option(metavar="N", help="Default: the scene's.")] = None,
    shard: Annotated[str, Option(metavar="I/N", help="Make only the I-th of N parts, from 1.")] = "1/1",
    example: Annotated[
        bool, Option("--example", callback=_print_example, is_eager=True, help="Print a scene to start from.")
    ] = False,
    resume: o.Resume = False,
    seed: o.Seed = None,
    threads: o.Threads = None,
    scheduler: o.Scheduler = None,
    device: o.Device = "auto",
) -> None:
    """Simulate room impulse responses.

    \b
    bl rir --example > room.yaml
    bl rir room.yaml --records 200 -o rirs.h5
    """
    from bltools.cli.emit import counting, hdf5_output

    part, target = o.numbers("--shard", shard, "/", int, "1/4", 2), hdf5_output(output, "rirs.h5")
    with counting(target) as report:
        bltools.rir(
            scene,
            records=records,
            shard=part,
            output=target,
            resume=resume,
            report=report,
            seed=seed,
            threads=threads,
            scheduler=scheduler,
            device=device,
        )
