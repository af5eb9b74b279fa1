"""What a list may hold. Needs no PyTorch. B: lists, P: candidates, C: categories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

NO_CATEGORY = 0


@dataclass(frozen=True)
class ItemRules:
    excluded: frozenset[str] = frozenset()
    allowed: frozenset[str] | None = None  # None: every item
    max_per_category: int | None = None
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def permits(self, ids: Sequence[str]) -> np.ndarray:
        allowed = self.allowed
        flags = (id_ not in self.excluded and (allowed is None or id_ in allowed) for id_ in ids)
        return np.fromiter(flags, bool, len(ids))

    def category_codes(self, ids: Sequence[str]) -> np.ndarray:
        """[ids, C] each item's distinct categories as numbers, padded with NO_CATEGORY."""
        code_of: dict[str, int] = {}
        codes = np.zeros((len(ids), max(map(len, self.categories.values()), default=0)), np.int32)
        for row, id_ in enumerate(ids):
            for column, name in enumerate(self.categories.get(id_, ())):
                codes[row, column] = code_of.setdefault(name, len(code_of) + 1)
        return codes


@dataclass(frozen=True)
class Policy:
    """What the config, and no weight, decides about a list."""

    k: int
    exclude_seen: bool
    items: ItemRules = field(default_factory=ItemRules)
    serendipity: float = 0  # for a blend whose members support it


class ItemFilter:
    """The rules as arrays over one vocabulary's ids."""

    def __init__(self, rules: ItemRules, ids: Sequence[str]) -> None:
        self.permitted = rules.permits(ids)
        self.longest = len(ids)  # no list can be longer
        self.category_codes = rules.category_codes(ids if rules.max_per_category else [])
        if cap := rules.max_per_category:
            codes = self.category_codes[self.permitted]
            sizes = np.bincount(codes[codes != NO_CATEGORY]).clip(max=cap)
            self.longest = min(int(sizes.sum() + (~codes.any(axis=1)).sum()), len(codes))


def within_cap(codes: np.ndarray, usable: np.ndarray, cap: int, k: int) -> np.ndarray:
    """[B, P, C], [B, P] -> [B, P]: the first `k` candidates that overfill no category."""
    chosen, usable, rows = np.zeros_like(usable), usable.copy(), np.arange(len(usable))
    counts = np.zeros((len(rows), codes.max(initial=0) + 1), np.int32)
    for _ in range(k):
        rows = rows[usable[rows].any(axis=1)]
        if not len(rows):
            break
        positions = usable[rows].argmax(axis=1)
        chosen[rows, positions], usable[rows, positions] = True, False
        counts[rows[:, None], codes[rows, positions]] += 1
        counts[:, NO_CATEGORY] = 0
        usable[rows] &= (counts[rows[:, None, None], codes[rows]] < cap).all(axis=2)
    return chosen
