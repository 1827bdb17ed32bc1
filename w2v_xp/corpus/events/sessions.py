"""Turning sorted events into sentences: shuffling ties, limiting groups and splitting sessions."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v_xp.corpus.ids import BREAK
from w2v_xp.corpus.readers.keys import INTEGER_PREFIX, PACKED_TYPE, pack_keys
from w2v_xp.corpus.readers.token_chunks import TokenChunk

SORT_KEY = ("group_high", "group_low", "time", "fraction")
# The default limit on a group's events; see `compute_group_limit`.
MIN_GROUP_LIMIT = 500
MIN_GROUP_COUNT = 20
REFERENCE_RANK = 10
OUTLIER_FACTOR = 5
MAX_GROUP_FRACTION = 0.02


def compute_group_limit(largest_sizes: list[int], event_count: int) -> int:
    """The default `max_group_events`, from the sizes of the `MIN_GROUP_COUNT` largest groups.

    Real logs are heavy-tailed, so a group is limited only if it is far larger than the group at
    `REFERENCE_RANK`, and also a noticeable fraction of the log. Few groups have no outlier.
    """
    if len(largest_sizes) < MIN_GROUP_COUNT:
        return event_count
    top_sizes = largest_sizes[:REFERENCE_RANK]
    fraction_limit = int(MAX_GROUP_FRACTION * (event_count - sum(top_sizes)))
    return max(MIN_GROUP_LIMIT, OUTLIER_FACTOR * top_sizes[-1], fraction_limit)


def shuffle_ties(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Shuffle events with equal group and time, independently of batch and shard boundaries."""
    return map(_shuffle_batch, align_batches(batches, SORT_KEY))


def align_batches(
    batches: Iterable[pa.RecordBatch], names: tuple[str, ...]
) -> Iterator[pa.RecordBatch]:
    """Move the batch boundaries, so that none splits a run of equal values in columns `names`."""
    pending: list[pa.RecordBatch] = []  # the last run, which the next batch may continue
    for batch in filter(len, batches):
        is_tied = np.logical_and.reduce([key == key[-1] for key in _get_sort_keys(batch, names)])
        last_run = int(is_tied.argmax())
        if last_run:
            yield pa.concat_batches([*pending, batch[:last_run]])
            pending = []
        pending.append(batch[last_run:])
    if pending:
        yield pa.concat_batches(pending)


def limit_groups(
    batches: Iterable[pa.RecordBatch], oversized_groups: pa.Table, max_events: int
) -> Iterator[pa.RecordBatch]:
    """Keep only the last `max_events` events of each of `oversized_groups`."""
    groups = oversized_groups["group_high"].to_numpy()
    excess_counts = oversized_groups["size"].to_numpy() - max_events
    for batch in batches:
        batch_groups = batch["group_high"].to_numpy()
        starts = batch_groups.searchsorted(groups)
        counts = np.minimum(excess_counts, batch_groups.searchsorted(groups, "right") - starts)
        excess_counts -= counts
        mask = np.ones(len(batch), bool)
        for index in np.flatnonzero(counts):
            mask[starts[index] : starts[index] + counts[index]] = False
        yield batch.filter(mask) if counts.any() else batch


def split_sessions(
    batches: Iterable[pa.RecordBatch], gap: float | None, has_integer_items: bool
) -> Iterator[TokenChunk]:
    """End a sentence where the group changes, and at each pause longer than `gap`."""
    previous = None  # the last event of the previous batch
    for batch in filter(len, batches):
        starts, previous = find_session_starts(batch, gap, previous), batch[-1:]
        keys, codes = encode_items(batch, has_integer_items)
        yield TokenChunk(keys, np.insert(codes, starts, BREAK))
    yield TokenChunk(pack_keys([]), np.array([BREAK], np.int32))


def find_session_starts(
    batch: pa.RecordBatch, gap: float | None, previous: pa.RecordBatch | None = None
) -> np.ndarray:
    """The indices of the events that start a new session. `previous` is the event before them."""
    first_keys = _get_sort_keys(batch[:1] if previous is None else previous)
    group_high, group_low, time, fraction = (
        np.diff(key, prepend=first)
        for key, first in zip(_get_sort_keys(batch), first_keys, strict=True)
    )
    is_start = (group_high | group_low) != 0
    if gap is not None:
        is_start |= time + fraction > gap + 1e-10  # fractions such as 0.1 are inexact
    return np.flatnonzero(is_start)


def encode_items(batch: pa.RecordBatch, has_integer_items: bool) -> TokenChunk:
    """The items of `batch`, with no BREAK."""
    items = batch["item"].dictionary_encode()
    packed = items.dictionary.cast(PACKED_TYPE)
    if has_integer_items:
        packed = pc.binary_replace_slice(packed, 0, 0, INTEGER_PREFIX)
    return TokenChunk(packed, items.indices.to_numpy())


def _get_sort_keys(batch: pa.RecordBatch, names: tuple[str, ...] = SORT_KEY) -> list[np.ndarray]:
    return [batch[name].to_numpy() for name in names]


def _shuffle_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Order each run of ties by a hash of its group, its time and the event's offset in it."""
    keys = _get_sort_keys(batch)
    is_start = np.append(True, np.logical_or.reduce([key[1:] != key[:-1] for key in keys]))
    if is_start.all():
        return batch
    indices = np.arange(len(batch), dtype=np.uint64)
    run_starts = np.maximum.accumulate(indices * is_start)
    group, _, time, fraction = (key.view(np.uint64) for key in keys)
    hashes = _mix_bits(_mix_bits(group + time + fraction) + (indices - run_starts))
    order = np.argsort(run_starts << 32 | hashes >> 32, kind="stable")
    return batch.set_column(batch.schema.get_field_index("item"), "item", batch["item"].take(order))


def _mix_bits(values: np.ndarray) -> np.ndarray:
    """SplitMix64's output function."""
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> 31
