import pandas as pd
import pyarrow as pa
import pytest

from w2v_xp import CorpusError, Phrases, TextCorpus
from w2v_xp.corpus.preprocessed import scan_with_config
from w2v_xp.corpus.readers.preprocessing import TextPreprocessor
from w2v_xp.corpus.readers.sources import get_preprocessing_config
from w2v_xp.corpus.readers.token_chunks import iterate_sentences

TEXTS = ["It's late, Sam.\ud83d", None, "", "-", "https://example.invalid/a", "Good\nnight!"]
TOKENS = [["it's", "late", "sam"], ["https", "example", "invalid", "a"], ["good"], ["night"]]


@pytest.mark.parametrize("column", [pd.Series, pa.array])
def test_a_column_is_text_and_names_no_file(column):
    corpus = TextCorpus(column([TEXTS[0][:-1], *TEXTS[1:]]), lowercase=True, tokenizer="words")
    assert list(corpus) == TOKENS and corpus.list_files() == [] and corpus.get_signature() is None


def test_strings_are_named_as_texts():
    corpus = TextCorpus(texts=TEXTS, lowercase=True, tokenizer="words")
    shards = [list(iterate_sentences(corpus.iterate_chunks(1, (rank, 2)))) for rank in (0, 1)]
    assert list(corpus) == shards[0] + shards[1] == TOKENS
    with pytest.raises(FileNotFoundError, match="texts="):
        list(TextCorpus(["a good movie. " * 100]))
    with pytest.raises(CorpusError, match="text 2 is the list"):
        list(TextCorpus(texts=["a", ["b"]]))


def test_a_column_of_files_is_read(corpus_file, sentences):
    assert list(TextCorpus(pd.Series([str(corpus_file)]))) == sentences


@pytest.mark.parametrize(
    ("name", "content", "column"),
    [
        ("t.txt", "\ufeffa b\r\n\r\nc", None),
        ("t.csv", "id,text\n1,a b\n2,\n\n3,c\n\n", "text"),
        ("t.jsonl", '{"text": "a b"}\n{"text": null}\n\n{"text": "c"}\n', "text"),
    ],
)
def test_rows_keep_their_indices(name, content, column, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    assert [row or "" for row in TextCorpus(tmp_path / name, column=column).iterate_rows()] == [
        "a b",
        "",
        "c",
    ]


def test_the_preprocessing_config_reproduces_the_corpus():
    texts = [f"W{i}, New York Times: x{i}" for i in range(30)]
    corpus = TextCorpus(texts=texts, lowercase=True, tokenizer="words")
    for _ in range(2):
        corpus = Phrases(corpus, threshold=0.5)[scan_with_config(corpus)]
    actual = list(TextPreprocessor(get_preprocessing_config(corpus)).tokenize_all(texts))
    assert actual == list(corpus) and actual[0] == ["w0", "new_york_times", "x0"]
    assert (
        get_preprocessing_config(TextCorpus(texts=texts))
        is get_preprocessing_config([["a"]])
        is None
    )
