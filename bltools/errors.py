"""The one exception that stands for bad input, and helpers that word it."""

import difflib
from collections.abc import Collection


class InputError(ValueError):
    """Something that the user can put right. The message names the cause and the remedy."""


def unknown(what: str, name: str, known: Collection[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one or a short list."""
    nearest = difflib.get_close_matches(name, known, n=1, cutoff=0.6 if len(known) <= 25 else 0)
    remedy = f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(known)}"
    return InputError(f"unknown {what} '{name}'; {remedy}")


def choice(what: str, name: str, known: Collection[str]) -> str:
    """`name` as it stands in `known`, whatever its letter case."""
    for option in known:
        if option.lower() == name.lower():
            return option
    raise unknown(what, name, known)


def within(what: str, value: float, low: float, high: float, hint: str = "") -> None:
    if not low <= value <= high:
        raise InputError(f"{what} is {value:,.10g}, but must be from {low:,.10g} to {high:,.10g}{hint}")
