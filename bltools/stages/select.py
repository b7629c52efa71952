"""A file in, some of its records out."""

import operator
import re
from collections.abc import Iterator, Sequence

import numpy as np

from bltools.chance import Draws, settle_seed
from bltools.errors import InputError, unknown, within
from bltools.storage.columns import Columns, take
from bltools.storage.files import Location, Model, Predictions, Records, Rows
from bltools.storage.hdf5 import Bulk, batch_size
from bltools.storage.loading import load
from bltools.storage.mapped import Mapped
from bltools.storage.tables import number

ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def select(
    source: Location | Records | Predictions,
    *,
    where: str | Sequence[str] = (),
    records: tuple[int | None, int | None] = (None, None),
    share: float | None = None,
    seed: int | None = None,
) -> Records | Predictions:
    """The `records` between two places; of those, the ones `where` all conditions hold; of those, a random `share`.

    A condition is like "split=test", "class!=dog,siren", "snr>=10" or "azimuth=330:30". One source that fits is enough.
    """
    stored = load(source)
    if isinstance(stored, Model):
        raise InputError(f"{stored.header.name} holds a model, which has no records to select")
    conditions = [where] if isinstance(where, str) else list(where)
    rows = stored.rows() if isinstance(stored, Predictions) else Rows(stored.labels, {})
    ids = rows.labels["id"]
    kept = np.isin(ids, ids[np.sort(np.unique(ids, return_index=True)[1])][slice(*records)])
    for condition in conditions:
        kept &= _holds(condition, rows.labels)
    if share is not None:
        within("--share", share, 0, 1, ", as in 0.25")
        seed, left = settle_seed(seed), np.unique(ids[kept])
        kept &= np.isin(ids, left[np.argsort(Draws(seed, left).bits("select"))[: round(share * len(left))]])
    if not kept.any():
        raise InputError(
            f"none of the {len(np.unique(ids)):,} records of {stored.header.name} is selected; bl info shows its labels"
        )
    options = {"where": conditions, "records": records if any(records) else None, "share": share, "seed": seed}
    header, labels = stored.header.after("select", stored.header.kind, **options), take(rows.labels, kept)
    if isinstance(stored, Predictions):
        return Predictions(header, stored.method, lambda: [Rows(labels, take(rows.estimates, kept))], int(kept.sum()))
    bulk = stored.bulk

    def batches() -> Iterator[np.ndarray]:
        if bulk.extents:
            wanted, step, mapped = np.flatnonzero(kept), batch_size(bulk.shape[1:]), Mapped(bulk)
            for start in range(0, len(wanted), step):
                yield np.stack([mapped[row] for row in wanted[start : start + step].tolist()])
        else:
            yield from (batch[kept[at]] for at, batch in stored.batches() if kept[at].any())

    return Records(header, labels, Bulk((int(kept.sum()), *bulk.shape[1:]), batches))


def _holds(condition: str, labels: Columns) -> np.ndarray:
    parts = re.fullmatch(r"\s*([^<>=!]+?)\s*(<=|>=|!=|==?|<|>)\s*(.*?)\s*", condition)
    if not parts:
        raise InputError(f"--where is '{condition}'; write it as in split=test, 'snr>=10' or azimuth=30:90")
    name, sign, text = parts.groups()
    if name not in labels:
        raise unknown("label", name, sorted(labels))
    values = labels[name].reshape(len(labels[name]), -1)

    def amount(word: str) -> float:
        found = {"inf": np.inf, "-inf": -np.inf, "true": 1, "false": 0}.get(word.strip().lower(), number(word))
        if found is None or values.dtype.kind == "U":
            raise InputError(
                f"--where {condition}: {name} holds {'text' if found is not None else 'numbers'}, unlike '{word}'"
            )
        return found

    values = values.round(6) if values.dtype.kind == "f" else values
    if sign in ORDERS:
        limit = amount(text)
        return ORDERS[sign](values, limit).any(axis=1)
    if values.dtype.kind == "U":
        fits = np.isin(values, [text, *(word.strip() for word in text.split(","))])
    elif ":" in text:
        low, high = map(amount, text.split(":", 1))
        is_angle = name.endswith(("azimuth", "heading")) and high - low < 360
        fits = (values - low) % 360 <= (high - low) % 360 if is_angle else (low <= values) & (values <= high)
    else:
        fits = np.isin(values, list(map(amount, text.split(","))))
    return fits.any(axis=1) != (sign == "!=")
