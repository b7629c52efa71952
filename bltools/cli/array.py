from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import bltools
from bltools.cli import options as o
from bltools.cli.display import table
from bltools.errors import InputError, choice

MEASURES = {
    "line": "the angle from its axis",
    "flat": "direction on one side of its plane",
    "solid": "azimuth and elevation",
}


def command(
    geometry: Annotated[str | None, Argument(metavar="PRESET|FILE", help="Default: list the presets.")] = None,
    output: Annotated[str | None, Option("--output", "-o", metavar="PATH", help="A .png, .svg, .pdf or .csv.")] = None,
    check: Annotated[
        list[str] | None, Option(metavar="RECORDING", help="One source, at --azimuth. Repeatable.")
    ] = None,
    azimuth: Annotated[list[float] | None, Option(metavar="DEGREES", help="One for each recording.")] = None,
    elevation: Annotated[list[float] | None, Option(metavar="DEGREES", help="Default: 0.")] = None,
    channels: o.Channels = None,
    form: Annotated[str, Option("--format", metavar="table|json")] = "table",
) -> None:
    """List, draw or check arrays.

    A failed check exits with 3.

    \b
    bl array respeaker-usb -o array.png
    bl array uma8 --check front.wav --azimuth 0 --check left.wav --azimuth 90
    """
    from bltools.geometry.presets import PRESETS
    from bltools.storage.text import to_json

    as_json = choice("format", form, ["table", "json"]) == "json"
    if geometry is None:
        if check or output:
            raise InputError("name the array: a preset or a geometry file")
        every = {name: bltools.array(name) for name in PRESETS}
        print(to_json(every, indent=2) if as_json else _listing(every), end="")
        return
    known: dict[str, Any] = {"check": check or (), "azimuth": azimuth or (), "elevation": elevation or ()}
    facts = bltools.array(geometry, channels=o.channel_list(channels), **known)
    if output:
        _save(facts, geometry, Path(output))
    print(to_json(facts, indent=2) if as_json else _report(facts), end="")
    if not facts.get("ok", True):
        raise Exit(3)


def _listing(every: dict[str, dict[str, Any]]) -> str:
    rows = [
        [
            name,
            f["shape"],
            str(len(f["mics"])),
            f"{100 * f['aperture']:.1f} cm",
            f"{f['channels'][0]} to {f['channels'][-1]} of {f['device_channels']}",
        ]
        for name, f in every.items()
    ]
    return table([["preset", "shape", "mics", "across", "channels"], *rows], [True, True, False, False, True])


def _report(facts: dict[str, Any]) -> str:
    rows = [["channel", "x mm", "y mm", "z mm"]]
    rows += [
        [str(c), *(f"{1000 * v:z.1f}" for v in mic)] for c, mic in zip(facts["channels"], facts["mics"], strict=True)
    ]
    lines = [
        f"{facts['shape']}, {100 * facts['aperture']:.1f} cm across; measures {MEASURES[facts['shape']]}; "
        f"its nearest pair aliases above {facts['aliasing_above']:,.0f} Hz"
    ]
    if "levels" in facts:
        extra = [
            ["level dB", "state"],
            *([f"{v:.1f}", s] for v, s in zip(facts["levels"], facts["states"], strict=True)),
        ]
        rows = [row + more for row, more in zip(rows, extra, strict=True)]
        lines += [f"heard at azimuth {value:.0f}°" for value in facts.get("azimuth", ())] + facts["findings"]
    else:
        lines += ["", *_sketch(facts["mics"], facts["channels"])]
    return table(rows, [False] * len(rows[0])) + "\n" + "\n".join(lines) + "\n"


def _sketch(mics: list[list[float]], channels: list[int]) -> list[str]:
    """The channels as seen from above. A character is twice as tall as it is wide."""
    half = max(6, len(mics) // 2)
    scale = half / max(1e-9, *(abs(value) for mic in mics for value in mic[:2]))
    rows = [[" "] * (4 * half + 4) for _ in range(2 * half + 1)]
    for (x, y, _), channel in zip(mics, channels, strict=True):
        column = 2 * half + round(2 * x * scale)
        rows[half - round(y * scale)][column : column + len(str(channel))] = str(channel)
    lines = ["".join(row) + " → +x, 0°" * (index == half) for index, row in enumerate(rows)]
    return [" " * 2 * half + "↑ +y, 90°", *"\n".join(line.rstrip() for line in lines).strip("\n").split("\n")]


def _save(facts: dict[str, Any], name: str, path: Path) -> None:
    import numpy as np

    from bltools.scoring.pictures import FORMS, array_picture, encode
    from bltools.storage.output import Output
    from bltools.storage.text import to_csv

    form, target = choice("suffix", path.suffix[1:], (*FORMS, "csv")), Output(path)
    target.check([Path(name)])
    if form == "csv":
        data = to_csv([list("xyz"), *facts["mics"]]).encode()
    else:
        data = encode(array_picture(np.array(facts["mics"]), facts["channels"], Path(name).name), form)
    with target.open() as stream:
        stream.write(data)
