"""From a policy on items to one on products, and from lists of products back to items."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from models.data.dataset import Dataset
from models.data.products import Products
from models.data.vocabulary import UNKNOWN
from models.ranking.rules import Policy
from models.ranking.top_k import Lists


def for_products(policy: Policy, products: Products) -> Policy:
    """A product may be listed if a variant may, and has those variants' categories and boost.

    An older model may know a variant on its own, or a product that is gone. Neither is listed.
    """
    rules = policy.items
    options = {
        product: permitted
        for product, variants in products.variants.items()
        if (permitted := list(filter(rules.permit, variants)))
    }
    categories = {id_: own for id_, own in rules.categories.items() if id_ not in products.parents}
    boosts = dict(policy.boosts)
    for product, ids in options.items():
        if names := sorted({name for id_ in ids for name in rules.categories.get(id_, ())}):
            categories[product] = names
        if policy.boosts:
            boosts[product] = fmean(policy.boosts.get(id_, 1) for id_ in ids)
    excluded = rules.excluded.union(products.product_of)
    rules = replace(rules, excluded=excluded, categories=categories, products=frozenset(options))
    wholes = set(products.wholes.values())  # a parent's own stock says nothing of its variants'
    pins = products.ids_for(pin for pin in policy.pins if pin in wholes or policy.items.permit(pin))
    return replace(policy, items=rules, boosts=boosts, pins=tuple(dict.fromkeys(pins)))


def with_variants(
    lists: Lists, data: Dataset, policy: Policy, products: Products, categories: Sequence[str]
) -> Lists:
    """Each product as its pinned variant, or else the user's likeliest. `policy` is on items.

    In a list by category, the variant is one of its section's, of `categories`.
    """
    items, vocabulary = lists.items, lists.vocabulary
    codes = lists.categories.repeat(policy.k, axis=1) * policy.per_category
    for code in np.unique(codes[items != UNKNOWN]):
        permit = _permit(policy, products, categories[code - 1] if code else "")
        own = np.where(codes == code, items, UNKNOWN)
        own, vocabulary = products.likeliest(own, vocabulary, data, permit)
        items = np.where(codes == code, own, items)
    return replace(lists, items=items, vocabulary=vocabulary)


def _permit(policy: Policy, products: Products, category: str) -> Callable[[str], bool]:
    def fits(id_: str) -> bool:
        rules = policy.items
        return rules.permit(id_) and (not category or category in rules.categories.get(id_, ()))

    parents = products.parents
    pinned = {parents[id_]: id_ for id_ in reversed(policy.pins) if id_ in parents and fits(id_)}
    return lambda id_: fits(id_) and pinned.get(parents[id_], id_) == id_
