"""Norms and cosines, on any device, for vectors of any magnitude that their dtype can store."""

import math
from collections.abc import Iterator

import numpy as np

from w2v_xp.backend import Array, find_device, get_xp
from w2v_xp.backend.array_ops import is_all_finite, multiply_transposed, suppress_overflow_warnings
from w2v_xp.errors import ArrayError

BLOCK_VALUES = 2**23  # elements in a temporary matrix
# Between these norms, a float32 vector's squares neither overflow nor underflow.
MIN_SAFE_NORM, MAX_SAFE_NORM = 1e-15, 1e15


def split_range(length: int, block_size: int) -> Iterator[slice]:
    """Split `range(length)` into slices. There is always at least one."""
    step = max(1, block_size)
    return (slice(start, min(length, start + step)) for start in range(0, max(1, length), step))


def _promote(x: Array) -> Array:
    """Convert to at least float32, since float16 squares overflow."""
    xp = get_xp(x)
    return x if x.dtype in (xp.float32, xp.float64) else xp.astype(x, xp.float32)


def _compute_raw_norms(x: Array) -> Array:
    xp = get_xp(x)
    with suppress_overflow_warnings():
        return xp.sqrt(xp.vecdot(x, x))


def are_safe_norms(norms: Array) -> bool:
    if isinstance(norms, np.ndarray | np.generic):
        return not norms.size or bool(norms.min() > MIN_SAFE_NORM and norms.max() < MAX_SAFE_NORM)
    xp = get_xp(norms)
    return 0 in norms.shape or bool(
        (xp.min(norms) > MIN_SAFE_NORM) & (xp.max(norms) < MAX_SAFE_NORM)
    )


def _rescale_rows(x: Array) -> tuple[Array, Array, Array]:
    """Divide each row by its largest magnitude. Returns the rows, the divisors and the new norms.

    A zero row gets 1 as both divisor and norm.
    """
    xp = get_xp(x)
    peaks = xp.max(xp.abs(x), axis=-1) if x.shape[-1] else xp.sum(x, axis=-1)
    is_zero = xp.astype(peaks == 0, x.dtype)
    with suppress_overflow_warnings():
        scaled = x / (peaks + is_zero)[..., None]
    return scaled, peaks + is_zero, _compute_raw_norms(scaled) + is_zero


def compute_row_norms(vectors: Array) -> Array:
    """Return each row's norm: 1 for a zero row, and NaN for one with NaN or infinity."""
    blocks = split_range(vectors.shape[0], BLOCK_VALUES // 32 // max(1, vectors.shape[1]))
    return get_xp(vectors).concat([_compute_norms(_promote(vectors[b, :])) for b in blocks])


def _compute_norms(x: Array) -> Array:
    if are_safe_norms(norms := _compute_raw_norms(x)):
        return norms
    _, peaks, norms = _rescale_rows(x)
    with suppress_overflow_warnings():
        return peaks * norms


def _compute_safe_numpy_norms(x: Array) -> Array | None:
    """Return the norm of a vector, or of each row, if BLAS can use `x` and all norms are safe.

    This is the fast path of methods that programs call in loops. Unlike `@` and `vecdot`, `vdot`
    and `einsum` do not warn of overflow, so they need no slow `errstate`.
    """
    if type(x) is not np.ndarray or x.dtype.char not in "fd":
        return None
    if x.ndim == 1:
        return norm if MIN_SAFE_NORM < (norm := math.sqrt(np.vdot(x, x))) < MAX_SAFE_NORM else None
    if x.ndim != 2 or not len(x):
        return None
    norms = np.sqrt(np.einsum("ij,ij->i", x, x))
    is_safe = norms[norms.argmin()] > MIN_SAFE_NORM and norms[norms.argmax()] < MAX_SAFE_NORM
    return norms if is_safe else None


def normalize_rows(x: Array, norms: Array | None = None) -> Array:
    """L2-normalize a vector, or each row. A zero vector stays zero, so its cosines are 0."""
    if norms is None and (safe_norms := _compute_safe_numpy_norms(x)) is not None:
        return x / (safe_norms if x.ndim == 1 else safe_norms[:, None])
    x = _promote(x)
    norms = _compute_raw_norms(x) if norms is None else norms
    if not are_safe_norms(norms):
        x, _, norms = _rescale_rows(x)
        if not is_all_finite(norms):
            raise ArrayError("a vector has NaN or infinity, so it has no direction: replace it")
    return x / norms[..., None]


def average_rows(rows: Array) -> Array:
    """Return the mean row, or zeros if there is none. Scaling first prevents overflow."""
    count, device = rows.shape[0], find_device(rows)
    return device.xp.full(count, 1 / max(1, count), dtype=rows.dtype, device=device.handle) @ rows


def compute_cosine(x: Array, y: Array) -> float:
    """`compute_row_cosines` for two vectors."""
    x_norm, y_norm = _compute_safe_numpy_norms(x), _compute_safe_numpy_norms(y)
    if isinstance(x_norm, float) and isinstance(y_norm, float):
        return float(np.vdot(x, y)) / (x_norm * y_norm)
    with find_device(x, y).activate():
        return float(compute_row_cosines(x, y))


def compute_row_cosines(x: Array, y: Array) -> Array:
    """Return the cosine of each row of `x` with the same row of `y`, or with the vector `y`."""
    is_numpy_vector = type(y) is np.ndarray and y.ndim == 1
    if is_numpy_vector and (norms := _compute_safe_numpy_norms(x)) is not None:
        return x @ normalize_rows(y) / norms
    return find_device(x, y).xp.sum(normalize_rows(x) * normalize_rows(y), axis=-1)


def iter_score_blocks(
    queries: Array, vectors: Array, norms: Array
) -> Iterator[tuple[slice, Array]]:
    """For each block of `vectors`, yield its slice and `queries @ normalize_rows(block).T`."""
    xp, query_count, size = get_xp(vectors), queries.shape[0], vectors.shape[1]
    dtype, is_safe = _promote(vectors[:0, :]).dtype, are_safe_norms(norms)
    queries, is_copied = (
        xp.astype(queries, dtype, copy=False),
        dtype != vectors.dtype or not is_safe,
    )
    for rows in split_range(
        vectors.shape[0], BLOCK_VALUES // max(query_count, is_copied * size, 1)
    ):
        if is_safe and query_count <= size:  # divide the smaller matrix
            scores = multiply_transposed(queries, _promote(vectors[rows, :]))
            scores /= norms[rows]
        else:
            scores = queries @ normalize_rows(vectors[rows, :], norms[rows]).T
        yield rows, scores
