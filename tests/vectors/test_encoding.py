import logging

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from w2v_xp import CorpusError, FormatError, KeyedVectors, OptionError, Phrases, to_cpu
from w2v_xp.corpus.readers.preprocessing import (
    TextPreprocessor,
    add_phrase_passes,
    make_text_config,
)
from w2v_xp.vectors import encoding
from w2v_xp.vocabulary.subwords import NgramTable

WORDS = ["the", "good", "film", "new", "york", "new_york", "café"]
COUNTS = np.array([9000, 500, 300, 100, 50, 40, 10])
MATRIX = np.random.default_rng(0).normal(size=(len(WORDS), 5)).astype(np.float32)


def make_vectors(device="cpu", counts=COUNTS):
    return KeyedVectors.from_arrays(WORDS, MATRIX, counts).to(device)


def compute_expected(tokens, weighted=True):
    rows = [WORDS.index(token) for token in tokens if token in WORDS]
    weights = 0.001 / (0.001 + COUNTS[rows] / COUNTS.sum()) if weighted else None
    return np.average(MATRIX[rows], 0, weights) if rows else np.zeros(5)


@given(
    st.lists(st.tuples(st.lists(st.sampled_from([*WORDS, "x"])), st.sampled_from([0, " ", "\n "]))),
    st.booleans(),
)
def test_each_text_gets_the_mean_of_its_known_words(device, cases, weighted):
    texts = [gap + gap.join(tokens) if gap else tokens for tokens, gap in cases]
    actual, unknown = make_vectors(device).encode(texts, weighted=weighted, return_unknown=True)
    expected = np.reshape([compute_expected(tokens, weighted) for tokens, _ in cases], (-1, 5))
    np.testing.assert_allclose(to_cpu(actual), expected, atol=1e-5)
    assert unknown.tolist() == [tokens.count("x") for tokens, _ in cases]


@pytest.mark.parametrize("column", [list, iter, pa.array, pd.Series, pd.array])
def test_columns_and_missing_texts_keep_their_positions(column, monkeypatch):
    monkeypatch.setattr(encoding, "BATCH_SIZE", 5000)
    actual = make_vectors().encode(column(["good film", None, "", "the"] * 60))
    expected = [compute_expected(tokens) for tokens in (["good", "film"], [], [], ["the"])] * 60
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_one_string_is_one_text(device):
    actual = to_cpu(make_vectors(device).encode("good film", normalize=True))
    expected = compute_expected(["good", "film"])
    np.testing.assert_allclose(actual, expected / np.linalg.norm(expected), atol=1e-6)


def test_without_counts_the_first_rows_count_least():
    weights = np.linalg.lstsq(MATRIX[:2].T, make_vectors(counts=None).encode("the good"))[0]
    assert weights == pytest.approx([1 / 3, 2 / 3], abs=0.01)


def test_the_saved_config_sets_case_tokenizer_and_phrases(tmp_path):
    wv = make_vectors()
    wv.reading = add_phrase_passes(
        make_text_config(True, "words"), [{("new", "york"): 9.0}], [], "_"
    )
    wv.save(tmp_path / "v.safetensors")
    wv = KeyedVectors.load(tmp_path / "v.safetensors")
    actual = wv.encode(["New York, CAFE\u0301!\ud83d", "", ["NEW", "york"]])
    expected = [
        compute_expected(["new_york", "café"]),
        compute_expected([]),
        compute_expected(["new_york"]),
    ]
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert not wv.encode("Good", lowercase=False).any()
    wv.reading["phrases"] = [{}]
    with pytest.raises(FormatError, match="corrupt"):
        wv.encode("good")


@given(st.lists(st.sampled_from(["bank", "of", "the", "north", "sea", "x"])))
def test_a_saved_config_joins_what_its_phrases_join(tokens):
    text = [["bank", "of", "the", "north", "sea", f"w{i}"] for i in range(20)]
    phrases = Phrases(text, threshold=0.1, connector_words=["of", "the"], passes=2)
    reader = TextPreprocessor(add_phrase_passes(None, phrases.scores, ["of", "the"], "_"))
    assert reader.tokenize(" ".join(text[0])) == ["bank_of_the_north_sea", "w0"]
    assert reader.tokenize(" ".join(tokens)) == phrases.join(tokens)


def test_a_function_must_be_given_again():
    wv = make_vectors()
    wv.reading = make_text_config(tokenizer=lambda line: line.split("|"))
    with pytest.raises(OptionError, match="tokenizer="):
        wv.encode(["good|film"])
    actual = wv.encode(["good|film"], tokenizer=lambda line: line.split("|"))
    np.testing.assert_array_equal(actual, wv.encode([["good", "film"]]))


def test_unknown_words_count_through_their_subwords():
    wv = make_vectors()
    wv.ngrams = NgramTable(3, 4, 7, np.arange(7), MATRIX)
    actual, unknown = wv.encode(["goodish"], return_unknown=True)
    np.testing.assert_allclose(actual[0], wv["goodish"], atol=1e-6)
    assert unknown.tolist() == [0]


def test_mostly_unknown_text_gets_a_warning(caplog):
    with caplog.at_level(logging.WARNING, "w2v_xp"):
        make_vectors().encode(["good film x"])
        assert not caplog.text
        make_vectors().encode(["Good Film the"])
    assert "2 of 3 tokens were unknown" in caplog.text


@pytest.mark.parametrize("texts", [pd.DataFrame({"text": ["good"]}), {"text": "good"}, [3.5], 7])
def test_what_is_no_text_is_rejected(texts):
    with pytest.raises(CorpusError):
        make_vectors().encode(texts)


def test_numbers_find_their_keys_as_text_or_as_integers():
    for keys in [1, 2], ["1", "2"]:
        wv = KeyedVectors.from_arrays(keys, [[2.0, 0], [0, 4.0]])
        assert wv.encode(["1 2", [1, 2], ["1", 2]], weighted=False).tolist() == [[1, 2]] * 3
