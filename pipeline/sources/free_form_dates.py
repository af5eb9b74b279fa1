"""Parse free-form dates, such as `9/3/24 2:05 pm`, whatever the machine's clock, zone or locale."""

import re
from datetime import datetime, timedelta, timezone
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

MONTHS = (
    "january januar janvier enero",
    "february februar février febrero",
    "march märz mrz mars marzo",
    "april avril abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august août agosto",
    "september septembre septiembre",
    "october oktober octobre octubre",
    "november novembre noviembre",
    "december dezember décembre diciembre",
)
# Whose abbreviations are known, beside those of the project's own zone, which come first.
ZONES = (
    "UTC America/Los_Angeles America/Denver America/Chicago America/New_York America/Halifax "
    "America/Anchorage Pacific/Honolulu Europe/London Europe/Lisbon Europe/Paris Europe/Athens "
    "Asia/Kolkata Asia/Tokyo Asia/Seoul Asia/Hong_Kong Australia/Sydney Pacific/Auckland"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
_CLOCK = re.compile(
    r"""(?:^|[\s,]+|(?<=\d)t|(?<=\d{4}):)
    (?P<hour>\d\d?)
    (?:(?:[:h]|\.(?=\d\d(?:\.\d\d(?:[.,]\d+)?)?\s*(?:[ap]\.?m\b.*|uhr)?$)(?<=\s\d\.|\d\d\.)(?<!^\d\.)(?<!^\d\d\.))
       (?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?
      |(?=\s*[ap]\.?m\b))
    \s*(?:(?P<half>[ap])\.?m\b\.?|uhr)?
    \s*(?P<zone>z|utc|(?!oct|okt|sept|aout)[a-z]{2,3}t)?
    (?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?
       (?:\s*\(.*\)|\s+(?:utc|(?!oct|okt|sept)[a-z]{2,3}t|[+-]\d+)(?:\sm=\S+)?)?)?
    (?=[\s,]|$)""",
    re.VERBOSE,
)
_FILLERS = {"st", "nd", "rd", "th", "of", "at", "de", "er", "年", "月", "日"}
ALL_IN_TWO_DIGITS = r"^\s*(\d\d)[./]\d\d?[./](\d\d)(?!\d)"
LONGEST = 80
CENTURY_TURNS_AT = 70  # 69 is 2069, and 70 is 1970


class Readings(NamedTuple):
    """A date in ISO 8601 under each date order, or None where there is no such day."""

    day_first: str | None
    month_first: str | None


def may_start_with_year(firsts: int, lasts: int) -> bool:
    """Whether the first field has so few distinct values, against the last, that it is a year."""
    return lasts > firsts + 1


@cache
def _offsets(own_zone: str) -> dict[str, timedelta | None]:
    zones = map(ZoneInfo, reversed([own_zone, *ZONES.split()]))
    times = (datetime(2024, month, 1, tzinfo=zone) for zone in zones for month in (1, 7))
    return {"z": timedelta()} | {str(time.tzname()).lower(): time.utcoffset() for time in times}


def readings(text: str | None, own_zone: str = "UTC") -> Readings:
    if not text or len(text) > LONGEST:
        return Readings(None, None)
    text = _WEEKDAY.sub("", " ".join(text.casefold().split()).lstrip("'"))
    text = re.sub(r"^(\d{4}-\d\d-\d\d[ t]\d\d)$", r"\1:00", text)  # a time to the hour
    clock = _CLOCK.search(text)
    orders = _orders(text[: clock.start()] + " " + text[clock.end() :] if clock else text)
    return Readings(*(_iso(*order, clock, own_zone) if order else None for order in orders))


_Order = tuple[str, str, str] | None  # year, month, day


def _orders(text: str) -> tuple[_Order, _Order]:
    tokens = re.findall(r"[0-9]+|[^\W\d_]+|[^\w\s,./'-]", text)
    parts = [part for part in tokens if part not in _FILLERS]
    words = [part for part in parts if not (part.isascii() and part.isdigit())]
    if len(parts) != 3 or len(words) > 1:
        return None, None
    if words:
        word = words[0]
        months = [n for n, names in enumerate(MONTHS, 1) if f" {word}" in f" {names}"]
        first, last = (part for part in parts if part != word)
        year, day = (first, last) if len(first) == 4 else (last, first)
        order = (year, str(months[0]), day) if len(word) > 2 and len(months) == 1 else None
        return order, order
    first, second, last = parts
    if len(first) == 4:
        return (first, second, last), (first, second, last)
    if len(last) == 2 and "-" in text:  # 24-03-09 may as well start with its year
        return None, None
    return (last, second, first), (last, first, second)


def _iso(year: str, month: str, day: str, clock: re.Match[str] | None, own_zone: str) -> str | None:
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < CENTURY_TURNS_AT else 1900
    found = clock.groupdict("") if clock else {}
    hour, minute, second, hours, minutes = (
        int(found.get(name) or 0) for name in ("hour", "minute", "second", "hours", "minutes")
    )
    if found.get("half"):
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + 12 * (found["half"] == "p")
    offset = timedelta(hours=hours, minutes=minutes) * (-1 if found.get("sign") == "-" else 1)
    micros = int(found.get("fraction", "").ljust(6, "0")[:6])
    try:
        offset += _offsets(own_zone)[found.get("zone") or "z"] or timedelta()
        zone = timezone(offset) if found.get("zone") or found.get("sign") else None
        ymd = century + int(year), int(month), int(day)
        return datetime(*ymd, hour, minute, second, micros, tzinfo=zone).isoformat()
    except (ValueError, KeyError):
        return None
