"""The few array operations that the array API standard lacks, for any device.

On a GPU no result's shape depends on array values, so none needs a host synchronization.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import DTypeLike

from w2v_xp.backend import CPU, Array, Device, activate_array_device, find_device, to_cpu
from w2v_xp.backend.blocks import apply_in_blocks

LINE_BYTES = 64
LINE_FLOATS = 16

type Seed = int | Sequence[int] | None


def get_padded_width(columns: int) -> int:
    """The floats in a row of `allocate_padded`, padding included."""
    return -(-columns // LINE_FLOATS) * LINE_FLOATS


def get_address(array: Array) -> int:
    """The memory address of the first element of a NumPy or CuPy array."""
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def allocate_aligned(length: int, dtype: DTypeLike, device: Device = CPU) -> Array:
    """A flat NumPy or CuPy array that starts on a cache line and shares none with another."""
    size = np.dtype(dtype).itemsize
    with device.activate():
        memory = device.xp.zeros(length + 2 * LINE_BYTES // size, dtype=dtype)
    offset = -get_address(memory) % LINE_BYTES // size
    return memory[offset : offset + length]


def allocate_padded(rows: int, columns: int, device: Device) -> Array:
    """A float32 matrix whose rows each start on a cache line, as the fused kernel needs."""
    xp, width = device.xp, get_padded_width(columns)
    if device != CPU and not device.is_gpu:
        return xp.zeros((rows, columns), dtype=xp.float32, device=device.handle)
    return allocate_aligned(rows * width, xp.float32, device).reshape(rows, width)[:, :columns]


def _get_padded_rows(matrix: Array) -> Array | None:
    """Consecutive rows from `allocate_padded` with their padding; None for any other matrix."""
    memory: Array = getattr(matrix, "base", None)
    rows, width = matrix.shape[0], get_padded_width(matrix.shape[1])
    if getattr(memory, "ndim", 0) != 1 or not matrix.dtype == memory.dtype == np.float32:
        return None
    if matrix.strides != (4 * width, 4) or not width or (memory.size - 2 * LINE_FLOATS) % width:
        return None
    offset = -get_address(memory) % LINE_BYTES // 4
    start = (get_address(matrix) - get_address(memory)) // 4
    if (start - offset) % width or start + rows * width > offset + memory.size - 2 * LINE_FLOATS:
        return None
    return memory[start : start + rows * width].reshape(rows, width)


def get_padded_buffer(matrix: Array) -> Array | None:
    """The flat buffer, padding included, of a matrix from `allocate_padded`; else None."""
    rows = _get_padded_rows(matrix)
    is_complete = rows is not None and rows.size + 2 * LINE_FLOATS == matrix.base.size
    return rows.reshape(-1) if rows is not None and is_complete else None


def to_padded(matrix: Array, device: Device) -> Array:
    """`matrix` itself if it came from `allocate_padded` on `device`, or else such a copy."""
    if find_device(matrix) == device and get_padded_buffer(matrix) is not None:
        return matrix
    copy = allocate_padded(matrix.shape[0], matrix.shape[1], device)
    with device.activate():
        copy[...] = device.put(matrix, device.xp.float32)
    return copy


@activate_array_device
def multiply_transposed(queries: Array, matrix: Array) -> Array:
    """`queries @ matrix.T`. CuPy would first copy a padded matrix; here the queries are padded."""
    if (device := find_device(queries, matrix)).is_gpu and (
        rows := _get_padded_rows(matrix)
    ) is not None:
        wide = device.xp.zeros((queries.shape[0], rows.shape[1]), dtype=queries.dtype)
        wide[:, : matrix.shape[1]] = queries
        return wide @ rows.T
    return queries @ matrix.T


def is_transpose(a: Array, b: Array) -> bool:
    """Whether `a` is the view `b.T`."""
    return (
        hasattr(a, "strides")
        and (a.shape, a.strides) == (b.shape[::-1], b.strides[::-1])
        and get_address(a) == get_address(b)
    )


@activate_array_device
def is_all_finite(array: Array) -> bool:
    """Unlike `isfinite`, this allocates no array of the same size. It synchronizes."""
    if 0 in array.shape:
        return True
    xp, lows, highs = (device := find_device(array)).xp, array, array
    if device.is_gpu and array.ndim > 1:  # CuPy reduces a padded matrix to a scalar in one block
        lows, highs = xp.min(array, axis=-1), xp.max(array, axis=-1)
    return bool(xp.isfinite(xp.min(lows)) & xp.isfinite(xp.max(highs)))


def suppress_overflow_warnings() -> AbstractContextManager[None]:
    """Suppress NumPy's warnings where the caller checks for NaN and infinity itself."""
    return np.errstate(over="ignore", invalid="ignore")


