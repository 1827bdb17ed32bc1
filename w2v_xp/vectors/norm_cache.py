"""Reusing row norms between queries, although a program may modify the matrix in place.

Arrays do not report writes, so each query verifies the cached norms against a checksum of every
row. The checksums come from the same pass over memory as the query's own products.
"""

import contextlib
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from w2v_xp.backend.array_ops import suppress_overflow_warnings
from w2v_xp.system.threads import count_usable_cores
from w2v_xp.vectors.cosines import are_safe_norms, compute_row_norms, split_range

TILE_ROWS = 32  # they stay in a core's cache between two products
MIN_TILED_BYTES = 2**24  # a smaller matrix stays in the CPU's cache, so it is simply read twice
THREAD_BYTES = 2**22  # the minimum for each thread
MAX_BLOCK_BYTES = 2**25  # of one thread's work item
MAX_THREADS = 16  # memory bandwidth limits any more
MAX_GATHERED_FRACTION = 1 / 16  # if more rows have changed, all norms are recomputed


class ChecksummedNorms:
    """Row norms, each of which is recomputed when its row's checksum has changed.

    The checksum is the row's product with a fixed random vector. BLAS computes it several times
    as fast as a norm, while the query's own product has the row in the CPU's cache. Any element
    that changes by more than rounding error changes it; several cancel with odds of about 1e-7.
    """

    def __init__(self, matrix: np.ndarray) -> None:
        values = np.random.default_rng(0).uniform(-1, 1, matrix.shape[1])
        self._probe = (values + np.sign(values)).astype(matrix.dtype)  # no element is near zero
        self._matrix = np.asarray(matrix)
        self._checksums, self._norms = np.full((2, len(matrix)), np.nan, matrix.dtype)

    def compute_norms(self, rows: slice) -> np.ndarray | None:
        """Return the norms of `rows`, or None if one is extreme or NaN."""
        return self._update_norms(rows, *_multiply_rows(self._matrix[rows], [self._probe]))

    def compute_scores(self, query: np.ndarray, rows: slice) -> np.ndarray | None:
        """Return `normalize_rows(matrix[rows]) @ query`, or None if a norm is extreme or NaN."""
        checksums, scores = _multiply_rows(self._matrix[rows], [self._probe, query])
        norms = self._update_norms(rows, checksums)
        return None if norms is None else np.divide(scores, norms, out=scores)

    def _update_norms(self, rows: slice, checksums: np.ndarray) -> np.ndarray | None:
        norms, is_changed = self._norms[rows], checksums != self._checksums[rows]
        if changed_count := np.count_nonzero(is_changed):
            is_sparse = changed_count <= MAX_GATHERED_FRACTION * len(norms)
            changed = np.flatnonzero(is_changed) if is_sparse else slice(None)
            if not are_safe_norms(new_norms := compute_row_norms(self._matrix[rows][changed])):
                return None
            norms[changed] = new_norms  # first, since another thread trusts a matching checksum
            self._checksums[rows] = checksums
        return norms


def _multiply_rows(matrix: np.ndarray, vectors: list[np.ndarray]) -> list[np.ndarray]:
    """Return `matrix @ vector` for each of `vectors`, reading the matrix from memory only once.

    A matrix product would first copy the matrix, so this makes matrix-vector products of tile after
    tile. A tile's rows are far apart: the CPU then prefetches many sequential streams at once.
    """
    if matrix.nbytes < MIN_TILED_BYTES:
        with suppress_overflow_warnings():
            return [matrix @ vector for vector in vectors]
    operands = np.array(vectors)[:, :, None]
    products = np.empty((len(vectors), len(matrix)), matrix.dtype)

    def multiply_block(rows: slice) -> None:
        block, output = matrix[rows], products[:, rows]
        end = len(block) - len(block) % TILE_ROWS
        tiles = block[:end].reshape(TILE_ROWS, -1, 1, block.shape[1]).transpose(1, 2, 0, 3)
        with suppress_overflow_warnings():
            tile_products = (tiles @ operands)[..., 0].transpose(1, 2, 0)
            output[:, :end].reshape(tile_products.shape)[...] = tile_products
            output[:, end:] = (block[end:] @ operands)[..., 0]

    pool, core_count = _get_thread_pool(os.getpid())
    thread_count = min(core_count, 1 + matrix.nbytes // THREAD_BYTES)
    block_count = thread_count * (1 + matrix.nbytes // (thread_count * MAX_BLOCK_BYTES))
    # An odd distance between a tile's rows keeps them from competing for the same cache sets.
    block_rows = TILE_ROWS * (-(-len(matrix) // (block_count * TILE_ROWS)) | 1)
    _run_blocks(multiply_block, deque(split_range(len(matrix), block_rows)), pool, thread_count)
    return list(products)


@cache
def _get_thread_pool(process_id: int) -> tuple[ThreadPoolExecutor, int]:
    """Return a pool and the core count. A forked process has no threads, so it gets its own."""
    return ThreadPoolExecutor(core_count := count_usable_cores(MAX_THREADS)), core_count


def _run_blocks(
    function: Callable[[slice], None],
    blocks: deque[slice],
    pool: ThreadPoolExecutor,
    thread_count: int,
) -> None:
    """The caller takes blocks too, so it never waits for a pool that other queries occupy."""

    def drain_blocks() -> None:
        while True:
            try:
                block = blocks.popleft()
            except IndexError:
                return
            function(block)

    futures = []
    with contextlib.suppress(RuntimeError):  # pools reject work once the main thread has ended
        for _ in range(thread_count - 1):
            futures.append(pool.submit(drain_blocks))
    drain_blocks()
    for future in futures:
        if not future.cancel():
            future.result()
