"""What `--threads` and `--scheduler` mean."""

from functools import partial

from bltools.extras import need
from bltools.parallel import Mapper, thread_count, thread_map


def mapper(threads: int | None, scheduler: str | None) -> Mapper:
    count = thread_count(threads)
    if scheduler is None:
        return partial(thread_map, threads=count)
    need("distributed", "dask")
    from bltools.cluster import cluster_map

    return partial(cluster_map, address=scheduler)
