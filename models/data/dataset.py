"""Histories together with who and what their indexes stand for."""

from collections.abc import Mapping, Sequence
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
        return self.vocabulary.translate(np.arange(len(self), dtype=np.int32), other)

    def take(self, rows: np.ndarray) -> "Entities":
        return Entities(Vocabulary(self.vocabulary.lookup(rows)), self.features.take(rows))

    def new_to(self, known: Vocabulary, most: int, unavailable: Sequence[str] = ()) -> "Entities":
        """Up to `most` described ones that are not known, with the unavailable only if all fit."""
        is_new = (self.map_to(known) == UNKNOWN) & self.features.described
        if is_new.sum() > most:
            is_new &= ~np.isin(np.arange(len(is_new)), self.vocabulary.indexes(unavailable))
        ids = Vocabulary().extended(self.vocabulary.lookup(np.flatnonzero(is_new))).ids[:most]
        return self.take(self.vocabulary.indexes(ids))

    def joined(self, other: "Entities") -> "Entities":
        """These, and then those of the other that are not among them."""
        other = other.take(np.flatnonzero(other.map_to(self.vocabulary) == UNKNOWN))
        if not len(other):
            return self
        vocabulary = Vocabulary([*self.vocabulary.ids, *other.vocabulary.ids])
        return replace(self, vocabulary=vocabulary, features=self.features.joined(other.features))

    def continuing(self, known: "Entities", used: np.ndarray) -> "Entities":
        """The `known` ids and feature names in their order, then the `used` ones that are new."""
        vocabulary = self.vocabulary.continuing(known.vocabulary, np.flatnonzero(np.bincount(used)))
        edges = self.vocabulary.translate(self.edges, vocabulary)
        rows = vocabulary.translate(np.arange(len(vocabulary), dtype=np.int32), self.vocabulary)
        features = self.features.take(rows)
        features = features.continuing(known.features.names)
        return Entities(vocabulary, features, edges[(edges != UNKNOWN).all(axis=1)])


NONE = Entities.plain([])


@dataclass(frozen=True)
class Dataset:
    users: Entities
    items: Entities
    histories: Histories
    # By list, the items that it must leave out for now, each with the time that it was served.
    resting: Mapping[str, Histories] = field(default_factory=dict)
    new_items: Entities = NONE  # those of the item file that have no event, but may be listed
    # What is bought with the items of each user's open basket, with the scores as `values`.
    companions: Histories | None = None

    def with_histories(self, histories: Histories) -> "Dataset":
        return replace(self, histories=histories, resting={}, companions=None)

    def take(self, rows: np.ndarray) -> "Dataset":
        resting = {key: events.take(rows) for key, events in self.resting.items()}
        companions = None if self.companions is None else self.companions.take(rows)
        histories = self.histories.take(rows)
        return replace(self, histories=histories, resting=resting, companions=companions)

    def without_taken(self) -> "Dataset":
        """An item that its user has clicked since it was served needs no rest."""
        clicks = self.histories.clicks
        resting = {
            key: served.where(clicks.last_time_on(served.rows, served.items) < served.times)
            for key, served in self.resting.items()
        }
        return replace(self, resting=resting)

    def histories_in(self, users: Entities, items: Entities) -> Histories:
        """In other vocabularies, such as a model's, without the items they lack."""
        own = self.histories
        moved = replace(
            own,
            users=self.users.vocabulary.translate(own.users, users.vocabulary),
            items=self.items.vocabulary.translate(own.items, items.vocabulary),
        )
        return moved.where(moved.items != UNKNOWN)

    def continuing(self, users: Entities = NONE, items: Entities = NONE) -> "Dataset":
        """This data in vocabularies that continue the given ones and add only ids with events."""
        histories = self.histories
        users = self.users.continuing(users, histories.users[histories.lengths > 0])
        items = self.items.continuing(items, histories.items)
        moved = self.histories_in(users, items)
        # Rows follow the vocabulary, so that the order of the input cannot reach the weights.
        rows = np.flatnonzero(moved.lengths)
        moved = moved.take(rows[np.argsort(moved.users[rows])])
        return Dataset(users, items, moved, new_items=self.new_items)
