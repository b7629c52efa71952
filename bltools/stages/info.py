"""What a file holds."""

from typing import Any

import numpy as np

from bltools.storage.files import Location, Model, Predictions, Records
from bltools.storage.loading import load


def info(source: Location | Records | Predictions | Model) -> dict[str, Any]:
    """The kind, size, labels and history of a file. A pipe is read to its end, to see that it is whole."""
    stored = load(source)
    header = stored.header
    facts: dict[str, Any] = {"kind": header.kind}
    if isinstance(stored, Model):
        facts |= {"records": len(stored.seen), "parameters": sum(w.size for w in stored.weights.values())}
        facts |= stored.config
        labels = {}
    elif isinstance(stored, Predictions):
        labels = stored.rows().labels
        facts |= {"records": len(np.unique(labels["id"])), "rows": len(labels["id"]), "method": stored.method}
    else:
        labels, samples = stored.labels, stored.bulk.shape[-1]
        facts |= {"records": len(stored), "samples": samples, "seconds": samples / header.sample_rate}
        if header.kind == "rirs":
            facts["sources"] = stored.bulk.shape[1]
        if stored is not source and not all(path.is_file() for path in header.inputs):
            for _ in stored.batches():
                pass
    facts |= {"sample_rate": header.sample_rate, "mics": len(header.mics)}
    return facts | {"labels": {name: _spread(column) for name, column in labels.items()}, "history": header.history}


def _spread(column: np.ndarray) -> dict[str, Any]:
    """The range of numbers, or the counts of the commonest texts."""
    if column.dtype.kind in "Ub":
        values, counts = np.unique(column, return_counts=True)
        common = {str(values[k]): int(counts[k]) for k in np.argsort(-counts, kind="stable")[:5]}
        return {"distinct": len(values), "commonest": common}
    is_vector = column.ndim > 1 and column.shape[-1] == 3 and column.dtype.kind == "f"
    values = column.reshape(-1, 3) if is_vector else column.ravel()
    return {"min": np.fmin.reduce(values).tolist(), "max": np.fmax.reduce(values).tolist()}
