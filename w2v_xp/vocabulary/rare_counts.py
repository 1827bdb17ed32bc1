"""The counts of keys below `min_count`, so that a key can reach it over several updates."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from w2v_xp.vocabulary.keys import Key, Vocabulary

MAX_RARE_KEYS = 2**19  # 8 MB


def hash_keys(keys: list[Key]) -> np.ndarray:
    """Return a 64-bit hash of each key. Model files store these, so they must never change."""
    digests = (hashlib.blake2b(ascii(key).encode(), digest_size=8).digest() for key in keys)
    return np.frombuffer(b"".join(digests), "<i8")


@dataclass(frozen=True, eq=False)
class RareCounts:
    """Counts by key hash, most recently seen first.

    Hashes take less memory than keys, and keep dropped text, such as addresses, out of model files.
    """

    hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    def pop_counts(self, keys: list[Key]) -> tuple[np.ndarray, "RareCounts"]:
        """Return the count of each of `keys`, 0 if it has none, and the table without them."""
        counts = np.zeros(len(keys), np.int64)
        if not len(self.hashes):
            return counts, self
        _, indices, rows = np.intersect1d(hash_keys(keys), self.hashes, return_indices=True)
        counts[indices] = self.counts[rows]
        return counts, RareCounts(np.delete(self.hashes, rows), np.delete(self.counts, rows))

    def add_keys(self, vocabulary: Vocabulary) -> "RareCounts":
        """Return the table with new keys. Past MAX_RARE_KEYS, the least recent ones are evicted."""
        added = vocabulary.take_rows(np.argsort(-vocabulary.counts, kind="stable")[:MAX_RARE_KEYS])
        return RareCounts(
            np.append(hash_keys(added.keys), self.hashes)[:MAX_RARE_KEYS],
            np.append(added.counts, self.counts)[:MAX_RARE_KEYS],
        )
