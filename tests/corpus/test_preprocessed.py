"""A model stores its preprocessing config, and applies it to more text."""

import copy

import pytest

from w2v_xp import KeyedVectors, Phrases, TextCorpus, Word2Vec


def test_vectors_store_their_preprocessing(corpus_file, sentences):
    model = Word2Vec(TextCorpus(corpus_file, lowercase=True, tokenizer="words"), epochs=1)
    model.build_vocab(sentences, update=True)
    wv = copy.deepcopy(model).wv
    assert wv.encode(["A1, b2!"]).tolist() == wv.encode([["a1", "b2"]]).tolist() != [[0] * 100]
    model.build_vocab(sentences)
    assert model.wv.reading is None


@pytest.mark.parametrize(
    "overrides", [{"lowercase": True}, {"lowercase": True, "tokenizer": "words"}]
)
def test_specifying_part_of_the_config_keeps_the_rest(overrides):
    texts = ["New York, fresh!", "New York is big.", "a b c d e f g h"] * 20
    text = TextCorpus(texts=texts, lowercase=True, tokenizer="words")
    phrases = Phrases(text, threshold=0.1)
    model = Word2Vec(phrases[text], epochs=1, sample=0)
    keys, config = list(model.wv), model.wv.reading
    assert "new_york" in keys
    model.build_vocab(TextCorpus(texts=texts, **overrides), update=True)
    assert (list(model.wv), model.wv.reading) == (keys, config)
    model.build_vocab(phrases[TextCorpus(texts=texts)], update=True)
    assert (list(model.wv), model.wv.reading) == (keys, config)


@pytest.mark.parametrize("line_end", ["\r", "\r\n", "\n"])
def test_a_line_end_inside_a_text_is_whitespace(line_end):
    wv = KeyedVectors.from_arrays(["a", "b", "c"], [[1, 0], [0, 1], [1, 1]])
    assert wv.encode([f"a{line_end}b", "c"]).tolist() == wv.encode([["a", "b"], ["c"]]).tolist()
