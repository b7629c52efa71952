from typing import Annotated

from typer import Option

import bltools
from bltools.cli import options as o


def command(
    source: o.Input = "-",
    output: o.Out = None,
    where: Annotated[
        list[str] | None, Option(metavar="CONDITION", help="As in split=test, 'snr>=10' or azimuth=30:90. Repeatable.")
    ] = None,
    records: Annotated[str, Option(metavar="FIRST:STOP", help="By place, from 0 and without STOP.")] = ":",
    share: Annotated[float | None, Option(metavar="P", help="A random share of those that are left.")] = None,
    seed: o.Seed = None,
) -> None:
    """Keep some of a file's records.

    \b
    bl select data.h5 --where split=test --share 0.5 -o few.h5
    """
    from bltools.cli.emit import emit_either

    places = o.numbers("--records", records, ":", lambda text: int(text) if text else None, "0:100", 2)
    emit_either(lambda: bltools.select(source, where=where or (), records=places, share=share, seed=seed), output)
