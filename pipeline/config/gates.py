"""The gates' thresholds, and whether each stops the night or warns."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from models.config import Probability
from pipeline.config.sections import Section

Action = Literal["stop", "warn"]


class Actions(Section):
    events: Action = "stop"
    columns: Action = "stop"
    rejects: Action = "stop"
    freshness: Action = "stop"
    volume: Action = "stop"
    click_rate: Action = "stop"
    catalogue: Action = "warn"
    length: Action = "stop"
    repeats: Action = "stop"
    rules: Action = "stop"
    users_covered: Action = "stop"
    collapse: Action = "warn"
    churn: Action = "warn"


class Expectation(Section):
    table: Literal["events", "lists"] = "events"
    type: str
    kwargs: dict[str, Any] = {}
    action: Action = "stop"


class Gates(Section):
    min_events: PositiveInt = 1
    max_reject_share: Probability = 0.05
    max_shrink_share: Probability = 0.25
    weeks: Annotated[int, Field(ge=2)] = 4
    max_missed_days: NonNegativeInt = 0
    min_volume_share: Probability = 0.2
    max_click_rate_drift: Probability = 0.25
    max_uncatalogued_share: Probability = 0.1
    min_users_covered: Probability = 0.5
    max_collapse: Probability = 0.95
    max_churn: Probability = 0.9
    actions: Actions = Actions()
    expectations: list[Expectation] = []
