"""The `most_similar` family of queries. `KeyedVectors` documents the arguments."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import reduce
from itertools import batched, compress
from typing import TYPE_CHECKING, Protocol

import numpy as np

from w2v_xp.backend import Array
from w2v_xp.errors import OptionError
from w2v_xp.vectors.candidates import QUERY_BLOCK, Candidates, Neighbours
from w2v_xp.vectors.cosines import normalize_rows
from w2v_xp.vectors.terms import (
    Term,
    Terms,
    compute_mean_vector,
    is_key,
    list_terms,
    lookup_existing,
    stack_terms,
)

if TYPE_CHECKING:
    from w2v_xp.vectors.keyed_vectors import KeyedVectors

MAX_DIRECT_TERMS = 8  # up to this many keys, as in an analogy, are faster to add one at a time
MIN_GROUPED_SCORES = 2**13


class Indexer(Protocol):
    """An index for approximate search, such as gensim's `AnnoyIndexer`."""

    def most_similar(self, vector: Array, topn: int, /) -> Neighbours: ...


def _weight_terms(positive: Terms, negative: Terms) -> list[tuple[Term, float]]:
    return [
        (term[0], term[1]) if isinstance(term, tuple | list) and len(term) == 2 else (term, sign)
        for terms, sign in ((positive, 1.0), (negative, -1.0))
        for term in list_terms(terms)
    ]


def _find_term_rows(wv: KeyedVectors, terms: Iterable[Term]) -> set[int]:
    return {wv.key_to_index[term] for term in terms if is_key(term) and term in wv.key_to_index}


def build_query(wv: KeyedVectors, positive: Terms, negative: Terms) -> tuple[Array, set[int]]:
    """Return a query's unit vector, and the rows of its keys, which results exclude."""
    if negative is None and is_key(positive):  # the usual query, in few calls
        return wv.get_vector(positive, norm=True), _find_term_rows(wv, [positive])
    if not (weighted := _weight_terms(positive, negative)):
        raise OptionError("positive or negative must have at least one word or vector")
    terms, weights = zip(*weighted, strict=True)
    if len(terms) <= MAX_DIRECT_TERMS and all(type(t) is str and w in (1, -1) for t, w in weighted):
        rows = [wv.get_vector(term, norm=True) for term in terms]
        signed = (row if weight == 1 else -row for row, weight in zip(rows, weights, strict=True))
        return normalize_rows(reduce(operator.add, signed)), _find_term_rows(wv, terms)
    mean = compute_mean_vector(wv, terms, weights, normalize=True, ignore_missing=False)
    return normalize_rows(mean), _find_term_rows(wv, terms)


def search_numpy(
    wv: KeyedVectors, query: Array, topn: int | None, stop: int | None, excluded_rows: set[int]
) -> Neighbours | None:
    """`Candidates.find_nearest` for one query over the first `stop` keys, or over all.

    Returns None if this fast path is not usable. On a small vocabulary, the general search
    spends most of its time in per-call overhead.
    """
    if type(topn) is not int or topn <= 0 or not (stop is None or (type(stop) is int and stop > 0)):
        return None
    if (scores := wv.storage.score_rows(query, slice(min(stop or len(wv), len(wv))))) is None:
        return None
    k, keys = topn + len(excluded_rows), wv.index_to_key
    if len(scores) >= max(MIN_GROUPED_SCORES, (group_count := max(256, 4 * k)) * 4):
        # At least `k` scores reach the k-th highest of the groups' maxima, and few others do.
        maxima = scores[: len(scores) - len(scores) % group_count].reshape(-1, group_count).max(0)
        rows = np.flatnonzero(scores >= np.partition(maxima, -k)[-k])
        rows = rows[scores[rows].argpartition(-k)[-k:]]
    else:
        rows = scores.argpartition(-k)[-k:] if k < len(scores) else np.arange(len(scores))
    rows = rows[(-scores[rows]).argsort(kind="stable")]
    pairs = zip(rows.tolist(), scores[rows].tolist(), strict=True)
    return [(keys[row], score) for row, score in pairs if row not in excluded_rows][:topn]


def search_batch(
    wv: KeyedVectors,
    candidates: Candidates,
    positive: Iterable[Terms],
    negative: Iterable[Terms] | None,
    topn: int,
    ignore_missing: bool,
) -> list[Neighbours]:
    positives = list_terms(positive)
    negatives = [None] * len(positives) if negative is None else list_terms(negative)
    if len(negatives) != len(positives):
        raise OptionError(f"got {len(positives)} positive queries but {len(negatives)} negative")
    results: list[Neighbours] = [[] for _ in positives]
    for indices in batched(range(len(positives)), QUERY_BLOCK):
        if ignore_missing:
            terms = (_weight_terms(positives[i], negatives[i]) for i in indices)
            query_keys = [[term for term, _ in pairs if is_key(term)] for pairs in terms]
            existing = set(lookup_existing(wv, [key for keys in query_keys for key in keys])[0])
            indices = (*compress(indices, map(existing.issuperset, query_keys)),)  # noqa: PLW2901
        if not (block := [positives[i] for i in indices]):
            continue
        if negative is None and all(map(is_key, block)):
            queries, exclusions = (
                stack_terms(wv, block, True),
                [_find_term_rows(wv, [k]) for k in block],
            )
        else:
            built = [build_query(wv, positives[i], negatives[i]) for i in indices]
            queries, exclusions = wv.device.xp.stack([q for q, _ in built]), [e for _, e in built]
        ranking = candidates.find_nearest(queries, topn, exclusions)
        for i, neighbours in zip(indices, ranking.to_neighbours(wv.index_to_key), strict=True):
            results[i] = neighbours
    return results


def search_cosmul(
    wv: KeyedVectors, candidates: Candidates, positive: Terms, negative: Terms, topn: int | None
) -> Neighbours | Array:
    if not (count := len(terms := list_terms(positive))):
        raise OptionError("positive must have at least one word or vector")
    xp, terms = wv.device.xp, terms + list_terms(negative)
    shifted = candidates.compute_scores(stack_terms(wv, terms, True))
    shifted += 1
    shifted /= 2
    divisor = xp.prod(shifted[count:, :], axis=0) if len(terms) > count else 1.0
    scores = xp.prod(shifted[:count, :], axis=0) / (divisor + 1e-6)
    if topn is None:
        return candidates.scatter_scores(scores)
    ranking = candidates.rank_scores(scores[None, :], topn, [_find_term_rows(wv, terms)])
    return ranking.to_neighbours(wv.index_to_key)[0]
