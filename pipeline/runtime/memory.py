"""Hand back the memory that one piece of work has freed, before the next adds its own."""

import gc
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil
import pyarrow as pa

from models.memory import return_freed_pages

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Below this much in all, or gained since the last time, collecting costs more than it is worth.
WORTH_BYTES, WORTH_GAIN = 3_000_000_000, 500_000_000
MOST_LEFT = 3_500_000_000  # a JVM shrinks only after its collection, so more is not yet gone
_last_left = [0]


def memory_in_use() -> int:
    """The resident bytes of this process, its JVM and Spark's workers."""
    own, total = psutil.Process(), 0
    for each in (own, *own.children(recursive=True)):
        with suppress(psutil.Error):
            total += each.memory_info().rss
    return total


def release_memory(spark: "SparkSession | None") -> None:
    """Return freed memory to the system. A JVM keeps its heap unless it is asked."""
    if memory_in_use() < max(WORTH_BYTES, _last_left[0] + WORTH_GAIN):
        return
    gc.collect()
    release_freed_pages()
    if spark and (jvm := spark.sparkContext._jvm):
        jvm.System.gc()
    _last_left[0] = min(memory_in_use(), MOST_LEFT)


def release_freed_pages() -> None:
    """Return the pages that the allocators keep after training and scoring have freed them."""
    pa.default_memory_pool().release_unused()
    return_freed_pages()
