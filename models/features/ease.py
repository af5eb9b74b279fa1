"""EASE (Steck, WWW 2019): each item as a ridge regression on all the others. B: users."""

import numpy as np
import torch
from torch import Tensor

from models.base import Plane
from models.data.dataset import Entities
from models.data.histories import Histories
from models.features.affinities import Affinities, names_of
from models.features.counts import fading_clicks, latest_users, matrix_of

ITEMS = 2500  # the inverse costs the cube of this
USERS, ITEMS_EACH = 50_000, 400
RIDGE = 200
HALF_LIFE, OLDEST_WEIGHT = 45, 0.25
HALF_LIVES = {"ease_lately": 10, "ease": 120}  # back from the user's own last click


class Ease(Affinities):
    plane_names = tuple(HALF_LIVES)
    names = names_of(plane_names, "", "_of_best")
    weights: Tensor  # [A, A]

    def __init__(self, items: Entities, horizon_days: int) -> None:
        super().__init__(items, horizon_days)
        self.register_buffer("weights", torch.zeros(0, dtype=torch.float16))

    def count(self, histories: Histories) -> None:
        clicks = latest_users(histories.clicks.latest, USERS, ITEMS_EACH)
        columns = self.active_items(histories, ITEMS)
        recency = np.exp2(-self.ages(clicks.times, histories.times.max()) / HALF_LIFE)
        matrix = matrix_of(clicks, recency + OLDEST_WEIGHT, self.item_count)[:, columns]
        gram = torch.from_numpy((matrix.T @ matrix).toarray())
        gram.diagonal().add_(RIDGE)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
        self.columns = torch.tensor(columns)
        self.weights = (-inverse / inverse.diagonal()).fill_diagonal_(0).half().contiguous()

    def planes(self, histories: Histories, now: int) -> dict[str, Plane]:
        if not len(self.columns):
            return {}
        own, weights = histories.clicks.latest.tail(ITEMS_EACH), self.weights.float()
        ages, planes = self.ages(own.times, own.last_times[own.rows]), {}
        for name, half_life in HALF_LIVES.items():
            rows = matrix_of(own, np.exp2(-ages / half_life), self.item_count)[
                :, self.columns.numpy()
            ]
            planes[name] = Plane(self.columns, torch.from_numpy(rows @ weights.numpy()))
        return planes

    def influences(self, clicks: Histories, items: Tensor) -> Tensor:
        own, weights = fading_clicks(clicks, ITEMS_EACH)
        rows = self.places(self.columns, own)[:, None]
        columns = self.places(self.columns, items)[:, :, None]
        return self.weights[rows, columns].float() * weights[:, None] * (rows >= 0) * (columns >= 0)
