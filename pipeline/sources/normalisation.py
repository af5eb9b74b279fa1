"""The steps of `normalise`, for a column of ids and for a single one."""

import re
from collections.abc import Iterable

from pyspark.sql import Column
from pyspark.sql import functions as F

from pipeline.config import Config

# What each step takes away. Python and Java read these alike.
SURPLUS = {"trim": r"^\s+|\s+$", "decimals": r"(?<=\d)\.0+$", "leading_zeros": r"^0+(?=\d)"}


def normalised(text: Column, steps: Iterable[str]) -> Column:
    for step in steps:
        if step in SURPLUS:
            text = F.regexp_replace(text, SURPLUS[step], "")
        else:
            text = F.lower(text) if step == "lower" else F.upper(text)
    return text


def normalised_id(id_: str, steps: Iterable[str]) -> str:
    for step in steps:
        if step in SURPLUS:
            id_ = re.sub(SURPLUS[step], "", id_, flags=re.ASCII)
        else:
            id_ = id_.lower() if step == "lower" else id_.upper()
    return id_


def common_steps(config: Config, role: str) -> list[str]:
    """What every stored id has been through. A request's would else be unknown without a word."""
    first, *others = (each.normalise.get(role, []) for each in config.events)
    return [step for step in first if all(step in steps for steps in others)]
