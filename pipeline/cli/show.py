"""One user's history and live lists, from the tables alone."""

import re
from datetime import date
from itertools import groupby
from operator import itemgetter
from typing import Any

from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.releases.ledger import live_date
from pipeline.report.profiles import Profile, profiles, titles_of
from pipeline.tables.declarations import LIVE, LIVE_DEFAULT, LIVE_LISTS, SEQUENCES

SHOWN_EVENTS = 15


def describe_user(project: Project, user_id: str) -> str:
    tables, day = project.tables, live_date(project)
    if day is None:
        raise InputError("Nothing is live yet.\nRun `nightrec run`.")
    held = project.days_in(SEQUENCES)
    history_day = day if day in held else max(held, default=day)
    (user,) = profiles(tables, history_day, [user_id], tables.files(LIVE), tables.files(LIVE_LISTS))
    main = next(iter(user.lists.values()), None)
    lines = [
        *_history(project, user),
        "",
        *(_list(user, "Their list", main) if main else _default(project, day)),
    ]
    for name, rows in user.named.items():
        for category, own in groupby(rows, itemgetter("category")):
            lines += ["", *_list(user, f"{name} ({category})" if category else name, list(own))]
    # A title must not be able to steer the terminal.
    return "\n".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line).rstrip() for line in lines)


def _history(project: Project, user: Profile) -> list[str]:
    if not user.events:
        return [f"User {user.user_id} has no events up to the live night."]
    shown = user.history[-SHOWN_EVENTS:]
    lines = [f"User {user.user_id}'s history: the latest {len(shown)} of {user.events:,} events"]
    for event in shown:
        time = event.time.astimezone(project.config.zone)
        kind = "click" if event.clicked else "returned" if event.returned else "no click"
        lines.append(f"  {time:%Y-%m-%d %H:%M}  {kind:8}  {_named(user.titles, event.item_id)}")
    return lines


def _list(user: Profile, label: str, rows: list[dict[str, Any]]) -> list[str]:
    first, names = rows[0], [_named(user.titles, row["item_id"]) for row in rows]
    width = min(max(map(len, names)), 50)
    lines = [
        f"{label} of {first['date']}: {first['model']}, version {first['model_version']}, "
        f"source {first['source']}",
        f"      {'item':{width}}  {'score':>8}  unexpectedness  reason",
    ]
    for row, name in zip(rows, names, strict=True):
        surprise = "-" if row["unexpectedness"] is None else f"{row['unexpectedness']:.2f}"
        numbers = f"{row['score']:8.3f}  {surprise:>14}"
        lines.append(f"{row['rank']:4}. {name:{width}}  {numbers}  {user.reason(row)}")
    return lines


def _default(project: Project, day: date) -> list[str]:
    rows = sorted(
        project.tables.files(LIVE_DEFAULT).rows(), key=lambda r: (r["market"] or "", r["rank"])
    )
    titles = titles_of(project.tables, {row["item_id"] for row in rows}, day)
    ranked = (
        f"{row['market'] or ''}{row['rank']:4}. {_named(titles, row['item_id'])}" for row in rows
    )
    return [f"They have no list of their own. The default list of {day}:", *ranked]


def _named(titles: dict[str, str], item_id: str) -> str:
    return f"{titles[item_id]} [{item_id}]" if titles.get(item_id) else item_id
