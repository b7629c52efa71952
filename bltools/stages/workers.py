"""What `--threads` and `--scheduler` mean."""

from dataclasses import dataclass
from functools import partial

from bltools.extras import need
from bltools.parallel import Mapper, thread_count, thread_map

SAMPLES_PER_THREAD = 4000
"""A smaller record takes mostly Python's time, for which threads would only get in each other's way."""


@dataclass(frozen=True)
class Workers:
    threads: int | None
    scheduler: str | None

    def __post_init__(self) -> None:
        thread_count(self.threads)
        if self.scheduler is not None:
            need("distributed", "dask")

    def mapper(self, samples: int | None = None) -> Mapper:
        """For work that takes records of so many samples, over all channels, one at a time."""
        if self.scheduler is not None:
            from bltools.cluster import cluster_map

            return partial(cluster_map, address=self.scheduler)
        count = thread_count(self.threads)
        if samples and not self.threads:
            count = min(count, max(1, samples // SAMPLES_PER_THREAD))
        return partial(thread_map, threads=count)
