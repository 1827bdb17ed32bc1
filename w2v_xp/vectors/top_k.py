"""Top-k selection that sorts only a small part of each row, on any device.

Column `i` belongs to group `i % group_count`. A row's `k` highest scores lie in the `k` groups with
the highest maxima, so one reduction discards all other groups. The same selection then applies to
the maxima, and to the members of those groups. CuPy documents its `argpartition` as a full sort,
and the array API standard has none.
"""

import math
from collections.abc import Callable

import numpy as np

from w2v_xp.backend import Array, activate_array_device, find_device, get_xp

MIN_GROUP_SIZE = 4  # so a row is sorted only if it has fewer than 16 * k columns
MIN_GROUPED_VALUES = 2**14  # for fewer, one call of NumPy's `argpartition` is faster


@activate_array_device
def select_top_k(scores: Array, k: int) -> tuple[Array, Array]:
    """Return the `k` highest scores of each row and their columns, in descending order."""
    device, (row_count, column_count) = find_device(scores), scores.shape
    xp, group_size = device.xp, math.isqrt(column_count // k)
    if row_count == 0 or group_size < MIN_GROUP_SIZE:
        columns = xp.argsort(-scores, axis=1)[:, : min(k, column_count)]
        return _take_columns(scores, columns), columns
    if isinstance(scores, np.ndarray) and scores.size < MIN_GROUPED_VALUES:
        columns = _select_columns(scores, k)
        return merge_top_k([(_take_columns(scores, columns), columns)], k)
    group_count = column_count // group_size
    end = group_count * group_size
    offsets = xp.arange(0, end, group_count, device=device.handle)

    def score_members(groups: Array) -> Array:
        return _take_columns(scores, xp.reshape(groups[:, :, None] + offsets, (row_count, -1)))

    maxima = xp.max(xp.reshape(scores[:, :end], (row_count, group_size, group_count)), axis=1)
    best = select_from_groups(maxima, k, score_members)
    if end == column_count:
        return merge_top_k([best], k)
    ungrouped = xp.arange(end, column_count, device=device.handle)
    ungrouped = xp.broadcast_to(ungrouped, (row_count, column_count - end))
    return merge_top_k([best, (scores[:, end:], ungrouped)], k)


def select_from_groups(
    maxima: Array, k: int, score_members: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Return the `k` highest scores of each row and their columns, in any order.

    Args:
        maxima: Each row's highest score in each group.
        k: At most the number of groups.
        score_members: Maps `k` groups per row to their members' scores, group after group.
    """
    groups = _select_columns(maxima, k)
    scores = score_members(groups)
    selected, group_size = _select_columns(scores, k), scores.shape[1] // k
    columns = (
        _take_columns(groups, selected // group_size) + selected % group_size * maxima.shape[1]
    )
    return _take_columns(scores, selected), columns


def merge_top_k(results: list[tuple[Array, Array]], k: int) -> tuple[Array, Array]:
    """Return `select_top_k` over several (scores, columns) results for the same rows."""
    xp = get_xp(results[0][0])
    scores, columns = (xp.concat(arrays, axis=1) for arrays in zip(*results, strict=True))
    top_scores, order = select_top_k(scores, k)
    return top_scores, _take_columns(columns, order)


def _select_columns(scores: Array, k: int) -> Array:
    if isinstance(scores, np.ndarray):
        return np.argpartition(scores, -k, axis=1)[:, -k:]
    return select_top_k(scores, k)[1]


def _take_columns(values: Array, columns: Array) -> Array:
    if isinstance(values, np.ndarray) and len(values) == 1:
        return values[0][columns]  # a fifth of the overhead, for a single query
    return get_xp(values).take_along_axis(values, columns, axis=1)
