"""Between two steps of one process, hand back the memory that the first has freed."""

import ctypes
import gc
import platform
from contextlib import suppress

import psutil
import pyarrow as pa

from pipeline.project import Project

# Below this, collecting costs more than the memory is worth.
WORTH_BYTES = 3_000_000_000


def memory_in_use() -> int:
    """The resident bytes of this process, its JVM and Spark's workers."""
    own, total = psutil.Process(), 0
    for each in (own, *own.children(recursive=True)):
        with suppress(psutil.Error):
            total += each.memory_info().rss
    return total


def release_memory(project: Project) -> None:
    """Training has the allocator keep its pages, and a JVM keeps its heap unless it is asked."""
    if memory_in_use() < WORTH_BYTES:
        return
    gc.collect()
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    if project.has_spark and (jvm := project.spark.sparkContext._jvm):
        jvm.System.gc()
