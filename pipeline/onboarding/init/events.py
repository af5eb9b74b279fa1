"""Describe one source of events from a sample of its rows."""

from pipeline.onboarding.init.change_records import describe_change_records
from pipeline.onboarding.init.doubts import describe_filling, doubt_events
from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.layout import says
from pipeline.onboarding.init.lines import describe_labels, describe_value
from pipeline.onboarding.init.roles import Roles, find_roles
from pipeline.onboarding.init.sample import Sample
from pipeline.onboarding.init.values import (
    describe_scale,
    describe_time_format,
    describe_types,
    describe_zone,
    meaning_of,
)


def describe_events(draft: Draft, sample: Sample) -> Roles:
    roles, types = find_roles(draft, sample), {}
    if draft.errors:
        return roles
    describe_zone(draft, sample, roles["time"])
    if "clock" not in roles and not isinstance(roles["time"].reference, list):
        describe_time_format(draft, roles["time"])
    describe_change_records(draft, sample, roles)
    describe_filling(draft, sample, roles)
    if "type" in roles:
        items = [roles[role] for role in ("item", "other_item") if role in roles]
        types = describe_types(draft, sample, roles["type"], items)
    if "rating" in roles:
        describe_scale(draft, roles["rating"], sample.is_whole)
    elif "type" not in roles:
        draft.found.append("  no rating and no event type: every event is a click")
    if draft.source and "type" not in roles and "events.type" not in draft.given:
        _describe_only_type(draft, sample, roles)
    doubt_events(draft, sample, roles, types)
    describe_value(draft, sample, roles)
    if not draft.get("items.path"):
        describe_labels(draft, sample, roles)
    return roles


def _describe_only_type(draft: Draft, sample: Sample, roles: Roles) -> None:
    """Beside other sources the type matters, as only purchases are matched between them."""
    is_sale = "basket" in roles or says("orders", draft.source)
    is_tracked = "visitor" in roles and not sample.named("quantity")
    is_browsing = not is_sale and (is_tracked or meaning_of(draft.source, sample))
    name = "rating" if "rating" in roles else "visit" if is_browsing else "purchase"
    draft.set("events.type", name, "of every row")
    types = {name: "click"} | draft.given.pop("clicks.types", {})
    draft.set("clicks.types", types, "click, non_click or ignored; any other type is rejected")
