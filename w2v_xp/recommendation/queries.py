"""Recommendations for lists of keys, or for every user of an event log."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import batched, chain

import numpy as np
import pyarrow as pa

from w2v_xp.corpus.events.log import EventLog
from w2v_xp.errors import CorpusError, OptionError
from w2v_xp.io.tables.frames import is_data_frame
from w2v_xp.io.tables.writer import build_key_column
from w2v_xp.recommendation.scoring import Histories, Recommender, resolve_items
from w2v_xp.training.state import ModelState
from w2v_xp.vectors.candidates import Neighbours
from w2v_xp.vectors.cosines import split_range
from w2v_xp.vectors.keyed_vectors import KeyedVectors
from w2v_xp.vectors.terms import find_rows
from w2v_xp.vocabulary.keys import Key

RESULT_COLUMNS = "rank", "item", "score"

type History = Iterable[Key]


def find_item_rows(wv: KeyedVectors, keys: list[Key]) -> np.ndarray:
    """Return each key's row, or -1. 42 and "42" are the same item."""
    try:
        rows = find_rows(wv, keys)
    except TypeError as error:  # an element is unhashable
        raise OptionError(
            f"a history must be a list of items, each a string or an integer: {error}"
        ) from None
    missing = np.flatnonzero(rows < 0)
    rows[missing] = find_rows(wv, resolve_items(wv, [keys[i] for i in missing.tolist()]))
    return rows


def recommend_items(
    state: ModelState,
    histories: Iterable[History],
    topn: int,
    exclude_seen: bool,
    among: Iterable[Key] | None,
) -> list[Neighbours]:
    """See `Word2Vec.recommend_batch`."""
    if isinstance(histories, EventLog | Mapping) or is_data_frame(histories):
        raise OptionError(
            "histories must be lists of items in a known order: pass a dict's values(), or use "
            "recommend_table with an EventLog for a table of events"
        )
    recommender, results = Recommender(state, topn, exclude_seen, among), []
    for batch in batched(map(_list_items, histories), recommender.batch_size):
        starts = np.cumsum([0, *map(len, batch)])
        rows = find_item_rows(state.wv, [*chain.from_iterable(batch)])
        ranking = recommender.rank_items(Histories(starts, rows))
        results += ranking.to_neighbours(state.wv.index_to_key)
    return results


def _list_items(history: History) -> list[Key]:
    if not isinstance(history, list) and is_data_frame(history):
        raise OptionError("a history must be a list of items, not a table: pass its item column")
    if isinstance(history, str | bytes) or not isinstance(history, Iterable):
        raise OptionError(f"a history must be a list of items, such as [{history!r}]")
    convert = getattr(history, "to_pylist", None) or getattr(history, "tolist", None)
    items: list[Key] = convert() if convert else list(history)
    if items and isinstance(items[0], list | tuple | np.ndarray):
        raise OptionError("a history must be a list of items: use recommend_batch for several")
    return items


def iterate_recommendations(
    state: ModelState,
    log: EventLog,
    topn: int,
    exclude_seen: bool,
    among: Iterable[Key] | None,
    progress: Callable[[int], object] | None = None,
) -> Iterator[pa.RecordBatch]:
    """Yield the table of `Word2Vec.recommend_table` in batches."""
    if not isinstance(log, EventLog):
        raise OptionError(f"log must be an EventLog, not {type(log).__name__}")
    recommender = Recommender(state, topn, exclude_seen, among)
    items, first_key, has_known_item = build_key_column(state.wv.index_to_key), None, False
    names = [f"group_{name}" if name in RESULT_COLUMNS else str(name) for name in log.group_by]
    for groups in log.iterate_groups(state.options.workers, limit_outliers=False):
        histories = Histories(groups.starts, find_item_rows(state.wv, groups.keys)[groups.ids])
        first_key, has_known_item = groups.keys[0], has_known_item or histories.rows.max() >= 0
        for block in split_range(histories.user_count, recommender.batch_size):
            scores, rows, ranks = recommender.rank_items(histories.select_users(block))
            mask = ranks > 0
            users = block.start + np.nonzero(mask)[0]
            results = ranks[mask].astype(np.int32), items.take(rows[mask]), scores[mask]
            labels = [column.take(users) for column in groups.labels]
            yield pa.record_batch([*labels, *results], [*names, *RESULT_COLUMNS])
            if progress:
                progress(len(ranks))
    if first_key is None:
        raise CorpusError("the log has no events, so there is no user to recommend to")
    if not has_known_item:
        raise CorpusError(
            f"the model has no item of the log: column {log.column!r} has items like "
            f"{first_key!r}, and the model like {state.wv.index_to_key[0]!r}"
        )
