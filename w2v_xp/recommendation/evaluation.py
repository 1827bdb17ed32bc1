"""Splitting an event log in time, and scoring the lists that are made at the split."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from w2v_xp.corpus.corpus import Scan
from w2v_xp.corpus.events.groups import GroupBatch
from w2v_xp.corpus.events.log import EventLog
from w2v_xp.corpus.ids import BREAK, DROPPED, IdFile
from w2v_xp.errors import CorpusError
from w2v_xp.recommendation.queries import find_item_rows
from w2v_xp.recommendation.scoring import Histories, Recommender, ScoreWeights
from w2v_xp.training.state import ModelState
from w2v_xp.vectors.cosines import split_range
from w2v_xp.vocabulary.keys import Key, Vocabulary

MAX_TEST_USERS = 50_000
TIE_BREAKER = 1e-5  # the weight of popularity in a baseline
METHODS = {
    "model": ScoreWeights(),
    "vectors": ScoreWeights(cooccurrence=0, repeats=0),
    "co-occurrence": ScoreWeights(0, TIE_BREAKER, 1, 0),
    "popularity": ScoreWeights(0, 1, 0, 0),
    "own history": ScoreWeights(0, TIE_BREAKER, 0, 1),
}


class Metrics(NamedTuple):
    users: int
    hit_rate: float | None  # None if `users` is 0
    ndcg: float | None
    coverage: float


class HeldOutEvents(NamedTuple):
    """The test users' events before and after the split. Their rows are indices into `keys`."""

    keys: list[Key]
    histories: Histories
    targets: Histories

    def select_users(self, users: slice) -> "HeldOutEvents":
        return HeldOutEvents(self.keys, *(events.select_users(users) for events in self[1:]))

    def find_relevant_pairs(self, exclude_seen: bool) -> np.ndarray:
        """Return the distinct held-out (user, item) pairs, as sorted `user << 32 | item`."""
        seen, held_out = (
            np.repeat(np.arange(events.user_count), np.diff(events.starts)) << 32 | events.rows
            for events in (self.histories, self.targets)
        )
        return np.sort(np.setdiff1d(held_out, seen if exclude_seen else seen[:0]))

    def compute_repeat_fraction(self) -> float:
        """Return the fraction of held-out items that their user had before."""
        return 1 - len(self.find_relevant_pairs(True)) / len(self.find_relevant_pairs(False))


class LogSplit(NamedTuple):
    training: Scan
    complete: Scan
    held_out: HeldOutEvents


def split_log(log: EventLog, last: int, split_time: float | None, workers: int | None) -> LogSplit:
    """Hold out the events from `split_time` on, or else each group's `last` events.

    The test users are the first `MAX_TEST_USERS` groups with events on both sides of the split,
    which is a random sample since the groups are shuffled.
    """
    index: dict[Key, int] = {}
    files, counts = (IdFile(), IdFile()), np.zeros((2, 0), np.int64)
    empty = np.zeros(0, np.int64)
    sides, user_count = ([(empty, empty)], [(empty, empty)]), 0  # (lengths, ids) of test users
    min_time, max_time = np.inf, -np.inf
    for groups in log.iterate_groups(workers):
        min_time, max_time = min(min_time, groups.times.min()), max(max_time, groups.times.max())
        ids = np.array([index.setdefault(key, len(index)) for key in groups.keys])[groups.ids]
        is_later, sizes = _find_later_events(groups, last, split_time), np.diff(groups.starts)
        counts = np.pad(counts, [(0, 0), (0, len(index) - counts.shape[1])])
        session_ends = np.append(np.flatnonzero(groups.is_session_start)[1:], len(ids))
        for row, kept in enumerate([np.where(is_later, DROPPED, ids), ids]):
            files[row].append(np.insert(kept, session_ends, BREAK))
            counts[row] += np.bincount(kept[kept >= 0], minlength=len(index))
        later_sizes = np.add.reduceat(is_later, groups.starts[:-1], dtype=np.int64)
        is_tested = (later_sizes > 0) & (later_sizes < sizes)
        is_tested &= is_tested.cumsum() <= MAX_TEST_USERS - user_count
        user_count, mask = user_count + int(is_tested.sum()), np.repeat(is_tested, sizes)
        sides[0].append(((sizes - later_sizes)[is_tested], ids[mask & ~is_later]))
        sides[1].append((later_sizes[is_tested], ids[mask & is_later]))
    if split_time is not None and index and not min_time < split_time <= max_time:
        raise CorpusError(
            f"split_at is {split_time:.15g}, outside the log's times from {min_time:.15g} to "
            f"{max_time:.15g} (dates count as Unix seconds): specify a time within the log, as a "
            "date if its times are dates, otherwise as a number in their unit"
        )
    keys, defaults = [*index], log.get_default_options()
    training, complete = (
        Scan(Vocabulary(keys, row), file, default_options=defaults)
        for row, file in zip(counts, files, strict=True)
    )
    return LogSplit(training, complete, HeldOutEvents(keys, *map(_join_histories, sides)))


