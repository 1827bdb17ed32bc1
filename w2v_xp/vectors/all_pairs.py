"""Every row's nearest rows on the CPU, from half of the products, since cosines are symmetric.

The products are reduced at once to the group maxima that `top_k.select_from_groups` takes, and only
the scores of each row's best groups are computed again.
"""

from collections.abc import Iterator

import numpy as np

from w2v_xp.system.threads import map_in_threads
from w2v_xp.vectors.top_k import select_from_groups

GROUP_COUNT = 1000  # a power of two would be slow to transpose
MAX_ROWS = 2**16  # their maxima take 4 kB each
RANKED_VALUES = 2**22  # scores per thread
MAX_THREADS = 4  # more would wait for the GIL


def should_use_all_pairs(rows: int, k: int) -> bool:
    """Whether `iter_nearest_rows` is faster than a general search, within its memory limit."""
    return 4 * GROUP_COUNT <= rows <= MAX_ROWS and 16 * k <= GROUP_COUNT


def iter_nearest_rows(unit_vectors: np.ndarray, k: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each block of rows, yield the `k` highest products and their rows, best first."""
    count, group_size = len(unit_vectors), -(-len(unit_vectors) // GROUP_COUNT)
    members = np.arange(group_size * GROUP_COUNT).reshape(group_size, GROUP_COUNT).T
    grouped = unit_vectors[members % count]

    def rank_block(item: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        queries, maxima = item

        def score_members(groups: np.ndarray) -> np.ndarray:
            scores = _score_group_members(
                queries, groups.astype(np.uint16), grouped
            )  # for a radix sort
            scores[members[groups, -1] >= count, -1] = -np.inf  # some groups have one member fewer
            return scores.reshape(len(queries), -1)

        best, rows = select_from_groups(maxima, k, score_members)
        order = np.lexsort((rows, -best))
        return np.take_along_axis(best, order, 1), np.take_along_axis(rows, order, 1)

    size, maxima = (
        max(1, RANKED_VALUES // max(GROUP_COUNT, k * group_size)),
        _compute_group_maxima(unit_vectors),
    )
    blocks = (
        (unit_vectors[start : start + size], maxima[start : start + size])
        for start in range(0, count, size)
    )
    return map_in_threads(rank_block, blocks, MAX_THREADS)


def _compute_group_maxima(unit_vectors: np.ndarray) -> np.ndarray:
    """Return each row's highest product with each group."""
    starts = range(0, len(unit_vectors), GROUP_COUNT)
    # Each square is stored transposed until its block is processed, as its products arrive so.
    maxima = np.full((len(starts), GROUP_COUNT, GROUP_COUNT), -np.inf, unit_vectors.dtype)
    products = np.empty((GROUP_COUNT, GROUP_COUNT), unit_vectors.dtype)
    for block, start in enumerate(starts):
        maxima[block] = maxima[block].T.copy()
        rows = unit_vectors[
            start : start + GROUP_COUNT
        ].copy()  # a view times its transpose is slower
        for later in range(block, len(starts)):
            columns = unit_vectors[starts[later] : starts[later] + GROUP_COUNT]
            region = np.s_[: len(rows), : len(columns)]
            np.matmul(rows, columns.T, out=products[region])
            for index in {block, later}:
                np.maximum(maxima[index][region], products[region], out=maxima[index][region])
    return maxima.reshape(-1, GROUP_COUNT)[: len(unit_vectors)]


def _score_group_members(
    queries: np.ndarray, groups: np.ndarray, grouped: np.ndarray
) -> np.ndarray:
    """Return each query's products with the members of its `groups`, one group at a time."""
    order = np.argsort(groups, axis=None, kind="stable")
    edges = groups.ravel()[order].searchsorted(np.arange(GROUP_COUNT + 1)).tolist()
    query_indices = order // groups.shape[1]
    scores = np.empty((groups.size, grouped.shape[1]), queries.dtype)
    for group, start, stop in zip(grouped, edges, edges[1:], strict=False):
        scores[order[start:stop]] = queries.take(query_indices[start:stop], axis=0) @ group.T
    return scores.reshape(*groups.shape, -1)
