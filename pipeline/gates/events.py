"""The input gate: are the events up to the night's end fit to learn from?"""

from typing import Any

import pandas as pd
from great_expectations.expectations import (
    ExpectColumnMaxToBeBetween,
    ExpectTableRowCountToBeBetween,
)
from pyspark.sql import DataFrame

from pipeline.gates.runner import Check, Result, run_checks
from pipeline.night import Night
from pipeline.step3_clicks import is_click


def check_events(night: Night, events: DataFrame, files: list[dict[str, Any]]) -> list[Result]:
    config = night.config
    facts = events.select(is_click(config.clicks.threshold).cast("int").alias("clicked"))
    minimum = config.gates.min_events
    results = run_checks(
        facts,
        [
            Check(
                "events",
                ExpectTableRowCountToBeBetween(min_value=minimum),
                f"at least {minimum}",
                "Check --date, events.path and events.where, or lower gates.min_events.",
            ),
            Check(
                "any click",
                ExpectColumnMaxToBeBetween(column="clicked", min_value=1),
                f"a rating of at least {config.clicks.threshold}",
                "Set clicks.threshold to suit the ratings' scale.",
            ),
        ],
    )
    return results + _check_rejects(night, files)


def _check_rejects(night: Night, files: list[dict[str, Any]]) -> list[Result]:
    """Years of good files would hide one bad night's, so the night's own are also judged alone."""
    start = night.project.start_of(night.date)
    groups = {"all": files, "tonight": [file for file in files if file["last_time"] >= start]}
    limit = night.config.gates.max_reject_share
    shares, checks = {}, []
    for name, group in groups.items():
        if not group:
            continue
        rejected = sum(file["rejected"] for file in group)
        shares[name] = rejected / (rejected + sum(f["kept"] + f["duplicates"] for f in group))
        worst = max(group, key=lambda file: file["rejected"])["source_file"]
        checks.append(
            Check(
                f"reject share, {'all files' if name == 'all' else 'files of the day'}",
                ExpectColumnMaxToBeBetween(column=name, max_value=limit),
                f"at most {limit}",
                f"Most are in {worst}: see `nightrec export rejects --to rejects.csv`, then mend "
                "the file or raise gates.max_reject_share.",
            )
        )
    return run_checks(pd.DataFrame([shares]), checks) if checks else []
