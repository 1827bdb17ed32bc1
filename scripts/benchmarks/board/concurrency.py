"""Simulates many threads or ranks on a machine with few cores.

Threads that share two cores mostly run one after another, which hides what concurrency does.
Here they run round-robin, so each one's copy of the hot rows is as stale as on a dedicated core.
"""

import dataclasses
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from w2v_xp import Corpus
from w2v_xp.corpus.ids import BREAK
from w2v_xp.kernels.cpu.backend import CpuBackend
from w2v_xp.kernels.shared.layout import KernelArgs

type AllReduce = Callable[[np.ndarray], np.ndarray]


class RoundRobinBackend(CpuBackend):
    """A thread merges and trains for one period; then all the others do, before its next merge."""

    def run_chunks(self, job: KernelArgs) -> None:
        chunk_count, threads = len(job.losses), range(self.thread_count)
        for index, first in enumerate(range(0, chunk_count, self.merge_period)):
            partial_job = job._replace(losses=job.losses[: first + self.merge_period])
            self.run_worker(
                index % self.thread_count, partial_job, np.array([first]), merge_period=2**62
            )
        if self.concurrent_task:  # it sees none of this segment's updates to the hot rows
            self.concurrent_task()
        for thread in threads:
            self.run_worker(thread, job, np.array([chunk_count]), merge_period=2**62)


def get_shard(corpus: Corpus, rank: int, ranks: int) -> Corpus:
    """Return the sentences that one rank would read."""
    ends = np.append(0, np.flatnonzero(corpus.ids == BREAK) + 1)
    edges = ends[np.searchsorted(ends, np.arange(ranks + 1) * len(corpus.ids) // ranks)]
    ids = corpus.ids[edges[rank] : edges[rank + 1]]
    occurrences = np.bincount(ids[ids != BREAK], minlength=len(corpus.vocabulary))
    return dataclasses.replace(corpus, ids=ids, occurrences=occurrences)


def run_on_ranks[T](ranks: int, program: Callable[[int, AllReduce], T]) -> T:
    """Run `program(rank, allreduce_sum)` on a thread per rank. Returns rank 0's result."""
    operands: list[np.ndarray] = [np.zeros(0)] * ranks
    totals = [np.zeros(0)]
    barrier = threading.Barrier(ranks, lambda: totals.__setitem__(0, sum(operands)))

    def run_rank(rank: int) -> T:
        def allreduce_sum(array: np.ndarray) -> np.ndarray:
            operands[rank] = array
            barrier.wait()
            return totals[0].copy()

        try:
            return program(rank, allreduce_sum)
        except Exception:
            barrier.abort()
            raise

    with ThreadPoolExecutor(ranks) as pool:
        first, *_ = pool.map(run_rank, range(ranks))
    return first
