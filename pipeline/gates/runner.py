"""Running checks through Great Expectations."""

from dataclasses import dataclass
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.expectation import Expectation
from pyspark.sql import DataFrame

from pipeline.errors import GateError
from pipeline.files import write_json
from pipeline.night import Night


@dataclass(frozen=True)
class Check:
    name: str
    expectation: Expectation
    wanted: str  # the condition, in words
    advice: str


Result = dict[str, Any]


def run_checks(frame: DataFrame | pd.DataFrame, checks: list[Check]) -> list[Result]:
    """Checks are aggregates, so no result holds a user id. A check that errors has failed."""
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    sources = context.data_sources
    on_spark = isinstance(frame, DataFrame)
    source = sources.add_spark("gate", persist=False) if on_spark else sources.add_pandas("gate")
    definition = source.add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all")
    suite = gx.ExpectationSuite(
        "gate", expectations=[c.expectation.copy(update={"meta": {"name": c.name}}) for c in checks]
    )
    outcome = definition.get_batch({"dataframe": frame}).validate(suite)
    found = {each.expectation_config.meta["name"]: each for each in outcome.results}  # type: ignore[union-attr]
    return [
        {
            "check": check.name,
            "passed": bool(found[check.name].success),
            "seen": _observed(found[check.name].to_json_dict()),
            "wanted": check.wanted,
            "advice": check.advice,
        }
        for check in checks
    ]


def _observed(outcome: dict[str, Any]) -> Any:
    value = outcome["result"].get("observed_value", "an error in the check")
    return round(value, 4) if isinstance(value, float) else value


def enforce(night: Night, gate: str, results: list[Result]) -> None:
    """Keep the results beside the night's records, and stop the night if any check failed."""
    write_json(night.folder / f"gate-{gate}.json", results)
    failures = [
        f"  {result['check']}: saw {result['seen']}, wanted {result['wanted']}. {result['advice']}"
        for result in results
        if not result["passed"]
    ]
    if failures:
        heading = f"The {gate} gate blocked {night.date}, and nothing was published."
        raise GateError("\n".join([heading, *failures]))
