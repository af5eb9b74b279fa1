"""What a list may hold. Needs no PyTorch. B: lists, P: candidates, C: categories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256

import numpy as np

from models.data.products import is_product

NO_CATEGORY = 0
MAIN = "live"  # the name of the list that `publish` describes, beside the named ones
# Where rules or weights reorder a list, it is cut from this many times K candidates.
DEPTH = 8
SPARE = 20  # a category's candidates beyond its K, at most
# After a list's name: the lists that it draws candidates from. No list's own name has a slash.
PLAIN, UNSEEN = "/plain", "/unseen"


@dataclass(frozen=True)
class ItemRules:
    excluded: frozenset[str] = frozenset()
    allowed: frozenset[str] | None = None  # None: every item
    max_per_category: int | None = None
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    products: frozenset[str] | None = None  # those with a variant to list; None: every product
    sold_in: Mapping[str, frozenset[str]] = field(default_factory=dict)  # else in every market

    def unsold_in(self, market: str | None) -> frozenset[str]:
        return frozenset(id_ for id_, own in self.sold_in.items() if market and market not in own)

    def in_market(self, market: str | None) -> "ItemRules":
        """The rules for one market's users. With no market, an item may be sold anywhere."""
        return replace(self, excluded=self.excluded | self.unsold_in(market), sold_in={})

    def permit(self, id_: str) -> bool:
        if is_product(id_):
            return self.products is None or id_ in self.products
        return id_ not in self.excluded and (self.allowed is None or id_ in self.allowed)

    def permits(self, ids: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(self.permit, ids), bool, len(ids))

    def permits_in(self, market: str | None, ids: Sequence[str]) -> np.ndarray:
        is_sold = (not market or market in self.sold_in.get(id_, (market,)) for id_ in ids)
        return self.permits(ids) & np.fromiter(is_sold, bool, len(ids))

    @cached_property
    def category_names(self) -> list[str]:
        """Of the permitted items, in the order of their codes."""
        return sorted({n for id_, own in self.categories.items() if self.permit(id_) for n in own})

    def category_codes(self, ids: Sequence[str]) -> np.ndarray:
        """[ids, C] each item's distinct categories as numbers from 1, padded with NO_CATEGORY."""
        code_of = {name: code for code, name in enumerate(self.category_names, 1)}
        codes = np.zeros((len(ids), max(map(len, self.categories.values()), default=0)), np.int32)
        for row, id_ in enumerate(ids):
            for column, name in enumerate(self.categories.get(id_, ())):
                codes[row, column] = code_of.get(name, NO_CATEGORY)
        return codes


@dataclass(frozen=True)
class Policy:
    """What the config, and no weight, decides about a list."""

    k: int
    exclude_seen: bool
    items: ItemRules = field(default_factory=ItemRules)
    discovery: float = 0  # needs PURS's unexpectedness
    only_seen: bool = False  # only what the user has clicked
    per_category: bool = False  # a list of K for each category
    boosts: Mapping[str, float] = field(default_factory=dict)  # 1 for an item that it lacks
    values: Mapping[str, float] = field(default_factory=dict)  # to rank by: see `money.py`
    pins: tuple[str, ...] = ()
    max_seen: int | None = None  # the most items that the user has an event on
    categories: int | None = None  # of a list by category, only the user's likeliest so many
    due: range | None = None  # with `only_seen`: only what is due by these times, or overdue

    def in_market(self, market: str | None) -> "Policy":
        return replace(self, items=self.items.in_market(market))

    @property
    def sections(self) -> int:
        """How many lists of K a user gets."""
        count = max(len(self.items.category_names), 1) if self.per_category else 1
        return min(count, self.categories or count)

    @property
    def depth(self) -> int:
        """How many candidates a list of K is cut from."""
        if self.per_category:
            return self.k + min(self.k, SPARE)
        is_reordered = self.items.max_per_category or self.boosts or self.values or self.discovery
        return self.k * (DEPTH if is_reordered or self.due else 1)


def with_feeders(policies: Mapping[str, Policy], k: int) -> dict[str, Policy]:
    """Add each list's feeder, if it has one.

    A list by category starts from a plain one, which shows the user's likeliest categories. A cap
    on seen items needs enough candidates that are not seen.
    """
    feeders = {}
    for key, each in policies.items():
        if each.per_category:
            feeders[key + PLAIN] = replace(each, k=k, per_category=False)
        elif each.max_seen is not None:
            feeders[key + UNSEEN] = replace(each, exclude_seen=True, max_seen=None)
    return {**policies, **feeders}


class ItemFilter:
    """A policy as arrays over one vocabulary's ids. Pins are placed later, so they are left out."""

    def __init__(self, policy: Policy, ids: Sequence[str]) -> None:
        rules, pins = policy.items, set(policy.pins)
        self.permitted = rules.permits(ids)
        if pins:
            self.permitted &= np.fromiter((id_ not in pins for id_ in ids), bool, len(ids))
        self.digest = sha256(self.permitted.tobytes()).hexdigest()[:16]
        self.longest = len(ids)  # no list can be longer
        by_category = rules.max_per_category or policy.per_category
        self.category_codes = rules.category_codes(ids if by_category else [])
        codes = self.category_codes[self.permitted] if by_category else self.category_codes
        size = len(rules.category_names) + 1 if by_category else 1
        self.category_sizes = np.bincount(codes.ravel(), minlength=size)  # by code
        boosts = [policy.boosts.get(id_, 1) for id_ in (ids if policy.boosts else ())]
        self.log_boosts = np.log(np.array(boosts, np.float32).clip(1e-12, 1e12))
        typical = np.median(list(policy.values.values()) or 0)
        values = [policy.values.get(id_, typical) for id_ in (ids if policy.values else ())]
        self.usual_values = np.array(values, np.float32)
        if cap := rules.max_per_category:
            sizes = self.category_sizes[1:].clip(max=cap)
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
