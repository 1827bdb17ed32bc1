"""The corpus classes and `simple_preprocess` match gensim's."""

import gzip
import io

import pytest
from hypothesis import given, strategies as st

import w2v_xp
from w2v_xp import CorpusError, LineSentence, TextCorpus, Word2Vec, demo_corpus, save_demo_corpus
from w2v_xp.corpus.readers import text as text_module


@given(st.text() | st.text("aÉ_1 ñ\u0301-İ"), st.booleans(), st.integers(0, 3), st.integers(1, 15))
def test_simple_preprocess(text, deacc, min_len, max_len):
    gensim = pytest.importorskip("gensim")
    for doc in text, text.encode() + b"\xff":
        arguments = doc, deacc, min_len, max_len
        assert w2v_xp.simple_preprocess(*arguments) == gensim.utils.simple_preprocess(*arguments)


@given(st.text("ab é\n", max_size=60), st.integers(1, 5), st.none() | st.integers(0, 3))
def test_readers(tmp_path, monkeypatch, text, max_length, limit):
    gensim = pytest.importorskip("gensim")
    monkeypatch.setattr(text_module, "FIRST_BLOCK_SIZE", 3)  # sentences span chunks
    monkeypatch.setattr(text_module, "BLOCK_SIZE", 7)
    # Without a last space, gensim's Text8Corpus lets its last sentence exceed the limit.
    (path := tmp_path / "a.txt").write_bytes(f"{text} ".encode())
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(text[::-1].encode()))
    for name, arguments in [
        ("LineSentence", (str(path), max_length, limit)),
        ("LineSentence", (io.BytesIO(text.encode()), max_length, limit)),
        ("PathLineSentences", (str(tmp_path), max_length, limit)),
        ("Text8Corpus", (str(path), max_length)),
    ]:
        reference = getattr(gensim.models.word2vec, name)(*arguments)
        actual = getattr(w2v_xp, name)(*arguments)
        assert list(actual) == list(actual) == [sentence for sentence in reference if sentence], (
            name
        )


def test_a_model_reads_them_as_it_reads_lists(corpus_file):
    model = Word2Vec()
    model.build_vocab(LineSentence(corpus_file))
    assert (model.corpus_count, model.corpus_total_words) == (1500, 12_000)
    assert model.train(LineSentence(corpus_file, limit=10), epochs=1)[1] == 80
    model.build_vocab(w2v_xp.Text8Corpus(corpus_file, 5000))
    assert (model.corpus_count, model.corpus_total_words) == (3, 12_000)


def test_invalid_text_is_reported():
    with pytest.raises(CorpusError, match="not nan"):
        w2v_xp.simple_preprocess(float("nan"))
    with pytest.raises(CorpusError, match="encoding="):
        list(LineSentence(io.BytesIO(b"caf\xe9")))


def test_the_saved_demo_corpus_equals_the_list(tmp_path):
    save_demo_corpus(tmp_path / "corpus.txt")
    sentences = demo_corpus()
    assert list(TextCorpus(tmp_path / "corpus.txt")) == sentences
    assert 300_000 < sum(map(len, sentences)) < 1_000_000


@pytest.mark.parametrize("limit", [None, 2, 3, 9])
def test_lines_end_at_lf_crlf_or_cr_with_any_limit(tmp_path, limit):
    text = "a b\rc\r\nd\ne\r"
    (path := tmp_path / "a.txt").write_bytes(text.encode())
    for source in path, io.BytesIO(text.encode()), io.StringIO(text):
        assert list(LineSentence(source, limit=limit)) == [["a", "b"], ["c"], ["d"], ["e"]][:limit]
