"""Vectors of character n-grams, from which a word outside the vocabulary gets its vector."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from w2v_xp.backend import Array, Device, find_device, to_cpu
from w2v_xp.backend.array_ops import get_padded_buffer, take_rows
from w2v_xp.vocabulary.keys import Key
from w2v_xp.vocabulary.ngrams import BLOCK_WORDS, hash_ngrams, hash_word_ngrams

MAX_GATHERED_VALUES = 2**20  # elements in a temporary array
MAX_INDEXED_BUCKETS = 2**24  # up to here a lookup table, of 64 MB at most, replaces binary search
MAX_SHORT_WORD = 100  # characters; a longer word is hashed as a batch
ZERO = np.array(0, np.int32)  # NumPy compares with it in half the time that it needs for `0`

type Words = Sequence[Key | bytes]


class TrainedRows:
    """Tracks which rows of a table were trained.

    A fastText file has a row for every bucket, and those that no word of its vocabulary uses
    keep their random initial values. Its words are hashed as late as possible, since the first few
    thousand decide the result for most unknown words.

    Args:
        flags: True for each row that is known to be trained.
        words: Words whose rows are trained too.
    """

    def __init__(self, flags: np.ndarray, words: Words = ()) -> None:
        self._flags, self._words, self._hashed_count = flags, words, 0

    def find_trained(self, table: "NgramTable", starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return whether each list of rows contains a trained row."""
        while True:
            is_last = self._hashed_count >= len(self._words)
            is_trained = _count_flags(starts, self._flags[rows]) > 0
            if is_last or (is_trained | (np.diff(starts) == 0)).all():
                return is_trained
            self._hash_words(table, max(BLOCK_WORDS, min(self._hashed_count, 64 * BLOCK_WORDS)))

    def has_trained_row(self, table: "NgramTable", rows: np.ndarray) -> bool:
        """`find_trained` for one list."""
        is_known = b"\1" in self._flags[rows].tobytes()  # a fraction of the overhead of `any`
        return bool(is_known or self.find_trained(table, np.array([0, len(rows)]), rows)[0])

    def compute_flags(self, table: "NgramTable") -> np.ndarray:
        """Return True for each trained row."""
        while self._hashed_count < len(self._words):
            self._hash_words(table, 16 * BLOCK_WORDS)
        return self._flags

    def _hash_words(self, table: "NgramTable", count: int) -> None:
        first = self._hashed_count
        self._flags[table.find_rows(self._words[first : first + count])[1]] = True
        self._hashed_count = first + count


