"""Matrices stored as 8-bit codes: our int8 rows, and fastText's product quantization."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

CODE_COUNT = 256
SCALES_PER_OCTAVE = 8
MAX_CODE = 127.4  # a row's largest code is then 117 to 127, so a decoded row gets the same scale
BLOCK_VALUES = 2**20


class Int8Rows(NamedTuple):
    """A matrix whose row `i` is `codes[i] * scales[i]`."""

    codes: np.ndarray
    scales: np.ndarray

    def decode(self) -> np.ndarray:
        return self.codes * self.scales[:, None]


def encode_int8(matrix: np.ndarray) -> Int8Rows:
    """Round a finite matrix to int8. Encoding the decoded result again loses nothing.

    The scales take at most 256 values, so fastText's quantized format can store them exactly.
    """
    peaks = np.maximum(matrix.max(axis=1, initial=0), -matrix.min(axis=1, initial=0))
    peaks = np.maximum(peaks.astype(np.float64), 2.0**-100)
    exponents = np.ceil(SCALES_PER_OCTAVE * np.log2(peaks / MAX_CODE))
    exponents = np.maximum(exponents, exponents.max(initial=-np.inf) - (CODE_COUNT - 1))
    scales = np.exp2(exponents / SCALES_PER_OCTAVE).astype(np.float32)
    codes = np.empty(matrix.shape, np.int8)
    for rows in split_rows(*matrix.shape):
        codes[rows] = np.rint(matrix[rows] / scales[rows, None])
    return Int8Rows(codes, scales)


class ProductCodes(NamedTuple):
    """fastText's quantized matrix. Each subvector of a row is one of 256 centroids.

    Attributes:
        codes: The centroid index of each row and subvector, as uint8.
        centroids: Shape (256, vector size). Row `c` has centroid `c` of every subvector.
        subvector_size: The columns in a subvector; the last may have fewer.
        norm_codes: Each row's index into `norms`, as uint8; or None.
        norms: 256 factors by which rows are multiplied; or None.
    """

    codes: np.ndarray
    centroids: np.ndarray
    subvector_size: int
    norm_codes: np.ndarray | None = None
    norms: np.ndarray | None = None

    @classmethod
    def from_int8(cls, rows: Int8Rows) -> "ProductCodes":
        """Represent the same values, with subvectors of one column."""
        values = np.arange(CODE_COUNT).astype(np.int8).astype(np.float32)
        scales, indices = np.unique(rows.scales, return_inverse=True)
        norms = np.pad(scales, (0, CODE_COUNT - len(scales)))
        centroids = np.repeat(values[:, None], rows.codes.shape[1], axis=1)
        return cls(rows.codes.view(np.uint8), centroids, 1, indices.astype(np.uint8), norms)

    def select_rows(self, rows: np.ndarray) -> "ProductCodes":
        norm_codes = None if self.norm_codes is None else self.norm_codes[rows]
        return self._replace(codes=self.codes[rows], norm_codes=norm_codes)

    def decode(self) -> np.ndarray:
        size = self.centroids.shape[1]
        matrix, columns = np.empty((len(self.codes), size), np.float32), np.arange(size)
        for rows in split_rows(*matrix.shape):
            codes = self.codes[rows].take(columns // self.subvector_size, axis=1)
            matrix[rows] = self.centroids.take(codes * np.intp(size) + columns)
        if self.norms is not None:
            matrix *= self.norms[self.norm_codes, None]
        return matrix


def split_rows(row_count: int, column_count: int) -> Iterator[slice]:
    """Return blocks of rows that are small enough for temporary arrays."""
    step = max(1, BLOCK_VALUES // max(1, column_count))
    return (slice(first, min(row_count, first + step)) for first in range(0, row_count, step))
