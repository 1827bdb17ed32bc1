"""Hashing n-grams, and the vectors that unknown words get from them."""

import copy
import itertools
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

from w2v_xp import FormatError, KeyedVectors, UnknownWordError, to_cpu
from w2v_xp.backend import CPU
from w2v_xp.backend.array_ops import to_padded
from w2v_xp.io.native import container as native
from w2v_xp.io.native.vectors import build_vector_tensors
from w2v_xp.vectors import evaluation
from w2v_xp.vectors.keyed_vectors import FastTextKeyedVectors
from w2v_xp.vocabulary import subwords
from w2v_xp.vocabulary.ngrams import hash_ngrams, hash_word_ngrams
from w2v_xp.vocabulary.subwords import NgramTable, sum_bags

WORDS = ["walk", "walked", "talk", "talking", "дом", "дома", "東京都", "cat🙂", 7]
UNKNOWN = ["walking", "talked", "домами", "東京", "bobcat🙂"]
BUCKET = 100_003


def hash_reference(word, min_n=3, max_n=6, bucket=BUCKET):
    if not isinstance(word, str) or word == "</s>" or not bucket:
        return []
    marked, actual = f"<{word}>", []
    for first in range(len(marked)):
        for end in range(first + max(1, min_n), min(len(marked), first + max_n) + 1):
            if (first, end) not in {(0, 1), (len(marked) - 1, len(marked))}:
                value = 2166136261
                for byte in marked[first:end].encode():
                    value = (value ^ (byte - 256 * (byte > 127))) * 16777619 % 2**32
                actual.append(value % bucket)
    return actual


def make_subword_vectors(device="cpu"):
    random = np.random.default_rng(0)
    wv = FastTextKeyedVectors.from_arrays(
        WORDS, random.normal(size=(len(WORDS), 5)).astype("f"), range(len(WORDS), 0, -1)
    )
    used = np.unique(hash_ngrams(WORDS, 3, 6, BUCKET)[1])
    wv.ngrams = NgramTable(3, 6, BUCKET, used, to_padded(random.normal(size=(len(used), 5)), CPU))
    return wv.to(device)


def compute_reference_mean(table, word):
    rows = dict(zip(table.buckets.tolist(), to_cpu(table.vectors), strict=True))
    return np.mean([rows.get(i, np.zeros(5)) for i in hash_reference(word)], axis=0)


@given(
    st.lists(st.text(max_size=9) | st.sampled_from(["</s>", 3, "<", "a>"]), max_size=6),
    st.integers(0, 4),
    st.integers(0, 7),
    st.sampled_from([0, 1, 2_000_000, 2**31 - 1]),
)
def test_hashing_many_words_is_hashing_each(words, min_n, max_n, bucket):
    starts, buckets = hash_ngrams(words, min_n, max_n, bucket)
    actual = [buckets[a:b].tolist() for a, b in itertools.pairwise(starts)]
    assert actual == [hash_reference(word, min_n, max_n, bucket) for word in words]
    for word, expected in zip(words, actual, strict=True):
        if word != 3:
            assert sorted(hash_word_ngrams(word, min_n, max_n, bucket)) == sorted(expected)


def test_hashing_goes_on_across_blocks_and_through_a_very_long_word():
    words = [f"wörd{i}" for i in range(9000)] + ["é" * 300_000]
    starts, buckets = hash_ngrams(words, 3, 6, BUCKET)
    assert buckets[starts[8999] : starts[9000]].tolist() == hash_reference(words[8999])
    assert starts[-1] - starts[-2] == 4 * 300_000 - 6


@given(st.lists(st.lists(st.integers(0, 9), max_size=5), max_size=9), st.sampled_from([1, 70]))
def test_bags_are_summed(device, bags, repeats):
    bags, matrix = bags * repeats, np.arange(30, dtype="f").reshape(10, 3)
    starts, rows = np.cumsum([0, *map(len, bags)]), np.array([i for b in bags for i in b], int)
    sums = to_cpu(sum_bags(device.put(matrix), starts, rows))
    assert sums.tolist() == [matrix[bag].sum(axis=0).tolist() for bag in bags]


@pytest.mark.parametrize("max_indexed_buckets", [0, BUCKET])
@pytest.mark.parametrize("repeats", [1, 100])
def test_an_unknown_word_is_the_mean_of_all_its_ngrams(
    device, repeats, max_indexed_buckets, monkeypatch
):
    monkeypatch.setattr(subwords, "MAX_INDEXED_BUCKETS", max_indexed_buckets)
    wv = make_subword_vectors(device)
    expected = [compute_reference_mean(wv.ngrams, word) for word in UNKNOWN] + [
        to_cpu(wv.vectors)[1]
    ]
    actual = to_cpu(wv[[*UNKNOWN, "walked"] * repeats])
    np.testing.assert_allclose(actual, expected * repeats, atol=1e-6)
    np.testing.assert_allclose(to_cpu(wv["walking"]), expected[0], atol=1e-6)
    long = compute_reference_mean(wv.ngrams, "walk" * 50)
    np.testing.assert_allclose(to_cpu(wv["walk" * 50]), long, atol=1e-6)
    assert "walking" in wv and not wv.has_index_for("walking")


def test_a_word_with_no_trained_ngram_is_an_error_that_names_the_cause(device):
    wv = make_subword_vectors(device)
    assert not any(word in wv for word in ("qqq", "", 8, "</s>"))
    for query in wv.get_vector, wv.most_similar, lambda word: wv[["walking", word]]:
        with pytest.raises(UnknownWordError, match=r"'qqq'.*none of its character n-grams"):
            query("qqq")


