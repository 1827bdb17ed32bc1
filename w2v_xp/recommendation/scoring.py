"""The score of each item for a history, and the best items by that score.

    score = vectors * (history's inputs . item's output + history's outputs . item's input) / 2
          + popularity * log(item's count)
          + cooccurrence * (history's co-occurrence with the item, relative to the highest one)
          + repeats * log(1 + item's count in the history)

The first two terms are one matrix product on the model's device. The others are sparse, and are
computed on the host.
"""

import math
import re
from collections.abc import Iterable
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from w2v_xp.backend import CPU, Array, to_cpu, wrap_memory_errors
from w2v_xp.backend.array_ops import (
    multiply_transposed,
    put_rows,
    sum_weighted_rows,
    take_masked_rows,
    take_rows,
)
from w2v_xp.backend.blocks import single_threaded_blas
from w2v_xp.config import check_positive_int
from w2v_xp.errors import StateError
from w2v_xp.system.threads import map_in_threads
from w2v_xp.training.cooccurrence import compute_count_scales
from w2v_xp.training.state import ModelState
from w2v_xp.vectors.candidates import RESULT_VALUES, Candidates, Ranking, list_allowed_keys
from w2v_xp.vectors.cosines import normalize_rows, split_range
from w2v_xp.vectors.keyed_vectors import KeyedVectors
from w2v_xp.vectors.top_k import merge_top_k, select_top_k
from w2v_xp.vocabulary.keys import Key

if TYPE_CHECKING:
    from scipy.sparse import csr_array

RECENCY_DECAY = 0.65  # an event's weight, relative to the next one's
RECENT_EVENTS = 16  # earlier ones would have less than a thousandth of the weight
HISTORY_COUNT_EXPONENT = -0.5  # a popular item says less about a user
COSINE_WEIGHT = 4.0  # without output vectors, cosines take the place of the products
CPU_BLOCK_USERS, GPU_BLOCK_USERS = 256, 2048
MAX_DIRECT_USERS = 16
BLOCK_ITEMS = 2**15
INTEGER_ITEM = re.compile(r"(0|-?[1-9][0-9]{0,99})(\.0+)?")


class ScoreWeights(NamedTuple):
    """The coefficients of the terms. The defaults were chosen on validation items."""

    vectors: float = 1.0
    popularity: float = 0.3
    cooccurrence: float = 4.5
    repeats: float = 4.0


class Histories(NamedTuple):
    """User `i` has the items in `rows[starts[i] : starts[i + 1]]` of the model, oldest first."""

    starts: np.ndarray
    rows: np.ndarray

    @property
    def user_count(self) -> int:
        return len(self.starts) - 1

    def select_events(self, mask: np.ndarray) -> "Histories":
        return Histories(np.append(0, mask.cumsum())[self.starts], self.rows[mask])

    def select_users(self, users: slice) -> "Histories":
        starts = self.starts[users.start : users.stop + 1]
        return Histories(starts - starts[0], self.rows[starts[0] : starts[-1]])

    def count_items(self, item_count: int) -> "csr_array":
        """Return how often each user has each item."""
        from scipy.sparse import csr_array  # slow to import

        arrays = np.ones(len(self.rows), np.float32), self.rows, self.starts
        counts = csr_array(arrays, (self.user_count, item_count), copy=True)
        counts.sum_duplicates()
        return counts

    def weight_recent_events(self) -> tuple[np.ndarray, np.ndarray]:
        """Return matrices of each user's latest rows, and of their weights, which sum to 1 or 0."""
        ages = np.arange(RECENT_EVENTS)
        indices = self.starts[1:, None] - 1 - ages
        is_event = indices >= self.starts[:-1, None]
        weights = (is_event * RECENCY_DECAY**ages).astype(np.float32)
        weights /= np.maximum(1, weights.sum(axis=1, keepdims=True))
        return np.append(self.rows, 0)[np.where(is_event, indices, -1)], weights


