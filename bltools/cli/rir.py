from typing import Annotated

from typer import Argument, Option

import bltools
from bltools.cli import options as o


def command(
    scene: Annotated[str, Argument(metavar="SCENE", help="A YAML file, or - for standard input.")],
    output: o.Out = None,
    records: Annotated[int | None, Option(metavar="N", help="Default: the scene's.")] = None,
    shard: Annotated[str, Option(metavar="I/N", help="Make only the I-th of N parts, from 1.")] = "1/1",
    seed: o.Seed = None,
    threads: o.Threads = None,
    device: o.Device = "auto",
) -> None:
    """Simulate room impulse responses.

    \b
    bl rir room.yaml --records 200 -o rirs.h5
    """
    from bltools.cli.emit import emit_records

    part = o.numbers("--shard", shard, "/", int, "1/4", 2)
    emit_records(
        lambda: bltools.rir(scene, records=records, shard=part, seed=seed, threads=threads, device=device),
        output,
        "rirs.h5",
    )
