"""Recognise a source that holds several versions of one row, of which the last counts."""

import pandas as pd

from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.layout import says
from pipeline.onboarding.init.roles import Roles
from pipeline.onboarding.init.sample import Column, Sample, joined
from pipeline.onboarding.init.values import is_time


def describe_change_records(draft: Draft, sample: Sample, roles: Roles) -> None:
    """They show by a column of operations, or by a status or version that changes within a row."""
    operations = [c for c in sample.named("operation") if all(says("changed", v) for v in c.values)]
    versions = [each for each in sample.named("version") if each.is_numeric or is_time(each)]
    statuses = [] if "type" in roles else sample.named("status") + versions
    if not (operations or statuses) or "events.columns.version" in draft.given:
        return
    key = _row_key(sample, roles)
    changing = [each for each in statuses if key and _is_history(key, each)]
    if not (operations or changing):
        return
    if operations and "update_preimage" in operations[0].values:
        draft.errors.append(
            f"{operations[0].name} shows that these are change records, in which an old and a new "
            "row share a version. Name the table itself, or export them without update_preimage."
        )
        return
    versions += [roles["time"]] * bool(key and _varying(key, roles["time"]).any())
    if not (key and versions):
        (draft.errors if operations else draft.warnings).append(
            f"{(operations + changing)[0].name} shows that these are change records, and each "
            "version of a row would count. Name the row's key with --id, and what orders its "
            "versions with --set events.columns.version=NAME."
        )
        return
    draft.set("events.columns.id", key.reference, "each row counts once")
    draft.set("events.columns.version", versions[0].reference, "as its last version has it")
    if key.name.startswith("after."):
        draft.set(
            "events.columns.other_id", key.name.replace("after", "before", 1), "of a deletion"
        )
    for operation in operations[:1]:
        draft.require(f"lower({operation.in_sql}) NOT IN ('d', 'delete')")
    draft.found.append(
        f"  change records: each {key.name} counts once, as its last {versions[0].name} has it"
    )


def _row_key(sample: Sample, roles: Roles) -> Column | None:
    """The first candidate under which a row keeps its user, item and order."""
    basket = [roles["basket"]] if "basket" in roles else []
    ids = [roles["id"]] if "id" in roles else sample.named("row key")
    within = (joined([*basket, each]) for each in (*ids, roles["item"]) if basket)
    for key in (*ids, *within):
        if all(_varying(key, e).mean() < 0.05 for e in (roles["user"], roles["item"], *basket)):
            return key
    return None


def _varying(key: Column, column: Column) -> pd.Series:
    """By key, whether the column has several values."""
    rows = key.cells.to_frame("key").join(column.cells.rename("value"), how="inner")
    return rows.groupby("key")["value"].nunique() > 1


def _is_history(key: Column, status: Column) -> bool:
    """Whether the status differs within most of the keys that repeat, and they are not few."""
    repeating = sum(count > 1 for count in key.values.values())
    return bool(2 * _varying(key, status).sum() > repeating > 0.05 * len(key.values))
