"""The score of `recommend`, against a dense definition, and the table that it uses."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from w2v_xp import CorpusError, EventLog, FormatError, OptionError, StateError, Word2Vec, to_cpu
from w2v_xp.corpus.events import log as log_module
from w2v_xp.recommendation import scoring
from w2v_xp.training import cooccurrence
from w2v_xp.training.distributed.cluster import Cluster

OPTIONS = {"sg": 1, "min_count": 1, "sample": 0, "cooccurrences": 20, "workers": 1}


def count_pairs(sequences, item_count):
    weights = np.zeros((item_count, item_count))
    for sequence in sequences:
        for first, earlier in enumerate(sequence):
            for distance, later in enumerate(sequence[first + 1 : first + 11], 1):
                weights[earlier, later] += distance**-0.75
                weights[later, earlier] += distance**-0.75 / 4
    return weights


def to_dense(table):
    return table.take_sparse(np.arange(len(table.rows)), len(table.rows)).toarray()


def count_table(sequences, counts, width, old=None, cluster=None):
    ids = np.array([item for sequence in sequences for item in [*sequence, -1]], np.int32)
    return cooccurrence.count_cooccurrences(ids, counts, width, old, cluster or Cluster())


def compute_expected_scores(model, history, exclude_seen):
    rows = [model.wv.key_to_index[item] for item in history if item in model.wv]
    inputs, outputs, counts = to_cpu(model.wv.vectors), to_cpu(model.syn1neg), model.wv.counts
    recency = np.zeros(len(counts))
    np.add.at(recency, rows[::-1][:16], 0.65 ** np.arange(len(rows[:16])))
    recency /= max(1, recency.sum())
    pairs = (recency * counts**-0.5) @ to_dense(model._state.cooccurrences) * counts**-0.25
    scores = (outputs @ (recency @ inputs) + inputs @ (recency @ outputs)) / 2
    scores += 0.3 * np.log(counts + 0.5) + 4.5 * pairs / (pairs.max() or 1)
    scores += 4 * np.log1p(np.bincount(np.array(rows, int), minlength=len(counts)))
    pairs = zip(model.wv.index_to_key, scores, strict=True)
    return {item: score for item, score in pairs if not (exclude_seen and item in history)}


@pytest.fixture(scope="module")
def model(histories, device):
    return Word2Vec.from_bytes(Word2Vec(histories, **OPTIONS).to_bytes(), device)


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.integers(0, 125), max_size=20), min_size=1, max_size=4),
    st.sampled_from([1, 5, 200]),
    st.booleans(),
    st.none() | st.sets(st.integers(0, 119), min_size=1),
    st.sampled_from([(50, 2, 0), (2**15, 256, 16), (50, 3, 16), (2**15, 2, 0)]),
)
def test_lists_follow_the_definition(model, queries, topn, exclude_seen, among, sizes):
    names = "BLOCK_ITEMS", "CPU_BLOCK_USERS", "MAX_DIRECT_USERS"
    with mock.patch.multiple(scoring, **dict(zip(names, sizes, strict=True))):
        results = model.recommend_batch(iter(queries), topn, exclude_seen, among)
    for history, result in zip(queries, results, strict=True):
        scores = compute_expected_scores(model, history, exclude_seen)
        scores = {item: score for item, score in scores.items() if not among or item in among}
        expected = sorted(scores.values(), reverse=True)[:topn]
        assert [score for _, score in result] == pytest.approx(expected, abs=1e-4)
        assert [scores[item] for item in dict(result)] == pytest.approx(expected, abs=1e-4)


def test_recent_events_count_more_and_unknown_items_are_skipped(model):
    assert {item // 10 for item, _ in model.recommend([1, 2, 31, 32], 5)} == {3}
    assert model.recommend(["new", 1, 999, "2"]) == model.recommend(np.array([1, 2]))
    counts = [model.wv.get_vecattr(item, "count") for item, _ in model.recommend([])]
    assert counts == model.wv.counts[:10].tolist()


@pytest.mark.parametrize("options", [{"cooccurrences": 0}, {"hs": 1, "negative": 0}])
def test_other_models_recommend_even_after_keys_are_added(histories, options):
    model = Word2Vec(histories, epochs=10, **OPTIONS | options)
    model.wv.add_vectors(["added"], np.zeros((1, 100), np.float32))
    assert {item // 10 for item, _ in model.recommend(["added", 31, 32], 5)} == {3}


def test_invalid_queries_are_rejected(model):
    for history in "tent", 7, [[1, 2]]:
        with pytest.raises(OptionError, match="a history must be a list of items"):
            model.recommend(history)
    with pytest.raises(OptionError, match="topn"):
        model.recommend([1], topn=0)
    with pytest.raises(OptionError, match="values"):
        model.recommend_batch({"ann": [1]})
    with pytest.raises(StateError, match="train it first"):
        Word2Vec().recommend([1])
    assert model.recommend([1], among=[]) == [] == model.recommend_batch([])


SEQUENCES = st.lists(st.lists(st.integers(0, 7), min_size=1, max_size=14), min_size=1, max_size=6)


@given(SEQUENCES, SEQUENCES, st.sampled_from([3, 2**16]))
def test_a_wide_table_is_exact_over_updates_and_segments(first, second, batch_ids):
    with mock.patch.multiple(cooccurrence, BATCH_IDS=10 + batch_ids, SEGMENT_IDS=5 * batch_ids):
        table = count_table(second, np.ones(8), 8, count_table(first, np.ones(8), 8))
    np.testing.assert_allclose(to_dense(table), count_pairs(first + second, 8), rtol=1e-5)


@given(SEQUENCES, st.integers(1, 4))
def test_a_narrow_table_keeps_the_strongest_pairs(sequences, width):
    counts = np.arange(1, 9) ** 2
    actual = to_dense(count_table(sequences, counts, width)) * counts**-0.25
    expected = np.sort(count_pairs(sequences, 8) * counts**-0.25)
    expected[:, :-width] = 0
    np.testing.assert_allclose(np.sort(actual), expected, rtol=1e-5)


def test_every_rank_gets_the_pairs_of_all_shards(histories):
    barrier, arrays, counts = Barrier(2, timeout=60), {}, np.ones(120)

    def count_shard(rank):
        def allreduce_sum(array):
            arrays[rank] = array
            barrier.wait()
            total = arrays[0] + arrays[1]
            barrier.wait()
            return total

        cluster = mock.Mock(rank=rank, size=2, allreduce_sum=allreduce_sum)
        return count_table(histories[100 + rank :: 2], counts, 10, old, cluster)

    old = count_table(histories[:100], counts, 10)
    with ThreadPoolExecutor(2) as pool:
        for table in pool.map(count_shard, [0, 1]):
            np.testing.assert_allclose(to_dense(table), count_pairs(histories, 120), rtol=1e-5)


def test_a_stored_model_with_a_table_and_features_still_opens():
    """Never write the file again."""
    path = Path(__file__).parents[1] / "formats" / "model-3-items.safetensors"
    model, page = Word2Vec.load(path), path.parents[2] / "docs" / "file-format.md"
    assert [name for name in load_file(path) if f"`{name}`" not in page.read_text("utf-8")] == []
    assert [item for item, _ in model.recommend(["tent"])] == ["stove", 7, "lamp", "café", "pen"]
    assert to_dense(model._state.cooccurrences)[0, :3] == pytest.approx([0, 20, 11.892071])
    assert model._state.features.to_dict()["lamp"] == ["camping"]
    assert model._state.features.vectors[0, 0] == pytest.approx(-1.32892)


def test_the_table_follows_updates_but_not_repeated_runs(histories):
    model = Word2Vec(histories, **OPTIONS)
    before = to_dense(model._state.cooccurrences)
    model.train(histories)
    np.testing.assert_array_equal(to_dense(model._state.cooccurrences), before)
    model = copy.deepcopy(model)
    model.build_vocab(update := [[5, "new"]] * 30, update=True)
    model.train(update)
    assert model.recommend([5])[0][0] == "new"
    assert {item // 10 for item, _ in model.recommend([31], 5)} == {3}
    assert model._state.cooccurrences.rows.shape == (121, 20)
    model.cooccurrences = 3
    model.train(update)
    assert model._state.cooccurrences.rows.shape == (121, 3)
    assert model.recommend([5])[0][0] == "new"


def test_a_saved_table_is_mapped_and_validated(model, tmp_path):
    model.save(path := tmp_path / "model.safetensors")
    mapped = Word2Vec.load(path, mmap="r", device="cpu")
    assert all(isinstance(array.base, np.memmap) for array in mapped._state.cooccurrences)
    assert dict(mapped.recommend([1, 2])) == pytest.approx(dict(model.recommend([1, 2])), abs=1e-4)
    tensors = load_file(path)
    tensors["cooccurrence_rows"][0, 0] = -1
    with safe_open(path, "np") as file:
        save_file(tensors, tmp_path / "corrupt", file.metadata())
    with pytest.raises(FormatError, match="cooccurrence_rows"):
        Word2Vec.load(tmp_path / "corrupt")


def test_a_model_without_a_table_omits_the_option_for_earlier_releases(tmp_path):
    Word2Vec().save(path := tmp_path / "model.safetensors")
    with safe_open(path, "np") as file:
        assert "cooccurrences" not in json.dumps(file.metadata())
    assert "cooccurrences" in Word2Vec.load(path)._state.unspecified


def test_an_event_log_has_defaults_for_items(histories, build_log):
    model = Word2Vec(build_log([*histories, [1, 500, 501], [2, 500]]), window=3)
    assert (model.sg, model.window, model.sample, model.cooccurrences) == (1, 3, 0, 100)
    assert 500 in model.wv and 501 not in model.wv and model.epochs == 50


def test_the_table_of_a_log_has_every_users_list(model, histories, build_log, monkeypatch):
    monkeypatch.setattr(log_module, "CHUNK_EVENTS", 7)
    table = model.recommend_table(build_log(histories[:30], session_gap=0.5), 3)
    assert table.column_names == ["user", "rank", "item", "score"]
    table = table.sort_by([("user", "ascending"), ("rank", "ascending")])
    expected = [item for result in model.recommend_batch(histories[:30], 3) for item, _ in result]
    assert table["item"].to_pylist() == expected
    assert table["user"].to_pylist() == np.arange(30).repeat(3).tolist()
    with pytest.raises(CorpusError, match="no item of the log"):
        model.recommend_table(build_log([["a", "b"]]))


def test_group_columns_keep_their_values(model):
    pytest.importorskip("duckdb")
    columns = {"shop": ["007"], "rank": [5], "hash": pa.array([2**64 - 1], pa.uint64())}
    log = EventLog(pa.table(columns | {"item": ["1"]}), "item", group_by=[*columns])
    (row,) = model.recommend_table(log, 1).to_pylist()
    assert [*row.items()][:3] == [("shop", "007"), ("group_rank", 5), ("hash", str(2**64 - 1))]


@pytest.mark.parametrize("key_type", [int, str])
def test_integer_ids_match_in_any_type(histories, key_type):
    model = Word2Vec([[*map(key_type, items)] for items in histories], **OPTIONS)
    expected = model.recommend([key_type(42)], among=[*map(key_type, (41, 43, 44))])
    assert len(expected) == 3
    for item in 42, "42", 42.0:
        assert model.recommend([item, np.nan], among=[41, "43", 44.0]) == expected


def test_tables_and_masks_are_not_read_as_items(model):
    frame = pytest.importorskip("pandas").DataFrame({"item": [41, 42]})
    for history in frame, pa.table(frame), frame.to_dict("records"), [41, [42]]:
        with pytest.raises(OptionError, match="a history must be a list of items"):
            model.recommend(history)
    with pytest.raises(OptionError, match="recommend_table"):
        model.recommend_batch(frame)
    with pytest.raises(OptionError, match="boolean mask"):
        model.recommend([42], among=frame.item > 41)


def test_assigning_wv_with_other_rows_keeps_outputs_and_pairs_aligned(model, histories):
    model, keys = copy.deepcopy(model), [*range(99, 29, -1)]
    expected = dict(model.recommend([42, 57], 5, among=keys))
    model.wv = model.wv.vectors_for_all(keys)
    for candidate in model, copy.deepcopy(model):
        assert dict(candidate.recommend([42, 57], 5)) == pytest.approx(expected, abs=1e-4)
    model.train(histories, epochs=1)
    assert model.recommend([42])[0][0] // 10 == 4


@pytest.mark.parametrize("trained", [int, str, "{}.00".format])
@pytest.mark.parametrize("queried", [int, float, str, "{}.0".format, "{}.00".format])
def test_every_spelling_of_an_integer_is_the_same_item(trained, queried):
    model = Word2Vec(
        [[*map(trained, pair)] for pair in [(12, 13), (1, 2)] * 5], epochs=1, **OPTIONS
    )
    assert model.recommend([queried(12)]) == model.recommend([trained(12)]) != model.recommend([])
    assert [item for item, _ in model.recommend([], among=[queried(13)])] == [trained(13)]


@pytest.mark.parametrize("has_update", [False, True])
def test_a_wider_table_is_filled_from_a_repeated_corpus(histories, has_update):
    def train_twice(first_width):
        options = OPTIONS | {"cooccurrences": first_width, "epochs": 1}
        model = Word2Vec([[5, "old"]] * 300 if has_update else histories, **options)
        if has_update:
            model.build_vocab(histories, update=True)
            model.train(histories)
        model.cooccurrences = 20
        model.train(histories)
        return to_dense(model._state.cooccurrences)

    np.testing.assert_allclose(train_twice(2), train_twice(20), rtol=1e-5)
