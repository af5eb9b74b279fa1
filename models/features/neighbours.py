"""What users with like histories clicked, lately and for long. B: users, N: neighbours."""

import numpy as np
import torch
from torch import Tensor

from models.base import Plane
from models.data.dataset import Entities
from models.data.histories import Histories
from models.features.affinities import SHARE_SUFFIXES, Affinities, names_of, share_features
from models.features.counts import SparseRows, fading_clicks, latest_users, matrix_of

NEIGHBOURS, ITEMS_EACH, NAMING_NEIGHBOURS = 20_000, 400, 60
# By plane, the half-life of an event in telling who is alike, and that of a neighbour's click.
HALF_LIVES = {
    "users_now": (7, 2),
    "users_alike_lately": (7, 30),
    "users_lately": (120, 5),
    "users_ever": (120, 90),
}


class UserNeighbours(Affinities):
    """A neighbour counts by the square of a cosine, in which rare items weigh more."""

    plane_names = tuple(HALF_LIVES)
    names = names_of(plane_names, *SHARE_SUFFIXES)
    users: Tensor  # [N]
    rarity: Tensor  # [items]
    usual: Tensor  # [planes, A] each item's share when all neighbours count the same

    def __init__(self, items: Entities, horizon_days: int) -> None:
        super().__init__(items, horizon_days)
        self.register_buffer("users", torch.zeros(0, dtype=torch.int32))
        self.register_buffer("rarity", torch.zeros(0))
        self.register_buffer("usual", torch.zeros(0))
        self.tastes = {half_life: SparseRows() for half_life, _ in HALF_LIVES.values()}
        self.clicks = {name: SparseRows() for name in HALF_LIVES}
        for key, rows in [*self.tastes.items(), *self.clicks.items()]:
            self.add_module(f"rows_{key}", rows)

    def count(self, histories: Histories) -> None:
        now, peers = histories.times.max(), latest_users(histories.latest, NEIGHBOURS, ITEMS_EACH)
        columns = self.active_items(histories) if len(peers) else np.zeros(0, np.int64)
        self.columns, self.users = torch.tensor(columns), torch.tensor(peers.users)
        users = np.bincount(peers.items, minlength=self.item_count)
        self.rarity = torch.from_numpy((users + 5.0) ** -0.5).float()
        for half_life, tastes in self.tastes.items():
            weights = self._taste(peers, 4 * half_life)
            tastes.set(matrix_of(peers, weights, self.item_count).T)
        clicks, usual = peers.clicks, []
        for name, (_, half_life) in HALF_LIVES.items():
            weights = np.exp2(-self.ages(clicks.times, now) / half_life)
            kept = weights > 1e-3
            weights *= clicks.event_weights**0.5 * (clicks.lengths[clicks.rows] + 3.0) ** -0.5
            by_item = matrix_of(clicks.where(kept), weights[kept], self.item_count)[:, columns].T
            self.clicks[name].set(by_item)
            usual.append(by_item.sum(axis=1) / max(by_item.sum(), 1e-20))
        self.usual = torch.from_numpy(np.stack(usual)).float()

    def _taste(self, events: Histories, half_life: int) -> np.ndarray:
        """Weights of length 1 for each user. Age counts from the user's own last event."""
        ages = self.ages(events.times, events.last_times[events.rows])
        rarity = np.append(self.rarity.numpy(), 0)[events.items.clip(max=len(self.rarity))]
        weights = (np.exp2(-ages / half_life) + 0.01) * rarity * events.event_weights**0.5
        return weights / np.sqrt(np.bincount(events.rows, weights**2) + 1e-12)[events.rows]

    def planes(self, histories: Histories, now: int) -> dict[str, Plane]:
        if not len(self.columns):
            return {}
        own, alike = histories.latest.tail(ITEMS_EACH), {}
        oneself = np.nonzero(histories.users[:, None] == self.users.numpy())
        for half_life, tastes in self.tastes.items():
            cosines = tastes.summed(own, self._taste(own, half_life), len(self.users))
            cosines[oneself] = 0
            alike[half_life] = cosines.square_().T.contiguous()  # [N, B]
        return {
            name: Plane(self.columns, self.clicks[name](alike[half_life]).T.contiguous())
            for name, (half_life, _) in HALF_LIVES.items()
        }

    def features(self, number: int, plane: Plane, scores: Tensor, places: Tensor) -> list[Tensor]:
        return share_features(plane, scores, self.usual[number, places] * (places >= 0))

    def influences(self, clicks: Histories, items: Tensor) -> Tensor:
        """The clicks that a user shares with their nearest neighbours who clicked each item."""
        half_life, count = HALF_LIVES["users_ever"][0], len(self.users)
        tastes = self.tastes[half_life]
        cosines = tastes.summed(clicks, self._taste(clicks, half_life), count)
        cosines *= torch.from_numpy(clicks.users)[:, None] != self.users
        alike, nearest = cosines.topk(min(NAMING_NEIGHBOURS, count), dim=1)
        took = self.clicks["users_ever"].cells(self.places(self.columns, items), nearest, count)
        own, weights = fading_clicks(clicks, ITEMS_EACH)
        return (took * alike[:, None]) @ tastes.cells(own, nearest, count).mT * weights[:, None]
