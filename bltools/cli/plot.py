from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import bltools
from bltools.cli import options as o

KINDS = "room, response; spectrum; training, filters, classes; errors, polar, heatmap, time. Default: by file."


def command(
    files: Annotated[list[str] | None, Argument(metavar="FILE...", help="Files, or - (default).")] = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="PATH", help="PNG, SVG or PDF. Default: plot.png.")
    ] = None,
    kind: Annotated[str | None, Option(metavar="NAME", help=KINDS)] = None,
    by: Annotated[list[str] | None, Option(metavar="LABEL", help="One for errors, up to four for heat maps.")] = None,
    metric: Annotated[str | None, Option(metavar="NAME", help="A column of bl score.")] = None,
    classes: o.ScoredClasses = None,
    record: Annotated[int, Option(metavar="N", help="Which record to draw, counted from 0.")] = 0,
    layers: Annotated[str | None, Option(metavar="1,4,6", help="For filters, counted from 1.")] = None,
    filters: Annotated[str, Option(metavar="0,1", help="The channels to draw in each layer.")] = "0",
) -> None:
    """Draw a picture of any file.

    \b
    bl plot network.h5 music.h5 --by snr -o errors.png
    bl plot model.h5 --layers 1,4,6 -o filters.png
    """
    from bltools.storage.output import Output

    bltools.plot(
        *(files or ["-"]),
        kind=kind,
        output=output or Output(Path("plot.png"), keep_old=True),
        by=by or (),
        metric=metric,
        classes=classes,
        record=record,
        layers=o.numbers("--layers", layers, ",", int, "1,4,6") if layers else (),
        filters=o.numbers("--filters", filters, ",", int, "0,1"),
    )
