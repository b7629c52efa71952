from typing import Annotated

from typer import Argument, Option

import bltools
from bltools.cli import options as o


def command(
    output: Annotated[str, Option("--output", "-o", metavar="PATH", help="A .sofa or .onnx file, or a new folder.")],
    source: Annotated[str, Argument(metavar="INPUT", help="A file, builtin, or - for standard input.")] = "-",
    form: Annotated[
        str | None, Option("--format", metavar="wav|acoular|locata|dcase", help="For a folder. Default: wav.")
    ] = None,
    array: o.Array = None,
    rate: Annotated[int | None, Option(metavar="HZ", help="For a steered model. Default: 16000.")] = None,
    window: Annotated[float | None, Option(metavar="S", help="For a steered model. Default: 0.25.")] = None,
    sources: Annotated[str | None, Option(metavar="N|auto", help="For a steered model. Default: 1.")] = None,
) -> None:
    """Write clips, responses, estimates or a model for another program.

    \b
    bl export data.h5 -o clips/
    bl export builtin --array uma8 -o uma8.onnx
    """
    bltools.export(source, output, format=form, array=array, rate=rate, window=window, sources=sources)