def _has_contiguous_rows(matrix: Array) -> bool:
    is_ndarray = type(matrix) is np.ndarray and matrix.ndim == 2 and matrix.dtype.kind == "f"
    return is_ndarray and matrix.shape[1] > 1 and matrix.strides[1] == matrix.itemsize


def _view_rows_as_items(matrix: np.ndarray) -> np.ndarray:
    """A view in which each row is one item. NumPy moves those up to twice as fast as rows."""
    return matrix.view(f"V{matrix.shape[1] * matrix.itemsize}")[:, 0]


@activate_array_device
def take_rows(matrix: Array, ids: Array) -> Array:
    """`matrix[ids]`, for ids of any shape."""
    device = find_device(matrix, ids)
    if ids.ndim and _has_contiguous_rows(matrix):
        items = _view_rows_as_items(matrix)[ids.reshape(-1)]
        return items.view(matrix.dtype).reshape(*ids.shape, matrix.shape[1])
    if device == CPU or device.is_gpu:
        return matrix[ids]  # their `take` would first copy the whole of a padded matrix
    rows = device.xp.take(matrix, device.xp.reshape(ids, (-1,)), axis=0)
    return device.xp.reshape(rows, (*ids.shape, *matrix.shape[1:]))


@activate_array_device
def put_rows(matrix: Array, ids: Array, rows: Array) -> None:
    """`matrix[ids] = rows`. Repeated ids must come with equal rows."""
    device = find_device(matrix, ids, rows)
    is_compatible = rows.dtype == matrix.dtype and rows.shape[1:] == matrix.shape[1:]
    if is_compatible and _has_contiguous_rows(matrix) and _has_contiguous_rows(rows):
        _view_rows_as_items(matrix)[ids] = _view_rows_as_items(rows)
    elif device == CPU or device.is_gpu:
        matrix[ids] = rows
    else:
        for i, row in enumerate(to_cpu(ids).tolist()):
            matrix[row, ...] = rows[i, ...]


@activate_array_device
def take_masked_rows(matrix: Array, ids: Array, mask: Array) -> Array:
    """`take_rows`, with zeros for the rows where `mask` is 0."""
    rows = take_rows(matrix, ids)
    if _has_contiguous_rows(matrix):
        items = _view_rows_as_items(rows.reshape(-1, matrix.shape[1]))
        items[np.flatnonzero(mask == 0)] = np.zeros((), items.dtype)
    else:
        rows *= find_device(rows).xp.astype(mask, rows.dtype)[..., None]
    return rows


@activate_array_device
def expand_rows(rows: Array, coefficients: Array) -> Array:
    """Each row times each of its coefficients: (n, size) and (n, k) give (n * k, size)."""
    return find_device(rows).xp.reshape(
        coefficients[:, :, None] * rows[:, None, :], (-1, rows.shape[1])
    )


@activate_array_device
def sum_weighted_rows(matrix: Array, ids: Array, coefficients: Array) -> Array:
    """For `ids` and `coefficients` of (n, k), the n sums of `coefficients * matrix[ids]`."""
    size = matrix.shape[1]
    if type(matrix) is np.ndarray and matrix.itemsize >= 4:
        contiguous = matrix if matrix.flags.c_contiguous else _get_padded_rows(matrix)
        if contiguous is not None:  # SciPy would copy any other
            return apply_in_blocks(
                lambda ids, coefficients: (
                    _build_sparse(ids, coefficients, len(contiguous)) @ contiguous
                )[:, :size],
                ids,
                coefficients.astype(matrix.dtype, copy=False),
                row_size=size // 2,
            )
    return (coefficients[:, None, :] @ take_rows(matrix, ids))[:, 0, :]


