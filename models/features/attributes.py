"""Features from the columns of the item file and the user file. B: users, P: candidates."""

import numpy as np

from models.counts.attributes import mean_over_values
from models.data.vocabulary import UNKNOWN
from models.features.profile import Columns, Profile
from models.features.related import share_features


def item_attribute_features(profile: Profile, items: np.ndarray) -> Columns:
    attributes, clicks, found = profile.counts.item_attributes, profile.taste_clicks, Columns()
    for column, numbers in attributes.numbers.items():
        weights = clicks.values[:, 2]
        sums, totals = clicks.with_values([weights * numbers[clicks.columns], weights]).totals()
        found[f"{column}:number"] = numbers[items]
        found[f"{column}:distance"] = np.abs(numbers[items] - (sums / (totals + 1))[:, None])
    for column, values in attributes.values.items():
        for name, each in _tastes(profile, tokens := values[items]).items():
            found[f"{column}:{name}"] = mean_over_values(each, tokens)
    for name, scores in profile.by_values.items():
        own = scores.at(items)[0]
        found[name] = np.log(own + 1e-3)
        found[f"{name}_of_best"] = np.sqrt(own / own.max(axis=1, keepdims=True).clip(min=1e-6))
    return found


def _tastes(profile: Profile, tokens: np.ndarray) -> Columns:
    """How much the user likes each of the values `tokens` [B, P, any]."""
    sums = profile.tastes.at(tokens.reshape(len(tokens), -1)).reshape(-1, *tokens.shape)
    days, month, year, fresh, early = sums
    totals = profile.taste_clicks.totals()[:, :, None, None]
    share, size, launches = (
        profile.counts.arrays[f"value.{name}"][tokens] for name in ("share", "size", "launches")
    )
    return {
        "taste_3": np.sqrt(days / (totals[0] + 0.5)),
        "taste_30": np.sqrt(month / (totals[1] + 0.5)),
        "taste_lift": np.log((year + 0.3) / (totals[2] * share + 0.3)),
        "taste_clicks": np.log1p(year),
        "taste_fresh": np.log(fresh + 0.01),
        "taste_covers": np.log(month / (size + 1) + 1e-3),
        "taste_follows": np.log(early / (launches + 1) + 1e-2),
    }


def user_attribute_features(profile: Profile, items: np.ndarray) -> Columns:
    counts, users, found = profile.counts, profile.histories.users, Columns()
    for column, numbers in counts.user_attributes.numbers.items():
        own = (numbers[users] * (users != UNKNOWN))[:, None]
        found[f"user_{column}:number"] = own
        if (audience := counts.arrays.get(f"audience.{column}")) is not None:
            found[f"user_{column}:fit"] = own * audience[items]
    if profile.segments is not None:
        usual = counts.arrays["segments.usual"][items]
        found |= share_features("segments", profile.segments.at(items)[0], usual)
    return found
