"""Which users an experiment gives the control list."""

from collections.abc import Iterable
from hashlib import sha256

import numpy as np

from pipeline.config.lists import Experiment

TREATMENT, CONTROL = "treatment", "control"


def in_control(experiment: Experiment, user_ids: Iterable[str]) -> np.ndarray:
    """By a hash of the salt and the id, so a larger share keeps all the users of a smaller one."""
    digests = b"".join(sha256(f"{experiment.salt}:{id_}".encode()).digest()[:4] for id_ in user_ids)
    return np.frombuffer(digests, ">u4") < experiment.share * 2**32
