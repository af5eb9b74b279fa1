"""For each value of an item attribute, such as an author: its demand, and its best items."""

import numpy as np

from models.counts.attributes import Attributes, mean_over_values
from models.counts.demand import FAINT
from models.counts.log import ITEM, Counted, decayed
from models.counts.sparse import SparseRows
from models.counts.totals import Totals

WIDTHS = {"best": 30, "newest": 15, "new": 15}
NEWEST_HALF_LIFE, LAUNCH_HALF_LIFE = 4, 30


def item_values_of(totals: Totals, attributes: Attributes) -> Counted:
    if not attributes.values:
        return {}
    demand, users, is_old = totals.users(7), totals.users(60), ~totals.is_new
    of_value, launches = attributes.totals(demand), decayed(totals.item_ages, LAUNCH_HALF_LIFE)
    by_value = {
        "share": attributes.totals(users) / max(users.sum(), 1e-20),
        "size": attributes.totals(1 - decayed(users, 2)),  # items that are in demand
        "launches": attributes.totals(launches * is_old),
    }
    counted: Counted = {f"value.{name}": each.astype(np.float32) for name, each in by_value.items()}
    newness = decayed(totals.item_ages, NEWEST_HALF_LIFE) * is_old
    for name, weights in (("best", demand), ("newest", newness), ("new", totals.is_new * 1.0)):
        counted[f"values_{name}"] = _best_items(attributes, weights, WIDTHS[name])
    described = {
        "demand": np.log((of_value + FAINT) / (demand.sum() + 1)),
        "rise": np.log((of_value + 1) / (attributes.totals(users) + 1)),
        "size": np.log1p(by_value["size"]),
        "launches": np.log1p(by_value["launches"]),
    }
    for column, tokens in attributes.values.items():
        features = {name: each[tokens] for name, each in described.items()}
        features["item_share"] = np.log((demand[:, None] + FAINT) / (of_value[tokens] + 1))
        features["later_items"] = np.log1p(_later_items(totals, tokens))
        for name, each in features.items():
            counted[f"{ITEM}{column}:{name}"] = mean_over_values(each, tokens).astype(np.float32)
    return counted


def _best_items(attributes: Attributes, weights: np.ndarray, width: int) -> SparseRows:
    """[tokens, items]: each item's share of its value's weight."""
    items, tokens = attributes.pairs
    shares = weights[items] / (attributes.totals(weights)[tokens] + 1)
    table = SparseRows.of_pairs(tokens, items, shares, attributes.shape[::-1])
    return table.pruned(np.full(len(table), width))


def _later_items(totals: Totals, tokens: np.ndarray) -> np.ndarray:
    """[items, any]: how many of the value's items had their first event after this one's."""
    ranks = np.unique(totals.item_ages, return_inverse=True)[1]
    keys = (tokens.astype(np.int64) << 32) + ranks[:, None]
    old = np.sort(keys[~totals.is_new], axis=None)
    return np.searchsorted(old, keys) - np.searchsorted(old, keys - ranks[:, None])
