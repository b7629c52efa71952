"""Predictions in, a table of errors out."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from bltools.errors import InputError, within
from bltools.geometry.ambiguity import Ambiguity
from bltools.scoring import groups
from bltools.scoring.metrics import angular_errors, summary
from bltools.storage.files import Location, Predictions, Rows, load_predictions, take

log = logging.getLogger(__name__)


def score(
    *predictions: Location | Predictions, by: str | Sequence[str] = (), threshold: float = 5, include_seen: bool = False
) -> list[dict[str, Any]]:
    """A row of errors in degrees for each file, and each value of the labels `by`.

    Records that any model in the comparison trained or validated on are left out for all, unless `include_seen`.
    """
    within("--threshold", threshold, 0, 180, " degrees")
    by = list(dict.fromkeys([by] if isinstance(by, str) else by))
    files = [load_predictions(source) for source in predictions]
    tables = [file.rows() for file in files]
    for file, table in zip(files, tables, strict=True):
        if "azimuth" not in table.labels:
            raise InputError(f"{file.header.name} has no true directions to score against; label it with bl import")
    if not include_seen:
        tables = _without_seen(files, tables)

    scored = []
    for file, table in zip(files, tables, strict=True):
        ambiguity = Ambiguity(file.header.mics)
        azimuth, great_circle = angular_errors(ambiguity, table.labels, table.estimates)
        present = ~np.isnan(table.labels["azimuth"].reshape(azimuth.shape))
        if not present.any():
            raise InputError(f"{file.header.name} has no record with a true direction")
        has_elevation = "elevation" in table.labels and not np.isnan(table.labels["elevation"]).all()
        has_elevation &= not ambiguity.is_line and not np.isnan(table.estimates.get("elevation", np.nan)).all()
        columns = [groups.column(table.labels, name, azimuth.shape[1])[present] for name in by]
        scored.append((azimuth[present], great_circle[present] if has_elevation else None, columns))
    widths = [groups.bin_width(np.concatenate([columns[k] for *_, columns in scored])) for k in range(len(by))]

    rows = []
    for name, (errors, spherical, columns) in zip(_names(files), scored, strict=True):
        for values, members in groups.groups(columns, widths, len(errors)):
            row = {"method": name, **dict(zip(by, values, strict=True)), **summary(errors[members], threshold)}
            if spherical is not None:
                both = summary(spherical[members], threshold)
                row |= {"great_circle_mean": both["mean"], "great_circle_median": both["median"]}
            rows.append(row)
    return rows


def _without_seen(files: list[Predictions], tables: list[Rows]) -> list[Rows]:
    marked = [
        table.labels["fingerprint"][table.labels["seen"].astype(bool)] for table in tables if "seen" in table.labels
    ]
    if not marked:
        return tables
    seen, kept, notes = np.concatenate(marked), [], set()
    for file, table in zip(files, tables, strict=True):
        labels = table.labels
        new = ~np.isin(labels["fingerprint"], seen) if "fingerprint" in labels else np.ones(len(labels["id"]), bool)
        if not new.any():
            raise InputError(
                f"a model trained or validated on every record of {file.header.name}; "
                "make a test set with another seed, or give --include-seen"
            )
        if not new.all():
            notes.add((len(np.unique(labels["id"][~new])), len(np.unique(labels["id"]))))
        kept.append(Rows(take(labels, new), take(table.estimates, new)))
    for left_out, total in sorted(notes):
        log.warning("left out %d of %d records, which a model trained or validated on", left_out, total)
    return kept


def _names(files: list[Predictions]) -> list[str]:
    """Each file's method, with the file's name where that alone would not tell them apart."""
    counts = Counter(file.method for file in files)
    return [file.method if counts[file.method] == 1 else f"{file.method} ({file.header.name})" for file in files]
