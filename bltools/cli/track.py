from typing import Annotated

from typer import Option

import bltools
from bltools.cli import options as o


def command(
    predictions: o.Input = "-",
    output: o.Out = None,
    sources: Annotated[int, Option(metavar="N", help="The most tracks at once.")] = 4,
    accuracy: Annotated[float, Option(metavar="DEGREES", help="The error of a sure estimate.")] = 3,
    agility: Annotated[float, Option(metavar="DEGREES/S", help="How much a velocity changes in a second.")] = 25,
    start: Annotated[float, Option(metavar="SUM", help="The summed confidence that starts a track.")] = 0.9,
    bridge: Annotated[float, Option(metavar="S", help="The longest pause that a track goes on through.")] = 2,
    form: o.Format = None,
) -> None:
    """Join the estimates of windows into smooth tracks with stable ids.

    \b
    bl infer meeting.wav --array uma8 --sources auto --window 0.5 | bl track -o tracks.csv
    """
    from bltools.cli.emit import emit_predictions

    options = {"sources": sources, "accuracy": accuracy, "agility": agility, "start": start, "bridge": bridge}
    emit_predictions(lambda: bltools.track(predictions, **options), output, form)
