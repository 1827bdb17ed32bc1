"""The matrix behind a `KeyedVectors`: its spare capacity, lazily computed rows and cached norms."""

from collections.abc import Sequence

import numpy as np

from w2v_xp.backend import Array, find_device, get_xp, to_cpu
from w2v_xp.backend.array_ops import put_rows, take_rows
from w2v_xp.errors import ArrayError
from w2v_xp.io.vectors.data import RowFiller
from w2v_xp.vectors.cosines import are_safe_norms, compute_row_norms
from w2v_xp.vectors.norm_cache import ChecksummedNorms
from w2v_xp.vocabulary.keys import Key

MAX_DIRECT_ROWS = 256  # up to this many, NumPy's indexing beats `take_rows`


class VectorStorage:
    """A matrix on any device. Only `export_matrix` returns it for modification.

    The norms of a private matrix are simply cached. Those of a shared one are verified by checksums
    in each query, or recomputed if it is not a float32 or float64 NumPy array.

    Args:
        matrix: It is not copied.
        buffer: A larger matrix whose first rows are `matrix`, for appending.
        fill_rows: Computes rows of `matrix` on first use.
        is_private: Nothing else can write to `matrix`. `export_matrix` ends that permanently.

    Attributes:
        numpy_matrix: The matrix if it is a complete NumPy array, and otherwise None. It is only for
            accessing a row without the cost of a call. After a write, call `clear_norms`.
    """

    def __init__(
        self,
        matrix: Array,
        buffer: Array | None = None,
        fill_rows: RowFiller | None = None,
        *,
        is_private: bool = False,
    ) -> None:
        self._matrix, self._buffer = matrix, matrix if buffer is None else buffer
        self._fill_rows, self._is_private = fill_rows, is_private
        is_numpy = isinstance(matrix, np.ndarray)
        self.numpy_matrix: np.ndarray | None = matrix if is_numpy and not fill_rows else None
        # The norms, and whether all are safe. The list is replaced to invalidate: thread-safe.
        self._cached_norms: list[tuple[Array, bool]] = []
        self._checksummed_norms: ChecksummedNorms | None = None
        self.device, self.dtype, self.shape = find_device(matrix), matrix.dtype, matrix.shape
        self._is_blas_type = is_numpy and self.dtype.char in "fd" and matrix.shape[-1] > 0
        self.mapped_file_id: object = None  # the `get_file_id` of its memory-mapped file

    def _get_checksummed_norms(self) -> ChecksummedNorms:
        norms = self._checksummed_norms = self._checksummed_norms or ChecksummedNorms(self._matrix)
        return norms

    def _get_matrix(self, rows: slice | np.ndarray) -> Array:
        """Return the matrix, in which at least `rows` have been computed."""
        if (fill_rows := self._fill_rows) and fill_rows(self._matrix, rows):
            self._fill_rows = None
            self.numpy_matrix = self._matrix if isinstance(self._matrix, np.ndarray) else None
        return self._matrix

    def export_matrix(self) -> Array:
        """Return the matrix itself, which the caller may modify at any later time."""
        self._is_private = False  # first, so that no other thread fills the new cache
        self.clear_norms()
        return self._get_matrix(slice(None))

    def clear_norms(self) -> None:
        self._cached_norms = []

    def write_rows(self, rows: np.ndarray, values: Array) -> None:
        put_rows(self._get_matrix(slice(None)), self.device.put(rows), values)
        self.clear_norms()

    def copy_row(self, row: int) -> Array:
        matrix = self.numpy_matrix
        return self.copy_rows([row])[0, :] if matrix is None else matrix[row].copy()

    def copy_rows(self, rows: Sequence[int] | np.ndarray) -> Array:
        matrix = self._get_matrix(indices := np.asarray(rows, np.int64))
        if isinstance(matrix, np.ndarray) and indices.size <= MAX_DIRECT_ROWS:
            return matrix[indices]
        return take_rows(matrix, self.device.put(indices))

    def get_vectors_and_norms(
        self, keys: list[Key], rows: slice | np.ndarray | None = None
    ) -> tuple[Array, Array]:
        """Return `rows`, or the rows of all `keys`, and their norms. Do not modify either.

        Raises:
            ArrayError: A row has NaN or infinity. The message names its entry in `keys`.
        """
        rows, cache = slice(len(keys)) if rows is None else rows, self._cached_norms
        if not isinstance(rows, slice):
            vectors = self.copy_rows(rows)
            if cache:
                return vectors, take_rows(cache[0][0], self.device.put(rows))
            return vectors, _compute_valid_norms(vectors, keys, rows)
        vectors = self._get_matrix(rows)[rows, :]
        if not cache and self._is_private and not self._fill_rows:
            norms = _compute_valid_norms(self._matrix, keys, range(len(keys)))
            cache.append((norms, self._is_blas_type and are_safe_norms(norms)))
        if cache:
            return vectors, cache[0][0][rows]
        norms = self._get_checksummed_norms().compute_norms(rows) if self._is_blas_type else None
        if norms is None:
            norms = _compute_valid_norms(vectors, keys, range(len(keys))[rows])
        return vectors, norms

    def score_rows(self, query: Array, rows: slice) -> np.ndarray | None:
        """Return one query's cosines in few NumPy calls, or None if that fast path is not usable.

        It needs either cached norms, or a matrix that is shared and so has checksummed norms.
        """
        if self._fill_rows or not self._is_blas_type:
            return None
        query = query.astype(self.dtype, copy=False)
        if not self._is_private:
            return self._get_checksummed_norms().compute_scores(query, rows)
        if not (cache := self._cached_norms) or not cache[0][1]:
            return None
        scores = self._matrix[rows] @ query
        return np.divide(scores, cache[0][0][rows], out=scores)

    def resize_rows(self, old_count: int, row_count: int) -> None:
        """Grow to `row_count` rows. Spare capacity makes appending linear."""
        matrix, device = self._get_matrix(slice(None)), self.device
        if self._buffer.shape[0] < row_count:
            shape = max(row_count, old_count + old_count // 4), self.shape[1]
            buffer = device.xp.zeros(shape, dtype=self.dtype, device=device.handle)
            buffer[:old_count, :] = matrix
            self._buffer, self._is_private, self.mapped_file_id = buffer, True, None
        self._matrix = matrix = self._buffer[:row_count, :]
        self.numpy_matrix = None if self.numpy_matrix is None else matrix
        self.shape, self._checksummed_norms = matrix.shape, None
        self.clear_norms()


def _compute_valid_norms(vectors: Array, keys: list[Key], rows: range | np.ndarray) -> Array:
    """Return the norms of `vectors`, whose keys are at the indices `rows` of `keys`."""
    xp = get_xp(norms := compute_row_norms(vectors))
    if bool(xp.any(is_invalid := xp.isnan(norms))):
        key = keys[rows[int(to_cpu(is_invalid).argmax())]]
        raise ArrayError(f"the vector of {key!r} has NaN or infinity: replace it")
    return norms


class ColumnBuffer:
    """Spare capacity for an array with one value per key."""

    def __init__(self, fill_value: int) -> None:
        self._fill_value = fill_value
        self._column = self._buffer = np.zeros(0)

    def extend_column(self, column: np.ndarray, length: int) -> np.ndarray:
        """Return `column` padded to `length` with the fill value."""
        if column is not self._column or len(self._buffer) < length:
            padding = 0, length + length // 4 - len(column)
            self._buffer = np.pad(column, padding, constant_values=self._fill_value)
        self._column = self._buffer[:length]
        return self._column


def build_key_index(keys: list[Key]) -> dict[Key, int]:
    index = dict(zip(keys, range(len(keys)), strict=True))
    if len(index) < len(keys):
        duplicate = next(key for row, key in enumerate(keys) if index[key] != row)
        raise ArrayError(f"the key {duplicate!r} occurs twice: give each key one vector")
    return index
