"""A batch of users, walked through the counts once, for candidate sources and features alike.

B: users.
"""

from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F

from models.counts.counts import Counts
from models.counts.log import ages_of, decayed
from models.counts.sparse import SparseRows
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.features.activity import activity_of
from models.features.repeats import repeats_of

WALKED_ITEMS, NEAREST, TASTE_CLICKS, TEXT_CLICKS = 80, 25, 400, 24
# The tables of related items, and the ways in which each weighs the user's items.
RELATED = {
    "after": ("last", "recent"),
    "together": ("recent", "ever"),
    "now": ("recent", "ever"),
    "lately": ("recent", "ever"),
    "ease": ("recent", "ever"),
}
VALUE_TABLES = ("values_best", "values_newest", "values_new")
EARLY_AGE = 3  # of an item at the time of the click

# By name, a feature [B, P] of each user's candidates, or [B, 1] where only the user matters.
Columns = dict[str, np.ndarray]


class Profile:
    def __init__(self, counts: Counts, histories: Histories) -> None:
        self.counts, self.histories = counts, histories

    def ages(self, events: Histories) -> np.ndarray:
        return ages_of(events.times, self.counts.now, self.counts.horizon_days)

    def before_last(self, events: Histories) -> np.ndarray:
        """For each event, the time from it to its user's last."""
        return ages_of(events.times, events.last_times[events.rows], self.counts.horizon_days)

    @cached_property
    def event_ages(self) -> np.ndarray:
        return self.ages(self.histories)

    @cached_property
    def activity(self) -> np.ndarray:  # -> [B, ACTIVITY]
        return activity_of(self.histories, self.event_ages)

    @cached_property
    def repeats(self) -> SparseRows:
        """[B, items]: the REPEATS features of each item that the user has clicked."""
        return repeats_of(self.counts, self.histories.clicks)

    @cached_property
    def walked(self) -> dict[str, SparseRows]:
        """By table, [B, items]: the user's latest items in each of the table's weightings."""
        own = self.histories.latest.tail(WALKED_ITEMS)
        weights = self.weights(own)
        return {
            name: SparseRows.of_events(own, [weights[way] for way in ways], len(self.counts.items))
            for name, ways in RELATED.items()
        }

    def weights(self, own: Histories) -> dict[str, np.ndarray]:
        back, since = (
            own.offsets[1:][own.rows] - 1 - np.arange(len(own.items)),
            self.before_last(own),
        )
        found = {
            "last": decayed(back, 1.5),
            "recent": decayed(since, 7) * decayed(back, 15),
            "ever": decayed(since, 120),
        }
        return {way: each * own.event_weights**0.5 for way, each in found.items()}

    @cached_property
    def related(self) -> dict[str, SparseRows]:
        """By table, [B, items]: the sums of the rows of the user's latest items."""
        return {name: own @ self.counts.tables[name] for name, own in self.walked.items()}

    @cached_property
    def nearest(self) -> SparseRows:
        """[B, items]: what goes most with the user's items. A short history needs a second step."""
        together = self.related["together"]
        return together.with_values([together.values[:, 1]]).pruned(np.full(len(together), NEAREST))

    @cached_property
    def taste_clicks(self) -> SparseRows:
        """[B, items]: the user's latest clicks, in five weightings.

        Three fade from the user's last click, one from tonight, and one counts early clicks only.
        """
        clicks = self.histories.clicks.once_a_day.tail(TASTE_CLICKS)
        since, ages = self.before_last(clicks), self.ages(clicks)
        item_ages = np.expm1(self.counts.item_features["item_age"][clicks.items])
        weights = [decayed(since, half_life) for half_life in (3, 30, 365)]
        weights += [decayed(ages, 7), decayed(ages, 30) * (item_ages - ages < EARLY_AGE)]
        return SparseRows.of_events(clicks, weights, len(self.counts.items))

    @cached_property
    def tastes(self) -> SparseRows:
        """[B, tokens]: those clicks, summed by the values of the items' attributes."""
        return self.taste_clicks @ self.counts.item_attributes.table

    @cached_property
    def by_values(self) -> dict[str, SparseRows]:
        """By table, [B, items]: the best and the newest items of the values that the user likes."""
        tables = {name: each for name, each in self.counts.tables.items() if name in VALUE_TABLES}
        if not tables:
            return {}
        _, month, _, fresh, early = self.tastes.values.T
        weights = {"values_best": month + fresh, "values_newest": month + 3 * early}
        weights["values_new"] = weights["values_newest"]
        return {name: self.tastes.with_values([weights[name]]) @ t for name, t in tables.items()}

    @cached_property
    def segments(self) -> SparseRows | None:
        """[B, items]: each item's mean share of the clicks of the user's segments."""
        if "segments" not in self.counts.tables:
            return None
        users = self.histories.users
        is_known = users != UNKNOWN
        offsets, ones = np.append(0, is_known.cumsum()), np.ones(is_known.sum())
        own = SparseRows.of(offsets, users[is_known], [ones], len(self.counts.users))
        own = own @ self.counts.user_attributes.table
        own = own.with_values([np.repeat(1 / (n := np.diff(own.offsets)).clip(min=1), n)])
        return own @ self.counts.tables["segments"]

    def texts_of(self, items: np.ndarray) -> torch.Tensor:  # [...] -> [..., D]
        return F.embedding(torch.from_numpy(items), torch.from_numpy(self._texts)).float()

    @property
    def _texts(self) -> np.ndarray:
        assert self.counts.items.features.text is not None
        return self.counts.items.features.text

    @cached_property
    def own_texts(self) -> tuple[torch.Tensor, torch.Tensor] | None:
        """The texts [B, H, D] of the user's latest items, and their weights [B, H]."""
        if self.counts.items.features.text is None:
            return None
        items, weights = self.histories.clicks.latest.fading(TEXT_CLICKS, 10)
        return self.texts_of(items), torch.from_numpy(weights)

    @cached_property
    def mean_text(self) -> torch.Tensor:  # -> [B, D]
        assert self.own_texts
        texts, weights = self.own_texts
        return F.normalize((weights[:, None] @ texts)[:, 0], dim=1)
