"""Merging the updates of ranks that each train on one shard of the corpus."""

import math
from collections.abc import Callable

import numpy as np

from w2v_xp.backend import Array, find_device, to_cpu
from w2v_xp.backend.array_ops import suppress_overflow_warnings
from w2v_xp.kernels.backend import Epoch, TrainingBackend
from w2v_xp.training.schedule import derive_key

IDS_PER_WORD = 200  # per thread and cycle; merging then takes under a tenth of the time
MAX_GAIN = 1.5  # the multiple of their mean that parallel updates get; 2 would oscillate
MIN_CLIPPED_NORM = 1.0  # a row's summed update is never scaled below this norm
BLOCK_FLOATS = 2**16  # merged at a time, so that the temporaries stay in cache


def compute_rounds_per_cycle(rank_count: int) -> int:
    """Return the rounds between two merges of all rows. Fewer ranks need fewer rounds."""
    return min(128, 16 << (rank_count - 1).bit_length())


def compute_cycles_per_epoch(max_shard_length: int, vocab_size: int, threads: float) -> int:
    """Return 1, or for long shards as many cycles as keep the cost of merging small."""
    return max(1, int(max_shard_length / (threads * max(2**22, IDS_PER_WORD * vocab_size))))


def count_rows_to_merge(round_number: int, rounds_per_cycle: int, vocab_size: int) -> int:
    """Frequent words change fastest and have the first rows. So every round merges the first
    1/`rounds_per_cycle` of the rows, every second round twice as many, and so on up to all.
    """
    multiple = math.gcd(round_number, rounds_per_cycle)
    return min(vocab_size, multiple * max(256, math.ceil(vocab_size / rounds_per_cycle)))


def combine_updates(total: Array, squared_norms: Array) -> Array:
    """Return each row's update, given the sum of the ranks' updates and of their squared norms.

    Orthogonal updates are added. Parallel updates give `MAX_GAIN` times their mean, since their
    sum would correct the same error once per rank. Small updates are parallel too while a row is
    still growing, and are added up to `MIN_CLIPPED_NORM`.
    """
    xp = find_device(total).xp
    squared = xp.vecdot(total, total)
    limit = xp.maximum(MAX_GAIN * squared_norms, MIN_CLIPPED_NORM * xp.sqrt(squared))
    return total * (limit / xp.maximum(squared, limit))[:, None]


class MergingBackend(TrainingBackend):
    """Runs this rank's backend in rounds, and merges after each. Positions count rounds.

    After `train` returns, all ranks have the same weights, so any one can save the model.
    """

    def __init__(
        self,
        local: TrainingBackend,
        params: list[Array],
        allreduce_sum: Callable[[np.ndarray], np.ndarray],
        rank: int,
        shard_lengths: list[int],
    ) -> None:
        self.local, self.params, self.allreduce_sum, self.rank = local, params, allreduce_sum, rank
        self.device, self.rank_count = find_device(*params), len(shard_lengths)
        self.synced_params = [self.device.xp.asarray(param, copy=True) for param in params]
        threads = allreduce_sum(np.array([local.thread_count]))[0] / self.rank_count
        self.rounds_per_cycle = compute_rounds_per_cycle(self.rank_count)
        cycles = compute_cycles_per_epoch(max(shard_lengths), params[0].shape[0], threads)
        self.length = self.rounds_per_cycle * cycles
        self.granularity = self.min_segment_size = self.max_segment_size = self.rounds_per_cycle
        self.description = f"{self.rank_count} ranks, each with {local.description}"
        self.bytes_merged = 0

    def allreduce_any(self, flag: bool) -> bool:
        return bool(self.allreduce_sum(np.array([flag], np.int64))[0])

    def train(self, epoch: Epoch, start: int, stop: int) -> tuple[float, int]:
        local_epoch = epoch._replace(key=derive_key(epoch.key, self.rank))
        totals = np.zeros(3)  # loss, windows, baseline loss
        for number in range(start + 1, stop + 1):
            first, last = (self.local.length * edge // self.length for edge in (number - 1, number))
            if first < last:
                totals[:2] += self.local.train(local_epoch, first, last)
            if number == stop:
                self.local.flush_weights()
            for param, synced in zip(self.params, self.synced_params, strict=True):
                self._merge_rows(param, synced, number if number < stop else 0)
        self.local.flush_weights()
        totals[2] = self.local.baseline_loss / self.rank_count
        loss, windows, self.baseline_loss = self.allreduce_sum(totals).tolist()
        return loss, int(windows)

    def _merge_rows(self, param: Array, synced: Array, round_number: int) -> None:
        row_count = count_rows_to_merge(round_number, self.rounds_per_cycle, synced.shape[0])
        step = max(1, BLOCK_FLOATS * (64 if self.device.is_gpu else 1) // param.shape[1])
        with suppress_overflow_warnings():
            for start in range(0, row_count, step):
                rows = slice(start, min(row_count, start + step))
                self._merge_block(param[rows], synced[rows])

    def _merge_block(self, param: Array, synced: Array) -> None:
        put, update = self.device.put, param - synced
        squared = self.allreduce_sum(to_cpu(self.device.xp.vecdot(update, update)))
        changed = np.flatnonzero(squared)  # on any rank: only these rows are sent
        ids = slice(None) if len(changed) == len(squared) else put(changed)
        total = self.allreduce_sum(to_cpu(update[ids]))
        synced[ids] += combine_updates(put(total), put(squared[changed]))
        param[...] = synced
        self.bytes_merged += squared.nbytes + total.nbytes
