from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import bltools
from bltools.cli import options as o
from bltools.cli.display import table


def command(
    predictions: Annotated[list[str] | None, Argument(metavar="PREDS...", help="Files, or - (default).")] = None,
    by: Annotated[list[str] | None, Option(metavar="LABEL", help="A row for each value. Repeatable.")] = None,
    form: Annotated[str | None, Option("--format", metavar="table|csv|json", help="Default: table.")] = None,
    output: o.Out = None,
    threshold: Annotated[float, Option(metavar="DEGREES", help="The error that counts as a hit.")] = 5,
    classes: o.ScoredClasses = None,
    bootstrap: Annotated[int, Option(metavar="N", help="Resamples for 95% intervals, such as 1000.")] = 0,
    include_seen: Annotated[bool, Option("--include-seen", help="Keep records that a model trained on.")] = False,
    report: Annotated[str | None, Option(metavar="PATH", help="Also write an HTML page with plots.")] = None,
) -> None:
    """Tabulate the errors of predictions, in degrees.

    \b
    bl score network.h5 music.h5 --by snr
    """
    from bltools.cli.emit import emit_text, pick_format
    from bltools.scoring.metrics import cell
    from bltools.storage import text
    from bltools.storage.output import Output

    form, sources, by = pick_format(form, output, ["table", "csv", "json"]), predictions or ["-"], by or []
    rows = bltools.score(
        *sources,
        by=by,
        threshold=threshold,
        classes=classes,
        bootstrap=bootstrap,
        include_seen=include_seen,
        report=report,
    )
    names = list(dict.fromkeys(name for row in rows for name in row))
    if form == "json":
        result = text.to_json(rows, indent=2)
    elif form == "csv":
        result = text.to_csv([names, *([row.get(name) for name in names] for row in rows)])
    else:
        cells = [[cell(name, row.get(name), name in by) for name in names] for row in rows]
        headings = [name.replace("great_circle", "3d") for name in names]
        result = table([headings, *cells], [isinstance(rows[0].get(name), str) for name in names])
    emit_text([result], Output.at(output or "-"), [Path("/dev/stdin" if s == "-" else s) for s in sources])
