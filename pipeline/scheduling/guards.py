"""The tasks around a night's steps: waiting, falling back, announcing and alerting."""

from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import BaseSensorOperator, Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from pipeline.config import Config
from pipeline.runs.context import CHAMPION
from pipeline.scheduling import DATE_TASK
from pipeline.scheduling.operators import Command, Step, is_backfill, night_of, task_states
from pipeline.steps.graph import champion_stands_in

POKE_SECONDS = 300
CHAMPION_TASK = "publish_champion"


def failed_tasks(context: Context) -> list[str]:
    """The run's failed tasks, the earliest first."""
    states, tasks = task_states(context), context["dag"].topological_sort()
    return [task.task_id for task in tasks if states.get(task.task_id) == "failed"]


class WaitForInput(Command, BaseSensorOperator):
    """Waits for the day's input, on scheduled runs only. It frees its slot between two pokes."""

    def __init__(self, *, config: Config, **kwargs: Any) -> None:
        timeout = timedelta(hours=config.airflow.delay_hours + config.airflow.wait_hours)
        sensing = {"mode": "reschedule", "poke_interval": POKE_SECONDS, "timeout": timeout}
        super().__init__(config=config, command=["arrived"], **sensing, **kwargs)

    execute = BaseSensorOperator.execute

    def poke(self, context: Context) -> bool:
        run: Any = context["dag_run"]
        if run.run_type != "scheduled":
            return True
        airflow, night = self.config.airflow, str(night_of(run, self.config.timezone))
        first_look = run.data_interval_end + timedelta(hours=airflow.delay_hours)
        if datetime.now(UTC) < first_look:
            message = "The night of %s starts at %s, after airflow.delay_hours."
            self.log.info(message, night, self._local(first_look))
            return False
        if self.run_command(context, "--date", night) == "yes":
            return True
        last_look = self._local(run.start_date + timedelta(seconds=self.timeout))
        self.log.info("It looks every %d minutes, until %s.", POKE_SECONDS // 60, last_look)
        return False

    def _local(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.config.zone):%Y-%m-%d %H:%M %Z}"


class ChampionStep(Step):
    """Publishes with the champion when training, evaluation or promotion fails on good data."""

    def __init__(self, *, config: Config, **kwargs: Any) -> None:
        command = ["publish", "--mode=champion"]
        super().__init__(config=config, command=command, trigger_rule="one_failed", **kwargs)

    def execute(self, context: Context) -> None:
        if is_backfill(context) or not champion_stands_in(self.config, failed_tasks(context)):
            raise AirflowSkipException("This is no live night with good data.")
        super().execute(context)


class IfPublished(Step):
    """Runs once the night has lists, the champion's too, whatever else has failed."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(trigger_rule="all_done", **kwargs)

    def execute(self, context: Context) -> None:
        states = task_states(context)
        if states.get(CHAMPION_TASK) == "success":
            self.command_line = [*self.command_line, f"--mode={CHAMPION}"]
        elif states.get("publish") != "success":
            raise AirflowSkipException("This run has made no lists.")
        super().execute(context)


class IfLive(Command):
    """Runs its command, if any, and emits its assets only if this run's night went into `live`."""

    def __init__(self, *, command: list[str] | None = None, **kwargs: Any) -> None:
        super().__init__(command=command or [], trigger_rule="all_done", **kwargs)
        self.has_command = bool(command)

    def execute(self, context: Context) -> None:
        states, night = task_states(context), context["ti"].xcom_pull(task_ids=DATE_TASK)
        # `publish` may be killed in the similar tables, when the stores should have its lists.
        ended = {"success", "failed"} if self.has_command else {"success"}
        published = ended & {states.get("publish"), states.get(CHAMPION_TASK)}
        if is_backfill(context) or not published or self.live_date(context) != night:
            raise AirflowSkipException("This run has left `live` as it was.")
        if self.has_command:
            self.run_command(context)


class Alert(Command):
    """Sends one alert however many tasks failed, and then fails, so that the run ends red."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(command=["alert"], trigger_rule="all_done", **kwargs)

    def execute(self, context: Context) -> None:
        failed, run = failed_tasks(context), context["dag_run"]
        if not failed:
            return
        night = context["ti"].xcom_pull(task_ids=DATE_TASK) or night_of(run, self.config.timezone)
        flags = [f"--date={night}"] * bool(night) + ["--backfill"] * is_backfill(context)
        self.run_command(context, f"--step={failed[0]}", *flags)
        raise AirflowFailException(f"Failed: {', '.join(failed)}.")
