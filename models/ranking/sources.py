"""The candidate sources that read the counts. B: users."""

import numpy as np

from models.counts.demand import TRENDING
from models.counts.sparse import SparseRows
from models.eligibility import Eligibility
from models.features.profile import Profile
from models.features.repeats import REPEATS
from models.ranking.config import BlendConfig

FEW_ITEMS = 1000  # a list that permits fewer items with events may need new ones to fill it
OWN_ORDERS = [REPEATS.index(name) for name in ("repeat_count", "visit_share_8")]


def count_sources(
    config: BlendConfig, profile: Profile, eligible: Eligibility, k: int
) -> dict[str, np.ndarray]:
    """By source, [B, any] eligible items, padded with UNKNOWN."""

    def best(scores: SparseRows, count: int) -> np.ndarray:
        return np.hstack(list(scores.best(count, eligible.permitted, eligible.excluded)))

    found = {}
    if not eligible.excludes_seen:
        _, by_visits = by_days = profile.repeats.values[:, OWN_ORDERS].T
        own = profile.repeats.with_values([by_days[0] + 0.01 * by_visits + 1e-6, by_visits])
        found["repeats"] = best(own, max(config.repeats, k if eligible.only is not None else 0))
    if eligible.only is not None:
        return found | {
            "own": eligible.only.favourites(
                max(min(config.repeats, eligible.only.lengths.max()), k)
            )
        }
    trends = {name: profile.counts.arrays[f"trending.{name}"] for name in TRENDING}
    found["trending"] = best(_in_order(profile, trends.pop(TRENDING[0])), max(config.trending, k))
    new = profile.counts.new_items[eligible.permitted[profile.counts.new_items]]
    if len(new) and eligible.permitted.sum() - len(new) < FEW_ITEMS:
        found["new"] = best(_in_order(profile, new[:FEW_ITEMS]), k)
    if not config.per_source:
        return found
    sources = profile.related | profile.by_values
    sources |= {name: _in_order(profile, items) for name, items in trends.items()}
    sources |= {} if profile.segments is None else {"segments": profile.segments}
    sources |= {} if profile.own_texts is None else _by_text(profile)
    # A table of related items is read in two weightings, and each gives half.
    return found | {name: best(each, -(-config.per_source // 2)) for name, each in sources.items()}


def _in_order(profile: Profile, items: np.ndarray) -> SparseRows:
    scores = np.tile(np.arange(len(items), 0, -1, dtype=np.float32), (len(profile.histories), 1))
    return SparseRows.of_dense(items, scores, len(profile.counts.items))


def _by_text(profile: Profile) -> dict[str, SparseRows]:
    """The active items and the new ones, by how like the user's their texts are."""
    counts = profile.counts
    return {
        name: SparseRows.of_dense(
            items, (profile.mean_text @ profile.texts_of(items).T).numpy(), len(counts.items)
        )
        for name, items in (("text", counts.arrays["active"]), ("text_new", counts.new_items))
    }
