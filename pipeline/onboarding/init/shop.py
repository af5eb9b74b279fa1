"""Set a shop up as a shop, from the clicks and items that the trial has read."""

import pandas as pd

from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.ids import whole
from pipeline.onboarding.init.layout import says
from pipeline.onboarding.init.sample import Column

FREQUENT_REPEATS, MIN_BASKETS = 0.1, 10
GIANT_TIMES, GIANT_SHARE = 25, 0.01  # a user's clicks, against the median user's and against all
WELL_LISTED, HOME_REPEATS = 0.8, 3


def describe_shop(draft: Draft, clicks: pd.DataFrame, has_quantities: bool) -> None:
    days = clicks.assign(day=clicks.event_time.dt.floor("D"))
    days = days.drop_duplicates(["user_id", "item_id", "day"])
    repeats = days.duplicated(["user_id", "item_id"]).mean()
    is_repeated = bool(repeats >= FREQUENT_REPEATS)
    draft.set("publish.k", 10, "items in each list")
    draft.set(
        "publish.exclude_seen", not is_repeated, "false where people buy the same things again"
    )
    if is_repeated and draft.get("publish.items") in (None, "all") and not draft.get("publish.per"):
        draft.set("publish.max_seen", HOME_REPEATS, "or the home page would just be buy_again")
    if is_repeated or has_quantities or clicks.basket_id.notna().any():
        for name, items in (("buy_again", "seen"), ("new_to_you", "new")):
            draft.set(f"lists.{name}.items", items)
        main = f"holds up to {HOME_REPEATS}" if is_repeated else "has none"
        draft.found.append(f"  {repeats:.0%} of the clicks are repeats, so the main list {main}")
        draft.found.append("  further lists: buy_again and new_to_you")


def describe_charges(draft: Draft, clicks: pd.DataFrame, items: pd.DataFrame) -> None:
    """Block what is plainly postage or a fee, and point out what may be."""
    day = clicks.event_time.dt.floor("D").astype("int64").astype(str)
    baskets = clicks.groupby([clicks.user_id, clicks.basket_id.fillna(day)]).ngroup()
    shares = baskets.groupby(clicks.item_id).nunique() / baskets.nunique()
    titles = items.set_index("item_id").title.dropna().to_dict()
    charges = [id_ for id_ in shares.index if says("charge", titles.get(id_, id_))]
    if charges and "publish.blocklist" not in draft.given:
        draft.set("publish.blocklist", charges, "postage and fees")
        draft.found.append(f"  never recommended, as postage or fees: {', '.join(charges)}")
    has_enough = baskets.nunique() >= MIN_BASKETS
    for item, share in shares.drop(charges).items():
        if (has_enough and share > 0.5) or says("no_product", titles.get(item, item)):
            part = f"{share:.0%}" if share >= 0.01 else "under 1%"
            draft.warnings.append(
                f"{item} is in {part} of the baskets. If it is postage or the like, add it to "
                "publish.blocklist."
            )


def doubt_giants(draft: Draft, clicks: pd.DataFrame, users: Column) -> None:
    sizes = clicks.user_id.value_counts()
    giants = sizes[(sizes > GIANT_TIMES * sizes.median()) & (sizes > GIANT_SHARE * len(clicks))]
    written = {whole(each): each for each in users.values} if len(giants) else {}
    for user, size in giants[giants.index.map(whole).isin(written)].head(3).items():
        doubt = f"The user {user} has {size:,} clicks, and most have about {sizes.median():,.0f}"
        draft.offer(
            f"{doubt}. If it is a till or a bot", f"{users.in_sql} <> {written[whole(user)]!r}"
        )


def describe_stock(draft: Draft, clicks: pd.DataFrame, items: pd.DataFrame) -> None:
    available = int(items.available.sum())
    draft.found.append(
        f"  {len(items):,} items in the item file, {len(items) - available:,} of them unavailable"
    )
    if not available:
        draft.errors.append(
            "No item would be available. Check items.columns.available and items.where."
        )
    is_listed = clicks.item_id.isin(items.item_id)
    is_recent = clicks.event_time >= clicks.event_time.max() - pd.Timedelta(days=28)
    has_stock = draft.get("items.columns.available") is not None
    is_complete = has_stock or is_listed[is_recent].mean() >= WELL_LISTED
    guess = "unavailable" if is_complete else "available"
    chosen = draft.set("items.unlisted", guess, "what an item is that the file lacks")
    if lacking := sorted(set(clicks.item_id[~is_listed])):
        draft.warnings.append(
            f"The item file lacks {len(lacking):,} of the clicked items, such as {lacking[0]}. "
            f"They count as {chosen}: items.unlisted. Ids are matched byte for byte."
        )
