"""Items as keys: every key's neighbours, and how well they predict the next item."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from w2v_xp.backend import CPU
from w2v_xp.config import check_positive_int
from w2v_xp.errors import CorpusError, OptionError
from w2v_xp.vectors import all_pairs
from w2v_xp.vectors.candidates import RESULT_VALUES, Candidates, Ranking
from w2v_xp.vectors.cosines import normalize_rows
from w2v_xp.vectors.terms import find_rows
from w2v_xp.vocabulary.keys import Key

if TYPE_CHECKING:
    import pyarrow as pa

    from w2v_xp.corpus.holdout import HeldOutTargets
    from w2v_xp.vectors.keyed_vectors import KeyedVectors


def _select_candidates(wv: KeyedVectors, among: Iterable[Key] | None) -> Candidates:
    if not len(wv):
        raise OptionError("there are no vectors to search: train or load some first")
    if not len(candidates := Candidates(wv, among)):
        raise OptionError(f"among is empty: list some keys, such as {wv.index_to_key[:2]}")
    return candidates


def _iter_rankings(
    wv: KeyedVectors, candidates: Candidates, topn: int
) -> Iterator[tuple[np.ndarray, Ranking]]:
    """Yield consecutive blocks of the rows of `wv`, each with its neighbours."""
    is_symmetric = len(candidates) == len(wv) and wv.device == CPU
    if is_symmetric and all_pairs.should_use_all_pairs(len(wv), topn + 1):
        start, unit_vectors = 0, normalize_rows(*candidates.vectors_and_norms)
        for scores, columns in all_pairs.iter_nearest_rows(unit_vectors, topn + 1):
            rows = np.arange(start, start := start + len(scores))
            yield rows, candidates.rank_results(scores, columns, topn, rows[:, None])
        return
    for start in range(0, len(wv), step := candidates.prepare_batches(topn)):
        rows = np.arange(start, min(len(wv), start + step))
        queries = normalize_rows(wv.storage.copy_rows(rows))
        yield rows, candidates.find_nearest(queries, topn, rows[:, None])


def iter_neighbour_batches(
    wv: KeyedVectors,
    topn: int,
    among: Iterable[Key] | None,
    progress: Callable[[int], object] | None = None,
) -> Iterator[pa.RecordBatch]:
    """Yield the table of `KeyedVectors.neighbours` in batches."""
    import pyarrow as pa  # slow to import

    from w2v_xp.io.tables.writer import build_key_column

    topn, candidates = check_positive_int("topn", topn), _select_candidates(wv, among)
    keys = build_key_column(wv.index_to_key)
    for query_rows, (scores, rows, ranks) in _iter_rankings(wv, candidates, topn):
        mask = ranks > 0
        columns = {
            "key": keys.take(query_rows.repeat(mask.sum(axis=1))),
            "rank": ranks[mask].astype(np.int32),
            "neighbour": keys.take(rows[mask]),
            "score": scores[mask].astype(np.float32),
        }
        yield pa.record_batch(columns)
        if progress:
            progress(len(query_rows))


def score_targets(
    wv: KeyedVectors,
    keys: list[Key],
    targets: HeldOutTargets,
    k: int,
    among: Iterable[Key] | None = None,
) -> dict[str, float]:
    """`KeyedVectors.evaluate_sequences`, for `targets` whose ids are indices into `keys`."""
    if not len(targets.last):
        raise CorpusError("no sequence has two different items, so there is nothing to predict")
    k, candidates, id_to_row = (
        check_positive_int("k", k),
        _select_candidates(wv, among),
        find_rows(wv, keys),
    )
    previous_rows, target_rows = id_to_row[targets.before], id_to_row[targets.last]
    query_ids, query_indices = np.unique(targets.before, return_inverse=True)
    by_query = np.argsort(query_indices, kind="stable")
    ranks, is_known = np.zeros(len(target_rows), np.int64), target_rows >= 0
    with wv.device.activate():
        step = candidates.prepare_batches(k)
        edges = query_indices[by_query].searchsorted(range(0, len(query_ids) + step, step))
        for start, cases in zip(
            range(0, len(query_ids), step), np.split(by_query, edges[1:-1]), strict=True
        ):
            ids = query_ids[start : start + step]
            queries, found_mask = wv.lookup([keys[i] for i in ids.tolist()])
            ranking = candidates.find_nearest(normalize_rows(queries), k, id_to_row[ids, None])
            for chunk in np.array_split(
                cases, 1 + len(cases) * ranking.rows.shape[1] // RESULT_VALUES
            ):
                indices = query_indices[chunk] - start
                is_known[chunk] &= found_mask[indices]
                is_target = ranking.rows[indices] == target_rows[chunk, None]
                ranks[chunk] = (ranking.ranks[indices] * is_target).sum(axis=1)
    popular_ranks = _rank_by_popularity(wv, candidates, previous_rows, target_rows)
    return {
        **_compute_metrics("", ranks * is_known),
        **_compute_metrics("popular_", popular_ranks * (popular_ranks <= k)),
        "k": k,
        "known": int(is_known.sum()),
        "total": len(is_known),
    }


def _rank_by_popularity(
    wv: KeyedVectors, candidates: Candidates, previous_rows: np.ndarray, target_rows: np.ndarray
) -> np.ndarray:
    """Return each target's rank by count, excluding the item before it; 0 for a non-candidate."""
    rows = candidates.to_rows(np.arange(len(candidates)))
    if wv.counts is not None:  # otherwise the rows are assumed to be in that order
        rows = rows[np.argsort(-wv.counts[rows], kind="stable")]
    ranks = np.zeros(len(wv) + 1, np.int64)
    ranks[rows] = np.arange(1, len(rows) + 1)
    previous, target = ranks[previous_rows], ranks[target_rows]
    return target - ((previous > 0) & (previous < target))


def _compute_metrics(prefix: str, ranks: np.ndarray) -> dict[str, float]:
    hits = ranks[ranks > 0]
    return {
        f"{prefix}hit_rate": len(hits) / len(ranks),
        f"{prefix}ndcg": float((1 / np.log2(1 + hits)).sum() / len(ranks)),
    }
