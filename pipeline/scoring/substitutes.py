"""The table `similar_items`: for each item, those that are alive and of a like kind."""

from pathlib import Path

import numpy as np

from models.data.features import encode_features, unit
from models.data.vocabulary import UNKNOWN, Vocabulary
from models.ranking.neighbours import nearest
from models.ranking.rules import ItemRules
from pipeline.runs.context import Night
from pipeline.scoring.default_lists import recent_clicks
from pipeline.scoring.policy import Policies, listed_ids
from pipeline.scoring.related import market_policies, write_related_items
from pipeline.scoring.similarity import load_embeddings
from pipeline.scoring.spread import spread_of
from pipeline.scoring.training_data import item_catalogue
from pipeline.tables.declarations import ITEMS, SIMILAR_ITEMS

ALIVE_DAYS, MOST_DIMS = 60, 128
# What each adds to the cosine, where an item has all three. Embeddings also find companions.
CATEGORY, CONTENT, EMBEDDING = 0.5, 0.35, 0.15


def write_similar_items(night: Night, folder: Path | None, policies: Policies) -> float | None:
    """`folder` has a model with embeddings, if there is one. Returns the recall of the search."""
    project, k = night.project, night.config.publish.similar
    ids, vectors = _described(night, folder, policies) if k else ([], np.zeros(0))
    if not ids:
        project.tables.write(SIMILAR_ITEMS, [], [night.date])
        return None
    clicked = recent_clicks(night, ALIVE_DAYS).select("item_id").distinct().toArrow()[0]
    alive = set(policies.products.ids_for(clicked.to_pylist()))
    is_alive = np.fromiter((id_ in alive for id_ in ids), bool, len(ids))
    targets = (is_alive & each.items.permits(ids) for each in market_policies(policies))
    found = [
        nearest(vectors, k, spread=spread_of(project), among=np.flatnonzero(e)) for e in targets
    ]
    blocked = policies.products.with_variants(listed_ids(night.config, "blocklist"))

    def has_page(id_: str, rules: ItemRules) -> bool:
        """Unlike one that is blocked or has left the catalogue, a sold-out item has one."""
        return id_ not in blocked and (rules.allowed is None or id_ in rules.allowed)

    related = [(ids, each.indexes, each.cosines) for each in found]
    write_related_items(night, SIMILAR_ITEMS, policies, related, has_page)
    return min(each.recall for each in found)


def _described(
    night: Night, folder: Path | None, policies: Policies
) -> tuple[list[str], np.ndarray]:
    """The products of which anything is known, and a vector of each."""
    parts: list[tuple[float, Vocabulary, np.ndarray]] = []
    rows = night.project.tables.files(ITEMS).dataset().to_table(["item_id", "categories"])
    names = {id_: own for id_, own in zip(*rows.to_pydict().values(), strict=True) if own}
    if names := policies.products.inherited(names):
        of_product = dict(zip(policies.products.ids_for(names), names.values(), strict=True))
        cells = ["|".join(f"in {name}" for name in each) for each in of_product.values()]
        kinds = encode_features({"category": cells}, len(cells))
        parts.append(
            (CATEGORY, Vocabulary(of_product), kinds.directions(np.arange(len(cells)), MOST_DIMS))
        )
    if catalogue := item_catalogue(night.project, night.date):
        content = catalogue.features.directions(np.arange(len(catalogue)), MOST_DIMS)
        parts.append((CONTENT, catalogue.vocabulary, content))
    if folder:
        model, embeddings = load_embeddings(night, folder)
        parts.append((EMBEDDING, model.items.vocabulary, embeddings.numpy()))
    known = (own.lookup(np.flatnonzero(each.any(axis=1))) for _, own, each in parts)
    ids = Vocabulary().extended({id_ for each in known for id_ in each}).ids
    ids = [id_ for id_ in ids if id_ not in policies.products.product_of]
    if not ids:
        return [], np.zeros(0)
    blocks = []
    for weight, own, vectors in parts:
        at = own.indexes(ids)
        blocks.append(weight**0.5 * unit(vectors[at]) * (at != UNKNOWN)[:, None])
    return ids, np.hstack(blocks, dtype=np.float32)
