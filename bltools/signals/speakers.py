"""Who speaks in which file of a corpus, and so which split may use it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bltools.chance import digest

MANY, SEVERAL = 10, 4


def speakers(files: Sequence[str]) -> list[str]:
    """For each relative path, the folder that stands for its speaker, or the path itself where folders are few.

    Ten or more folders side by side are speakers. So are four or more, unless there are ten further down,
    as in `speech/` beside `music/`, `dog/` and `siren/`.
    """
    children: dict[str, set[str]] = defaultdict(set)
    folders = {file.rpartition("/")[0] for file in files}
    for folder in folders:
        while folder:
            parent = folder.rpartition("/")[0]
            children[parent].add(folder)
            folder = parent

    def has_many(folder: str) -> bool:
        return len(children[folder]) >= MANY or any(map(has_many, children[folder]))

    found: set[str] = set()
    pending = [""]
    while pending:
        below = children[pending.pop()]
        if len(below) >= MANY or (len(below) >= SEVERAL and not any(map(has_many, below))):
            found |= below
        else:
            pending += below

    def speaker_of(folder: str) -> str:
        while folder and folder not in found:
            folder = folder.rpartition("/")[0]
        return folder

    by_folder = {folder: speaker_of(folder) for folder in folders}
    return [by_folder[file.rpartition("/")[0]] or file for file in files]


def assign_splits(owners: Sequence[str]) -> np.ndarray:
    """An index into SPLITS for each, 80:10:10 by a hash of the speaker's own name. Needs three speakers.

    A split that the hash leaves empty takes the speaker who is nearest to it.
    """
    names, inverse = np.unique(owners, return_inverse=True)
    ranks = np.array([digest(str(name).rpartition("/")[2]) / 2**64 for name in names])
    order = np.argsort(ranks, kind="stable")
    trained, validated = np.searchsorted(ranks[order], [0.8, 0.9])
    trained = np.clip(trained, 1, len(names) - 2)
    validated = np.clip(validated, trained + 1, len(names) - 1)
    splits = np.empty(len(names), int)
    splits[order] = np.searchsorted([trained, validated], np.arange(len(names)), side="right")
    return splits[inverse]
