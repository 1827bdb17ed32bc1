"""Nearest-neighbour search in bounded memory: `among=`, row ranges and per-query exclusions."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from w2v_xp.backend import Array, to_cpu
from w2v_xp.backend.array_ops import put_rows
from w2v_xp.config import NON_NEGATIVE_INT, check_positive_int
from w2v_xp.errors import OptionError
from w2v_xp.vectors.cosines import BLOCK_VALUES, iter_score_blocks, normalize_rows, split_range
from w2v_xp.vectors.terms import is_key
from w2v_xp.vectors.top_k import merge_top_k, select_top_k
from w2v_xp.vocabulary.keys import Key

if TYPE_CHECKING:
    from w2v_xp.vectors.keyed_vectors import KeyedVectors

QUERY_BLOCK = 512
MIN_QUERY_BLOCK = 128  # in a matrix product that runs at full speed
MAX_SEPARATE_QUERIES = 3  # BLAS copies the matrix for a matrix product, which costs about as much
RESULT_VALUES = 2**20  # neighbours in one block of queries

type Neighbours = list[tuple[Key, float]]
# For each query, the rows that it must not return. Negative entries are ignored.
type Exclusions = Sequence[Collection[int]] | np.ndarray


class Ranking(NamedTuple):
    """Search results on the host, with one row per query, best first."""

    scores: np.ndarray
    rows: np.ndarray
    ranks: np.ndarray  # from 1; 0 marks an entry that is excluded or beyond `topn`

    def to_neighbours(self, keys: list[Key]) -> list[Neighbours]:
        return [
            [(keys[row], score) for score, row, rank in zip(*entries, strict=True) if rank]
            for entries in zip(*(array.tolist() for array in self), strict=True)
        ]


class Candidates:
    """The rows that queries may return: those from `start` to `stop` whose keys are `among` some.

    Scores have one column per candidate. The vectors must not change while this is in use.
    """

    def __init__(
        self,
        wv: KeyedVectors,
        among: Iterable[Key] | None = None,
        stop: int | None = None,
        start: int = 0,
    ) -> None:
        self._wv, self._unit_vectors = wv, None
        stop = min(check_positive_int("restrict_vocab", stop), len(wv)) if stop else len(wv)
        self._range = range(min(NON_NEGATIVE_INT.check("clip_start", start), stop), stop)
        self._rows = None if among is None else _find_rows(wv, among, self._range)

    def __len__(self) -> int:
        return len(self._range if self._rows is None else self._rows)

    def to_rows(self, columns: np.ndarray) -> np.ndarray:
        """Convert columns of scores to rows of the vectors."""
        return columns + self._range.start if self._rows is None else self._rows[columns]

    @cached_property
    def vectors_and_norms(self) -> tuple[Array, Array]:
        rows = slice(self._range.start, self._range.stop) if self._rows is None else self._rows
        return self._wv.storage.get_vectors_and_norms(
            self._wv.index_to_key, rows if len(self) else slice(0)
        )

    def prepare_batches(self, topn: int) -> int:
        """Prepare for many calls of `find_nearest`, and return the best query count for each."""
        query_count = BLOCK_VALUES // max(1, len(self))
        if query_count >= MIN_QUERY_BLOCK:  # few candidates: normalize once, and score all at once
            self._unit_vectors = normalize_rows(*self.vectors_and_norms)
        else:
            query_count = QUERY_BLOCK
        return max(1, min(query_count, QUERY_BLOCK, RESULT_VALUES // max(1, min(topn, len(self)))))

    def _iter_scores(self, queries: Array) -> Iterator[tuple[slice, Array]]:
        if self._unit_vectors is not None:
            return iter([(slice(0, len(self)), queries @ self._unit_vectors.T)])
        is_row_range = self._rows is None and "vectors_and_norms" not in vars(self)
        if is_row_range and 0 < (count := queries.shape[0]) <= MAX_SEPARATE_QUERIES:
            rows, storage = slice(self._range.start, self._range.stop), self._wv.storage
            results = (storage.score_rows(queries[i, :], rows) for i in range(count))
            scores = [*takewhile(lambda result: result is not None, results)]
            if len(scores) == count:
                matrix = np.array(scores) if count > 1 else np.asarray(scores[0])[None, :]
                return iter([(slice(0, len(self)), matrix)])
        return iter_score_blocks(queries, *self.vectors_and_norms)

    def compute_scores(self, queries: Array) -> Array:
        """Return the product of each query with each normalized candidate."""
        blocks = [scores for _, scores in self._iter_scores(queries)]
        return blocks[0] if len(blocks) == 1 else self._wv.device.xp.concat(blocks, axis=1)

    def scatter_scores(self, scores: Array) -> Array:
        """Expand one query's scores to the whole row range, with -inf for keys outside `among`."""
        if self._rows is None:
            return scores
        device = self._wv.device
        result = device.xp.full(
            len(self._range), -math.inf, dtype=scores.dtype, device=device.handle
        )
        put_rows(result, device.put(self._rows - self._range.start), scores)
        return result

    def find_nearest(self, queries: Array, topn: int, exclusions: Exclusions) -> Ranking:
        """Rank the `topn` candidates with the highest `compute_scores`, a block at a time."""
        k, results = _count_needed(topn, exclusions), []
        for block in split_range(queries.shape[0], QUERY_BLOCK):
            best: list[tuple[Array, Array]] = []
            for chunk, scores in self._iter_scores(queries[block, :]):
                top_scores, top_columns = select_top_k(scores, k)
                best.append((top_scores, top_columns + chunk.start))
                best = [merge_top_k(best, k)] if len(best) > 1 else best
            results.append([to_cpu(array) for array in best[0]])
        scores, columns = map(np.concatenate, zip(*results, strict=True))
        return self.rank_results(scores, columns, topn, exclusions)

    def rank_scores(self, scores: Array, topn: int, exclusions: Exclusions) -> Ranking:
        """Rank the `topn` candidates by any matrix of scores."""
        top_scores, columns = map(to_cpu, select_top_k(scores, _count_needed(topn, exclusions)))
        return self.rank_results(top_scores, columns, topn, exclusions)

    def rank_results(
        self, scores: np.ndarray, columns: np.ndarray, topn: int, exclusions: Exclusions
    ) -> Ranking:
        """Apply `exclusions` and `topn` to each query's sorted results."""
        rows, stride = self.to_rows(columns), len(self._wv) + 1
        starts = np.arange(len(rows))[:, None] * stride  # (query, row) is coded as one integer
        if isinstance(exclusions, np.ndarray):
            codes = (starts + exclusions)[exclusions >= 0]
        else:
            pairs = ((i, row) for i, excluded in enumerate(exclusions) for row in excluded)
            codes = np.array([i * stride + row for i, row in pairs if row >= 0], np.int64)
        codes = np.append(np.sort(codes), len(rows) * stride)  # ends with a sentinel
        is_allowed = codes[codes.searchsorted(starts + rows)] != starts + rows
        ranks = is_allowed.cumsum(axis=1)
        return Ranking(scores, rows, ranks * (is_allowed & (ranks <= topn)))


