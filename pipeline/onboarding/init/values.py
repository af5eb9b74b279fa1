"""Guess what an event log's times, ratings, types and quantities mean."""

import re
from collections import Counter

from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.sample import Column, Sample
from pipeline.sources.free_form_dates import (
    ALL_IN_TWO_DIGITS,
    DAY_NUMBERS,
    may_start_with_year,
    readings,
)
from pipeline.sources.layout import folded

# The first that matches a type's folded name.
TYPES = {
    "ignored": "remove|delete|refund|return|cancel|fail|abandon|search|scroll|^un",
    "non_click": "^not?[cl]|^non|(?<!re)view|impression|show|display|dislike|skip|^pv$",
    "click": "purchase|buy|bought|order|transaction|checkout|cart|basket|click|like|fav|wish|"
    "^play|^rat(e|ing)|review",
}
THRESHOLDS = {1: 0.5, 5: 3.5, 10: 7, 100: 70}  # by the top of the scale
EARLIEST_EPOCH = 100_000_000
# What a time that is a number stands for, by its digits.
NUMERIC_TIMES = {
    8: "yyyyMMdd",
    12: "yyyyMMddHHmm",
    13: "milliseconds since 1970",
    14: "yyyyMMddHHmmss",
    16: "microseconds since 1970",
    19: "nanoseconds since 1970",
}


def is_time(column: Column) -> bool:
    examples = column.examples
    if column.is_numeric:
        spelled = all(re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d", value) for value in examples)
        epochs = sum(n for value, n in column.numbers.items() if value >= EARLIEST_EPOCH)
        return spelled or epochs > 0.9 * column.values.total()
    times = sum(any(readings(v)) or (v.strip().isdigit() and len(v) > 8) for v in examples)
    return 2 * times > len(examples)


def describe_times(draft: Draft, column: Column) -> None:
    example = next(iter(column.values), "")
    if "events.time_format" in draft.given:
        return
    if column.numbers and all(DAY_NUMBERS[0] < each < DAY_NUMBERS[1] for each in column.numbers):
        draft.errors.append(
            f"The times, such as {example}, are a spreadsheet's day numbers. Format them as dates."
        )
        return
    short = [found.groups() for v in column.values if (found := re.match(ALL_IN_TWO_DIGITS, v))]
    firsts, lasts = {first for first, _ in short}, {last for _, last in short}
    if may_start_with_year(len(firsts), len(lasts)) and "events.date_order" not in draft.given:
        draft.errors.append(
            f'"{example}" may start with its year. Give --time-format, or --date-order.'
        )
        return
    if column.is_numeric:
        unit = NUMERIC_TIMES.get(len(example.partition(".")[0]), "seconds since 1970")
        draft.found.append(f"  times are {unit}")
        return
    if not is_time(column):
        draft.errors.append(
            f'Cannot tell the form of the time "{example}". Give its pattern with --time-format, '
            "such as yy-MM-dd."
        )
        return
    is_iso = all(re.match(r"\d{4}-", value) for value in column.examples)
    draft.found.append(f"  times are {'ISO 8601' if is_iso else 'typed'}, such as {example}")
    has_offset = re.search(r"(?i)(z|utc|gmt|:\d\d\S*\s?[+-]\d\d:?\d*)$", example)
    if not has_offset and "timezone" not in draft.given:
        draft.warnings.append("The times have no offset, and are taken for UTC: --timezone.")
    if not is_iso and "events.date_order" not in draft.given:
        _describe_date_order(draft, column)


def _describe_date_order(draft: Draft, column: Column) -> None:
    differing = {v: r for v in column.values if (r := readings(v)).day_first != r.month_first}
    if not differing:
        return
    proofs = {
        ("day_first" if r.day_first else "month_first"): v
        for v, r in differing.items()
        if not all(r)
    }
    if len(proofs) == 1:
        ((order, proof),) = proofs.items()
        draft.set("events.date_order", order, f"as {proof} shows")
    else:
        draft.errors.append(
            f'Cannot tell day from month in "{next(iter(differing))}". Set events.date_order with '
            "--date-order day_first or month_first."
        )


def top_of(column: Column) -> int | None:
    """The top of the narrowest usual scale that holds nearly all ratings, strays aside."""
    numbers = column.numbers
    most_strays = max(0.01 * numbers.total(), numbers.total() >= 20)
    for top in THRESHOLDS:
        if sum(n for value, n in numbers.items() if not -1 <= value <= top) <= most_strays:
            return top
    return None


def describe_scale(draft: Draft, column: Column, is_whole: bool) -> None:
    top, numbers = top_of(column), sorted(column.numbers)
    scale = draft.given.get("clicks.scale")
    if top and numbers and not scale:
        usual_low = 1 if is_whole and top > 1 else 0
        floor = 0 if top > 1 else -1
        low = min(value for value in (*numbers, usual_low) if value >= floor)
        guess = [int(low) if low == int(low) else low, top]
        scale = draft.set("clicks.scale", guess, "other ratings go to `rejects`")
    if not scale and "clicks.threshold" not in draft.given:
        span = f" (found: {numbers[0]:g} to {numbers[-1]:g})" if numbers else ""
        draft.errors.append(
            f"Cannot tell the ratings' scale{span}. Give --threshold, or --rating none."
        )
        return
    usual = THRESHOLDS.get(scale[1], scale[0] + 0.7 * (scale[1] - scale[0])) if scale else None
    threshold = draft.set("clicks.threshold", usual, "at or above it a rating is a click")
    clicks = sum(n for value, n in column.numbers.items() if value >= threshold)
    share = clicks / (column.numbers.total() or 1)
    span = f" from {scale[0]:g} to {scale[1]:g}" if scale else ""
    draft.found.append(f"  ratings{span}; {share:.0%} reach the threshold of {threshold:g}")


def meaning_of(name: str) -> str | None:
    return next((each for each, words in TYPES.items() if re.search(words, folded(name))), None)


def describe_types(draft: Draft, column: Column) -> None:
    names = Counter(name.strip().lower() for name in column.values.elements())
    meanings = {name: meaning_of(name) for name, _ in names.most_common()}
    if "click" not in meanings.values():
        meanings = {name: each and each.removeprefix("non_") for name, each in meanings.items()}
    given = draft.given.pop("clicks.types", {})
    if doubtful := [name for name, each in meanings.items() if not each and name not in given]:
        draft.warnings.append(
            "Cannot tell what these event types mean, so they are ignored: "
            f"{', '.join(doubtful)}. Use --means TYPE=click."
        )
    types = {name: each or "ignored" for name, each in meanings.items()} | given
    draft.set("clicks.types", types, "click, non_click or ignored; any other type is rejected")
    listed = ", ".join(f"{name} is {each}" for name, each in types.items())
    draft.found.append(f"  event types: {listed}")


def describe_returns(draft: Draft, sample: Sample) -> None:
    quantity = sample.named(["quantity", "qty"])
    count = sum(n for value, n in quantity.numbers.items() if value <= 0) if quantity else 0
    if quantity and count and "events.where" not in draft.given:
        where = f"{quantity.name if quantity.name.isidentifier() else f'`{quantity.name}`'} > 0"
        draft.set("events.where", where, "leaves out returns", active=False)
        draft.warnings.append(
            f"{count:,} rows have a {quantity.name} under 1, and count as events. If they are "
            f'returns: --where "{where}".'
        )
