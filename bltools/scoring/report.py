"""Scores as one HTML page that needs no other file."""

import base64
import shlex
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import yaml

from bltools.scoring import charts
from bltools.scoring.metrics import cell
from bltools.scoring.pictures import encode
from bltools.storage.tables import number

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: white }
body { max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
.wide, pre { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; text-align: right; border-bottom: 1px solid #ddd; white-space: nowrap }
th { border-bottom-color: #555 }
th:first-child, td:first-child { text-align: left }
img { max-width: 100%; max-height: 34rem }
pre { background: #f4f4f4; padding: .8rem }
"""
UNSAID = ("command", "version", "scene", "parts", "inputs", "classes", "init", "processes")
"""What a history keeps that is no option of its command."""

JOINERS = {"shard": "/", "band": ":", "records": ":", "snr": ",", "sir": ",", "channels": ","}


def page(
    rows: charts.Table,
    by: list[str],
    errors: dict[str, tuple[np.ndarray, np.ndarray]],
    histories: Mapping[str, Sequence[dict[str, Any]]],
) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    table = [f"<tr>{''.join(f'<th>{escape(name)}</th>' for name in names)}</tr>"]
    table += [f"<tr>{''.join(f'<td>{escape(cell(n, row.get(n), n in by))}</td>' for n in names)}</tr>" for row in rows]
    figures = {}
    if len(by) == 1:
        figures[f"Error by {by[0]}"] = charts.error_curves(rows, by[0], "mean")
    elif len(by) == 2:
        figures[f"Mean error by {' and '.join(by)}"] = charts.heat_maps(rows, [*by, "method"], "mean")
    if found := {name: pair for name, pair in errors.items() if len(pair[0])}:
        figures["Error by true azimuth"] = charts.polar_errors(found)

    body = ["<h1>Localization errors</h1>", "<p>Angles are in degrees. A missed source counts as 180°.</p>"]
    body.append(f'<div class="wide"><table>{"".join(table)}</table></div>')
    for title, figure in figures.items():
        data = base64.b64encode(encode(figure, "png")).decode()
        body.append(f'<h2>{escape(title)}</h2><img alt="{escape(title)}" src="data:image/png;base64,{data}">')
    body.append("<h2>How the data were made</h2>")
    body += [f"<h3>{escape(name)}</h3><pre>{escape(script(steps))}</pre>" for name, steps in histories.items()]
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><style>{STYLE}</style>'
    head += "<title>Localization errors</title>"
    return f'<!doctype html><html lang="en"><head>{head}</head><body>{"".join(body)}</body></html>'


def script(history: Sequence[dict[str, Any]]) -> str:
    """A shell pipeline that takes these steps again."""
    return " |\n".join(map(_command, history)) or "# the file does not say"


def _command(step: dict[str, Any]) -> str:
    words = shlex.join(["bl", str(step.get("command")), *map(str, step.get("inputs", ())), *_options(step)])
    if "scene" in step:
        scene = yaml.safe_dump(_plain(step["scene"]), sort_keys=False, default_flow_style=None)
        return f"printf %s {shlex.quote(scene)} |\n{words} -"
    return words + "".join(f" <(\n{script(part)}\n)" for part in step.get("parts", ()))


def _options(step: dict[str, Any]) -> Iterator[str]:
    for name, value in step.items():
        flag = "--" + name.replace("_", "-")
        if name in UNSAID or value is None or value is False:
            continue
        if value is True:
            yield flag
        elif not isinstance(value, list | tuple):
            yield f"{flag}={value}"
        elif name in JOINERS:
            yield f"{flag}={JOINERS[name].join('' if part is None else str(part) for part in value)}"
        else:
            yield from (f"{flag}={part}" for part in value)


def _plain(value: Any) -> Any:
    """A scene's numbers are kept as the text that they were typed as, which YAML would put in quotes."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    amount = None if value is None or "," in str(value) else number(str(value))
    if amount is None:
        return {"none": value, "true": True, "false": False}.get(str(value).lower(), str(value))
    return int(amount) if amount.is_integer() else amount
