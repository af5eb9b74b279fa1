"""How like a user's items a candidate is, by title and description. B: users, P: candidates."""

import numpy as np

from models.features.profile import Columns, Profile


def text_features(profile: Profile, items: np.ndarray) -> Columns:
    if profile.own_texts is None:
        return {}
    (own, weights), texts = profile.own_texts, profile.texts_of(items)
    similarity = (texts @ profile.mean_text[:, :, None])[..., 0]
    cosines = (texts @ own.mT).clamp_(min=0)  # [B, P, the user's items]
    found = {
        "content": similarity,
        "content_of_best": similarity / similarity.amax(dim=1, keepdim=True).clamp(min=0.01),
        "content_nearest": (cosines * (weights > 0)[:, None]).amax(dim=2),
        "content_near": (cosines.square().square() @ weights[:, :, None])[..., 0].log1p(),
    }
    return {name: each.numpy() for name, each in found.items()}
