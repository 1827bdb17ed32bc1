import copy
import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from w2v_xp import (
    ENGLISH_CONNECTOR_WORDS,
    CorpusError,
    FormatError,
    FrozenPhrases,
    OptionError,
    Phraser,
    Phrases,
    StateError,
    TextCorpus,
    Word2Vec,
)
from w2v_xp.corpus import ids

TEXT = [
    line.split()
    for i in range(30)
    for line in (f"w{i} new york times x{i}", f"y{i} bank of america z{i} new york v{i}")
]
WORDS = st.sampled_from(["a", "b", "c", "d", "of", "the", "a_b", "a_of", "ab", "o", "f"])


@given(
    st.lists(st.lists(WORDS, max_size=12), min_size=3, max_size=15),
    st.sampled_from([("default", 0.1), ("default", 0.53), ("npmi", -0.21), ("npmi", 0.13)]),
    st.sampled_from([frozenset(), frozenset({"of", "the"})]),
    st.integers(1, 2),
    st.sampled_from(["_", ""]),
)
def test_selected_phrases_agree_with_gensim_over_two_passes(
    monkeypatch, text, scoring, connectors, min_count, delimiter
):
    reference = pytest.importorskip("gensim.models.phrases").Phrases
    monkeypatch.setattr(ids, "BLOCK", 7)
    text = [["a", "b"], *text]
    options = {
        "min_count": min_count,
        "delimiter": delimiter,
        "scoring": scoring[0],
        "threshold": scoring[1] + 1e-7,
        "connector_words": connectors,
    }
    expected = text
    for passes in 1, 2:
        model = reference(expected, **options)
        expected = [model[sentence] for sentence in expected]
        assert list(Phrases(text, passes=passes, **options)[text]) == expected


def test_connectors_passes_and_saving(tmp_path):
    phrases = Phrases(iter(TEXT), threshold=1, connector_words=ENGLISH_CONNECTOR_WORDS, passes=2)
    phrases.freeze().save(tmp_path / "p")
    loaded = Phrases.load(tmp_path / "p")
    assert loaded.export_phrases() == phrases.export_phrases()
    assert loaded[["the", "bank", "of", "america", "and", "new", "york", "times"]] == [
        "the", "bank_of_america", "and", "new_york_times",
    ]  # fmt: skip
    assert loaded[[]] == []


def test_a_joined_corpus_trains(tmp_path):
    (tmp_path / "c.txt").write_text("\n".join(map(" ".join, TEXT)))
    text = TextCorpus(tmp_path / "c.txt")
    for source in TEXT, iter(TEXT), text:
        model = Word2Vec(Phrases(text, threshold=1)[source], sample=0)
        assert model.wv.get_vecattr("new_york", "count") == 60


class Labelled(Phrases):
    pass


@pytest.mark.parametrize("phrases_class", [Phrases, Labelled])
def test_a_pickle_contains_the_native_file_and_only_public_names(phrases_class):
    phrases = phrases_class(TEXT, threshold=1, delimiter="+", connector_words={"of"})
    phrases.note = "kept"
    pickled = pickle.dumps(phrases)
    assert phrases.to_bytes() in pickled
    assert b"w2v_xp." not in pickled
    for clone in pickle.loads(pickled), copy.deepcopy(phrases):
        assert (type(clone), clone.note, clone.vocab) == (phrases_class, "kept", phrases.vocab)
        assert (clone.connector_words, clone.scores) == ({"of"}, phrases.scores)
        assert clone[["new", "york"]] == ["new+york"]


def test_a_corrupt_file_is_a_format_error():
    data = Phrases([["new", "york", f"w{i}"] for i in range(20)], threshold=0.1).freeze().to_bytes()
    rejected_count = 0
    for offset, bit in itertools.product(range(len(data)), (1, 4, 64)):
        try:
            phrases = Phrases.from_bytes(
                data[:offset] + bytes([data[offset] ^ bit]) + data[offset + 1 :]
            )
        except FormatError:
            rejected_count += 1
        else:
            assert phrases[["a", "b"]] == ["a", "b"] and len(phrases.export_phrases()) == 1
    assert rejected_count > 2 * len(data)
    with pytest.raises(FormatError, match="truncated"):
        Phrases.from_bytes(data[:-1])


def test_bad_input():
    with pytest.raises(OptionError, match="threshold must be a number from -1 to 1"):
        Phrases(TEXT, threshold=10, scoring="npmi")
    with pytest.raises(CorpusError, match="not a string"):
        Phrases(TEXT)["new york"]
    with pytest.raises(CorpusError, match="empty"):
        Phrases([])


