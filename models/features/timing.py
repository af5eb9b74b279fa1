"""When in the horizon a user comes, and what is in demand by then. B: users, P: candidates."""

import numpy as np

from models.counts.log import HORIZON, decayed
from models.features.profile import Columns, Profile

HABIT_HALF_LIFE, PRIOR_VISITS = 60, 0.5
EARLY_PART = 0.45
STAY = 0.07  # the half-life of a visit after its last event so far


def timing_features(profile: Profile, items: np.ndarray) -> Columns:
    events, demand = profile.histories, profile.counts.item_features
    ages = profile.event_ages
    weights = decayed(ages, HABIT_HALF_LIFE) / events.visit_sizes
    visits = np.bincount(events.rows, weights) + PRIOR_VISITS

    def usual(of_events: np.ndarray) -> np.ndarray:  # -> [B, 1]
        return (np.bincount(events.rows, weights * of_events) / visits).astype(np.float32)[:, None]

    # Where each event would fall in the coming horizon: its hour in a day, or its day in a week.
    part = 1 - ages / HORIZON % 1
    wait, still_here = usual(part - 0.5), decayed(ages[events.offsets[1:] - 1, None], STAY)
    moment = demand["share_moment"][items]
    return {
        "wait": wait,
        "comes_early": usual(part < EARLY_PART),
        "wait_age": wait * demand["item_age"][items],
        "wait_rise": wait * (moment - demand["share_4"][items]),
        "still_here": still_here,
        "still_here_rise": still_here * (moment - demand["share_2"][items]),
    }
