"""An experiment's comparisons in words, for the command `lift` and for the report."""

from typing import Any

METRICS = {"all_clicks": "clicks", "value": "value", "listed_clicks": "clicks on listed items"}
HEADINGS = ["for each user", "raw means", "adjusted difference", "lift", "verdict"]
LONGEST_WAIT_DAYS = 365
NOTE = (
    "The difference allows for what each user did before the experiment, and caps the largest "
    "spenders, so it is not the gap between the raw means. The 95% intervals hold for all rows "
    "together, however often you look. Clicks on listed items get no verdict, because they also "
    "rise where a list only foresees them."
)


def tables_of(lift: dict[str, Any]) -> dict[str, list[list[str]]]:
    """By its title, each comparison's rows under HEADINGS."""

    def arm(name: str) -> str:
        return f"{name} ({lift['users'][name]:,} users)"

    return {
        f"{arm(each['arm'])} against {arm(each['against'])}": [
            [label, *_cells(each[metric])] for metric, label in METRICS.items() if metric in each
        ]
        for each in lift["comparisons"]
    }


def split_in_words(lift: dict[str, Any]) -> str:
    p_value = f"p = {lift['split']['p_value']:.2g}"
    if lift["split"]["ok"]:
        return f"The arms have the sizes that were asked for, within chance ({p_value})."
    return f"CHANCE DOES NOT EXPLAIN THE ARMS' SIZES ({p_value}): trust no verdict."


def _cells(figures: dict[str, Any]) -> list[str]:
    means = (figures[arm] for arm in ("treatment", "control"))
    raw = " against ".join("-" if mean is None else f"{mean:,.3f}" for mean in means)
    if not figures["verdict"]:
        return [raw, "", "", ""]
    difference = _within("{:+,.3f}", figures["difference"], figures["interval"])
    lift = _within("{:+.1%}", figures["lift"], figures["lift_interval"])
    return [raw, difference, lift, _verdict(figures)]


def _within(form: str, value: float | None, interval: list[float] | None) -> str:
    return f"{form} ({form} to {form})".format(value, *interval) if interval else "-"


def _verdict(figures: dict[str, Any]) -> str:
    if not (days := figures["more_days"]):
        return str(figures["verdict"])
    wait = f"about {days} more days" if days <= LONGEST_WAIT_DAYS else "over a year more"
    return f"{figures['verdict']}; needs {wait}"
