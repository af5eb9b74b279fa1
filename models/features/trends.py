"""A candidate's demand and age, and how they suit the user. B: users, P: candidates."""

import numpy as np

from models.features.profile import Columns, Profile

HISTORY, HALF_LIFE_EVENTS = 50, 10
EMPTY_EVENTS = 2  # pull a short history's taste towards none


def trend_features(profile: Profile, items: np.ndarray) -> Columns:
    counts, histories = profile.counts, profile.histories
    found = {name: each[items] for name, each in counts.item_features.items()}
    own, weights = histories.fading(HISTORY, HALF_LIFE_EVENTS)
    total = weights.sum(axis=1, keepdims=True)

    def own_sum(by_item: np.ndarray) -> np.ndarray:  # -> [B, 1]
        return (by_item[own] * weights).sum(axis=1, keepdims=True)

    away, _, log_events = profile.activity.T[:3, :, None]
    mainstream = own_sum(counts.item_features["share_30"]) / total
    mean_ages, usual = counts.arrays["mean_age"], counts.arrays["usual_age"]
    leaning = (own_sum(mean_ages) - usual * total) / (total + EMPTY_EVENTS)
    early, mean_age = _early(profile), mean_ages[items]
    return found | {
        "age_taste": leaning * (mean_age - usual),
        # About the share of the item's events that came after the user's last visit.
        "missed": 1 - np.exp(np.maximum(-np.expm1(away) / np.exp(mean_age), -20)),
        "audience_gap": np.abs(found["audience"] - log_events),
        "mainstream": mainstream,
        "mainstream_fit": np.abs(found["share_30"] - mainstream),
        "early": early,
        "early_fit": np.abs(found["item_age"] - early),
        "new_to_user": np.tanh(away - found["item_age"]),
    }


def _early(profile: Profile) -> np.ndarray:
    """[B, 1]: the mean log age that the user's items had when they took them."""
    events = profile.histories
    then = np.expm1(profile.counts.item_features["item_age"][events.items]) - profile.event_ages
    sums = np.bincount(events.rows, np.log1p(then.clip(min=0)), len(events))
    return (sums / events.lengths).astype(np.float32)[:, None]
