"""Summaries of matched estimates. A miss, whose error is NaN, counts as 180°."""

import numpy as np

from bltools.geometry.ambiguity import Ambiguity
from bltools.geometry.directions import angle_between
from bltools.scoring.matching import MISS, Matches
from bltools.storage.columns import Columns

Row = dict[str, float | None]
SHARES = ("within", "accuracy", "adjacent", "precision", "recall", "f_score", "count_accuracy")


def summary(errors: np.ndarray, threshold: float) -> Row:
    degrees = np.nan_to_num(errors, nan=MISS)
    q1, median, q3 = np.percentile(degrees, [25, 50, 75]).tolist() if len(errors) else [None] * 3
    squared = _mean(degrees**2)
    return {
        "n": len(errors),
        "missed": int(np.isnan(errors).sum()),
        "mean": _mean(degrees),
        "median": median,
        "q1": q1,
        "q3": q3,
        "rms": squared and squared**0.5,
        f"within_{threshold:g}": _mean(errors <= threshold + 1e-6),
    }


def class_errors(ambiguity: Ambiguity, count: int, truth: np.ndarray, found: np.ndarray) -> Columns:
    """The degrees between the true and the estimated class, and from the truth to the edge of the estimated one."""
    centres = ambiguity.classes(count)
    true, guessed = (ambiguity.class_of(np.nan_to_num(vectors, nan=1), count) for vectors in (truth, found))
    width, is_missed = float(angle_between(*centres[:2])), np.isnan(found[:, 0])
    apart = np.where(is_missed, MISS, angle_between(centres[true], centres[guessed]))
    outside = np.where(is_missed, MISS, ambiguity.errors(centres[guessed], truth)[0] - width / 2)
    return {
        "apart": apart,
        "outside": outside,
        "is_wrong": apart > width / 2,
        "is_next": ~is_missed & (apart < 1.5 * width),
    }


def class_summary(errors: Columns) -> Row:
    wrong = errors["is_wrong"]
    return {
        "accuracy": _mean(~wrong),
        "class_error": _mean(errors["apart"]),
        "misclassified": int(wrong.sum()),
        "adjacent": _mean(errors["is_next"][wrong]),
        "boundary": _mean(errors["outside"][wrong]),
    }


def detection_counts(matches: Matches, records: np.ndarray, tracks: np.ndarray | None) -> Columns:
    """(rows, sources) each. What belongs to a whole row is shared among its sources, or given to the first place."""
    is_hit, sources = matches.hit >= 0, matches.is_source.sum(axis=1, keepdims=True)
    share = np.where(sources > 0, matches.is_source / np.maximum(sources, 1), np.arange(is_hit.shape[1]) == 0)
    found = matches.estimates[:, None]
    counts = {"sources": matches.is_source, "hits": is_hit, "rows": share, "counted": share * (found == sources)}
    counts["false_alarms"] = share * (found - is_hit.sum(axis=1, keepdims=True))
    if tracks is not None:
        counts["switches"] = np.zeros(is_hit.shape, int)
        for source, hits in enumerate(matches.hit.T):
            rows = np.flatnonzero(hits >= 0)
            is_new = (np.diff(tracks[rows, hits[rows]]) != 0) & (records[rows[1:]] == records[rows[:-1]])
            counts["switches"][rows[1:], source] = is_new
    return counts


def detection_summary(counts: Columns) -> Row:
    total = {name: float(column.sum()) for name, column in counts.items()}
    hits, estimates = total["hits"], total["hits"] + total["false_alarms"]
    row: Row = {
        "false_alarms": round(total["false_alarms"]),
        "precision": hits / estimates if estimates else None,
        "recall": hits / total["sources"] if total["sources"] else None,
        "f_score": 2 * hits / (estimates + total["sources"]) if estimates + total["sources"] else None,
        "count_accuracy": total["counted"] / total["rows"],
    }
    return row | ({"id_switches": round(total["switches"])} if "switches" in total else {})


def interval(name: str, values: np.ndarray, records: np.ndarray, resamples: int) -> Row:
    """95% of the means of resampled records. A record's windows and noisy copies stay together, being alike."""
    if not len(values):
        return {}
    which = np.unique(records, return_inverse=True)[1]
    sums, sizes = np.bincount(which, values), np.bincount(which)
    generator = np.random.default_rng(0)
    picks = (generator.integers(len(sums), size=len(sums)) for _ in range(resamples))
    low, high = np.percentile([sums[pick].sum() / sizes[pick].sum() for pick in picks], [2.5, 97.5]).tolist()
    return {f"{name}_low": low, f"{name}_high": high}


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def cell(name: str, value: object, is_label: bool) -> str:
    """A value of a row, for people to read."""
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return format(value, "g" if is_label else ".1%" if name.startswith(SHARES) else ".2f")
