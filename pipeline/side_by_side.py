"""Trainings that `run` starts ahead of their turn, each in a process that ends with its own."""

import logging
import subprocess
import sys
from contextlib import AbstractContextManager

from pipeline.runs import failures
from pipeline.runs.context import Night
from pipeline.runtime.places import unless_store_is_down
from pipeline.steps.graph import Task

log = logging.getLogger(__name__)

PROGRAM = (
    "from pipeline.cli import main; from models.training.distributed import end_with_launcher; "
    "end_with_launcher(); main()"
)


class SideBySide(AbstractContextManager["SideBySide"]):
    def __init__(self, night: Night) -> None:
        self._night, self._running = night, dict[str, subprocess.Popen[bytes]]()

    def start(self, tasks: list[Task]) -> None:
        night = self._night
        flags = [f"--config={night.config.file}", f"--date={night.date}"]
        flags += ["--backfill"] * night.is_backfill + ["--force"] * night.force
        # A terminal has room for one progress bar.
        errors = subprocess.DEVNULL if sys.stderr.isatty() else None
        for task in (each for each in tasks if each.id not in self._running):
            command = [sys.executable, "-P", "-c", PROGRAM, *task.step.command, *flags]
            self._running[task.id] = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=errors)

    def finish(self, task: Task) -> bool:
        """Wait for a task, if it was started. Returns whether it has succeeded."""
        if (process := self._running.get(task.id)) is None:
            return False
        log.info("waiting for %s, which has run beside it", task.id)
        process.wait()
        with self._running.pop(task.id):
            return process.returncode == 0

    def stop(self) -> None:
        """The night goes on without them. That is no failure of theirs, and they may resume."""
        while self._running:
            name, process = self._running.popitem()
            with process:
                is_cut_short = process.poll() is None
                process.kill()
            if is_cut_short:
                with unless_store_is_down():
                    failures.clear(self._night.project, self._night.date, name)

    def __exit__(self, *_: object) -> None:
        self.stop()
