"""The columns of the item file or the user file, by name. N: items, or users."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from models.counts.sparse import SparseRows
from models.data.features import Features
from models.data.vocabulary import UNKNOWN

VALUES_A_CELL = 4


@dataclass(frozen=True)
class Attributes:
    """A *value* is one category of one column, such as a brand. Its number is its token."""

    numbers: dict[str, np.ndarray]  # by column, [N] standard scores
    values: dict[str, np.ndarray]  # by column, [N, any] the rarest values, padded with UNKNOWN
    shape: tuple[int, int]  # N, and the number of tokens

    @classmethod
    def of(cls, features: Features) -> "Attributes":
        names = [name.partition("=") for name in features.names]
        columns = sorted({(column, bool(equals)) for column, equals, _ in names})
        number_of = {column: number for number, column in enumerate(columns)}
        of_token = np.array([number_of[column, bool(equals)] for column, equals, _ in names], int)
        given, numbers, values = features.values != 0, {}, {}
        sizes = np.bincount(features.tokens[given], minlength=len(names))
        for (column, is_category), number in number_of.items():
            inside = given & (of_token[features.tokens] == number)
            if not is_category:
                numbers[column] = (features.values * inside).sum(axis=1)
            elif width := min(inside.sum(axis=1).max(initial=0), VALUES_A_CELL):
                rarity = np.where(inside, sizes[features.tokens], np.inf)
                rarest = np.argsort(rarity, axis=1, kind="stable")[:, :width]
                tokens = np.where(inside, features.tokens, UNKNOWN)
                values[column] = np.take_along_axis(tokens, rarest, axis=1)
        return cls(numbers, values, (len(given), len(names)))

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row beside each of its values."""
        tokens = np.hstack([np.zeros((self.shape[0], 0), np.int32), *self.values.values()])
        return np.nonzero(tokens != UNKNOWN)[0], tokens[tokens != UNKNOWN]

    @cached_property
    def table(self) -> SparseRows:
        """[N, tokens]: 1 where the row has the value."""
        return SparseRows.of_pairs(*self.pairs, np.ones(len(self.pairs[0])), self.shape)

    def totals(self, by_row: np.ndarray) -> np.ndarray:
        """[N] -> [tokens]: the sum over each value's rows."""
        return np.bincount(self.pairs[1], by_row[self.pairs[0]], self.shape[1])


def mean_over_values(found: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """Of `found` [..., any] over the last axis, where `tokens` has a value; else 0."""
    is_value = tokens != UNKNOWN
    return (found * is_value).sum(axis=-1) / is_value.sum(axis=-1, dtype=np.float32).clip(min=1)