def score_by_ratio(worda_count, wordb_count, bigram_count, len_vocab, min_count, corpus_word_count):
    return bigram_count * (len_vocab + corpus_word_count) / worda_count / wordb_count**2 - min_count


BATCHES = st.lists(st.lists(st.lists(WORDS, max_size=9), max_size=6), min_size=1, max_size=3)


@given(
    BATCHES,
    st.sampled_from(["default", "npmi", score_by_ratio]),
    st.booleans(),
    st.sampled_from(["_", ""]),
)
def test_counting_in_batches_agrees_with_gensim(batches, scoring, has_connectors, delimiter):
    reference = pytest.importorskip("gensim.models.phrases").Phrases
    options = {"scoring": scoring, "connector_words": {"of", "the"} if has_connectors else set()}
    options["delimiter"] = delimiter
    actual, reference = (
        phrases_class(min_count=1, threshold=0.1003, **options)
        for phrases_class in (Phrases, reference)
    )
    for batch in batches:
        actual.add_vocab(batch)
        reference.add_vocab(batch)
        assert list(actual[batch]) == [reference[sentence] for sentence in batch]
    assert (actual.vocab, actual.corpus_word_count) == (
        reference.vocab,
        reference.corpus_word_count,
    )
    actual = Phrases.from_bytes(actual.to_bytes())
    actual.scoring, actual.threshold, reference.threshold = scoring, 0.4003, 0.4003
    text = [sentence for batch in batches for sentence in batch]
    assert actual.find_phrases(text) == pytest.approx(reference.find_phrases(text))
    for sentence in text:
        assert dict(actual.analyze_sentence(sentence)) == pytest.approx(
            dict(reference.analyze_sentence(sentence))
        )
    assert actual.score_candidate("a", "b", []) == pytest.approx(
        reference.score_candidate("a", "b", [])
    )


def test_a_joined_list_or_column_has_a_length_and_takes_slices():
    phrases = Phraser(Phrases(TEXT, threshold=1))
    expected = [phrases[sentence] for sentence in TEXT]
    table = pytest.importorskip("pandas").DataFrame({"tokens": TEXT}, index=range(60, 0, -1))
    for corpus in TEXT, table.tokens, pa.array(TEXT), phrases[TEXT]:
        joined = phrases[corpus]
        assert (len(joined), joined[1], joined[-1]) == (60, expected[1], expected[-1])
        assert list(joined[2:9]) == expected[2:9]
    table["joined"] = phrases[table.tokens]
    assert table.joined.tolist() == expected
    assert not hasattr(phrases[iter(TEXT)], "__len__")


def test_a_model_sees_phrases_that_changed(tmp_path):
    (path := tmp_path / "c.txt").write_text("\n".join(map(" ".join, TEXT)))
    phrases, model = Phrases(path, threshold=10**6), Word2Vec(min_count=1, sample=0)
    model.build_vocab(joined := phrases[TextCorpus(path)])
    phrases.threshold = 1
    assert model.train(joined, epochs=1)[1] == sum(map(len, joined)) < model.corpus_total_words


def test_missing_counts_or_scorer_raise_state_errors(tmp_path):
    phrases = Phrases(TEXT, scoring=score_by_ratio, threshold=-4.9)
    phrases.save(tmp_path / "p.gz", sep_limit=9)
    loaded = Phrases.load(tmp_path / "p.gz")
    assert loaded.export_phrases() == phrases.export_phrases() != {}
    loaded.threshold = 1
    with pytest.raises(StateError, match=r"set \.scoring"):
        loaded[["new", "york"]]
    with pytest.raises(StateError, match="frozen"):
        FrozenPhrases.load(tmp_path / "p.gz").threshold = 3
    with pytest.raises(StateError, match="several passes"):
        Phrases(TEXT, passes=2).add_vocab(TEXT)
    with pytest.raises(OptionError, match="use connector_words"):
        Phrases(TEXT, common_terms=["of"])


def test_freezing_keeps_trigrams_that_gensim_loses():
    gensim = pytest.importorskip("gensim.models.phrases")
    bigram_text = [[f"w{i}", "new_york", "times", f"x{i}"] for i in range(30)]
    sentence, expected = ["new_york", "times"], ["new_york_times"]
    reference = gensim.Phrases(bigram_text, threshold=1)
    assert Phrases(bigram_text, threshold=1).freeze()[sentence] == reference[sentence] == expected
    assert reference.freeze()[sentence] == sentence  # it scores `new` with `times`


