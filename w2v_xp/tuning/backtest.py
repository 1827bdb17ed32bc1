"""`evaluate_recommendations`: train on the earlier part of a log, and predict the later part."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from w2v_xp.config import check_positive_int
from w2v_xp.corpus.events.log import EventLog
from w2v_xp.corpus.events.times import Instant, parse_instant
from w2v_xp.errors import CorpusError, OptionError
from w2v_xp.recommendation.evaluation import METHODS, score_recommendations, split_log
from w2v_xp.vocabulary.keys import Key
from w2v_xp.word2vec import Word2Vec

MIN_REPEAT_FRACTION = 0.02  # of the held-out items, to evaluate `exclude_seen=False` too


class RecommendationScore(NamedTuple):
    """One row of the result of `evaluate_recommendations`.

    Attributes:
        method: "model" for `recommend`; "vectors" for its vectors and popularity alone; or one of
            the baselines "co-occurrence", "popularity" and "own history".
        exclude_seen: Whether the lists, and the relevant items, omit what the user had before.
        users: The number of users with a relevant held-out item.
        hit_rate: The fraction of them whose list has one; None if `users` is 0.
        ndcg: Their mean normalized discounted cumulative gain; None if `users` is 0.
        coverage: The fraction of the model's items that is in any list.
    """

    method: str
    exclude_seen: bool
    users: int
    hit_rate: float | None
    ndcg: float | None
    coverage: float


def evaluate_recommendations(
    log: EventLog,
    k: int = 10,
    *,
    last: int | None = None,
    split_at: Instant | None = None,
    among: Iterable[Key] | None = None,
    model_class: type[Word2Vec] = Word2Vec,
    **options: Any,
) -> list[RecommendationScore]:
    """Split a log, train on the earlier events, and score each user's list on the later ones.

    If users return to items, as with groceries, `exclude_seen=False` is evaluated too.

    Args:
        log: The events. Each of its groups is a user; at most 50,000 of them are scored.
        k: The length of each list.
        last: Hold out this many last events of each user who has more. Default: 1.
        split_at: Or hold out all events from this time on: a date (in UTC, unless it has a time
            zone), or a number in the unit of the log's times.
        among: Recommend only these items.
        model_class: `Word2Vec`, or `FastText`.
        **options: Options of the model.

    Returns:
        A row for the model and for each baseline. `pandas.DataFrame` takes the list as it is.

    Raises:
        CorpusError: No user has events on both sides of the split.

    Example:
        >>> import pyarrow as pa
        >>> rows = [dict(user=u, item=(u + t) % 50, time=t) for u in range(200) for t in range(4)]
        >>> log = EventLog(pa.Table.from_pylist(rows), "item", group_by="user", order_by="time")
        >>> score = evaluate_recommendations(log, k=3)[0]
        >>> score.method, score.users, score.hit_rate
        ('model', 200, 1.0)
    """
    if not isinstance(log, EventLog):
        raise OptionError(f"log must be an EventLog, not {type(log).__name__}")
    if split_at is not None and (last is not None or log.order_by is None):
        raise OptionError("--split-at (split_at=) needs --order-by (order_by=), and no --last")
    k, last = check_positive_int("k", k), check_positive_int("last", 1 if last is None else last)
    split_time = None if split_at is None else parse_instant("split_at", split_at)
    among = [*among] if isinstance(among, Iterator) else among
    model = model_class(**options)
    training, _, held_out = split_log(log, last, split_time, model.options.workers)
    if not held_out.histories.user_count:
        raise CorpusError(
            f"no group of {log.group_by} has more than last={last} distinct events, so none can "
            "be held out"
            if split_at is None
            else f"no group of {log.group_by} has events both before and from {split_at}: specify "
            "another time, or group by a column that spans it, such as the user"
        )
    model.build_vocab(training)
    model.train(training)
    has_repeats = held_out.compute_repeat_fraction() >= MIN_REPEAT_FRACTION
    state = model._state
    return [
        RecommendationScore(
            method,
            exclude_seen,
            *score_recommendations(state, held_out, k, exclude_seen, among, method),
        )
        for exclude_seen in ([True, False] if has_repeats else [True])
        for method in METHODS
        if not (method == "own history" and exclude_seen)
        and not (method == "co-occurrence" and not state.cooccurrences)
    ]
