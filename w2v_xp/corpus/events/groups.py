"""Sorted events as complete groups, such as each user's history."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v_xp.corpus.events.sessions import SORT_KEY, encode_items, find_session_starts
from w2v_xp.corpus.readers.keys import unpack_keys
from w2v_xp.vocabulary.keys import Key

GROUP_DIGEST = SORT_KEY[:2]
GROUP_SEPARATOR = "\x1f"  # between the values of several columns of `group_by`


class GroupBatch(NamedTuple):
    """Group `i` has the events `starts[i] : starts[i + 1]`, in time order."""

    labels: list[pa.Array]  # for each column of `group_by`, each group's value
    starts: np.ndarray
    keys: list[Key]
    ids: np.ndarray  # each event's item, as an index into `keys`
    times: np.ndarray  # each event's time; dates are in Unix seconds
    is_session_start: np.ndarray


def build_group_batch(
    batch: pa.RecordBatch, gap: float | None, are_integers: list[bool]
) -> GroupBatch:
    """`are_integers` has a flag for the item column, then one for each group column."""
    starts = np.append(0, find_session_starts(batch, None))
    is_session_start = np.zeros(len(batch), bool)
    is_session_start[np.append(0, find_session_starts(batch, gap))] = True
    keys, ids = encode_items(batch, are_integers[0])
    values = pc.split_pattern(
        batch["group_key"].take(starts), GROUP_SEPARATOR, max_splits=len(are_integers) - 2
    )
    labels = [
        _convert_labels(pc.list_element(values, index), is_integer)
        for index, is_integer in enumerate(are_integers[1:])
    ]
    times = batch["time"].to_numpy() + batch["fraction"].to_numpy()
    starts = np.append(starts, len(batch))
    return GroupBatch(labels, starts, unpack_keys(keys), ids, times, is_session_start)


def _convert_labels(labels: pa.Array, is_integer: bool) -> pa.Array:
    return labels.cast(pa.int64() if is_integer else pa.large_string())
