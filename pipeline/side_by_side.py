"""Tasks that `run` starts ahead of their turn, each as a command of its own."""

import logging
import subprocess
import sys
from contextlib import AbstractContextManager

from pipeline.runs.context import Night
from pipeline.steps.graph import Task

log = logging.getLogger(__name__)


class SideBySide(AbstractContextManager["SideBySide"]):
    def __init__(self) -> None:
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, night: Night, tasks: list[Task]) -> None:
        flags = [f"--config={night.config.file}", f"--date={night.date}"]
        flags += ["--backfill"] * night.is_backfill + ["--force"] * night.force
        # A terminal has room for one progress bar.
        errors = subprocess.DEVNULL if sys.stderr.isatty() else None
        for task in (each for each in tasks if each.id not in self._running):
            command = [sys.executable, "-P", "-m", "pipeline", *task.step.command, *flags]
            self._running[task.id] = subprocess.Popen(command, stderr=errors)

    def finish(self, task: Task) -> bool:
        """Wait for a task that was started. If it failed, running it here gives its error."""
        if process := self._running.pop(task.id, None):
            log.info("waiting for %s, which has run beside it", task.id)
        return process is not None and process.wait() == 0

    def __exit__(self, *_: object) -> None:
        for process in self._running.values():  # the night has failed, and they may resume
            process.terminate()
            process.wait()
