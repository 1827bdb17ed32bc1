"""The keys that have a vector, with their counts."""

import itertools
from dataclasses import dataclass

import numpy as np

DROPPED = -2  # the id of a key that is not in the vocabulary

type Key = str | int


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Key `i` is `keys[i]`, and occurs `counts[i]` times."""

    keys: list[Key]
    counts: np.ndarray

    def __len__(self) -> int:
        return len(self.keys)

    def take_rows(self, rows: np.ndarray) -> "Vocabulary":
        """Return the keys at the indices `rows`, in that order."""
        return Vocabulary([self.keys[row] for row in rows.tolist()], self.counts[rows])

    def get_effective_min_count(self, min_count: int, max_size: int | None) -> int:
        """Return `min_count`, raised until at most `max_size` keys reach it, as gensim does."""
        if max_size is None or max_size >= len(self):
            return min_count
        return max(min_count, int(np.partition(self.counts, -max_size - 1)[-max_size - 1]) + 1)

    def select_frequent(self, min_count: int, max_size: int | None = None) -> "Vocabulary":
        """Return the keys that reach the effective `min_count`, stably sorted by falling count."""
        min_count = max(1, self.get_effective_min_count(min_count, max_size))
        rows = np.flatnonzero(self.counts >= min_count)
        return self.take_rows(rows[np.argsort(-self.counts[rows], kind="stable")])

    def get_ids(self, keys: list[Key]) -> np.ndarray:
        """Return each key's id, or DROPPED."""
        index = dict(zip(self.keys, itertools.count()))
        return np.fromiter(map(index.get, keys, itertools.repeat(DROPPED)), np.int32, len(keys))

    def merge_with(self, other: "Vocabulary") -> "Vocabulary":
        """Return these keys with the same ids, then the new ones of `other`. Counts are summed."""
        ids = self.get_ids(other.keys)
        new_rows = np.flatnonzero(ids == DROPPED)
        ids[new_rows] = len(self) + np.arange(len(new_rows))
        counts = np.concatenate([self.counts, np.zeros(len(new_rows), np.int64)])
        counts[ids] += other.counts
        return Vocabulary(self.keys + other.take_rows(new_rows).keys, counts)
