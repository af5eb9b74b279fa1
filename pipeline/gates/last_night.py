"""Last night's lists, which the output gate holds tonight's against."""

from dataclasses import dataclass
from datetime import date, datetime

from pyspark.sql import DataFrame

from models.ranking.rules import MAIN
from pipeline.config import Config
from pipeline.config.lists import TREATMENT
from pipeline.releases.ledger import is_live, read_ledger
from pipeline.releases.served import lists_of
from pipeline.runs.context import Night
from pipeline.runs.fingerprints import fingerprint
from pipeline.scoring.policy import listed_ids
from pipeline.tables.declarations import LIVE

# In the night's folder. The first is there so that a rerun needs no flag.
ALLOW_CHANGE, SETTINGS = "allow-change.json", "list-settings.json"
# The sections of the config that decide what the lists hold.
DECIDING = ("events", "items", "users", "clicks", "models", "training", "evaluation", "publish")
STALE_AFTER_DAYS = 3  # older lists are no measure for tonight's, and serving them on does harm too


@dataclass(frozen=True)
class LastNight:
    """The lists that were live before tonight's."""

    rows: DataFrame  # user_id, item_id
    end: datetime  # of the night that made them
    churn: float | None = None  # that night's own
    excuse: str | None = None  # why tonight's lists may differ in any way
    is_waved_through: bool = False


def remember_settings(night: Night) -> None:
    """Record what a live night's lists were made under, for the next night to compare."""
    if is_live(night):
        night.project.storage.write_json(night.key(SETTINGS), {"digest": _settings(night.config)})


def _settings(config: Config) -> str:
    """Unlike a serving's policy, this does not change with the stock."""
    files = [sorted(listed_ids(config, "blocklist"))]
    files += [] if config.publish.allowlist is None else [sorted(listed_ids(config, "allowlist"))]
    return fingerprint([getattr(config, name) for name in DECIDING], config.seed, files)


def last_night_of(night: Night) -> LastNight | None:
    """None for a backfill or a first night. A rerun of the live night looks to the one before."""
    project, ledger = night.project, read_ledger(night.project)
    serving = next((each for each in reversed(ledger.servings) if each.date < night.date), None)
    if serving is None or not is_live(night):
        return None
    if serving == ledger.live and not serving.experiment:
        files = project.tables.files(LIVE)
    elif kept := lists_of(project.tables, serving):
        files = kept.only(list=MAIN, arm=TREATMENT)  # the other arms had other lists
    else:
        return None
    rows = files.frame(project.spark)
    if night.allow_change:
        project.storage.write_json(night.key(ALLOW_CHANGE), {"on": str(project.today())})
    checks = project.storage.read_json(Night(project, serving.date).key("gate-lists.json"))
    return LastNight(
        rows,
        project.end_of(serving.date),
        next((e["seen"] for e in checks.get("checks", []) if e["check"] == "churn"), None),
        _excuse(night, serving.date),
        bool(project.storage.find(night.key(ALLOW_CHANGE))),
    )


def _excuse(night: Night, last: date) -> str | None:
    if (night.date - last).days > STALE_AFTER_DAYS:
        return f"The lists before these are of {last}."
    recorded = night.project.storage.read_json(Night(night.project, last).key(SETTINGS))
    if recorded.get("digest") != _settings(night.config):
        return "The config has changed since last night, or nightrec has."
    return None