@dataclass(eq=False)
class NgramTable:
    """The vectors of those buckets that have one. Any other counts as zero.

    A row is zeros until it is trained, so zeros alone never form a word's vector.

    Attributes:
        min_n: The minimum n-gram length in characters.
        max_n: The maximum length.
        bucket: The number of buckets that n-grams are hashed into.
        buckets: The ids of those that have a row, ascending, as a NumPy array.
        vectors: Their rows, on the device of the word vectors.
        offset: A vector that is added to every bucket's, as centring needs; or None.
        trained: Which rows were trained; all if None.
    """

    min_n: int
    max_n: int
    bucket: int
    buckets: np.ndarray
    vectors: Array
    offset: Array | None = None
    trained: TrainedRows | None = None
    _index: tuple[np.ndarray, np.ndarray] | None = field(default=None, init=False, repr=False)

    def to(self, device: Device) -> "NgramTable":
        """Return this table on a device. If it is there already, the result shares its rows."""
        offset = None if self.offset is None else device.put(self.offset)
        return replace(self, vectors=device.put(self.vectors), offset=offset)

    def find_rows(self, words: Words) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find the rows of each word's n-grams.

        Returns:
            `starts`, `rows` and `sizes`. Word `i` has `sizes[i]` n-grams, and those that have a row
            have `rows[starts[i] : starts[i + 1]]`.
        """
        starts, ids = hash_ngrams(words, self.min_n, self.max_n, self.bucket)
        if len(self.buckets) == self.bucket:
            return starts, ids, np.diff(starts)
        rows = self._find_bucket_rows(ids)
        has_row = rows >= 0
        return np.append(0, _count_flags(starts, has_row).cumsum()), rows[has_row], np.diff(starts)

    def _find_bucket_rows(self, ids: np.ndarray) -> np.ndarray:
        """Return each bucket's row, or -1."""
        if self.bucket > MAX_INDEXED_BUCKETS and len(self.buckets):
            rows = self.buckets.searchsorted(ids.astype(self.buckets.dtype, copy=False))
            return np.where(self.buckets.take(rows, mode="clip") == ids, rows, -1)
        if self._index is None or self._index[0] is not self.buckets:
            index = np.full(self.bucket if len(self.buckets) else 1, -1, np.int32)
            index[self.buckets] = np.arange(len(self.buckets))
            self._index = self.buckets, index
        return self._index[1].take(ids, mode="clip")

    def sum_ngrams(self, words: Words) -> tuple[Array, np.ndarray]:
        """Return the sum of each word's n-gram vectors, and its n-gram count."""
        starts, rows, sizes = self.find_rows(words)
        sums = sum_bags(self.vectors, starts, rows)
        if self.offset is not None:
            sums += find_device(sums).put(sizes[:, None], sums.dtype) * self.offset
        return sums, sizes

    def compute_means(self, words: Words) -> tuple[Array, np.ndarray]:
        """Return each word's n-gram mean, and whether an n-gram was trained (else zeros)."""
        starts, rows, sizes = self.find_rows(words)
        means = sum_bags(self.vectors, starts, rows)
        is_trained = (
            self.trained.find_trained(self, starts, rows) if self.trained else np.diff(starts) > 0
        )
        device = find_device(means)
        is_trained &= to_cpu(device.xp.any(means != 0, axis=1))
        means *= device.put((is_trained / np.maximum(sizes, 1))[:, None], means.dtype)
        if self.offset is not None:
            means += device.put(is_trained[:, None], means.dtype) * self.offset
        return means, is_trained

    def compute_word_mean(self, word: str) -> Array | None:
        """`compute_means` for one word; None if none of its n-grams was trained.

        Programs call this once per token, so it makes few NumPy calls.
        """
        if len(word) > MAX_SHORT_WORD or not isinstance(self.vectors, np.ndarray):
            with find_device(self.vectors).activate():
                means, is_trained = self.compute_means([word])
                return means[0, :] if is_trained[0] else None
        rows = ids = hash_word_ngrams(word, self.min_n, self.max_n, self.bucket)
        if len(self.buckets) < self.bucket:
            rows = self._find_bucket_rows(ids)
            rows = rows[rows >= ZERO]
        if not len(rows) or (self.trained and not self.trained.has_trained_row(self, rows)):
            return None
        matrix = self.vectors  # `take` is faster, but would first copy all of a padded matrix
        gathered = matrix.take(rows, 0) if matrix.flags.carray else matrix[rows]
        mean = _get_mean_weights(len(rows), len(ids)).dot(gathered)
        if not (len(mean) and mean[0]) and not mean.any():
            return None
        return mean if self.offset is None else mean + self.offset

    def compute_word_rows(self, words: Words, vectors: np.ndarray) -> np.ndarray:
        """Return fastText's word rows, whose mean with the n-grams is `vectors`. CPU only."""
        sums, sizes = self.sum_ngrams(words)
        return (sizes[:, None] + 1) * vectors - sums

    def prune_rows(self, words: Words, row_count: int | None = None) -> "NgramTable":
        """Return a table of the `row_count` most useful rows; by default, as many as `words` use.

        A row's usefulness is its squared norm, times a half more than its uses in `words`. The half
        stands for other words, whose vectors are what the table is for.
        """
        uses, squared_norms = np.zeros(len(self.buckets)), np.zeros(len(self.buckets))
        for first in range(0, len(words), 16 * BLOCK_WORDS):
            rows = self.find_rows(words[first : first + 16 * BLOCK_WORDS])[1]
            uses += np.bincount(rows, minlength=len(uses))
        device, matrix = find_device(self.vectors), to_cpu(self.vectors)
        for first in range(0, len(matrix), BLOCK_WORDS):
            block = matrix[first : first + BLOCK_WORDS].astype(np.float64)
            squared_norms[first : first + BLOCK_WORDS] = np.vecdot(block, block)
        row_count = int(np.count_nonzero(uses)) if row_count is None else row_count
        rows = np.sort(np.argsort(-(uses + 0.5) * squared_norms, kind="stable")[:row_count])
        trained = self.trained and TrainedRows(self.trained.compute_flags(self)[rows])
        vectors = device.put(matrix[rows])
        return replace(self, buckets=self.buckets[rows], vectors=vectors, trained=trained)

    def to_dense(self, first: int, end: int) -> np.ndarray:
        """Return the vectors of a range of buckets, stored or not. CPU only."""
        stored = slice(*self.buckets.searchsorted(np.array([first, end], self.buckets.dtype)))
        values = np.zeros((end - first, self.vectors.shape[1]), np.float32)
        values[self.buckets[stored] - first] = self.vectors[stored]
        if self.offset is not None:
            values += self.offset
        return values