def _find_later_events(groups: GroupBatch, last: int, split_time: float | None) -> np.ndarray:
    if split_time is not None:
        return groups.times >= split_time
    sizes = np.diff(groups.starts)
    splits = groups.starts[1:] - np.where(sizes > last, last, 0)
    is_later = np.arange(len(groups.ids)) >= np.repeat(splits, sizes)
    # A duplicate of a held-out event, with its group, time and item, would leak it into training.
    is_new_instant = np.append(True, np.diff(groups.times) != 0)
    is_new_instant[groups.starts[:-1]] = True
    codes = is_new_instant.cumsum() << 32 | groups.ids
    return np.isin(codes, codes[is_later])


def _join_histories(batches: list[tuple[np.ndarray, np.ndarray]]) -> Histories:
    lengths, rows = map(np.concatenate, zip(*batches, strict=True))
    return Histories(np.append(0, lengths.cumsum()), rows)


def score_recommendations(
    state: ModelState,
    held_out: HeldOutEvents,
    k: int,
    exclude_seen: bool,
    among: Iterable[Key] | None = None,
    method: str = "model",
) -> Metrics:
    """Score one list of `k` items for each test user that has a relevant held-out item."""
    recommender = Recommender(state, k, exclude_seen, among, METHODS[method])
    id_to_row = find_item_rows(state.wv, held_out.keys)
    row_to_id = np.full(len(state.wv), len(held_out.keys))  # an id that no user has
    row_to_id[id_to_row[id_to_row >= 0]] = np.flatnonzero(id_to_row >= 0)
    is_recommended, ndcgs = np.zeros(len(state.wv), bool), []
    for block in split_range(held_out.histories.user_count, recommender.batch_size):
        _, histories, _ = events = held_out.select_users(block)
        _, rows, ranks = recommender.rank_items(histories._replace(rows=id_to_row[histories.rows]))
        is_recommended[rows[ranks > 0]] = True
        relevant = events.find_relevant_pairs(exclude_seen)
        pairs = np.arange(len(rows))[:, None] << 32 | row_to_id[rows]
        sizes = np.bincount(relevant >> 32, minlength=len(rows)).clip(max=k)
        gains = 1 / np.log2(np.arange(max(rows.shape[1], sizes.max())) + 2)
        dcg = (np.isin(pairs, relevant) & (ranks > 0)) @ gains[: rows.shape[1]]
        ndcgs.append(dcg[sizes > 0] / gains.cumsum()[sizes[sizes > 0] - 1])
    ndcg = np.concatenate(ndcgs)
    hit_rate, mean_ndcg = (float(x.mean()) if len(x) else None for x in (ndcg > 0, ndcg))
    coverage = float(is_recommended.sum() / max(1, len(recommender.candidates)))
    return Metrics(len(ndcg), hit_rate, mean_ndcg, coverage)
