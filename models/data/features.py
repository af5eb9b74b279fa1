"""Explicit user and item features, as short bags of weighted tokens."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from models.data.vocabulary import UNKNOWN

MAX_TOKENS_PER_COLUMN = 256
MAX_VALUES_PER_CELL = 16
MAX_STANDARD_SCORE = 3.0

Bag = list[tuple[str, float]]


@dataclass(frozen=True)
class Features:
    """Row r has the value `values[r, j]` for the token `names[tokens[r, j]]`; 0 is padding."""

    names: list[str]
    tokens: np.ndarray
    values: np.ndarray

    @classmethod
    def none(cls, rows: int) -> "Features":
        return cls([], np.zeros((rows, 0), np.int32), np.zeros((rows, 0), np.float32))

    def take(self, rows: np.ndarray) -> "Features":
        """These rows; an UNKNOWN one has no features."""
        known = (rows != UNKNOWN)[:, None]
        return Features(self.names, self.tokens[rows] * known, self.values[rows] * known)

    def continuing(self, known: list[str]) -> "Features":
        """The same features, with the `known` names first and in their order."""
        names = list(dict.fromkeys([*known, *self.names]))
        token_of = {name: token for token, name in enumerate(names)}
        moved = np.array([token_of[name] for name in self.names], np.int32)
        return Features(names, moved[self.tokens], self.values)


def encode_features(columns: Mapping[str, Sequence[str | None]], rows: int) -> Features:
    """Encode text cells: numbers as standard scores, anything else as `|`-separated categories."""
    bags: list[Bag] = [[] for _ in range(rows)]
    for column, cells in columns.items():
        numbers = _numbers(cells)
        encoded = _categorical(column, cells) if numbers is None else _numeric(column, numbers)
        for bag, pairs in zip(bags, encoded, strict=True):
            bag.extend(pairs)
    names = sorted({name for bag in bags for name, _ in bag})
    token_of = {name: token for token, name in enumerate(names)}
    longest = max(map(len, bags), default=0)
    tokens, values = np.zeros((rows, longest), np.int32), np.zeros((rows, longest), np.float32)
    for row, bag in enumerate(bags):
        for position, (name, value) in enumerate(bag):
            tokens[row, position], values[row, position] = token_of[name], value
    return Features(names, tokens, values)


def _numbers(cells: Sequence[str | None]) -> np.ndarray | None:
    try:
        return np.array([float(cell) if cell and cell.strip() else math.nan for cell in cells])
    except ValueError:
        return None


def _numeric(column: str, numbers: np.ndarray) -> list[Bag]:
    present = np.isfinite(numbers)
    known = numbers[present]
    if not np.isin(known, (0, 1)).all():  # one-hot flags stay as they are
        scores = (numbers - known.mean()) / (known.std() or 1)
        numbers = scores.clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
    return [[(column, value)] if value else [] for value in np.where(present, numbers, 0).tolist()]


def _categorical(column: str, cells: Sequence[str | None]) -> list[Bag]:
    parts = [sorted({part.strip() for part in (cell or "").split("|")} - {""}) for cell in cells]
    counts = Counter(part for cell in parts for part in cell)
    common = set(sorted(counts, key=lambda part: (-counts[part], part))[:MAX_TOKENS_PER_COLUMN])
    return [
        [(f"{column}={part}", 1.0) for part in cell if part in common][:MAX_VALUES_PER_CELL]
        for cell in parts
    ]
