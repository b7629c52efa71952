from typing import Annotated

from typer import Argument

import bltools
from bltools.cli import options as o


def command(
    files: Annotated[list[str], Argument(metavar="FILE...", help="Of one kind and array; - is standard input.")],
    output: o.Out = None,
) -> None:
    """Join responses, clips or predictions.

    \b
    bl cat shard1.h5 shard2.h5 -o rirs.h5
    """
    from bltools.cli.emit import emit_either

    emit_either(lambda: bltools.cat(*files), output)
