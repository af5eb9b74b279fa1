"""A bar with the time left for Spark's tasks. Spark's own has no time."""

import threading
import time
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark import SparkContext

POLL_SECONDS, QUIET_SECONDS = 0.5, 2


@cache
def show_progress(context: "SparkContext") -> None:
    threading.Thread(target=_watch, args=[context], daemon=True).start()


def _watch(context: "SparkContext") -> None:
    from py4j.protocol import Py4JError
    from tqdm import tqdm

    tracker = context.statusTracker()
    with suppress(Py4JError, OSError):  # the session has ended
        while True:
            time.sleep(POLL_SECONDS)
            for stage in tracker.getActiveStageIds()[:1]:
                with tqdm(desc="Spark", unit="task", leave=False, delay=QUIET_SECONDS) as bar:
                    while stage in tracker.getActiveStageIds():
                        if found := tracker.getStageInfo(stage):
                            bar.total = found.numTasks
                            bar.update(found.numCompletedTasks - bar.n)
                        time.sleep(POLL_SECONDS)