def _count_needed(topn: int, exclusions: Exclusions) -> int:
    """Return how many results to select so that `topn` remain after the exclusions."""
    sizes = exclusions.shape[1:] if isinstance(exclusions, np.ndarray) else map(len, exclusions)
    return max(1, NON_NEGATIVE_INT.check("topn", topn) + max(sizes, default=0))


def list_allowed_keys(among: Iterable[Key]) -> list[Key]:
    """Validate the argument `among`, and convert it to a list."""
    if is_key(among):
        raise OptionError(f"among must be a collection of keys, such as [{among!r}]")
    keys = among.to_pylist() if hasattr(among, "to_pylist") else list(among)  # an Arrow array
    if keys and isinstance(keys[0], bool | np.bool):  # True and False equal the keys 1 and 0
        raise OptionError("among must have keys, not a boolean mask: pass keys[mask]")
    return keys


def _find_rows(wv: KeyedVectors, among: Iterable[Key], row_range: range) -> np.ndarray:
    keys = list_allowed_keys(among)
    rows = np.array([row for row in map(wv.key_to_index.get, keys) if row is not None], np.int64)
    if keys and len(wv) and not len(rows):
        raise OptionError(
            f"no key in among is in the vocabulary: among has keys like {keys[0]!r}, and the "
            f"vocabulary has keys like {wv.index_to_key[0]!r}"
        )
    return np.unique(rows[(rows >= row_range.start) & (rows < row_range.stop)])
