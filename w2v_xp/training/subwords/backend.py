"""Adds subwords to any backend, which continues to train only word vectors.

As in fastText, a word with k n-grams is the mean of k + 1 rows, and each of them receives the
word's whole update. But fastText visits those rows for every pair of words. Here each word visits
them once per corpus segment: it propagates its accumulated update, and its vector is recomputed.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from w2v_xp.backend import CPU, Array, find_device, to_cpu
from w2v_xp.backend.array_ops import allocate_padded, put_rows, take_rows
from w2v_xp.config import Options
from w2v_xp.corpus.corpus import Corpus
from w2v_xp.kernels.backend import Epoch, TrainingBackend
from w2v_xp.kernels.cpu import is_jit_enabled
from w2v_xp.kernels.gpu.subword_sync import make_gpu_sync
from w2v_xp.kernels.shared.layout import SubwordWeights
from w2v_xp.kernels.subword_sync import SyncFunction, sync_subwords
from w2v_xp.nn.base import WindowModel
from w2v_xp.vocabulary.keys import Key
from w2v_xp.vocabulary.sampling import compute_keep_probabilities

if TYPE_CHECKING:
    from w2v_xp.kernels.cpu.backend import CpuBackend
    from w2v_xp.kernels.cpu.subword_sync import CpuSync

SEGMENTS_PER_RUN = 1024  # with fewer, n-grams take too few steps, and analogy scores fall
MAX_SEGMENT_SIZE = 2**16  # unless the workers need more to stay busy
GPU_SEGMENTS_PER_RUN = 512  # a GPU needs long segments to be fully occupied
CONVERGENCE_SPEED = 4.0  # a word converges in 1 / (this * learning rate) windows
MAX_NGRAM_LOAD = 0.8  # converged words per segment whose updates an n-gram sums, by coefficient
FULL_UPDATE_WINDOWS = 1200  # windows in a run, beyond which skip-gram scales down a word's updates
MIN_UPDATE_SCALE = 0.5
SHORT_RUN_EPOCHS = 2  # up to this, a rare word may not recur, so it also syncs after a segment
BLOCK_ROWS = 2**15  # copied at a time


class SharedRows(Protocol):
    """Rows that several words add to their own: n-grams, or item features."""

    @property
    def vectors(self) -> Array: ...

    def find_rows(self, words: list[Key]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each word's offset, all words' rows, and each word's number of terms."""


class SubwordProgress(NamedTuple):
    """The `SubwordWeights` that an unfinished run needs, besides the vectors and the table."""

    word_rows: Array
    synced_vectors: Array


def _split_into_blocks(length: int) -> Iterator[slice]:
    return (slice(i, min(length, i + BLOCK_ROWS)) for i in range(0, length, BLOCK_ROWS))


