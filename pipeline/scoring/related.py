"""The tables of related ids, and `bought_together` among them."""

from collections.abc import Callable
from datetime import tzinfo
from functools import partial

import numpy as np
import pyarrow as pa

from models.data.outliers import without_outliers
from models.data.products import Products
from models.data.vocabulary import UNKNOWN
from models.ranking.rules import ItemFilter, ItemRules, Policy
from models.ranking.together import bought_together
from models.ranking.variants import for_products
from pipeline.runs.context import Night
from pipeline.scoring.policy import Policies
from pipeline.scoring.spread import spread_of
from pipeline.scoring.training_data import read_sequences, sequence_files
from pipeline.tables.batches import with_constants
from pipeline.tables.declarations import BOUGHT_TOGETHER, TEXT, Table
from pipeline.tables.files import Files

Related = tuple[list[str], np.ndarray, np.ndarray]  # ids [N]; indexes into them and scores [N, K]


def related_rows(
    table: Table, related: Related, owners: list[list[str]], named: list[str | None]
) -> pa.Table:
    """For each of the ids, `owners` get its list, in which it is itself called `named`."""
    _, indexes, scores = related
    sources = np.repeat(np.arange(len(owners)), np.array(list(map(len, owners)), int))
    rows, positions = np.nonzero(indexes[sources] != UNKNOWN)
    at, (owner, other) = (sources[rows], positions), (n for n in table.columns if n.endswith("_id"))
    columns = {
        owner: pa.array([id_ for each in owners for id_ in each], TEXT).take(rows),
        "rank": positions + 1,
        other: pa.array(named, TEXT).take(indexes[at]),
        "score": scores[at],
    }
    return pa.table(columns)


def write_related_items(
    night: Night,
    table: Table,
    policies: Policies,
    by_market: list[Related],
    has_page: Callable[[str, ItemRules], bool],
) -> None:
    """Each variant that has a page gets its product's list.

    The list names a product by its most clicked permitted variant. `by_market` follows
    `Policies.by_market`.
    """
    parts, variants = [], policies.products.variants
    for markets, related in zip(policies.by_market().values(), by_market, strict=True):
        rules, unsold = (
            policies.main.items.in_market(markets[0]),
            policies.main.items.unsold_in(markets[0]),
        )
        options = [variants.get(id_, [id_]) for id_ in related[0]]
        owners = [[e for e in each if e not in unsold and has_page(e, rules)] for each in options]
        named = [next(filter(rules.permit, each), None) for each in options]
        rows = related_rows(table, related, owners, named)
        parts += [with_constants(rows, market=pa.scalar(market, TEXT)) for market in markets]
    night.project.tables.write_date(table, pa.concat_tables(parts), night.date)


def market_policies(policies: Policies) -> list[Policy]:
    """The item rules on products, for each of `Policies.by_market`."""
    return [
        for_products(policies.main.in_market(each), policies.products)
        for each in policies.by_market()
    ]


def write_bought_together(night: Night, policies: Policies) -> None:
    """On a cluster, an executor counts the baskets. Only the item rules of `policies` apply."""
    tables, k = night.project.tables, night.config.publish.similar
    if not k:
        tables.write(BOUGHT_TOGETHER, [], [night.date])
        return
    own = market_policies(policies)
    task = partial(_together, zone=night.config.zone, products=policies.products, policies=own, k=k)
    (found,) = spread_of(night.project)(task, [sequence_files(night)])
    write_related_items(
        night, BOUGHT_TOGETHER, policies, found, lambda id_, rules: rules.permit(id_)
    )


def _together(
    sequences: Files, zone: tzinfo, products: Products, policies: list[Policy], k: int
) -> list[Related]:
    data = without_outliers(products.pooled(read_sequences(sequences, zone)))
    ids, cap = data.items.vocabulary.ids, policies[0].items.max_per_category
    return [(ids, *bought_together(data.histories, ItemFilter(e, ids), k, cap)) for e in policies]
