"""Each list's backtest in words, for the commands and for their pages."""

from typing import Any

FORMS = {"ndcg": ("NDCG", ".4f"), "value": ("value of hits", ",.2f")}
NOTE = (
    "This measures foresight: how well a list foresees what users went on to take without it. Only "
    "an experiment shows what the lists add. Figures are means over the users who clicked "
    "something that the list may hold, and ± is a 95% interval."
)


def rows_of(lists: dict[str, Any], other: str) -> list[list[str]]:
    """The headings, and a row for each list and metric. `other` is what it is held against."""
    rows = [["list", "users", "for each user", "this list", other, "difference"]]
    for name, each in lists.items():
        first = [name, f"{each['users']:,}"]
        for metric, (label, form) in FORMS.items():
            if each[metric] is None:
                continue
            theirs, lead = each["other"][metric], each["lead"][metric]
            cells = [
                f"{each[metric]:{form}} ± {each['half_width'][metric]:{form}}",
                "-" if theirs is None else f"{theirs:{form}}",
                f"{lead['mean']:+{form}} ± {lead['half_width']:{form}}" if lead else "-",
            ]
            rows.append([*first, label, *cells])
            first = ["", ""]
        if not each["users"]:
            rows.append([*first, "nobody to score", "", "", ""])
    return rows
