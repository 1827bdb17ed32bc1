"""Corpora that are computed instead of stored, such as random walks.

Each sentence has a fixed number of positions, padded with BREAK. A position thus identifies its
sentence, so any segment of the ids can be generated without those before it.
"""

import functools
import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from w2v_xp.backend import Array, Device, to_cpu
from w2v_xp.backend.array_ops import take_rows
from w2v_xp.corpus.ids import BREAK, DROPPED
from w2v_xp.system.threads import count_usable_cores, map_in_threads
from w2v_xp.vocabulary.keys import Key

CPU_BLOCK_IDS, GPU_BLOCK_IDS = 2**21, 2**25  # the most that one call generates
MIN_BLOCK_IDS = 2**18  # a smaller block does not repay a thread
LOG_INTERVAL_SECONDS = 10

logger = logging.getLogger("w2v_xp")


@dataclass(frozen=True, eq=False)
class SentenceGenerator:
    """Sentences as the rows of a matrix that is never stored."""

    keys: list[Key]
    rows: range  # the sentence numbers of this shard
    width: int  # including at least one BREAK
    checksum: int  # identifies the sentences
    device: Device
    generate_rows: Callable[[range], Array]  # int32 indices into `keys`, then BREAKs


@runtime_checkable
class GeneratedSource(Protocol):
    """A corpus that can compute any of its sentences, so that training need not store them."""

    def create_generator(self, device: Device, shard: tuple[int, int]) -> SentenceGenerator:
        """Return the generator of shard `shard[0]` of `shard[1]`, which runs on `device`."""


class PageCache:
    """Generates rows one page at a time, a block on each thread, and caches the last two pages."""

    def __init__(self, generator: SentenceGenerator, workers: int | None) -> None:
        self.generator, is_gpu = generator, generator.device.is_gpu
        thread_count = 1 if is_gpu else count_usable_cores(workers)
        block_ids = max(MIN_BLOCK_IDS, (len(generator.rows) // thread_count + 1) * generator.width)
        block_ids = min(block_ids, GPU_BLOCK_IDS if is_gpu else CPU_BLOCK_IDS)
        block_rows = max(1, block_ids // generator.width)
        self.page_rows = block_rows * thread_count
        # The function does not refer to `self`: a reference cycle would delay freeing the pages.
        generate_page = functools.partial(_generate_page, generator, block_rows, thread_count)
        self._get_page = functools.lru_cache(2)(generate_page)
        self._lock = threading.Lock()

    def iterate_rows(self, start: int, stop: int) -> Iterator[Array]:
        """Yield the rows from `start` to `stop`, as one matrix for each page."""
        for first in range(start - start % self.page_rows, stop, self.page_rows):
            with self._lock:
                page = self._get_page(self.generator.rows[first : first + self.page_rows])
            yield page[max(0, start - first) : min(page.shape[0], stop - first), :]

    def count_tokens(self) -> tuple[np.ndarray, int]:
        """Return each key's count and the length of the longest sentence, in one pass."""
        generator, xp, logged_at = self.generator, self.generator.device.xp, time.monotonic()
        counts, longest, row_count = np.zeros(len(generator.keys) + 1, np.int64), 0, 0
        with generator.device.activate():
            for rows in self.iterate_rows(0, len(generator.rows)):
                counts += _count_values(rows - BREAK, len(counts), generator.device)
                longest = max(longest, int(xp.count_nonzero(xp.max(rows, axis=0) != BREAK)))
                row_count += rows.shape[0]
                if time.monotonic() - logged_at >= LOG_INTERVAL_SECONDS:
                    logger.info(f"counted {row_count:,} of {len(generator.rows):,} sequences")
                    logged_at = time.monotonic()
        return counts[1:], longest


def _count_values(values: Array, limit: int, device: Device) -> np.ndarray:
    if not device.is_gpu:
        return np.bincount(to_cpu(values).ravel(), minlength=limit)
    counts = device.xp.zeros(limit, dtype=np.int32)
    device.xp.add.at(counts, values.ravel(), 1)
    return to_cpu(counts)


def _generate_page(
    generator: SentenceGenerator, block_rows: int, thread_count: int, rows: range
) -> Array:
    ranges = (rows[start : start + block_rows] for start in range(0, len(rows), block_rows))
    blocks = list(map_in_threads(generator.generate_rows, ranges, thread_count))
    return blocks[0] if len(blocks) == 1 else generator.device.xp.concat(blocks)


class GeneratedIds:
    """The ids of a generated corpus. It has a length and slices, as an array of ids does.

    Key `i` has the id `new_ids[i]`, which may be DROPPED.
    """

    def __init__(self, pages: PageCache, new_ids: np.ndarray) -> None:
        self.pages, self.device, self.width = pages, pages.generator.device, pages.generator.width
        self._has_dropped_keys = bool((new_ids == DROPPED).any())
        self._table = self.device.put(np.append(BREAK, new_ids.clip(BREAK)).astype(np.int32))

    def __len__(self) -> int:
        return len(self.pages.generator.rows) * self.width

    def __getitem__(self, positions: slice) -> np.ndarray:
        """Return a read-only array on the host."""
        start, stop, _ = positions.indices(len(self))
        ids = to_cpu(self.generate(start, stop)) if start < stop else np.zeros(0, np.int32)
        ids.flags.writeable = False  # as stored ids are, so that both use one compiled kernel
        return ids

    def generate(self, start: int, stop: int) -> Array:
        """Return the ids from `start` to `stop` on `device`."""
        xp, (first_row, offset) = self.device.xp, divmod(start, self.width)
        with self.device.activate():
            pages = self.pages.iterate_rows(first_row, -(-stop // self.width))
            ids = take_rows(self._table, xp.concat(list(pages)) - BREAK)
            if self._has_dropped_keys:  # they became BREAKs, which belong at the end of the row
                order = xp.argsort(xp.astype(ids == BREAK, xp.int8), axis=1, stable=True)
                ids = xp.take_along_axis(ids, order, axis=1)
            return xp.reshape(ids, (-1,))[offset : offset + stop - start]
