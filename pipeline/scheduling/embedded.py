"""An Airflow that lives under `home`, on SQLite or on the database that the config names."""

import logging
import os
import re
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pipeline
from pipeline.config import Config
from pipeline.config.loading import CONFIG_VARIABLE
from pipeline.config.secrets import with_secrets, without_secrets
from pipeline.errors import NightrecError
from pipeline.runtime.logs import rotating_log

log = logging.getLogger(__name__)

NIGHTLY_DAG = "nightrec_nightly"
POOL_SLOTS, TASKS_AT_ONCE = 2, 4
LOG_TAIL = 40
TASK_STARTS = r"\[DAG TEST\] running task <TaskInstance: (?P<dag>\S+)\.(?P<task>\w+) (?P<run>\S+)"
TASK_ENDS = "[DAG TEST] end task"
GROWING_TABLES = (
    "dag_run,task_instance,task_instance_history,task_reschedule,xcom,asset_event,job,log"
)


def dags_folder() -> Path:
    """The DAG files' folder: inside the package in a wheel, beside the package in a checkout."""
    package = Path(pipeline.__file__).parent
    return package / "dags" if (package / "dags").is_dir() else package.parent / "dags"


class EmbeddedAirflow:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.home = config.home_path / "airflow"
        self.log_file = self.home / "commands.log"
        self.url = f"http://127.0.0.1:{config.airflow.port}"
        # Settings meant for another Airflow, such as its database, must not reach this one.
        inherited = {key: v for key, v in os.environ.items() if not key.startswith("AIRFLOW")}
        self.environment = inherited | {
            CONFIG_VARIABLE: str(config.file),
            "PYTHONUNBUFFERED": "1",  # so that each line of a demo goes to the right task's log
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(dags_folder()),
            # airflow.cfg has these as absolute paths, which a copy of the home would share.
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{self.home}/airflow.db",
            "AIRFLOW__CORE__PLUGINS_FOLDER": f"{self.home}/plugins",
            "AIRFLOW__LOGGING__BASE_LOG_FOLDER": f"{self.home}/logs",
            "AIRFLOW__LOGGING__DAG_PROCESSOR_CHILD_PROCESS_LOG_DIRECTORY": (
                f"{self.home}/logs/dag_processor"
            ),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            # So that a date given with no zone, as to a backfill, is the project's.
            "AIRFLOW__CORE__DEFAULT_TIMEZONE": config.timezone,
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__CORE__PARALLELISM": str(TASKS_AT_ONCE),
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(config.airflow.port),
            "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "False",
        }
        if config.airflow.database:
            url = with_secrets(config.airflow.database, "airflow.database")
            self.environment["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] = url

    def call(self, *arguments: str) -> int:
        """Run Airflow's own command line, and return its exit status."""
        command = [sys.executable, "-P", "-m", "airflow", *arguments]
        return subprocess.call(command, env=self.environment)

    def prepare(self) -> None:
        self._run("airflow", "db", "migrate")
        pool = self.config.airflow.pool
        self._run("airflow", "pools", "set", pool, str(POOL_SLOTS), "nightrec trainings")

    def run_dag(self, dag_id: str) -> None:
        """Run a DAG to its end, one task at a time."""
        self._run("pipeline.cli.dag_once", dag_id)

    def prune(self, days: int, dry_run: bool) -> Iterator[str]:
        """Delete older logs and runs, and yield a line if there are any."""
        before = datetime.now(UTC) - timedelta(days)
        files = (path for path in (self.home / "logs").rglob("*") if path.is_file())
        if not (old := [path for path in files if path.stat().st_mtime < before.timestamp()]):
            return  # each run leaves a log, so none is that old
        yield f"Airflow's runs from before {before.date()}, and {len(old)} of its log files"
        if dry_run:
            return
        flags = f"--clean-before-timestamp={before.isoformat()}", f"--tables={GROWING_TABLES}"
        self._run("airflow", "db", "clean", *flags, "--skip-archive", "--yes")
        for path in old:
            path.unlink()
            with suppress(OSError):  # the folder holds later logs
                os.removedirs(path.parent)

    def _new_task_log(self, dag: str, task: str, run: str) -> Path:
        """Where the Logs tab looks. Airflow itself writes nothing there without a scheduler."""
        folder = self.home / f"logs/dag_id={dag}/run_id={run}/task_id={task}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"attempt={len(list(folder.iterdir())) + 1}.log"

    def _run(self, *module_and_arguments: str) -> None:
        self.home.mkdir(parents=True, exist_ok=True)
        last_lines: deque[str] = deque(maxlen=LOG_TAIL)
        task_log: Path | None = None
        with (
            rotating_log(self.log_file) as write,
            subprocess.Popen(
                [sys.executable, "-P", "-m", *module_and_arguments],
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            ) as process,
        ):
            for line in process.stdout or ():
                write(line)
                last_lines.append(line)
                if started := re.search(TASK_STARTS, line):
                    log.info("airflow: task %s", started["task"])
                    task_log = self._new_task_log(**started.groupdict())
                elif TASK_ENDS in line:
                    task_log = None
                elif task_log:
                    with task_log.open("a", encoding="utf-8") as file:
                        file.write(without_secrets(line))
        if process.returncode:
            tail = "".join(last_lines).rstrip("\n")
            raise NightrecError(f"{tail}\nAirflow's run failed. The whole log: {self.log_file}")
