"""Histories together with who and what their indexes stand for."""

from dataclasses import dataclass, field, replace

import numpy as np

from models.data.features import Features
from models.data.histories import Histories
from models.data.vocabulary import UNKNOWN, Vocabulary


@dataclass(frozen=True)
class Entities:
    """The users, or the items: ids, features, and optionally pairs that are neighbours."""

    vocabulary: Vocabulary
    features: Features
    edges: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int32))

    @classmethod
    def plain(cls, ids: list[str]) -> "Entities":
        return cls(Vocabulary(ids), Features.none(len(ids)))

    def __len__(self) -> int:
        return len(self.vocabulary)

    def map_to(self, other: Vocabulary) -> np.ndarray:
        """For each index here, the index of the same id there."""
        if other is self.vocabulary:
            return np.arange(len(self), dtype=np.int32)
        return other.indexes(self.vocabulary.ids)

    def grown_from(self, known: Vocabulary, used: np.ndarray) -> "Entities":
        """The `known` ids in their order, then the `used` ones that are new."""
        vocabulary = known.extended(self.vocabulary.lookup(np.unique(used)))
        edges = self.map_to(vocabulary)[self.edges]
        features = self.features.take(self.vocabulary.indexes(vocabulary.ids))
        return Entities(vocabulary, features, edges[(edges != UNKNOWN).all(axis=1)])


@dataclass(frozen=True)
class Dataset:
    users: Entities
    items: Entities
    histories: Histories

    def with_histories(self, histories: Histories) -> "Dataset":
        return replace(self, histories=histories)

    def take(self, rows: np.ndarray) -> "Dataset":
        return self.with_histories(self.histories.take(rows))

    def histories_in(self, users: Vocabulary, items: Vocabulary) -> Histories:
        return self.histories.reindexed(self.users.map_to(users), self.items.map_to(items))

    def continuing(self, users: Entities, items: Entities) -> "Dataset":
        """As `grown_from`, where the features also keep their places."""
        data = self.grown_from(users.vocabulary, items.vocabulary)
        users, items = (
            replace(new, features=new.features.continuing(old.features.names))
            for new, old in ((data.users, users), (data.items, items))
        )
        return Dataset(users, items, data.histories)

    def grown_from(self, users: Vocabulary, items: Vocabulary) -> "Dataset":
        """This data in vocabularies that continue the given ones and add only ids with events."""
        histories = self.histories
        grown_users = self.users.grown_from(users, histories.users[histories.lengths > 0])
        grown_items = self.items.grown_from(items, histories.items)
        moved = self.histories_in(grown_users.vocabulary, grown_items.vocabulary)
        # Rows follow the vocabulary, so that the order of the input cannot reach the weights.
        rows = np.flatnonzero(moved.lengths)
        return Dataset(grown_users, grown_items, moved.take(rows[np.argsort(moved.users[rows])]))
