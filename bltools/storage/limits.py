"""The most that one file may hold. Whatever makes or reads one asks here before it allocates."""

import math

from bltools.errors import InputError, within
from bltools.geometry.arrays import MAX_MICS

MAX_RECORDS = 10_000_000
MAX_RECORD_BYTES = 1 << 30
MAX_LABEL_BYTES = 16 << 30
SPLIT_IT = "; split the job with --shard, or bl select"


def check_shape(name: str, shape: tuple[int, ...]) -> None:
    """For (records, ..., mics, samples)."""
    within(f"the number of records in {name}", shape[0], 1, MAX_RECORDS, SPLIT_IT)
    within(f"the number of microphones in {name}", shape[-2], 1, MAX_MICS)
    if 4 * math.prod(shape[1:]) > MAX_RECORD_BYTES:
        raise InputError(f"a record of {name} has {shape[1:]} samples, over the limit of 1 GB; make it shorter")


def check_label_bytes(name: str, size: float) -> None:
    if size > MAX_LABEL_BYTES:
        limit = MAX_LABEL_BYTES >> 30
        raise InputError(f"the labels of {name} take {size / 2**30:,.0f} GB, over the limit of {limit} GB{SPLIT_IT}")
