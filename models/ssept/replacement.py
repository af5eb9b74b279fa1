"""Stochastic shared embeddings: in training, an index is sometimes swapped for another."""

import numpy as np

from models.data.dataset import Entities
from models.data.histories import contains, offsets_of, pair_keys, ranges


class Replacer:
    """SSE-SE, or SSE-Graph where a neighbour is `ratio` times as likely as any other index.

    Neighbours are the entities' edges if they have any, else those that share a category.
    """

    def __init__(self, entities: Entities, ratio: float) -> None:
        self.count = len(entities)
        self.ratio = ratio
        self.groups = _Groups(entities) if ratio > 1 else None

    def __call__(
        self, indexes: np.ndarray, probability: float, rng: np.random.Generator
    ) -> np.ndarray:
        if not probability or self.count < 2:
            return indexes
        chosen = rng.random(indexes.shape) < probability
        replaced = indexes.copy()
        replaced[chosen] = self._draw(indexes[chosen], rng)
        return replaced

    def _draw(self, nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        drawn: np.ndarray = (nodes + rng.integers(1, self.count, len(nodes))) % self.count
        if self.groups is None:
            return drawn
        extra = (self.ratio - 1) * self.groups.peer_counts(nodes)
        near = np.flatnonzero(rng.random(len(nodes)) * (extra + self.count - 1) < extra)
        drawn[near] = self.groups.draw_peer(nodes[near], rng)
        # A peer in several of the node's groups is drawn that many times too often.
        again = near[rng.random(len(near)) * self.groups.shared(nodes[near], drawn[near]) >= 1]
        if len(again):
            drawn[again] = self._draw(nodes[again], rng)
        return drawn


class _Groups:
    """A graph held as groups whose members are all neighbours, so a category costs no n^2 edges."""

    def __init__(self, entities: Entities) -> None:
        if len(entities.edges):
            edges = np.unique(np.sort(entities.edges, axis=1), axis=0)
            nodes, groups = edges.ravel(), np.arange(edges.size) // 2
        else:
            nodes, positions = np.nonzero(entities.features.values == 1)
            groups = entities.features.tokens[nodes, positions]
        self.by_group = np.unique(pair_keys(groups, nodes))
        groups, self.members = self.by_group >> 32, self.by_group & 0xFFFFFFFF
        sizes = np.bincount(groups)
        self.group_offsets = offsets_of(sizes)
        # A slot is one node's membership of one group; a node's slots lie together.
        self.slot_position = np.argsort(self.members, kind="stable")
        self.slot_group = groups[self.slot_position]
        self.node_offsets = offsets_of(np.bincount(self.members, minlength=len(entities)))
        self.peer_offsets = offsets_of(sizes[self.slot_group] - 1)
        self.node_peers = self.peer_offsets[self.node_offsets]

    def peer_counts(self, nodes: np.ndarray) -> np.ndarray:
        return self.node_peers[nodes + 1] - self.node_peers[nodes]

    def draw_peer(self, nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        peer = rng.integers(self.node_peers[nodes], self.node_peers[nodes + 1])
        slots = np.searchsorted(self.peer_offsets, peer, side="right") - 1
        positions = self.group_offsets[self.slot_group[slots]] + peer - self.peer_offsets[slots]
        return self.members[positions + (positions >= self.slot_position[slots])]

    def shared(self, nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
        counts = self.node_offsets[nodes + 1] - self.node_offsets[nodes]
        groups = self.slot_group[ranges(self.node_offsets[nodes], counts)]
        both = contains(self.by_group, pair_keys(groups, np.repeat(others, counts)))
        return np.diff(offsets_of(both)[offsets_of(counts)])
