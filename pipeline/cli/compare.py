"""Any versions or aliases side by side."""

import re
from datetime import date
from typing import Any

from pipeline.cli.printing import as_columns
from pipeline.errors import InputError
from pipeline.project import Project
from pipeline.releases.comparison import METRICS, compare
from pipeline.releases.registry import Registry
from pipeline.runs.context import Night
from pipeline.tables.declarations import SEQUENCES

DEFAULT = ["champion", "challenger", "popular:challenger"]


def summarise(
    project: Project, given: list[str], model: str | None, day: date | None
) -> dict[str, Any]:
    held = project.days_in(SEQUENCES)
    if not held or (day and day not in held):
        command = f"nightrec run --mode data{f' --date {day}' if day else ''}"
        raise InputError(f"There are no sequences to measure on.\nRun `{command}`.")
    day, model = day or held[-1], model or project.config.publish.serve
    registry, versions = Registry(project), {}
    for text in given or DEFAULT:
        *named, reference = re.split("[:@/]", text, maxsplit=1)
        name = "".join(named).removeprefix(f"{project.config.name}-") or model
        found = registry.find(name, reference)
        if found is None:
            raise InputError(
                f'{registry.name_of(name)} has no version or alias "{reference}".\n'
                "Name each like champion, 3, ssept:3 or ssept:champion."
            )
        alias = "" if reference.isdigit() else f" ({reference})"
        versions[f"{name} {found.version}{alias}"] = name, str(found.version)
    comparison = compare(Night(project, day), versions)
    if not comparison.users:
        raise InputError(
            f"No user has a click to measure between {comparison.since:%Y-%m-%d}, up to which one "
            f"of these trained, and {day}.\nName a later night with --date."
        )
    return comparison.summary(next(iter(versions))) | {"date": str(day)}


def describe(summary: dict[str, Any]) -> str:
    titles = (f"{name}@{summary['k']}" for name in METRICS)
    table = [["", *titles, "items", "ndcg against the first"]]
    for label, row in summary["rows"].items():
        metrics = ("{:.4f} ± {:.4f}".format(*row[name]) if name in row else "-" for name in METRICS)
        against = ""
        if "gap" in row:
            gap, margin = row["gap"]
            word = "better" if gap > margin else "worse" if gap < -margin else "no clear difference"
            against = f"{gap:+.4f} ± {margin:.4f}  {word}"
        table.append([label, *metrics, f"{row['items']:,}", against])
    heading = (
        f"{summary['users']:,} users' clicks from {summary['since']} to the end of "
        f"{summary['date']}, which none of these trained on; 95% intervals."
    )
    return "\n".join([heading, as_columns(table)])
