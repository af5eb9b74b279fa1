"""All features of a batch's candidates. B: users, P: candidates."""

import numpy as np

from models.features.activity import ACTIVITY
from models.features.attributes import item_attribute_features, user_attribute_features
from models.features.profile import Columns, Profile
from models.features.related import related_features
from models.features.repeats import REPEATS
from models.features.text import text_features
from models.features.timing import timing_features
from models.features.trends import trend_features

GROUPS = (
    trend_features,
    timing_features,
    related_features,
    item_attribute_features,
    user_attribute_features,
    text_features,
)


def features_of(profile: Profile, items: np.ndarray, has_repeats: bool) -> Columns:
    """Of `items` [B, P]. Which features there are depends on the item and user files."""
    found = dict(zip(ACTIVITY, profile.activity.T[:, :, None], strict=True))
    for group in GROUPS:
        found |= group(profile, items)
    if has_repeats:
        found |= zip(REPEATS, profile.repeats.at(items), strict=True)
    return found


def stacked(columns: Columns, names: list[str], shape: tuple[int, ...]) -> np.ndarray:
    """[B, names, P]. A feature that tonight's data lacks is 0."""
    features = np.empty((shape[0], len(names), shape[1]), np.float32)
    for number, name in enumerate(names):
        features[:, number] = columns.get(name, 0)
    return features
