from typing import Annotated, Any

from typer import Option

import bltools
from bltools.cli import options as o
from bltools.cli.display import table
from bltools.errors import choice


def command(file: o.Input = "-", form: Annotated[str, Option("--format", metavar="table|json")] = "table") -> None:
    """Say what a file holds, and how it was made.

    \b
    bl info data.h5
    """
    from bltools.storage.text import to_json

    form, facts = choice("format", form, ["table", "json"]), bltools.info(file)
    if form == "json":
        print(to_json(facts, indent=2), end="")
        return
    labels, history = facts.pop("labels"), facts.pop("history")
    rows = [[name, _value(value)] for name, value in facts.items() if value is not None]
    rows += [["labels", ""]] * bool(labels) + [[f"  {name}", _spread(spread)] for name, spread in labels.items()]
    rows += [["history", ""]] + [[f"  {step.get('command')}", _options(step)] for step in history]
    print(table(rows, [True, True]), end="")


def _value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _spread(spread: dict[str, Any]) -> str:
    if "min" in spread:
        return " to ".join(dict.fromkeys([_value(spread["min"]), _value(spread["max"])]))
    if spread["distinct"] > len(spread["commonest"]):
        return f"{spread['distinct']} values, such as {next(iter(spread['commonest']))}"
    return ", ".join(f"{value or '(none)'} ({count})" for value, count in spread["commonest"].items())


def _options(step: dict[str, Any]) -> str:
    shown = {
        name: value for name, value in step.items() if name not in ("command", "scene", "init") and value is not None
    }
    return " ".join(f"{name}={_value(value)}" for name, value in shown.items())
