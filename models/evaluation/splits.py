"""The three ways to hold events out. Each cuts every history in two positions."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from models.data.dataset import NONE, Dataset
from models.data.histories import SECONDS_PER_DAY, Histories

# Shares of the events before a window's end: it is widened to no more than the first, and
# narrowed when it holds more than the second.
WIDEST_SHARE, NARROW_ABOVE_SHARE = 0.25, 0.5


@dataclass(frozen=True)
class Window:
    """Each history's events from its position `first` up to `stop` are held out."""

    data: Dataset
    first: np.ndarray
    stop: np.ndarray
    exclude_seen: bool
    start_time: int | None = None  # set where one instant cuts every history
    horizon_days: int | None = None  # what the lists are for, though the window may differ

    @property
    def histories(self) -> Histories:
        """All events, with only the returns that came before the window's start."""
        histories = self.data.histories
        if self.start_time is not None:
            return histories.before_returns(self.start_time)
        held_out = np.where(self.first < histories.lengths, histories.offsets[:-1] + self.first, -1)
        return histories.before_returns(
            np.append(histories.times, np.iinfo(np.int64).max)[held_out]
        )

    @cached_property
    def before(self) -> Dataset:
        """With no new items: the item file is today's, and says nothing of that time."""
        return replace(
            self.data.with_histories(self.histories.between(0, self.first)), new_items=NONE
        )

    @cached_property
    def truth(self) -> Histories:
        """The distinct items that each user with a past clicked, less any that lists exclude."""
        clicks = self.histories.between(self.first, self.stop).clicks.distinct()
        countable = self.first[clicks.rows] > 0
        if self.exclude_seen:
            past = self.data.histories.between(0, self.first * (clicks.lengths > 0))
            countable &= ~past.has(clicks.rows, clicks.items)
        return clicks.where(countable)

    def earlier(self, days: int) -> "Window":
        """One horizon, from `days` before the start of a window of time."""
        assert self.start_time is not None
        assert self.horizon_days is not None
        start_time = self.start_time - days * SECONDS_PER_DAY
        end_time = start_time + self.horizon_days * SECONDS_PER_DAY
        window = between_times(self.data, start_time, end_time, self.exclude_seen)
        return replace(window, horizon_days=self.horizon_days)

    @cached_property
    def rows(self) -> np.ndarray:
        """The histories that can be measured."""
        return np.flatnonzero(self.truth.lengths)


@dataclass(frozen=True)
class Split:
    validation: Window
    test: Window
    notes: list[str] = field(default_factory=list)


def _split(data: Dataset, validation: np.ndarray, test: np.ndarray, exclude_seen: bool) -> Split:
    return Split(
        Window(data, validation, test, exclude_seen),
        Window(data, test, data.histories.lengths, exclude_seen),
    )


def leave_one_out(data: Dataset, exclude_seen: bool) -> Split:
    """The last click is the test and the one before it the validation, for users with three."""
    histories = data.histories.before_returns(0)
    enough = histories.clicks.lengths >= 3
    click_events, ends = np.flatnonzero(histories.clicked), histories.clicks.offsets[1:][enough]
    validation, test = histories.lengths.copy(), histories.lengths.copy()
    validation[enough] = click_events[ends - 2] - histories.offsets[:-1][enough]
    test[enough] = click_events[ends - 1] - histories.offsets[:-1][enough]
    return _split(data, validation, test, exclude_seen)


def user_fraction(data: Dataset, fraction: float, exclude_seen: bool) -> Split:
    """Each user's last `fraction` of events is the test; half that share of the rest validates."""
    lengths = data.histories.lengths
    test = lengths - (lengths * fraction + 1e-9).astype(np.int64)
    return _split(data, test - (test * fraction / 2 + 1e-9).astype(np.int64), test, exclude_seen)


def between_times(data: Dataset, start_time: int, end_time: int, exclude_seen: bool) -> Window:
    first, stop = (data.histories.count(data.histories.times < t) for t in (start_time, end_time))
    return Window(data, first, stop, exclude_seen, start_time)


def by_time(data: Dataset, end_time: int, days: int, min_users: int, exclude_seen: bool) -> Split:
    """The last `days` before `end_time` are the test, and the `days` before them the validation."""
    windows, notes = {}, []
    for name in ("test", "validation"):
        window, span = _time_window(data, end_time, days, min_users, exclude_seen)
        if span != days:
            change = "widened" if span > days else "narrowed"
            why = "to find users" if span > days else "as the log is young"
            notes.append(f"The {name} window was {change} from {days} to {span} days {why}.")
        if len(window.rows) < min_users:
            notes.append(f"The {name} window has only {len(window.rows)} users to measure.")
        windows[name] = replace(window, horizon_days=days)
        end_time -= span * SECONDS_PER_DAY
    return Split(windows["validation"], windows["test"], notes)


def _time_window(
    data: Dataset, end_time: int, days: int, min_users: int, exclude_seen: bool
) -> tuple[Window, int]:
    def lasting(span: int) -> Window:
        return between_times(data, end_time - span * SECONDS_PER_DAY, end_time, exclude_seen)

    window = lasting(days)
    if window.first.sum() < (1 - NARROW_ABOVE_SHARE) * window.stop.sum():
        narrower = _time_window(data, end_time, days // 2, 0, exclude_seen)
        # At 0 days it is empty. The day of a sale is a better window, if it has the users.
        is_measurable = not narrower[1] and 0 < min_users <= len(lasting(1).rows)
        return (lasting(1), 1) if is_measurable else narrower
    while len(window.rows) < min_users:
        wider = lasting(2 * days)
        if wider.first.sum() < (1 - WIDEST_SHARE) * window.stop.sum():
            break
        window, days = wider, 2 * days
    return window, days
