"""Restricting a query's answers, and batches with unknown keys."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from w2v_xp import KeyedVectors, OptionError, UnknownWordError, to_cpu
from w2v_xp.vectors.candidates import Candidates

KEYS = [f"w{i}" for i in range(30)]


@pytest.fixture(scope="module")
def wv(device):
    return KeyedVectors.from_arrays(KEYS, np.random.default_rng(0).normal(size=(30, 6))).to(device)


def get_keys(neighbours):
    return [key for key, _ in neighbours]


@given(st.lists(st.sampled_from(KEYS)), st.sampled_from([None, 12]))
def test_among_gives_the_full_ranking_less_the_other_keys(wv, among, restrict):
    requested = among and [*among, "no such key"]
    for query in wv.most_similar, wv.most_similar_cosmul, wv.similar_by_word:
        ranking = get_keys(query("w3", topn=30, restrict_vocab=restrict))
        actual = query("w3", topn=4, restrict_vocab=restrict, among=iter(requested))
        assert get_keys(actual) == [key for key in ranking if key in among][:4]
    (batch,) = wv.most_similar_batch(["w3"], topn=4, restrict_vocab=restrict, among=requested)
    assert get_keys(batch) == get_keys(actual)


def test_scores_keep_their_positions_among_some_keys(wv):
    scores, all_scores = (to_cpu(wv.most_similar("w3", topn=None, among=a)) for a in ({"w7"}, None))
    assert scores[7] == pytest.approx(all_scores[7]) and np.isneginf(np.delete(scores, 7)).all()


def test_a_range_of_rows_can_be_searched(wv):
    assert set(get_keys(wv.most_similar("w6", None, 10, 5, 9))) == {"w5", "w7", "w8"}
    assert wv.most_similar("w6", clip_start=40) == []


@pytest.mark.parametrize("among", ["w1", [1, 2]])
def test_among_with_wrong_keys_is_rejected(wv, among):
    with pytest.raises(OptionError, match="among"):
        wv.most_similar("w3", among=among)


def test_a_batch_can_leave_unknown_keys_empty(wv):
    actual = wv.most_similar_batch(["x"] * 600 + ["w1", "y"], ignore_missing=True)
    assert actual == [[]] * 600 + [*wv.most_similar_batch(["w1"]), []]
    actual = wv.most_similar_batch([[("w1", 2)], "w2"], ["w4", "x"], ignore_missing=True)
    assert actual == [wv.most_similar([("w1", 2)], "w4"), []]
    with pytest.raises(UnknownWordError):
        wv.most_similar_batch(["w1", "x"])


def test_the_mean_of_a_text_in_one_string_is_never_zeros(wv):
    with pytest.raises(OptionError, match="split it"):
        wv.get_mean_vector("w1 w2")
    with pytest.raises(OptionError, match="split it"):
        wv.n_similarity("w1 w2", ["w3"])
    with pytest.raises(UnknownWordError):
        wv.get_mean_vector("movie")


@given(
    st.lists(st.lists(st.integers(-1, 29), max_size=30), min_size=1, max_size=4),
    st.none() | st.lists(st.sampled_from(KEYS)),
    st.integers(0, 6),
)
def test_each_query_has_its_own_exclusions(wv, exclusions, among, topn):
    queries = wv[KEYS[: len(exclusions)]]
    ranking = Candidates(wv, among).find_nearest(queries, topn, exclusions)
    for i, neighbours in enumerate(ranking.to_neighbours(KEYS)):
        ordered = get_keys(wv.similar_by_vector(queries[i, :], 30, among=among))
        expected = [key for key in ordered if KEYS.index(key) not in exclusions[i]]
        assert get_keys(neighbours) == expected[:topn]


def test_among_accepts_an_arrow_column(wv):
    assert get_keys(wv.most_similar("w3", among=pa.array(["w7"]))) == ["w7"]
