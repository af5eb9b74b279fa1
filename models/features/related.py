"""How strongly a user's items point to a candidate. B: users, P: candidates."""

import numpy as np

from models.features.profile import RELATED, Columns, Profile

FAINT_SHARE = 1e-6
SECOND_STEPS = ("now", "lately", "after")


def related_features(profile: Profile, items: np.ndarray) -> Columns:
    found: Columns = {}
    for table, ways in RELATED.items():
        usual = profile.counts.arrays.get(f"{table}.usual")
        sums, totals = profile.related[table].at(items), profile.walked[table].totals()
        for way, scores, total in zip(ways, sums, totals, strict=True):
            name = f"{table}_{way}"
            of_best = scores / scores.max(axis=1, keepdims=True).clip(min=FAINT_SHARE)
            if usual is None:  # the scores are no shares, and may be negative
                found |= {name: scores, f"{name}_of_best": of_best.clip(min=-1)}
            else:
                found |= share_features(name, scores / total[:, None], usual[items])
                found[f"{name}_of_best"] = np.sqrt(of_best)
    total = profile.nearest.totals()[0, :, None] + FAINT_SHARE
    for table in SECOND_STEPS:
        shares = (profile.nearest @ profile.counts.tables[table]).at(items)[0] / total
        usual = profile.counts.arrays[f"{table}.usual"][items]
        found |= share_features(f"{table}_second", shares, usual)
    return found


def share_features(name: str, shares: np.ndarray, usual: np.ndarray) -> Columns:
    """The log of the shares, and their lift over the `usual` ones."""
    smoothed = np.log(shares + 0.1 * usual + FAINT_SHARE)
    return {name: smoothed, f"{name}_lift": smoothed - np.log(usual + FAINT_SHARE)}
