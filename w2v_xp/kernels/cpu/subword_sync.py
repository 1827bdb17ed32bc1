"""`kernels.subword_sync.sync_subwords` on CPU threads."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor

import numpy as np

from w2v_xp.kernels.cpu.compiler import get_kernel, report_compilation
from w2v_xp.kernels.shared.layout import SubwordWeights, Variant
from w2v_xp.kernels.subword_sync import flatten_weights

BATCHES_PER_THREAD = 6  # enough that the threads finish at about the same time


class CpuSync:
    """A `SyncFunction` that divides words among threads, which share rows without locks."""

    def __init__(self, size: int, pool: Executor, thread_count: int) -> None:
        self.kernel = get_kernel("sync_words", Variant.for_row_size(size))
        self.pool, self.thread_count = pool, thread_count

    def __call__(self, subwords: SubwordWeights, words: np.ndarray) -> None:
        flat, step = flatten_weights(subwords), self.thread_count
        futures = [
            self.pool.submit(self.kernel, flat, words[i::step].copy()) for i in range(1, step)
        ]
        with report_compilation():
            self.kernel(flat, words[::step].copy())
        for future in futures:
            future.result()

    def create_task(
        self, subwords: SubwordWeights, find_words: Callable[[], np.ndarray]
    ) -> Callable[[], None]:
        """Return a `CpuBackend.concurrent_task` that syncs the result of `find_words`."""

        def iterate_batches() -> Iterator[tuple[SubwordWeights, np.ndarray]]:
            flat = flatten_weights(subwords)
            for words in np.array_split(find_words(), BATCHES_PER_THREAD * self.thread_count):
                yield flat, words

        batches, lock = iterate_batches(), threading.Lock()

        def take_batch() -> tuple[SubwordWeights, np.ndarray] | None:
            with lock:
                return next(batches, None)

        def sync_batches() -> None:
            while batch := take_batch():
                self.kernel(*batch)

        return sync_batches
