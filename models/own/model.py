"""Runs a user's class, which needs to know nothing of nightrec's. docs/models.md shows one."""

from dataclasses import replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from models.base import CountingModel, Scorer
from models.data.dataset import Entities
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN
from models.errors import ModelError
from models.own.config import OwnConfig
from models.resizing import Resizing

PREFIX = "own_"  # before the name of each of its arrays, among the stored tensors


class OwnModel(CountingModel, Resizing):
    """What the class has learned is its attributes that are NumPy arrays. Only those are stored."""

    config: OwnConfig

    def __init__(self, config: OwnConfig, users: Entities, items: Entities) -> None:
        super().__init__(config, users, items)
        self.register_buffer("anchor", torch.zeros(0), persistent=False)  # gives it a device

    def count(self, histories: Histories) -> None:
        (own := self._new()).fit(_anonymous(histories), len(self.items))
        for name, array in vars(own).items():
            if isinstance(array, np.ndarray) and array.dtype.kind in "biuf":
                self.register_buffer(PREFIX + name, torch.from_numpy(array.copy()))
            elif not _is_equal(array, vars(self._new()).get(name, own)):
                raise ModelError(
                    f"{self.config.class_}: fit has set {name}, which cannot be stored.\n"
                    "Keep all that it learns in attributes that are NumPy arrays of numbers."
                )

    def grown(self, users: Entities, items: Entities) -> Self:
        return type(self)(self.config, users, items)  # each stage is fitted anew

    def settings(self) -> dict[str, Any]:
        return self.config.model_dump(mode="json", exclude=self.config.private_keys)

    def scorer(self) -> Scorer:
        def score(histories: Histories, items: Tensor | None) -> Tensor:
            shape = len(histories), len(self.items)
            asked = np.broadcast_to(np.arange(shape[1]), shape) if items is None else items.numpy()
            scores = np.array(self._fitted.score(_anonymous(histories), asked), np.float32)
            if scores.shape != asked.shape:
                raise ModelError(
                    f"{self.config.class_}: score gave the shape {scores.shape} for items of the "
                    f"shape {asked.shape}.\nReturn one score for each of the items."
                )
            return torch.from_numpy(scores)

        return score

    @cached_property
    def _fitted(self) -> Any:
        own = self._new()
        vars(own).update({n.removeprefix(PREFIX): t.numpy() for n, t in self.state_dict().items()})
        return own

    def _new(self) -> Any:
        try:
            return resolve_name(self.config.class_)(**self.config.arguments())
        except (ImportError, AttributeError, TypeError) as error:
            raise ModelError(
                f"{self.config.class_} cannot be made: {error}.\nPut its module beside the config "
                "or install it, and give it only the keys that its constructor takes."
            ) from error


def _anonymous(histories: Histories) -> Histories:
    """An erasure could not find what the class had stored by user, so it is not told who is who."""
    return replace(histories, users=np.full(len(histories), UNKNOWN, np.int32))


def _is_equal(one: Any, other: Any) -> bool:
    return type(one) is type(other) and (
        not isinstance(one, int | float | str | list | dict | set) or one == other
    )