def test_empty_delimiter():
    text = [[f"w{i}", "東京", "大学", f"x{i}"] for i in range(30)]
    phrases = Phrases.from_bytes(Phrases(text, threshold=1, delimiter="").to_bytes())
    assert phrases[["東京", "大学", "へ"]] == ["東京大学", "へ"]
    assert list(phrases.freeze().export_phrases()) == ["東京大学"]


FIXTURES = Path(__file__).parents[1] / "formats" / "gensim"
GENSIM_FILES = sorted([*FIXTURES.glob("*/phrases.model"), *FIXTURES.glob("*/frozen.model")])


@pytest.mark.parametrize("phrases_class", [Phrases, FrozenPhrases])
@pytest.mark.parametrize("path", GENSIM_FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_phrases_that_gensim_saved(path, phrases_class):
    phrases = phrases_class.load(path)
    joined = json.loads(path.with_name("facts.json").read_text())["joined"]
    assert [phrases[" ".join(tokens).replace("_", " ").split()] for tokens in joined] == joined
    assert (type(phrases), phrases.threshold, phrases.scoring) == (phrases_class, 0.5, "default")
    has_connectors = path.parent.name > "3"
    assert phrases.connector_words == ({"of", "the"} if has_connectors else set())
    assert {
        "a_café",
        "bank_of_spain" if has_connectors else "bank_of",
    } <= phrases.phrasegrams.keys()
    if (phrases_class, path.stem) == (Phrases, "phrases"):
        phrases.add_vocab([["san", "josé"]] * 9)
        assert phrases[["san", "josé", "a", "café"]] == ["san_josé", "a_café"]


def test_sentences_added_one_at_a_time_count_like_one_corpus():
    sentences = [[f"w{i}", "new", "york", "of", f"x{i % 3}"] for i in range(40)]
    options = {"threshold": 0.1, "connector_words": {"of"}}
    expected, phrases, reused = Phrases(sentences, **options), Phrases(**options), []
    for index, sentence in enumerate(sentences):
        reused[:] = sentence
        phrases.add_vocab([reused, []])
        if index == 20:
            assert phrases.corpus_word_count == 105
        if index == 30:
            with pytest.raises(CorpusError, match="string tokens"):
                phrases.add_vocab([[1, 2]])
    for actual in Phrases.from_bytes(phrases.to_bytes()), phrases:
        assert actual.vocab == expected.vocab
        assert actual.export_phrases() == pytest.approx(expected.export_phrases())
        assert actual[["new", "york"]] == ["new_york"]


@pytest.mark.parametrize("convert", [list, iter, np.array, pa.array])
def test_integer_tokens_are_rejected_instead_of_left_unjoined(convert):
    phrases = Phrases([[f"w{i}", "1", "2", f"x{i}"] for i in range(50)], threshold=1)
    with pytest.raises(CorpusError, match="convert each with str"):
        list(phrases[convert([[1, 2], [1, 2]])])
    with pytest.raises(CorpusError, match="convert each with str"):
        Word2Vec(phrases[convert([[1, 2], [1, 2]])], min_count=1)
    with pytest.raises(CorpusError, match="convert each with str"):
        phrases[[1, 2]]
    assert phrases[[7, "1", "2"]] == [7, "1_2"]


def test_unsplit_strings_are_rejected_instead_of_split_into_characters():
    phrases = Phrases([[f"w{i}", "new", "york", f"x{i}"] for i in range(50)], threshold=1)
    with pytest.raises(CorpusError, match="split it first"):
        phrases.join("new york")
    with pytest.raises(CorpusError, match="split it first"):
        list(phrases[[["new"], "new york"]])
    with pytest.raises(CorpusError, match="split it first"):
        phrases.find_phrases(["new york"])


@pytest.mark.parametrize("library", ["pandas", "pyarrow"])
def test_a_column_of_strings_is_one_sentence_unless_it_has_unsplit_texts(library):
    convert = pa.array if library == "pyarrow" else pytest.importorskip(library).Series
    phrases = Phrases([[f"w{i}", "new", "york", f"x{i}"] for i in range(50)], threshold=1)
    for sentence in convert(["new", "york"]), convert([["new", "york"]])[0]:
        assert phrases[sentence] == phrases.join(sentence) == ["new_york"]
    texts = convert(["new york", "in new york", "york"])
    with pytest.raises(CorpusError, match=r"TextCorpus\(column\)"):
        phrases[texts]
    assert list(phrases[TextCorpus(texts)]) == [["new_york"], ["in", "new_york"], ["york"]]
    with pytest.raises(CorpusError, match=r"phrases\[corpus\]"):
        phrases.join([["new", "york"]])