def test_an_unknown_word_can_be_given_a_row_of_its_own():
    wv = make_subword_vectors()
    wv.add_vectors(["walking"], np.ones((1, 5)))
    assert (wv.index_to_key[-1], wv["walking"].tolist()) == ("walking", [1] * 5)


@pytest.mark.parametrize("mode", [{}, {"mmap": True}, {"limit": 1}, {"dtype": "float64"}])
def test_a_native_file_contains_the_ngrams_and_the_preprocessing_config(tmp_path, mode):
    wv = make_subword_vectors()
    wv.reading = {"lowercase": True}
    wv.save(tmp_path / "v")
    for restored in (
        KeyedVectors.load(tmp_path / "v", **mode),
        pickle.loads(pickle.dumps(wv)),
        copy.deepcopy(wv),
        wv.to("cpu"),
    ):
        assert (type(restored), restored.reading) == (FastTextKeyedVectors, wv.reading)
        np.testing.assert_allclose(restored[UNKNOWN], wv[UNKNOWN], atol=1e-6)


def test_only_a_file_with_ngrams_needs_version_2():
    wv = make_subword_vectors()
    assert native.NativeFile(wv.to_bytes()).metadata == {"version": 2}
    wv.ngrams = None
    assert native.NativeFile(wv.to_bytes()).metadata == {"version": 1}


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("ngram_settings", lambda x: x[:2]),
        ("ngram_settings", lambda x: x * [1, 1000, 1]),
        ("ngram_settings", lambda x: x // [1, 1, 9]),
        ("ngram_buckets", lambda x: x[::-1]),
        ("ngram_buckets", lambda x: x[1:]),
        ("ngram_vectors", lambda x: x[:, 1:]),
        ("ngram_offset", lambda _: np.ones(4, "f")),
        ("ngram_trained", lambda _: np.ones(4, bool)),
        ("reading", lambda _: native.encode_json([])),
    ],
    ids=range(9),
)
def test_ngrams_that_are_inconsistent_are_rejected(part, change):
    tensors = build_vector_tensors(make_subword_vectors())
    with pytest.raises(FormatError, match="corrupt"):
        KeyedVectors.from_bytes(native.to_bytes(tensors | {part: change(tensors[part])}, {}))


def add_rows_for_unknown_words(wv):
    return KeyedVectors.from_arrays(WORDS + UNKNOWN, wv[WORDS + UNKNOWN])


def test_every_query_takes_unknown_words(device):
    wv = make_subword_vectors(device)
    plain, only = add_rows_for_unknown_words(wv), {"restrict_vocab": len(WORDS)}
    for query in (
        lambda x: dict(x.most_similar(["walking", "дом"], "talked", **only)),
        lambda x: dict(x.most_similar_cosmul("walking", "talked", **only)),
        lambda x: dict(x.most_similar_batch(["qqq", "東京"], ignore_missing=True, **only)[1]),
        lambda x: x.similarity("walking", "talk"),
        lambda x: x.n_similarity(["walking", "qqq"], ["talked", 7]),
        lambda x: x.doesnt_match(UNKNOWN),
        lambda x: to_cpu(x.distances("walking", UNKNOWN)),
    ):
        assert query(wv) == pytest.approx(query(plain), abs=1e-5)


def test_evaluation_takes_unknown_words_but_answers_from_the_vocabulary(device, tmp_path):
    wv, pairs, questions = make_subword_vectors(device), tmp_path / "pairs", tmp_path / "questions"
    pairs.write_text("Walking walk 9\ntalked дом 2\nдомами дома 7\nqqq walk 1\n", "utf-8")
    actual, expected = (x.evaluate_word_pairs(pairs) for x in (wv, add_rows_for_unknown_words(wv)))
    assert (actual[0][0], actual[2]) == (pytest.approx(expected[0][0], abs=1e-5), 25)
    best = wv.most_similar(["walking", "talk"], "walk")[0][0]
    questions.write_text(f"walk walking talk {best}\nwalk walked talk talked\n", "utf-8")
    result = evaluation.EvaluationDataset(questions).score_vectors(wv)
    assert (result["score"], result["known"], result["total"]) == (1, 1, 2)


def test_a_map_shows_unknown_words(tmp_path):
    pytest.importorskip("matplotlib")
    make_subword_vectors().plot("walking", tmp_path / "map.svg", topn=0)
    assert "walking" in (tmp_path / "map.svg").read_text()


def test_centring_moves_known_and_unknown_words_alike(device):
    wv = make_subword_vectors(device)
    before = to_cpu(wv[WORDS + UNKNOWN])
    centred = wv.centered()
    for restored in centred, centred.centered(), KeyedVectors.from_bytes(centred.to_bytes()):
        expected = before - before[: len(WORDS)].mean(axis=0)
        np.testing.assert_allclose(to_cpu(restored[WORDS + UNKNOWN]), expected, atol=1e-6)
        np.testing.assert_allclose(to_cpu(restored[UNKNOWN[-1]]), expected[-1], atol=1e-6)
        assert "qqq" not in restored and not to_cpu(restored.lookup(["qqq"])[0]).any()
    assert (to_cpu(wv[WORDS + UNKNOWN]) == before).all()


def test_a_file_of_version_2_loads_completely():
    wv = KeyedVectors.load(Path(__file__).parents[1] / "formats" / "vectors-2.safetensors")
    assert (wv.index_to_key, list(wv.counts)) == (["cat", "dog"], [5, 2])
    assert wv[["cat", "cats"]].tolist() == [[4, 3], [3, 1]]  # two of four n-grams, and the offset
    assert wv.get_vecattr("cat", "legs") == 4
