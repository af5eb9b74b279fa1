"""Variants, such as a shirt's sizes, as one product. Models know only the product."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy import sparse

from models.data.dataset import Dataset, Entities
from models.data.histories import padded_ranges
from models.data.vocabulary import UNKNOWN, Vocabulary

MARK = "\x1f"  # before a parent's id, which makes a product's id that no item has
# What speaks for a variant, beside its share of the product's clicks.
OWN_CLICK, SAME_LABEL = 1000.0, 3.0
ROWS_AT_ONCE = 1 << 14

T = TypeVar("T")
# Users [N] and variants [N, any] -> [N, any]
_Lookup = Callable[[np.ndarray, np.ndarray], np.ndarray]


def is_product(id_: str) -> bool:
    return id_.startswith(MARK)


def _words(text: str | None) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", (text or "").lower()))


@dataclass(frozen=True)
class Products:
    parents: Mapping[str, str] = field(default_factory=dict)  # by variant
    titles: Mapping[str, str] = field(default_factory=dict)  # by variant, and by parent
    clicks: Mapping[str, int] = field(default_factory=dict)  # by variant

    def __bool__(self) -> bool:
        return bool(self.parents)

    @cached_property
    def variants(self) -> dict[str, list[str]]:
        """By product, the most clicked first."""
        found: dict[str, list[str]] = {}
        for id_ in sorted(self.parents, key=lambda id_: (-self.clicks.get(id_, 0), id_)):
            found.setdefault(MARK + self.parents[id_], []).append(id_)
        return found

    @cached_property
    def product_of(self) -> dict[str, str]:
        """For each variant, and for each parent's own id, which stands for the whole product."""
        return {parent: MARK + parent for parent in self.wholes.values()} | {
            id_: MARK + parent for id_, parent in self.parents.items()
        }

    @cached_property
    def wholes(self) -> dict[str, str]:
        """By variant, the id that stands for its whole product, if one does.

        Where items and parents are numbered apart, a parent's id may be an unrelated item's. That
        item has another parent, or a title that shares no word with any of the variants'.
        """
        found: dict[str, str] = {}
        for ids in self.variants.values():
            parent = self.parents[ids[0]]
            own, *theirs = (_words(self.titles.get(id_)) for id_ in (parent, *ids))
            is_unrelated = own and all(len(each) > 1 and not own & each for each in theirs)
            if parent not in self.parents and not is_unrelated:
                found |= dict.fromkeys(ids, parent)
        return found

    def inherited(self, values: Mapping[str, T]) -> dict[str, T]:
        """With its parent's value for each variant that has none."""
        return {id_: values[of] for id_, of in self.wholes.items() if of in values} | dict(values)

    def with_variants(self, ids: Iterable[str]) -> frozenset[str]:
        return frozenset(self.inherited(dict.fromkeys(ids)))

    def ids_for(self, ids: Iterable[str]) -> list[str]:
        """The ids by which models know these items."""
        return [self.product_of.get(id_, id_) for id_ in ids]

    def pooled(self, data: Dataset) -> Dataset:
        """The data with each variant's events on its product. Items' features are dropped."""
        if not self:
            return data
        ids = self.ids_for(data.items.vocabulary.ids)
        items = Entities.plain(list(dict.fromkeys(ids)))
        maps = np.arange(len(data.users), dtype=np.int32), items.vocabulary.indexes(ids)
        resting = {key: events.reindexed(*maps) for key, events in data.resting.items()}
        companions = None if data.companions is None else data.companions.reindexed(*maps)
        data = replace(data, items=items, resting=resting, companions=companions)
        return replace(data, histories=data.histories.reindexed(*maps))

    @cached_property
    def _labels(self) -> dict[str, str]:
        """What sets a variant apart from its siblings, such as `xl`, by title or else by id."""
        labels: dict[str, str] = {}
        for ids in self.variants.values():
            for texts in ([self.titles.get(id_) or "" for id_ in ids], ids):
                words = list(map(_words, texts))
                if len(set(words)) > 1:
                    shared = frozenset.intersection(*words)
                    own = (" ".join(sorted(each - shared)) for each in words)
                    labels |= {id_: label for id_, label in zip(ids, own, strict=True) if label}
                    break
        return labels

    def likeliest(
        self,
        items: np.ndarray,
        vocabulary: Vocabulary,
        data: Dataset,
        permit: Callable[[str], bool],
    ) -> tuple[np.ndarray, Vocabulary]:
        """`items` [users, ...] with each product as the user's likeliest permitted variant.

        That is the one that they clicked last; else by the labels of the variants that they took
        of other products, and by everybody's clicks. `data` is not pooled.
        """
        used = np.unique(items[items != UNKNOWN]) if self else ()
        listed = [index for index in used if is_product(vocabulary.ids[index])]
        if not listed:
            return items, vocabulary
        options = [list(filter(permit, self.variants[vocabulary.ids[n]])) for n in listed]
        ids, sizes = [id_ for each in options for id_ in each], np.array(list(map(len, options)))
        vocabulary, items = vocabulary.extended(ids), items.copy()
        indexes, clicks = (
            vocabulary.indexes(ids),
            np.array([self.clicks.get(i, 0) + 1 for i in ids]),
        )
        starts, flat = sizes.cumsum() - sizes, items.reshape(len(items), -1)
        shares = clicks / np.add.reduceat(clicks, starts).repeat(sizes)
        own, alike = self._preferences(data, ids)
        cells = np.argwhere(np.isin(flat, listed))
        for rows, columns in (e.T for e in np.array_split(cells, len(cells) // ROWS_AT_ONCE + 1)):
            product = np.searchsorted(listed, flat[rows, columns])
            at, mask = padded_ranges(starts[product], sizes[product], sizes[product].max())
            worth = shares[at] + OWN_CLICK * own(rows, at) + SAME_LABEL * alike(rows, at)
            flat[rows, columns] = indexes[at[np.arange(len(at)), (worth * mask).argmax(axis=1)]]
        return items, vocabulary

    def _preferences(self, data: Dataset, ids: Sequence[str]) -> tuple[_Lookup, _Lookup]:
        """For each of `ids`: how lately a user clicked it, and how many with its label."""
        clicks, known = data.histories.clicks.latest, data.items.vocabulary
        labels = Vocabulary(dict.fromkeys(self._labels.values()))

        def labels_of(some: Sequence[str]) -> np.ndarray:
            return labels.indexes([self._labels.get(id_, "") for id_ in some])

        def lookup(values: np.ndarray, keys: np.ndarray, wanted: np.ndarray) -> _Lookup:
            size = len(clicks), 2 + max(keys.max(initial=0), wanted.max(initial=0))
            table = sparse.csr_array((values * (keys != UNKNOWN), (clicks.rows, 1 + keys)), size)
            return lambda rows, at: table[rows[:, None], 1 + wanted[at]].toarray()

        lateness = 1.0 + np.arange(len(clicks.items)) - clicks.offsets[clicks.rows]
        return (
            lookup(lateness, clicks.items, known.indexes(ids)),
            lookup(np.ones(len(lateness)), labels_of(known.ids)[clicks.items], labels_of(ids)),
        )