def _hash_rows(matrix: Array, rows: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each of the `rows` of `matrix`."""
    factors = np.random.default_rng(0).integers(2**64, size=matrix.shape[1], dtype=np.uint64)
    hashes, put = np.zeros(len(rows), np.uint64), find_device(matrix).put
    for block in _split_into_blocks(len(rows)):
        if (values := to_cpu(take_rows(matrix, put(rows[block])))).any():
            hashes[block] = values.view(np.uint32) @ factors
    return hashes


def _group_equal_rows(
    hashes: np.ndarray, rows: np.ndarray, word_ids: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Group rows that have equal `hashes` and belong to the same words, such as `happ` and `happi`.

    They stay equal, so one row can represent each group, which halves the number of rows. Returns
    each row's group, and one row of each group. The groups of frequent words come first.
    """
    words = word_ids.max(initial=0) + 1
    word_hashes = np.random.default_rng(1).integers(2**64, size=words, dtype=np.uint64)
    np.add.at(hashes, rows, word_hashes[word_ids])
    _, representatives, groups = np.unique(hashes, return_index=True, return_inverse=True)
    first_use = np.full(len(representatives), len(rows))
    np.minimum.at(first_use, groups[rows], np.arange(len(rows)))
    order = np.argsort(first_use)
    return np.argsort(order)[groups], representatives[order]


class SubwordBackend(TrainingBackend):
    """Trains `table` together with the word vectors of `network`, which `local` trains.

    `progress` is from the run that this one resumes. Within an epoch, a word's vector is recomputed
    only for segments that contain the word, and `table` is written only by `write_table`.
    """

    def __init__(
        self,
        local: TrainingBackend,
        network: WindowModel,
        table: SharedRows,
        corpus: Corpus,
        options: Options,
        progress: SubwordProgress | None = None,
    ) -> None:
        self.local, self.table, self.ids = local, table, corpus.ids
        self.device, vectors = find_device(network.word_vecs), network.word_vecs
        self.put = self.device.put
        run_length = local.length * options.epochs
        requested_size = (
            run_length // GPU_SEGMENTS_PER_RUN
            if local.is_gpu
            else min(MAX_SEGMENT_SIZE, run_length // SEGMENTS_PER_RUN)
        )
        self.granularity = self.min_segment_size = local.fit_segment_size(requested_size)
        self.is_brief = options.sg and options.epochs <= SHORT_RUN_EPOCHS  # CBOW gains nothing
        self.length, self.thread_count = local.length, local.thread_count
        self.description = f"{local.description}, and subwords"
        keep_probabilities = compute_keep_probabilities(corpus.vocabulary.counts, options.sample)
        self.counts_per_segment = (
            corpus.occurrences * keep_probabilities * min(1, self.granularity / max(1, self.length))
        )
        multipliers = network.in_layer.learning_rate_multipliers
        self.is_trainable = (
            np.ones(len(keep_probabilities), bool)
            if multipliers is None
            else to_cpu(multipliers) > 0
        )
        self.pool = ThreadPoolExecutor(self.thread_count, "w2v_xp")
        self.sync: SyncFunction = sync_subwords
        self.pipeline: tuple[CpuBackend, CpuSync] | None = None
        if self.device == CPU and is_jit_enabled():  # Numba is slow to load
            from w2v_xp.kernels.cpu import backend, subword_sync

            self.sync = subword_sync.CpuSync(vectors.shape[1], self.pool, self.thread_count)
            should_overlap = self.thread_count > 1 and not self.is_brief
            if should_overlap and isinstance(local, backend.CpuBackend):
                self.pipeline = local, self.sync
        elif self.device.is_gpu:
            self.sync = make_gpu_sync(vectors.shape[1])
        windows = np.maximum(1, corpus.vocabulary.counts * keep_probabilities * options.epochs)
        update_scales = np.clip(
            FULL_UPDATE_WINDOWS / windows, MIN_UPDATE_SCALE if options.sg else 1, 1
        ).astype(np.float32)
        self.subword_weights = weights = self._build_weights(
            vectors, corpus.vocabulary.keys, update_scales
        )
        if progress is None:  # with word rows of zeros, this sums only the n-grams
            self.sync(
                weights._replace(vectors=weights.synced_vectors), np.arange(len(keep_probabilities))
            )
            progress = SubwordProgress(vectors - weights.synced_vectors, vectors)
        weights.word_rows[...], weights.synced_vectors[...] = progress
        self._damping_learning_rate: float | None = None

    @property
    def baseline_loss(self) -> float:  # type: ignore[override]
        return self.local.baseline_loss

    def __exit__(self, *exception: object) -> None:
        self.pool.shutdown()

    def _build_weights(
        self, vectors: Array, keys: list[Key], update_scales: np.ndarray
    ) -> SubwordWeights:
        starts, rows, sizes = self.table.find_rows(keys)
        word_ids = np.repeat(np.arange(len(keys)), np.diff(starts))
        is_used = np.bincount(rows) > 0
        self.used_rows, rows = np.flatnonzero(is_used), (is_used.cumsum() - 1)[rows]
        self.groups, representatives = _group_equal_rows(
            _hash_rows(self.table.vectors, self.used_rows), rows, word_ids
        )
        pairs, multiplicities = np.unique(word_ids << 32 | self.groups[rows], return_counts=True)
        self.word_ids, (words, size) = pairs >> 32, vectors.shape
        self.group_sizes = np.bincount(self.groups, minlength=len(representatives))
        ngram_rows = allocate_padded(max(1, len(representatives)), size, self.device)
        for block in _split_into_blocks(len(representatives)):
            ngram_rows[block, :] = take_rows(
                self.table.vectors, self.put(self.used_rows[representatives[block]])
            )
        self.ngram_ids = pairs & 2**32 - 1
        self.coefficients = (multiplicities / (sizes[self.word_ids] + 1)).astype(np.float32)
        return SubwordWeights(
            starts=self.put(self.word_ids.searchsorted(np.arange(words + 1))),
            ngram_ids=self.put(self.ngram_ids.astype(np.int32)),
            coefficients=self.put(self.coefficients),
            damping=self.put(np.ones(len(representatives), np.float32)),
            update_scales=self.put(update_scales),
            word_rows=allocate_padded(words, size, self.device),
            ngram_rows=ngram_rows,
            vectors=vectors,
            synced_vectors=allocate_padded(words, size, self.device),
        )

    def _update_damping(self, learning_rate: float) -> None:
        """Damp the n-grams that many frequent words share, since all of them correct one error."""
        converged = np.minimum(1, CONVERGENCE_SPEED * learning_rate * self.counts_per_segment)
        load = np.bincount(
            self.ngram_ids, converged[self.word_ids] * self.coefficients, len(self.group_sizes)
        )
        damping = np.minimum(1, MAX_NGRAM_LOAD * self.group_sizes / np.maximum(load, 1e-9))
        self.subword_weights.damping[...] = self.put(damping.astype(np.float32))
        self._damping_learning_rate = learning_rate

    def _find_trainable_words(self, start: int, stop: int) -> np.ndarray:
        is_present = np.zeros(len(self.is_trainable) + 1, bool)  # the last element is for BREAK
        is_present[self.ids[start:stop]] = True
        return np.flatnonzero(is_present[:-1] & self.is_trainable)

    def _schedule_sync(self, start: int, stop: int) -> None:
        """On several CPU threads, sync this segment's words while the previous one trains.

        Syncing waits for memory and training for arithmetic, so they are faster concurrently.
        """
        if self.pipeline:
            local, sync = self.pipeline
            find_words = partial(self._find_trainable_words, start, stop)
            local.concurrent_task = sync.create_task(self.subword_weights, find_words)

    def train(self, epoch: Epoch, start: int, stop: int) -> tuple[float, int]:
        if self._damping_learning_rate != epoch.initial_learning_rate:
            self._update_damping(epoch.initial_learning_rate)
        weights, loss, windows = self.subword_weights, 0.0, 0
        if not start:  # changes since the last epoch are a callback's, and are not propagated
            weights.word_rows[...] += weights.vectors - weights.synced_vectors
            weights.synced_vectors[...] = weights.vectors
        for first in range(start, stop, self.granularity):
            last = min(stop, first + self.granularity)
            if first == start or not self.pipeline:
                self.sync(weights, words := self._find_trainable_words(first, last))
            self._schedule_sync(last, min(stop, last + self.granularity))
            segment_loss, segment_windows = self.local.train(epoch, first, last)
            if self.is_brief:
                self.sync(weights, words)
            loss, windows = loss + segment_loss, windows + segment_windows
        if stop == self.length:
            self.flush_weights()
        return loss, windows

    def flush_weights(self) -> None:
        for _ in range(2):  # in the second pass, each word sees the updates of all the others
            self.sync(self.subword_weights, np.flatnonzero(self.is_trainable))
        self.write_table()

    def write_table(self) -> None:
        for block in _split_into_blocks(len(self.used_rows)):
            values = take_rows(self.subword_weights.ngram_rows, self.put(self.groups[block]))
            put_rows(self.table.vectors, self.put(self.used_rows[block]), values)
