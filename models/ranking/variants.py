"""From a policy on items to one on products, and from lists of products back to items."""

from dataclasses import replace
from statistics import fmean

from models.data.dataset import Dataset
from models.data.products import Products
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
    pins = dict.fromkeys(products.ids_for(filter(policy.items.permit, policy.pins)))
    return replace(policy, items=rules, boosts=boosts, pins=tuple(pins))


def with_variants(lists: Lists, data: Dataset, policy: Policy, products: Products) -> Lists:
    """Each product as its pinned variant, or else the user's likeliest. `policy` is on items."""
    permit, parents = policy.items.permit, products.parents
    pinned = {parents[id_]: id_ for id_ in reversed(policy.pins) if id_ in parents and permit(id_)}
    items, vocabulary = products.likeliest(
        lists.items,
        lists.vocabulary,
        data,
        lambda id_: permit(id_) and pinned.get(parents[id_], id_) == id_,
    )
    return replace(lists, items=items, vocabulary=vocabulary)
