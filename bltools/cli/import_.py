from typing import Annotated

from typer import Argument, Option

import bltools
from bltools.cli import options as o


def command(
    sources: Annotated[list[str] | None, Argument(metavar="RECORDINGS...", help="Files or folders.")] = None,
    output: o.Out = None,
    form: Annotated[
        str | None,
        Option("--format", metavar="table|sofa|locata|dcase", help="Default: what the files show, or table."),
    ] = None,
    truth: Annotated[str | None, Option(metavar="CSV", help="Columns file and azimuth; or DCASE's folder.")] = None,
    array: o.Array = None,
    channels: o.Channels = None,
    kind: Annotated[str, Option(metavar="clips|rirs", help="rirs: each file is an impulse response.")] = "clips",
    duration: Annotated[float, Option(metavar="S", help="Seconds in a clip.")] = 1.0,
    rate: Annotated[int | None, Option(metavar="HZ", help="Default: that of the first recording.")] = None,
) -> None:
    """Label real recordings or measured responses.

    \b
    bl import takes/ --truth truth.csv --array uma8 | bl infer | bl score
    bl import hall.sofa | bl mix --signals speech/
    """
    from bltools.cli.emit import emit_records

    chosen = o.channel_list(channels)
    is_sofa = any(source.lower().endswith(".sofa") for source in sources or ())
    emit_records(
        lambda: bltools.import_(
            sources or (),
            format=form,
            truth=truth,
            array=array,
            channels=chosen,
            kind=kind,
            duration=duration,
            rate=rate,
        ),
        output,
        "rirs.h5" if is_sofa or kind.lower() == "rirs" else "data.h5",
    )
