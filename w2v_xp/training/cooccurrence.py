"""For each key, the keys that occur near it most often: a table with a fixed number of columns."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from w2v_xp.corpus.generated import GeneratedIds
from w2v_xp.corpus.ids import BREAK
from w2v_xp.training.distributed.cluster import Cluster

if TYPE_CHECKING:
    from scipy.sparse import csr_array

WINDOW = 10
BACKWARD_WEIGHT = 0.25  # of an earlier key, relative to a later one at the same distance
DISTANCE_EXPONENT = -0.75
COUNT_EXPONENT = -0.25  # a pair's strength is its weight times the second key's count to this power
SEGMENT_IDS = 2**23  # sorted by key at a time; up to this corpus size, the kept weights are exact
BATCH_IDS = 2**16  # whose windows are gathered at a time; `add_weights` allows no more

_DISTANCES = np.arange(1, WINDOW + 1)
_WEIGHTS = np.outer([1, BACKWARD_WEIGHT], _DISTANCES**DISTANCE_EXPONENT).astype(np.float32)


class CooccurrenceTable(NamedTuple):
    """Key `i` occurred near key `rows[i, j]` with the total weight `weights[i, j]`.

    Unused entries have the weight 0. Both matrices are on the host.
    """

    rows: np.ndarray
    weights: np.ndarray

    @classmethod
    def create_empty(cls, key_count: int, width: int) -> Self:
        shape = key_count, min(width, key_count)
        return cls(np.zeros(shape, np.int32), np.zeros(shape, np.float32))

    def take_sparse(self, keys: np.ndarray, column_count: int) -> "csr_array":
        """Return the weights of `keys` as a matrix. A key beyond the table has an empty row."""
        from scipy.sparse import csr_array  # slow to import

        columns, weights = (array.take(keys, axis=0, mode="clip") for array in self)
        is_used = (weights > 0) & (columns < column_count) & (keys < len(self.rows))[:, None]
        starts = np.append(0, is_used.sum(axis=1).cumsum())
        return csr_array((weights[is_used], columns[is_used], starts), (len(keys), column_count))

    def reorder_keys(self, new_rows: np.ndarray, key_count: int) -> Self:
        """Return the table in which key `i` is `new_rows[i]`, or is removed if that is -1."""
        new_rows = np.pad(new_rows, (0, len(self.rows)), constant_values=-1)
        kept = np.flatnonzero(new_rows[: len(self.rows)] >= 0)
        columns, shape = new_rows[self.rows[kept]], (key_count, self.rows.shape[1])
        table = type(self)(np.zeros(shape, np.int32), np.zeros(shape, np.float32))
        table.rows[new_rows[kept]] = np.maximum(columns, 0)
        table.weights[new_rows[kept]] = self.weights[kept] * (columns >= 0)
        return table

    def add_weights(self, keys: np.ndarray, weights: "csr_array", scales: np.ndarray) -> None:
        """Add a row of `weights` to each of the distinct `keys`, and keep the strongest pairs."""
        sums = weights + self.take_sparse(keys, len(scales))
        owners = np.repeat(np.arange(len(keys)), np.diff(sums.indptr))
        offsets = np.arange(len(owners)) - sums.indptr[owners]
        # One integer sort orders each row by falling strength: the bits of positive floats have
        # the order of their values. The fields: row (16 bits), strength (26), offset (21).
        strength_bits = (~(sums.data * scales[sums.indices]).view(np.uint32) >> 6).astype(np.int64)
        codes = np.sort(owners << 47 | strength_bits << 21 | offsets)
        is_kept = offsets < self.rows.shape[1]
        entries = keys[owners[is_kept]], offsets[is_kept]
        order = sums.indptr[owners[is_kept]] + (codes[is_kept] & 2**21 - 1)
        self.rows[entries], self.weights[entries] = sums.indices[order], sums.data[order]

    def add_table(
        self, other: "CooccurrenceTable", scales: np.ndarray, is_superset: bool = False
    ) -> None:
        """Add `other`. If it `is_superset`, it includes this table's corpus: take the maximum."""
        key_count = min(len(self.rows), len(other.rows))
        for start in range(0, key_count, step := BATCH_IDS // WINDOW):
            keys = np.arange(start, min(key_count, start + step))
            weights = other.take_sparse(keys, len(scales))
            if is_superset:
                weights = (weights - self.take_sparse(keys, len(scales))).maximum(0)
            self.add_weights(keys, weights, scales)


def compute_count_scales(counts: np.ndarray, exponent: float = COUNT_EXPONENT) -> np.ndarray:
    return np.power(np.maximum(counts, 1), exponent, dtype=np.float32)


def count_cooccurrences(
    ids: np.ndarray | GeneratedIds,
    counts: np.ndarray,
    width: int,
    old: CooccurrenceTable | None,
    cluster: Cluster,
) -> CooccurrenceTable:
    """Return a table of `width` columns with the pairs of `old` and of every rank's `ids`."""
    scales = compute_count_scales(counts)
    table = CooccurrenceTable.create_empty(len(counts), width)
    if old and not cluster.rank:
        table.add_table(old, scales)
    for start in range(0, len(ids), SEGMENT_IDS):
        first, stop = max(0, start - WINDOW), min(len(ids), start + SEGMENT_IDS)
        segment = np.append(ids[first : min(len(ids), stop + WINDOW)], np.int32(BREAK))
        for positions in _group_positions(segment, start - first, stop - first):
            table.add_weights(*_sum_windows(segment, positions, len(counts)), scales)
    if cluster.size == 1:
        return table
    total = CooccurrenceTable.create_empty(len(counts), width)
    for rank in range(cluster.size):  # a sum in which one rank has a nonzero term is a broadcast
        arrays = (cluster.allreduce_sum(array * (rank == cluster.rank)) for array in table)
        total.add_table(CooccurrenceTable(*arrays), scales)
    return total


def _group_positions(ids: np.ndarray, start: int, stop: int) -> Iterator[np.ndarray]:
    """Yield batches of positions in `ids`, sorted by their key, so that few keys are in each."""
    codes = ids[start:stop].astype(np.int64) << 32 | np.arange(start, stop, dtype=np.int32)
    codes.sort()
    for first in range(codes.searchsorted(0), len(codes), BATCH_IDS):  # BREAK is negative
        yield codes[first : first + BATCH_IDS] & 2**32 - 1


def _sum_windows(
    ids: np.ndarray, positions: np.ndarray, key_count: int
) -> "tuple[np.ndarray, csr_array]":
    """Return the distinct keys at `positions`, and for each the weights of the keys around it."""
    from scipy.sparse import csr_array

    # `ids` ends with a BREAK, so an index that wraps around is in another sentence.
    contexts = ids.take(positions[:, None, None] + [_DISTANCES, -_DISTANCES], mode="wrap")
    is_in_sentence = np.logical_and.accumulate(contexts != BREAK, axis=2)
    starts = np.append(0, is_in_sentence.sum(axis=(1, 2)).cumsum())
    weights = np.broadcast_to(_WEIGHTS, contexts.shape)[is_in_sentence]
    windows = csr_array((weights, contexts[is_in_sentence], starts), (len(positions), key_count))
    keys, key_starts = np.unique(ids[positions], return_index=True)
    ones, indices = np.ones(len(positions), np.float32), np.arange(len(positions))
    return keys, csr_array((ones, indices, np.append(key_starts, len(positions)))) @ windows
