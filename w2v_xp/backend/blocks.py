"""Row-wise work in blocks that fit a CPU's cache and run in parallel.

The blocks do not depend on the thread count, so neither does the result.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context

import numpy as np

from w2v_xp.backend import CPU, Array, find_device

BLOCK_ELEMENTS = 2**17  # in smaller blocks, GIL contention dominates

_active_pool: ContextVar["WorkerPool | None"] = ContextVar("w2v_xp_pool", default=None)


class WorkerPool(ThreadPoolExecutor):
    """A pool of `count` threads that work in addition to the calling thread."""

    def __init__(self, count: int) -> None:
        super().__init__(max(1, count), "w2v_xp")
        self.count = count

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Let `map_parallel` use this pool inside a `with` block."""
        token = _active_pool.set(self)
        try:
            yield
        finally:
            _active_pool.reset(token)


class SingleThreadedBlas:
    """A context manager that limits BLAS to one thread per call. Threads may enter it together.

    On small matrix products BLAS's own threads cost more than they save, and they compete with a
    `WorkerPool`. The limit is process-wide, so the last thread to exit restores the old one.
    """

    def __init__(self) -> None:
        self._lock, self._user_count, self._limits = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        from threadpoolctl import threadpool_limits

        with self._lock:
            if not self._user_count:
                self._limits.enter_context(threadpool_limits(1, "blas"))
            self._user_count += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._user_count -= 1
            if not self._user_count:
                self._limits.close()


single_threaded_blas = SingleThreadedBlas()


def split_evenly(length: int, max_size: int) -> list[slice]:
    """The fewest slices of near-equal size, at most `max_size`, that cover `range(length)`."""
    count = -(-length // max_size)
    return [slice(i * length // count, (i + 1) * length // count) for i in range(count)]


def split_rows(row_count: int, row_size: int) -> list[slice]:
    """Slices of rows, each with one row or at most BLOCK_ELEMENTS elements."""
    return split_evenly(row_count, max(1, BLOCK_ELEMENTS // max(1, row_size)))


def map_parallel[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Apply `work` to each item, on the active `WorkerPool` if there is one. Keeps the order."""
    if (pool := _active_pool.get()) is None or not pool.count or len(items) < 2:
        return [work(item) for item in items]
    queue, results = iter(list(enumerate(items))), {}

    def drain_queue() -> None:
        _active_pool.set(None)  # a nested call must not wait for the busy threads
        for i, item in queue:
            results[i] = work(item)

    # A copy of the context propagates NumPy's error settings.
    others = [
        pool.submit(copy_context().run, drain_queue) for _ in range(min(pool.count, len(items) - 1))
    ]
    try:
        copy_context().run(drain_queue)
    finally:
        started = [other for other in others if not other.cancel()]
        wait(started)
    for other in started:
        other.result()
    return [results[i] for i in range(len(items))]


def apply_in_blocks(function: Callable[..., Array], *arrays: Array, row_size: int) -> Array:
    """`function(*arrays)`, for a function that treats rows independently.

    `row_size` estimates the work per row, in elements. Only the CPU uses blocks.
    """
    rows = arrays[0].shape[0]
    if find_device(*arrays) != CPU or len(blocks := split_rows(rows, row_size)) < 2:
        return function(*arrays)
    sample = function(*(array[:1] for array in arrays))
    result = np.empty((rows, *sample.shape[1:]), sample.dtype)

    def fill_block(block: slice) -> None:
        result[block] = function(*(array[block] for array in arrays))

    map_parallel(fill_block, blocks)
    return result
