"""Which arm of an experiment each user is in."""

from collections.abc import Iterable
from hashlib import sha256

import numpy as np

from pipeline.config.lists import CONTROL, TREATMENT, Experiment


def arms_of(experiment: Experiment, user_ids: Iterable[str]) -> np.ndarray:
    """By hashes of the salt and the id, so that a change moves as few users as it must.

    A larger share keeps all the control's users. Any other user is in the arm with whose name
    they hash highest, so a new arm takes users from the others and moves none between them.
    """
    ids, names = list(user_ids), np.array([TREATMENT, *sorted(experiment.arms)], object)
    arms = np.full(len(ids), TREATMENT, object)
    if experiment.arms:
        arms = names[np.argmax([_hashes(f"{name}/{experiment.salt}", ids) for name in names], 0)]
    if experiment.control:
        arms[_hashes(experiment.salt, ids) < experiment.share * 2**32] = CONTROL
    return arms


def _hashes(salt: str, ids: list[str]) -> np.ndarray:
    digests = b"".join(sha256(f"{salt}:{id_}".encode()).digest()[:4] for id_ in ids)
    return np.frombuffer(digests, ">u4")