def _build_sparse(
    ids: np.ndarray, coefficients: np.ndarray, id_count: int, transpose: bool = False
) -> Array:
    """A sparse matrix with a row for each row of `coefficients`, stored in the columns `ids`."""
    from scipy.sparse import csc_array, csr_array  # several times as fast as `add.at`

    row_count, width = coefficients.shape
    arrays = coefficients.flatten(), ids.flatten(), np.arange(row_count + 1) * width
    if transpose:
        sparse = csc_array(arrays, (id_count, row_count))
    else:
        sparse = csr_array(arrays, (row_count, id_count))
    if not coefficients.all():
        sparse.eliminate_zeros()  # in place, hence the copies above
    return sparse


@activate_array_device
def sum_by_id(
    ids: Array, rows: Array, coefficients: Array | None = None, id_limit: int | None = None
) -> tuple[Array, Array, Array]:
    """Sum the rows that have the same id. Returns the ids, their sums and the inverse indices.

    With `coefficients` the rows are `expand_rows(rows, coefficients)`, not materialized on a CPU.
    On other devices duplicate ids remain, each with the complete sum: removing them would need a
    host synchronization. `id_limit`, which is above every id, saves a GPU from sorting them.
    """
    device = find_device(ids, rows)
    xp = device.xp
    if device == CPU:
        unique, inverse = _find_unique(ids)
        coefficients = np.ones((len(ids), 1), np.float32) if coefficients is None else coefficients
        totals = _build_sparse(inverse, coefficients, len(unique), transpose=True) @ rows
        return unique, totals.astype(rows.dtype, copy=False), inverse
    rows = rows if coefficients is None else expand_rows(rows, coefficients)
    indices = xp.arange(ids.shape[0], device=device.handle)
    if not device.is_gpu:
        return ids, xp.astype(ids[:, None] == ids[None, :], rows.dtype) @ rows, indices
    if id_limit is None:
        slots = xp.searchsorted(xp.sort(ids), ids)
    else:
        slot_of_id = xp.empty(id_limit, dtype=indices.dtype)
        slot_of_id[ids] = indices  # any one occurrence of an id may win
        slots = slot_of_id[ids]
    totals = xp.zeros_like(rows)
    xp.add.at(totals, slots, rows)
    return ids, totals[slots], indices


def _find_unique(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse. For a small id range a presence mask replaces the sort."""
    if not len(ids) or ids.min() < 0 or (end := int(ids.max()) + 1) > 64 * len(ids):
        return np.unique(ids, return_inverse=True)
    is_present, indices = np.zeros(end, bool), np.empty(end, np.intp)
    is_present[ids] = True
    unique = np.flatnonzero(is_present)
    indices[unique] = np.arange(len(unique))
    return unique, indices[ids]


class RandomGenerator:
    """A seeded source of random arrays on one device.

    Values are generated on the host, so a seed gives the same values on every device.
    """

    def __init__(self, seed: Seed, device: Device) -> None:
        self.device = device
        self.host = np.random.default_rng(seed)

    def normal(self, shape: tuple[int, ...], scale: float) -> Array:
        """Float32 values with mean 0 and standard deviation `scale`."""
        return self.device.put(scale * self.host.standard_normal(shape, dtype=np.float32))

    def fill_symmetric(self, matrix: Array, bound: float) -> None:
        """Fill `matrix` uniformly from [-bound, bound), one chunk of rows at a time."""
        rows, columns = matrix.shape
        step = max(1, 2**20 // columns)
        for start in range(0, rows, step):
            chunk = self.host.random((min(step, rows - start), columns), dtype=np.float32)
            with self.device.activate():
                matrix[start : start + len(chunk), :] = self.device.put(chunk * (2 * bound) - bound)

    def permutation(self, length: int) -> Array:
        """The integers below `length`, shuffled."""
        return self.device.put(self.host.permutation(length))

    def uniform(self, shape: tuple[int, ...]) -> Array:
        """Float64 in [0, 1)."""
        return self.device.put(self.host.random(shape))
