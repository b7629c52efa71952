"""Predictions in, a table of errors out."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from bltools.errors import InputError, choice, within
from bltools.geometry.ambiguity import Ambiguity
from bltools.geometry.directions import to_angles
from bltools.scoring import groups, metrics
from bltools.scoring.matching import MISS, has_elevation, match
from bltools.stages.cat import cat, run_of, shard_of
from bltools.storage.columns import take
from bltools.storage.files import Location, Predictions, Rows
from bltools.storage.loading import load_predictions
from bltools.storage.output import Output

log = logging.getLogger(__name__)


def score(
    *predictions: Location | Predictions,
    by: str | Sequence[str] = (),
    threshold: float = 5,
    classes: int | None = None,
    bootstrap: int = 0,
    include_seen: bool = False,
    report: Location | None = None,
) -> list[dict[str, Any]]:
    """A row of errors in degrees for each file, and each value of the labels `by`.

    Class metrics are for so many `classes`, or for a classifier's own. `bootstrap` resamples give 95% intervals.
    Records that any model in the comparison trained or validated on are left out for all, unless `include_seen`.
    The shards of one run count as one file, whatever their seeds. `report` names an HTML page to write.
    """
    within("--threshold", threshold, 0, 180, " degrees")
    within("--classes", 2 if classes is None else classes, 2, 3600)
    within("--bootstrap", bootstrap, 0, 100_000, " resamples")
    by = list(dict.fromkeys([by] if isinstance(by, str) else by))
    if report is not None:
        Output.at(report).check([Path(source) for source in predictions if not isinstance(source, Predictions)])
        choice("suffix of a report", Path(report).suffix, (".html", ".htm"))
    files = compared(predictions, include_seen)
    scored = [Scored(file, table, threshold, classes) for file, table in files.values()]
    columns = [[one.column(name) for name in by] for one in scored]
    widths = [groups.bin_width(np.concatenate(column)) for column in zip(*columns, strict=True)]
    counts = any(one.has_counting for one in scored)
    rows = [
        {"method": name, **dict(zip(by, values, strict=True)), **one.row(members, counts, bootstrap)}
        for name, one, own in zip(files, scored, columns, strict=True)
        for values, members in groups.groups(own, widths, len(one.errors))
    ]
    if report is not None:
        from bltools.scoring.report import page

        pairs = {name: one.by_azimuth() for name, one in zip(files, scored, strict=True)}
        histories = {name: file.header.history for name, (file, _) in files.items()}
        with Output.at(report).open() as stream:
            stream.write(page(rows, by, pairs, histories).encode(errors="replace"))
    return rows


class Scored:
    """One entry for each true source of each row, and one for each row that has none."""

    def __init__(self, file: Predictions, table: Rows, threshold: float, classes: int | None) -> None:
        ambiguity, (labels, estimates) = Ambiguity(file.header.mics), (table.labels, table.estimates)
        matches = match(ambiguity, labels, estimates, threshold)
        counts = metrics.detection_counts(matches, labels["id"], estimates.get("track"))
        self.labels, self.threshold, self.kept = labels, threshold, counts["rows"] > 0
        self.counts = take(counts, self.kept)
        self.is_source, self.errors = matches.is_source[self.kept], matches.azimuth[self.kept]
        self.truth = ambiguity.fold(matches.truth[self.kept])
        is_spherical = not ambiguity.is_line and has_elevation(labels, estimates)
        self.spherical = matches.great_circle[self.kept] if is_spherical else None
        is_single = matches.is_source.all() and matches.is_source.size == estimates["azimuth"].size == len(self.kept)
        self.has_counting = not is_single or "track" in estimates
        classes = classes or file.header.latest("classes")
        self.classes = classes and metrics.class_errors(ambiguity, classes, self.truth, matches.found[self.kept])
        self.records = labels.get("fingerprint", labels["id"])[np.nonzero(self.kept)[0]]

    def column(self, name: str) -> np.ndarray:
        return groups.column(self.labels, name, self.kept.shape[1])[self.kept]

    def by_azimuth(self) -> tuple[np.ndarray, np.ndarray]:
        """Each source's true azimuth, and its error."""
        return to_angles(self.truth)[0][self.is_source], np.nan_to_num(self.errors, nan=MISS)[self.is_source]

    def row(self, members: np.ndarray, with_counts: bool, resamples: int) -> metrics.Row:
        sources = members[self.is_source[members]]
        row, averaged = metrics.summary(self.errors[sources], self.threshold), {"mean": self.errors}
        if self.spherical is not None:
            both = metrics.summary(self.spherical[sources], self.threshold)
            row |= {f"great_circle_{name}": both[name] for name in ("mean", "median", "rms")}
        if self.classes:
            row |= metrics.class_summary(take(self.classes, sources))
            averaged["accuracy"] = ~self.classes["is_wrong"]
        if with_counts:
            row |= metrics.detection_summary(take(self.counts, members))
        for name, values in averaged.items() if resamples else ():
            row |= metrics.interval(name, np.nan_to_num(values[sources], nan=MISS), self.records[sources], resamples)
        return row


def compared(predictions: Sequence[Location | Predictions], include_seen: bool) -> dict[str, tuple[Predictions, Rows]]:
    """Each file and its labelled rows, under its method's name; with the file's too, where methods are the same."""
    runs: dict[object, list[Predictions]] = {}
    met: Counter[object] = Counter()
    for place, file in enumerate(map(load_predictions, predictions)):
        (index, count), steps = shard_of(file.header), [step | {"seed": None} for step in run_of(file.header)]
        met[run := (repr(steps), count), index] += 1  # a shard that comes again belongs to another run
        runs.setdefault((run, met[run, index]) if count > 1 else place, []).append(file)
    files = [cast(Predictions, cat(*shards)) for shards in runs.values()]
    tables = [file.rows() for file in files]
    for file, table in zip(files, tables, strict=True):
        if "azimuth" not in table.labels:
            raise InputError(f"{file.header.name} has no true directions to score against; label it with bl import")
    if not include_seen:
        tables = _without_seen(files, tables)
    methods, named = Counter(file.method for file in files), {}
    for number, (file, table) in enumerate(zip(files, tables, strict=True), 1):
        name = file.method if methods[file.method] == 1 else f"{file.method} ({file.header.name})"
        named[f"{name} {number}" if name in named else name] = file, table
    return named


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
