"""Evaluation splits a log itself, and scores the lists of `recommend`."""

import datetime

import numpy as np
import pyarrow as pa
import pytest

from w2v_xp import CorpusError, EventLog, OptionError, Word2Vec, tune
from w2v_xp.corpus.events import log as log_module
from w2v_xp.recommendation import evaluation
from w2v_xp.tuning.backtest import evaluate_recommendations


def test_scores_are_those_of_a_model_that_never_saw_the_later_events(histories, build_log):
    histories = [*histories, [1, 2, 3, 777], [5]]
    earlier = [history[:2] for history in histories]
    training = evaluation.split_log(build_log(histories), 2, None, None).training
    assert sorted(training) == sorted(earlier)
    results = Word2Vec(training, workers=1).recommend_batch(earlier[:-1], 3)
    hits = np.array(
        [[i in history[2:] for i, _ in r] for r, history in zip(results, histories, strict=False)]
    )
    gains = 1 / np.log2([2, 3, 4])
    coverage = len({item for result in results for item, _ in result}) / 120
    expected = 601, hits.any(axis=1).mean(), (hits @ gains).mean() / gains[:2].sum(), coverage
    for split in {"last": 2}, {"split_at": 2}:
        scores = evaluate_recommendations(build_log(histories), 3, workers=1, **split)
        assert [s.method for s in scores] == ["model", "vectors", "co-occurrence", "popularity"]
        assert scores[0][2:] == pytest.approx(expected)
        assert min(score.hit_rate for score in scores[:3]) > 5 * scores[3].hit_rate


def test_repeat_purchases_are_evaluated_with_seen_items(histories, build_log):
    log = build_log([history + history[: user % 2] for user, history in enumerate(histories)])
    scores = {score[:2]: score for score in evaluate_recommendations(log, 4)}
    assert (scores["model", True].users, scores["model", False].users) == (300, 600)
    assert scores["model", False].hit_rate >= scores["own history", False].hit_rate >= 0.5


def test_the_split_keeps_sessions_and_limits_the_test_users(histories, build_log, monkeypatch):
    monkeypatch.setattr(log_module, "CHUNK_EVENTS", 50)
    monkeypatch.setattr(evaluation, "MAX_TEST_USERS", 25)
    log = build_log(histories[:60], session_gap=0.5)
    training, complete, held_out = evaluation.split_log(log, 1, None, None)
    assert list(complete) == list(log)
    assert sorted(training) == sorted([item] for h in histories[:60] for item in h[:-1])
    assert (len(held_out.histories.rows), len(held_out.targets.rows)) == (75, 25)


def test_a_log_splits_at_a_date():
    pytest.importorskip("duckdb")
    days = ["2024-03-01", "2024-03-02", "2024-03-03"]
    table = pa.table({"user": [1, 1, 1, 2, 2], "item": [*"abcab"], "day": days + days[:2]})
    log = EventLog(table, "item", group_by="user", order_by="day")
    for instant in days[2], datetime.date(2024, 3, 3), np.datetime64("2024-03-02T12:00"):
        assert evaluate_recommendations(log, split_at=instant)[0].users == 1
    with pytest.raises(CorpusError, match=r"1735689600, outside .* 1709251200 to 1709424000"):
        evaluate_recommendations(log, split_at="2025-01-01")
    daily = EventLog(table, "item", group_by="day", order_by="day")
    with pytest.raises(CorpusError, match="both before and from 2024-03-02"):
        evaluate_recommendations(daily, split_at=days[1])
    with pytest.raises(OptionError, match="split_at must be an ISO date"):
        evaluate_recommendations(log, split_at="03/02/2024")
    with pytest.raises(CorpusError, match="more than last=3"):
        evaluate_recommendations(log, last=3)


def test_tune_maximizes_the_hit_rate_of_recommend(histories, build_log):
    pytest.importorskip("optuna")
    tuned = tune(log := build_log(histories), trials=2, sg=1, negative=5, workers=1)
    hit_rate = evaluate_recommendations(log, workers=1)[0].hit_rate
    assert (tuned.trials[0].score + tuned.unseen_default) / 2 == pytest.approx(hit_rate)
    expected = Word2Vec(log, workers=1, **tuned.best.options)
    assert tuned.model.recommend([1, 2]) == expected.recommend([1, 2])


def test_duplicates_of_a_held_out_event_are_not_trained_on():
    pytest.importorskip("duckdb")
    table = pa.table({"user": [1] * 5 + [2], "item": [*"bacbbb"], "time": [0, 1, 1, 2, 2, 2]})
    log = EventLog(table, "item", group_by="user", order_by="time")
    training, _, (keys, histories, targets) = evaluation.split_log(log, 1, None, 1)
    assert sorted(keys[row] for row in histories.rows) == ["a", "b", "c"]
    assert [keys[row] for row in targets.rows] == ["b", "b"]
    assert training.raw_vocabulary.counts[keys.index("b")] == 2


def test_a_row_with_no_users_has_no_score(build_log, cli, tmp_path):
    scores = evaluate_recommendations(build_log([[1, 2, 1], [2, 3, 3]] * 5), epochs=1)
    assert {score[2:5] for score in scores if score.exclude_seen} == {(0, None, None)}
    assert {score[2:4] for score in scores if not score.exclude_seen} == {(10, 1)}
    (tmp_path / "log.csv").write_text("u,i,t\n1,7,1\n1,7,2\n1,7,3\n")
    flags = "--column", "i", "--group-by", "u", "--order-by", "t", "--epochs", 1
    assert "model\tTrue\t0\tn/a\tn/a" in cli("evaluate-log", "log.csv", *flags).stdout