def resolve_items(wv: KeyedVectors, items: Iterable[Key]) -> list[Key]:
    """Convert 42, "42", 42.0, "42.0" and "42.00" to whichever of them `wv` has."""

    def resolve_item(item: Key) -> Key:
        item = int(item) if isinstance(item, float) and item.is_integer() else item
        if item in wv.key_to_index or not (match := INTEGER_ITEM.fullmatch(str(item))):
            return item
        aliases = int(match[1]), match[1], f"{match[1]}.0", f"{match[1]}.00"
        return next((alias for alias in aliases if alias in wv.key_to_index), item)

    return [*map(resolve_item, items)]


class Recommender:
    """Ranks the items of a model, which must not change while this is in use."""

    def __init__(
        self,
        state: ModelState,
        topn: int,
        exclude_seen: bool = True,
        among: Iterable[Key] | None = None,
        weights: ScoreWeights = ScoreWeights(),  # noqa: B008 (it is immutable)
    ) -> None:
        if not len(wv := state.wv):
            raise StateError("the model has no items to recommend: train it first")
        self.state, self.device, self.weights = state, wv.device, weights
        self.topn, self.exclude_seen = check_positive_int("topn", topn), exclude_seen
        self.counts = np.ones(len(wv), np.int64) if wv.counts is None else wv.counts
        if among is not None:
            among = resolve_items(wv, list_allowed_keys(among))
        self.candidates, self.is_restricted = Candidates(wv, among), among is not None
        self.candidate_rows = self.candidates.to_rows(np.arange(len(self.candidates)))
        self.count_scales = compute_count_scales(self.counts)
        self._only_block: Array | None = None  # if the candidates fit one block

    @property
    def batch_size(self) -> int:
        """The most users for one call of `rank_items`, to bound the size of its result."""
        return max(1, RESULT_VALUES // max(64, min(self.topn, len(self.candidates))))

    def rank_items(self, histories: Histories) -> Ranking:
        """Return each user's best items. Negative rows in `histories` are skipped."""
        known = histories.select_events(histories.rows >= 0)
        block_size = GPU_BLOCK_USERS if self.device.is_gpu else CPU_BLOCK_USERS
        blocks = [*map(known.select_users, split_range(known.user_count, block_size))]
        is_cpu_batch = self.device == CPU and len(blocks) > 1
        workers = self.state.options.workers if is_cpu_batch else 1
        with single_threaded_blas if is_cpu_batch else nullcontext():
            results = [*map_in_threads(self._rank_block, blocks, workers)]
        scores, columns = map(np.concatenate, zip(*results, strict=True))
        ranks = np.arange(1, scores.shape[1] + 1) * (scores > -math.inf)
        return Ranking(scores, self.candidate_rows[columns], ranks)

    def _rank_block(self, histories: Histories) -> tuple[np.ndarray, np.ndarray]:
        recent_rows, recency = histories.weight_recent_events()
        sparse_scores = self._compute_sparse_scores(histories, recent_rows, recency)
        best: list[tuple[Array, Array]] = []
        with self.device.activate(), wrap_memory_errors(self.device):
            queries = self._build_queries(recent_rows, recency)
            for block in split_range(len(self.candidates), BLOCK_ITEMS):
                scores = self._compute_dense_scores(queries, block)
                is_only_block = len(self.candidates) <= BLOCK_ITEMS
                self._add_sparse(
                    scores, sparse_scores if is_only_block else sparse_scores[:, block]
                )
                top_scores, columns = select_top_k(scores, self.topn)
                best.append((top_scores, columns + block.start))
                best = [merge_top_k(best, self.topn)] if len(best) > 1 else best
            return to_cpu(best[0][0]), to_cpu(best[0][1])

    def _take_vectors(self, rows: np.ndarray) -> tuple[Array, Array]:
        """Return input and output vectors. A key that was added to `wv` has an output of zeros."""
        put, float32, outputs = self.device.put, self.device.xp.float32, self.state.syn1neg
        inputs = put(self.state.wv.storage.copy_rows(rows), float32)
        if outputs is None:
            return (normalize_rows(inputs) * COSINE_WEIGHT**0.5,) * 2
        has_output = rows < outputs.shape[0]
        return inputs, take_masked_rows(put(outputs), put(rows * has_output), put(has_output))

    def _build_queries(self, recent_rows: np.ndarray, recency: np.ndarray) -> Array:
        """Return each user's mean input vector, mean output vector and popularity weight."""
        put, (rows, indices) = self.device.put, np.unique(recent_rows, return_inverse=True)
        coefficients = put(recency * (self.weights.vectors / 2))
        means = [sum_weighted_rows(v, put(indices), coefficients) for v in self._take_vectors(rows)]
        popularity = np.full((len(recency), 1), self.weights.popularity, np.float32)
        return self.device.xp.concat([*means, put(popularity)], axis=1)

    def _compute_dense_scores(self, queries: Array, block: slice) -> Array:
        wv, outputs = self.state.wv, self.state.syn1neg
        is_complete = outputs is not None and outputs.shape[0] == len(wv)
        if queries.shape[0] > MAX_DIRECT_USERS or self.is_restricted or not is_complete:
            if (items := self._only_block) is None:
                items = self._build_item_block(self.candidate_rows[block])
                self._only_block = items if len(self.candidates) <= BLOCK_ITEMS else None
            return queries @ items.T
        # For a few users, copying the block would take longer than three separate products.
        inputs, size = self.candidates.vectors_and_norms[0], wv.vector_size
        return (
            multiply_transposed(queries[:, :size], self.device.put(outputs)[block, :])
            + multiply_transposed(
                queries[:, size:-1], self.device.put(inputs[block, :], queries.dtype)
            )
            + queries[:, -1:] * self._compute_log_counts(block).T
        )

    def _build_item_block(self, rows: np.ndarray) -> Array:
        """Return these candidates' output vectors, input vectors and log counts."""
        inputs, outputs = self._take_vectors(rows)
        return self.device.xp.concat([outputs, inputs, self._compute_log_counts(rows)], axis=1)

    def _compute_log_counts(self, rows: np.ndarray | slice) -> Array:
        return self.device.put(np.log(self.counts[rows, None] + 0.5, dtype=np.float32))

    def _compute_sparse_scores(
        self, histories: Histories, recent_rows: np.ndarray, recency: np.ndarray
    ) -> "csr_array":
        """Return the sparse terms for each user and candidate, and -inf for excluded items."""
        scores = histories.count_items(len(self.counts))
        scores.data[:] = (
            -math.inf if self.exclude_seen else self.weights.repeats * np.log1p(scores.data)
        )
        if self.state.cooccurrences and self.weights.cooccurrence:
            scores += self._compute_cooccurrence_scores(recent_rows, recency)
        return scores[:, self.candidate_rows] if self.is_restricted else scores

    def _compute_cooccurrence_scores(
        self, recent_rows: np.ndarray, recency: np.ndarray
    ) -> "csr_array":
        from scipy.sparse import csr_array

        assert self.state.cooccurrences
        users, rows = np.nonzero(recency)[0], recent_rows[recency > 0]
        pairs = self.state.cooccurrences.take_sparse(rows, len(self.counts))
        weights = recency[recency > 0] * compute_count_scales(
            self.counts[rows], HISTORY_COUNT_EXPONENT
        )
        shape = len(recency), len(rows)
        scores = csr_array((weights, (users, np.arange(len(rows)))), shape) @ pairs
        scores.data *= self.count_scales[scores.indices]
        lengths = np.diff(scores.indptr)
        maxima = np.maximum.reduceat(scores.data, scores.indptr[:-1][lengths > 0])
        scores.data *= np.repeat(self.weights.cooccurrence / maxima, lengths[lengths > 0])
        return scores

    def _add_sparse(self, scores: Array, sparse: "csr_array") -> None:
        if not sparse.nnz:
            return
        put, flat = self.device.put, self.device.xp.reshape(scores, (-1,), copy=False)
        row_starts = np.arange(scores.shape[0]) * scores.shape[1]
        indices = put(np.repeat(row_starts, np.diff(sparse.indptr)) + sparse.indices)
        put_rows(flat, indices, take_rows(flat, indices) + put(sparse.data, scores.dtype))
