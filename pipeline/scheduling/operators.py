"""Each task is a `nightrec` command. Exit status 2 or 3 fails it at once: a retry cannot help."""

import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.standard.hooks.subprocess import SubprocessHook
from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException

import pipeline
from pipeline.config import Config
from pipeline.errors import GateError, InputError
from pipeline.project import Project
from pipeline.releases.ledger import live_date
from pipeline.runs.context import DATA, FULL, SCORE
from pipeline.runtime.spark import launch_settings
from pipeline.scheduling import DATE_TASK
from pipeline.steps.graph import NODES

APPLICATION = Path(pipeline.__file__).with_name("__main__.py")
OWN_CONNECTION = "nightrec_spark"
AUTO = "auto"  # the default of the DAG's param `mode`
FINAL_STATUSES = (InputError.exit_status, GateError.exit_status)


def night_of(run: Any, zone: str) -> str | None:
    """The night of a DAG run: its logical date, which all kinds of run agree on.

    A scheduled run takes the day before it fired, which is the same unless the cron skips days.
    """
    scheduled = run.run_type == "scheduled"
    moment: datetime | None = run.data_interval_end if scheduled else run.logical_date
    if moment is None:
        return None
    return str(moment.astimezone(ZoneInfo(zone)).date() - timedelta(days=int(scheduled)))


def mode_of(context: Context) -> str:
    """The run's mode. Unless it names one, a backfill prepares data, and other runs do it all.

    Airflow's backfill form sends no params by default, whatever it shows.
    """
    mode = context["params"].get("mode", AUTO)
    if mode != AUTO:
        return mode
    return DATA if context["dag_run"].run_type == "backfill" else FULL


def night_arguments(context: Context, command: str) -> list[str]:
    """The flags that the run gives a step. A step that its mode leaves out is skipped."""
    mode, arguments = mode_of(context), []
    if command in NODES and mode not in NODES[command].modes:
        raise AirflowSkipException(f"The mode {mode} has no {command}.")
    if mode == SCORE and command in NODES and DATA not in NODES[command].modes:
        arguments.append("--mode=score")
    if command == "validate" and context["params"].get("allow_quiet"):
        arguments.append("--allow-quiet")
    if command == "publish" and context["params"].get("allow_change"):
        arguments.append("--allow-change")
    if is_backfill(context):
        arguments.append("--backfill")
    return ["--date", context["ti"].xcom_pull(task_ids=DATE_TASK), *arguments]


def is_backfill(context: Context) -> bool:
    return context["dag_run"].run_type == "backfill" or mode_of(context) != FULL


def task_states(context: Context) -> dict[str, str]:
    task = context["ti"]
    return task.get_task_states(task.dag_id, run_ids=[task.run_id])[task.run_id]


def raise_if_final(status: int, command: Sequence[str]) -> None:
    if status in FINAL_STATUSES:
        raise AirflowFailException(f"nightrec {command[0]} exited with {status}; the log says why.")


class Command(BaseOperator):
    """Runs a command. A subclass decides either its flags, or where it runs."""

    # Set where all tasks share one process. It gives the exit status and the last line printed.
    in_process: ClassVar[Callable[[list[str]], tuple[int, str]] | None] = None

    def __init__(self, *, config: Config, command: Sequence[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # Kept out of the templated fields, where braces in a path would be read as Jinja.
        self.config, self.command_line = config, [*command, "--config", str(config.file)]
        self.process: SubprocessHook | None = None

    def execute(self, context: Context) -> str | None:
        self.run_command(context)
        return None

    def run_command(self, context: Context, *more: str) -> str:
        """Run the command with these further arguments, and return the last line printed."""
        arguments = [*self.command_line, *more]
        if Command.in_process:
            status, output = Command.in_process(arguments)
        else:
            self.process = SubprocessHook()
            status, output = self.process.run_command(
                [sys.executable, str(APPLICATION), *arguments]
            )
        raise_if_final(status, arguments)
        if status:
            raise AirflowException(f"nightrec {arguments[0]} exited with {status}.")
        return str(output)

    def live_date(self, context: Context) -> str:
        return str(live_date(Project(self.config)))

    def on_kill(self) -> None:
        if self.process:
            self.process.send_sigterm()


class OnSpark(SparkSubmitOperator, Command):
    """Runs its command under spark-submit."""

    def __init__(self, *, config: Config, command: Sequence[str], **kwargs: Any) -> None:
        super().__init__(
            application=str(APPLICATION),
            conn_id=config.airflow.spark_connection or OWN_CONNECTION,
            conf=launch_settings(config),
            name=f"nightrec-{config.name}-{command[0]}",
            config=config,
            command=command,
            **kwargs,
        )

    def run_command(self, context: Context, *more: str) -> str:
        self.conf = launch_settings(self.config, Project(self.config).is_small)
        self.application_args = [*self.command_line, *more]
        # The spark-submit that belongs to this environment's PySpark.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        self.env_vars = {"PATH": path, "PYSPARK_DRIVER_PYTHON": sys.executable}
        connection = json.dumps({"conn_type": "spark", "host": self.config.spark.master})
        os.environ[f"AIRFLOW_CONN_{OWN_CONNECTION.upper()}"] = connection
        try:
            SparkSubmitOperator.execute(self, context)
        except AirflowException as error:
            # The hook gives the exit status only as text.
            if status := re.search(r"Error code is: (\d+)", str(error)):
                raise_if_final(int(status[1]), self.command_line)
            raise
        return ""


class Step(Command):
    """Runs a night's step. `flags` names the run's params that are passed on as flags."""

    def __init__(self, *, flags: Sequence[str] = (), dated: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.flags, self.dated = flags, dated

    def execute(self, context: Context) -> None:
        given = {name: context["params"][name] for name in self.flags}
        flags = [
            f"--{name}={','.join(value) if isinstance(value, list) else value}"
            for name, value in given.items()
            if value
        ]
        if self.command_line[0] == "ingest" and context["params"].get("allow_shrink"):
            flags.append("--allow-shrink")
        flags += night_arguments(context, self.command_line[0]) if self.dated else []
        self.run_command(context, *flags)


class SettleDate(Command):
    """Settles the night once, for all later tasks. A run with no logical date asks the events."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(command=["date"], **kwargs)

    def execute(self, context: Context) -> None:
        night = night_of(context["dag_run"], self.config.timezone) or self.run_command(context)
        self.log.info("This run builds the night of %s.", night)
        context["ti"].xcom_push("return_value", night)  # a pod's task pushes no result by itself
