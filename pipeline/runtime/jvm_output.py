"""Pass the JVM's messages on, without the lines that it prints at every start."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

STDERR = 2
# No setting turns these off. The first comes from a module that Spark's launcher always adds.
START_UP = (b"WARNING: Using incubator modules", b"Setting default log level", b"To adjust logging")


@contextmanager
def without_start_up_lines() -> Iterator[None]:
    """A JVM that starts in this block keeps a pipe as its standard error, which a thread reads."""
    (reading, writing), real = os.pipe(), os.dup(STDERR)
    threading.Thread(target=_pass_on, args=(reading, os.dup(real)), daemon=True).start()
    os.dup2(writing, STDERR)
    try:
        yield
    finally:
        os.dup2(real, STDERR)
        os.close(real)
        os.close(writing)


def _pass_on(source: int, target: int) -> None:
    with open(source, "rb") as lines, open(target, "wb", buffering=0) as shown:
        for line in (line for line in lines if not line.startswith(START_UP)):
            with suppress(OSError):  # it must go on reading, or the JVM would block
                shown.write(line)