@lru_cache(maxsize=1024)
def _get_mean_weights(row_count: int, ngram_count: int) -> np.ndarray:
    return np.full(row_count, 1 / ngram_count, np.float32)


def _count_flags(starts: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """Count the flags that are set in each list."""
    return np.diff(np.flatnonzero(flags).searchsorted(starts))


def sum_bags(matrix: Array, starts: np.ndarray, rows: np.ndarray) -> Array:
    """For each `i`, sum `matrix[rows[starts[i] : starts[i + 1]]]`, in at least float32."""
    device, size = find_device(matrix), matrix.shape[1]
    xp, lengths = device.xp, np.diff(starts)
    dtype = xp.result_type(matrix.dtype, xp.float32)
    if len(lengths) > 64 and (contiguous := _get_contiguous(matrix)) is not None:
        from scipy.sparse import csr_array  # slow to import, but it sums without gathering first

        bags = csr_array((np.ones(len(rows), dtype), rows, starts), (len(lengths), len(contiguous)))
        return np.ascontiguousarray((bags @ contiguous)[:, :size])
    order, sums = np.argsort(lengths, kind="stable"), []
    max_rows = max(1, MAX_GATHERED_VALUES // max(1, size))
    for bags, length in _group_by_length(order, lengths, max_rows):
        total = xp.zeros((len(bags), size), dtype=dtype, device=device.handle)
        for first in range(0, length, max_rows):
            ids = rows[starts[bags, None] + np.arange(first, min(length, first + max_rows))]
            total += xp.sum(take_rows(matrix, device.put(ids)), axis=1, dtype=dtype)
        sums.append(total)
    if not sums:
        return xp.zeros((0, size), dtype=dtype, device=device.handle)
    return take_rows(xp.concat(sums), device.put(np.argsort(order)))


def _group_by_length(
    order: np.ndarray, lengths: np.ndarray, max_rows: int
) -> Iterator[tuple[np.ndarray, int]]:
    """Split `order` into bags of equal length, with at most `max_rows` rows or one bag."""
    ascending, first = lengths[order], 0
    while first < len(order):
        length = int(ascending[first])
        end = min(
            int(ascending.searchsorted(length, "right")), first + 1 + max_rows // (1 + length)
        )
        yield order[first:end], length
        first = end


def _get_contiguous(matrix: Array) -> np.ndarray | None:
    """Return the matrix with its padding if SciPy can read it without a copy."""
    if not isinstance(matrix, np.ndarray) or matrix.itemsize < 4 or not matrix.size:
        return None
    if matrix.flags.c_contiguous and matrix.flags.aligned:
        return matrix
    memory = get_padded_buffer(matrix)
    return None if memory is None else memory.reshape(len(matrix), -1)
