"""Explicit user and item features, as short bags of weighted tokens."""

import math
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from models.data.vocabulary import UNKNOWN

COMMON_VALUES = 256  # beyond a column's commonest values, one that no two rows share is dropped
MAX_VALUES_PER_CELL = 16
MAX_STANDARD_SCORE = 3.0

Bag = list[tuple[str, float]]


@dataclass(frozen=True)
class Features:
    """Row r has the value `values[r, j]` for the token `names[tokens[r, j]]`; 0 is padding."""

    names: list[str]
    tokens: np.ndarray
    values: np.ndarray
    text: np.ndarray | None = None  # [rows, any] of length 1, or 0 where a row has no text

    @classmethod
    def none(cls, rows: int) -> "Features":
        return cls([], np.zeros((rows, 0), np.int32), np.zeros((rows, 0), np.float32))

    def take(self, rows: np.ndarray) -> "Features":
        """These rows; an UNKNOWN one has no features."""
        known = (rows != UNKNOWN)[:, None]
        text = None if self.text is None else self.text[rows] * known
        return Features(self.names, self.tokens[rows] * known, self.values[rows] * known, text)

    def continuing(self, known: list[str]) -> "Features":
        """The same features, with the `known` names first and in their order."""
        names = list(dict.fromkeys([*known, *self.names]))
        token_of = {name: token for token, name in enumerate(names)}
        moved = np.array([token_of[name] for name in self.names], np.int32)
        return Features(names, moved[self.tokens], self.values, self.text)

    def joined(self, other: "Features") -> "Features":
        """These rows, and then the other's. Either both have text, or neither."""
        other = other.continuing(self.names)
        slots = max(self.tokens.shape[1], other.tokens.shape[1])
        tokens, values = (
            np.vstack([np.pad(each, ((0, 0), (0, slots - each.shape[1]))) for each in pair])
            for pair in ((self.tokens, other.tokens), (self.values, other.values))
        )
        texts = [each.text for each in (self, other) if each.text is not None]
        return Features(other.names, tokens, values, np.vstack(texts) if texts else None)

    def first(self, count: int | None) -> "Features":
        """Only the numbers and the commonest categories, up to `count` names; None for all.

        A dense network learns numbers by heart where they are categories too, so those go.
        """
        if count is None:
            return self
        known = set(self.names)
        count = min(
            count,
            max(
                (n + 1 for n, name in enumerate(self.names) if not _is_number_too(name, known)),
                default=0,
            ),
        )
        kept = (self.tokens < count)[:, : self.tokens.shape[1] * bool(count)]
        tokens, values = (each[:, : kept.shape[1]] * kept for each in (self.tokens, self.values))
        return Features(self.names[:count], tokens, values, self.text)

    @property
    def described(self) -> np.ndarray:
        """Whether each row has a feature or a text."""
        given = self.values if self.text is None else np.hstack([self.values != 0, self.text != 0])
        return np.count_nonzero(given, axis=1) > 0

    def directions(self, rows: np.ndarray, most_dims: int | None = None) -> np.ndarray:
        """Vectors of length 1 or 0, in which features and text weigh the same.

        More than `most_dims` features are projected at random, which roughly keeps the cosines.
        """
        tokens, values, dim = self.tokens[rows], self.values[rows], len(self.names)
        offsets = np.arange(len(rows) + 1) * tokens.shape[1]
        bags = sparse.csr_array((values.ravel(), tokens.ravel(), offsets), (len(rows), dim))
        if most_dims and dim > most_dims:
            vectors = bags @ np.random.default_rng(0).standard_normal((dim, most_dims), np.float32)
        else:
            vectors = bags.toarray()
        return unit(
            vectors
            if self.text is None
            else np.hstack([unit(vectors), self.text[rows]], dtype=np.float32)
        )


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


def encode_features(columns: Mapping[str, Sequence[str | None]], rows: int) -> Features:
    """Encode text cells: numbers as standard scores, anything else as `|`-separated categories.

    Whole numbers that recur may be ids, such as a brand's, so they are categories as well.
    """
    bags: list[Bag] = [[] for _ in range(rows)]
    for column, cells in columns.items():
        numbers = _numbers(cells)
        encodings = [] if numbers is None else [_numeric(column, numbers)]
        if numbers is None or _may_be_ids(numbers):
            encodings.append(_categorical(column, cells))
        for encoded in encodings:
            for bag, pairs in zip(bags, encoded, strict=True):
                bag.extend(pairs)
    counts = Counter(name for bag in bags for name, _ in bag)
    names = sorted(
        counts,
        key=lambda name: (name not in columns, _is_number_too(name, counts), -counts[name], name),
    )
    token_of = {name: token for token, name in enumerate(names)}
    longest = max(map(len, bags), default=0)
    tokens, values = np.zeros((rows, longest), np.int32), np.zeros((rows, longest), np.float32)
    for row, bag in enumerate(bags):
        for position, (name, value) in enumerate(bag):
            tokens[row, position], values[row, position] = token_of[name], value
    return Features(names, tokens, values)


def _is_number_too(name: str, names: Container[str]) -> bool:
    column, equals, _ = name.partition("=")
    return bool(equals) and column in names


def _numbers(cells: Sequence[str | None]) -> np.ndarray | None:
    try:
        return np.array([float(cell) if cell and cell.strip() else math.nan for cell in cells])
    except ValueError:
        return None


def _may_be_ids(numbers: np.ndarray) -> bool:
    known = numbers[np.isfinite(numbers)]
    return 2 < len(np.unique(known)) <= len(known) / 2 and not (known % 1).any()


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
    common = set(sorted(counts, key=lambda part: (-counts[part], part))[:COMMON_VALUES])
    common.update(part for part, count in counts.items() if count > 1)
    return [
        [(f"{column}={part}", 1.0) for part in cell if part in common][:MAX_VALUES_PER_CELL]
        for cell in parts
    ]
