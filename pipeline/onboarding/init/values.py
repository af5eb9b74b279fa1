"""Guess what an event log's times, ratings and types mean."""

import re
from datetime import date
from zoneinfo import available_timezones

from pipeline.onboarding.init.draft import Draft
from pipeline.onboarding.init.layout import WORDS, plain
from pipeline.onboarding.init.sample import Column, Sample
from pipeline.sources.free_form_dates import readings
from pipeline.sources.numbers import number_readings
from pipeline.sources.times import DAY_NUMBER

THRESHOLDS = {1: 0.5, 5: 3.5, 10: 7, 100: 70}  # by the top of the scale
ISO = (
    r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?)?)?"
    r"|(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?"
)


def is_time(column: Column) -> bool:
    examples = column.examples
    spelled = all(re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d", value) for value in examples)
    epochs = (re.fullmatch(r"\d{9,}(\.\d*)?|\d\.\d+[eE]\+?\d+", v.strip()) for v in examples)
    times = (bool(epoch) or any(readings(v)) for v, epoch in zip(examples, epochs, strict=True))
    return spelled or 2 * sum(times) > len(examples)


def is_day_number(column: Column) -> bool:
    return 2 * sum(bool(re.match(DAY_NUMBER, each)) for each in column.examples) > len(
        column.examples
    )


def describe_time_format(draft: Draft, column: Column) -> None:
    """Write the form that all times have. Free-form dates get their order from the trial."""
    texts = column.cells.str.strip()
    is_iso = texts.str.fullmatch(ISO)
    shares = {
        ("iso", "ISO 8601"): is_iso,
        ("unix", "a count since 1970"): texts.str.fullmatch(r"\d{9,}(\.\d*)?") & ~is_iso,
        ("day_number", "a spreadsheet's days"): texts.str.match(DAY_NUMBER),
    }
    for (form, comment), fits in shares.items():
        # What is left must be no time in any form.
        rest = Column(column.name, column.reference, texts[~fits.to_numpy()])
        if fits.any() and not any(any(map(str.isdigit, each)) for each in rest.values):
            draft.set("events.time_format", form, comment)


def same_days(dates: Column, times: Column) -> bool:
    """Whether most rows' times lie within a day of their dates."""
    pairs = dates.cells.to_frame("date").join(times.cells.rename("time")).dropna().head(200)
    near = [any(abs(a - b) <= 1 for a in _days(d) for b in _days(t)) for d, t in pairs.to_numpy()]
    return 2 * sum(near) > len(near)


def _days(text: str) -> list[int]:
    if re.fullmatch(r"\d{10,}(\.\d*)?", text):  # a count from 1970, in any unit
        return [date(1970, 1, 1).toordinal() + int(text[:10]) // 86_400]
    spelled = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
    return [date.fromisoformat(each[:10]).toordinal() for each in readings(spelled) if each]


def describe_zone(draft: Draft, sample: Sample, time: Column) -> None:
    local = [
        iso for v in time.examples if (iso := max(readings(v), key=bool)) and iso[-6] not in "+-"
    ]
    local, own = (
        local or time.examples * is_day_number(time),
        sample.layout.settings.get("timezone"),
    )
    if local and own not in (None, draft.get("timezone")):
        draft.warnings.append(f"This export's times are in {own}, and --timezone shifts them.")
    if not local or "timezone" in draft.given or own:
        return
    names = [name for column in sample.named("zone")[:1] for name in column.values]
    zones = {WORDS["zones"].get(name, name) for name in names}
    zone = draft.get("timezone")  # an earlier source may have named it
    if len(zones) == 1 and zones <= available_timezones() and zone in ("UTC", *zones):
        draft.found.append(
            f"  times are in {draft.set('timezone', zones.pop(), 'as the log says')}"
        )
    else:
        seen = f" The log names {', '.join(names[:3])}." * bool(names)
        draft.warnings.append(
            f"The times have no offset, and are taken for {zone}: --timezone.{seen}"
        )


def describe_numbers(draft: Draft, sample: Sample, section: str) -> None:
    """Write the file's decimal mark, if it has a value such as 1,200 and its numbers agree."""
    looked_at = (c for c in sample.columns if any(map(number_readings, c.examples)))
    columns = [column for column in looked_at if column.is_numeric]
    marks = {mark for column in columns for mark in column.decimal_marks}
    for column in (
        columns if len(marks) == 1 and f"{section}.decimal_mark" not in draft.given else ()
    ):
        ambiguous = (text for text, each in column.readings.items() if len(set(each.values())) > 1)
        if text := next(ambiguous, None):
            mark = draft.set(f"{section}.decimal_mark", min(marks), "as the file's numbers show")
            if not column.decimal_marks:
                draft.warnings.append(
                    f"{text} in {column.name} is read as {column.readings[text][mark]:g}, as other "
                    f"columns have a decimal {mark}: {section}.decimal_mark."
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
    scale = draft.get("clicks.scale")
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
    span = f" from {scale[0]:g} to {scale[1]:g}" if scale else ""
    draft.found.append(f"  ratings{span}; a click is {threshold:g} or more")
    if (zeros := column.numbers[0]) and numbers[0] == 0 and numbers[-1] > 1:
        rated = column.numbers.total() - zeros
        clicks = sum(n for value, n in column.numbers.items() if value >= threshold)
        blanks = f" OR {column.in_sql} IS NULL" * ("events.columns.type" in draft.lines)
        draft.offer(
            f"{zeros:,} of {zeros + rated:,} ratings are 0, and count as non-clicks. Of the "
            f"{rated:,} others, {clicks:,} are clicks and {rated - clicks:,} non-clicks. If 0 "
            "means not rated",
            f"{column.in_sql} > 0{blanks}",
        )


def meaning_of(name: str, sample: Sample) -> str | None:
    own = (each for known, each in sample.layout.types.items() if plain(known) == plain(name))
    usual = (each for each, words in WORDS["types"].items() if re.search(words, plain(name)))
    return next(own, None) or next(usual, None)


def describe_types(
    draft: Draft, sample: Sample, column: Column, items: list[Column]
) -> dict[str, str]:
    names = dict.fromkeys(name.strip().lower() for name, _ in column.values.most_common())
    with_item = {name.strip().lower() for item in items for name in column.beside(item).unique()}
    meanings = {n: meaning_of(n, sample) if n in with_item else "ignored" for n in names}
    if lacking := [n for n in names if n not in with_item and meaning_of(n, sample) == "click"]:
        draft.warnings.append(f"{', '.join(lacking)} never has an item, and is ignored: --item.")
    given = draft.given.pop("clicks.types", {})
    if "click" not in (meanings | given).values():
        meanings = {name: each and each.removeprefix("non_") for name, each in meanings.items()}
    if doubtful := [name for name, each in meanings.items() if not each and name not in given]:
        draft.warnings.append(
            "Cannot tell what these event types mean, so they are ignored: "
            f"{', '.join(doubtful)}. Use --means TYPE=click."
        )
    types = {name: each or "ignored" for name, each in meanings.items()} | given
    to_come = {name.lower(): each for name, each in sample.layout.types.items()}
    draft.set(
        "clicks.types", to_come | types, "click, non_click or ignored; any other type is rejected"
    )
    listed = ", ".join(f"{name} is {each}" for name, each in types.items())
    draft.found.append(f"  event types: {listed}")
    return types
