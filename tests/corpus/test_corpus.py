import bz2
import gzip
import json
import lzma
import os
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st
from pyarrow import parquet

from w2v_xp import CorpusError, OptionError, TextCorpus, read_corpus
from w2v_xp.corpus import ids
from w2v_xp.corpus.corpus import scan_corpus
from w2v_xp.corpus.readers import sharding, sources, text, token_ids
from w2v_xp.corpus.readers.token_chunks import to_lowercase

CLEAN = 'the café is open\nthe 東京 train, "late"\nopen the door\n'
SENTENCES = [line.split() for line in CLEAN.splitlines()]


def decode_corpus(corpus):
    keys, breaks = corpus.vocabulary.keys, np.flatnonzero(corpus.ids == -1)
    return [[keys[i] for i in part[:-1]] for part in np.split(corpus.ids, breaks + 1)[:-1]]


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(text, "FIRST_BLOCK_SIZE", 3)
    monkeypatch.setattr(text, "BLOCK_SIZE", 7)
    monkeypatch.setattr(ids, "BLOCK", 5)
    monkeypatch.setattr(sources, "CHUNK_TOKENS", 4)


@given(st.text("ab é\t\n\r\u3000\xa0\x1c\x85\u2028", min_size=1, max_size=80), st.integers(1, 3))
def test_text_is_split_as_python_splits_it(tmp_path, tiny_blocks, content, min_count):
    content += "\nz z z"
    lines = [line.split() for line in content.replace("\r", "\n").split("\n")]
    tokens = [token for line in lines for token in line]
    expected = [[token for token in line if tokens.count(token) >= min_count] for line in lines]
    for source in write_file(tmp_path / "c.txt", content), lines, iter(lines):
        corpus = read_corpus(source, min_count)
        assert decode_corpus(corpus) == [line for line in expected if line]
        assert (corpus.tokens, corpus.sentences) == (len(tokens), sum(map(bool, lines)))
        assert corpus.longest == max(map(len, expected))
        assert corpus.vocabulary.keys == sorted(
            corpus.vocabulary.keys, key=lambda k: (-tokens.count(k), tokens.index(k))
        )
        assert corpus.vocabulary.counts.tolist() == [
            tokens.count(key) for key in corpus.vocabulary.keys
        ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.txt", "\ufeff" + CLEAN),
        ("joined boms.txt", CLEAN.replace("\n", "\n\ufeff")),
        ("crlf.txt", CLEAN.replace("\n", "\r\n")),
        ("cr.txt", CLEAN.replace("\n", "\r")),
        ("tabs.tsv", CLEAN.replace(" ", "\t")),
        ("wide.txt", CLEAN.replace(" ", "\u3000")),
        ("blank #1?.txt", "\n" + CLEAN.replace("\n", " \n\n ").rstrip()),
        ("c.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("c.BZ2", bz2.compress(CLEAN.encode())),
        ("c.txt.xz", lzma.compress(CLEAN.encode())),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_line_endings_whitespace_and_compression_do_not_change_tokens(tmp_path, name, content):
    path = write_file(tmp_path / name.replace("?", ""), content)
    assert decode_corpus(read_corpus(path, 1)) == list(TextCorpus(path)) == SENTENCES


def test_a_directory_is_read_in_order_without_hidden_files(tmp_path):
    for name, content in {
        "b.txt": "c d",
        "a/z.txt": "a b",
        ".DS_Store": b"\xff\0",
        ".git/x": "no",
    }.items():
        write_file(tmp_path / name, content)
    assert decode_corpus(read_corpus(tmp_path, 1)) == [["a", "b"], ["c", "d"]]


@pytest.mark.parametrize("encoding", ["utf-16", "gb18030"])
def test_other_encodings_must_be_named(tmp_path, encoding):
    path = write_file(tmp_path / "c.txt", CLEAN.encode(encoding))
    with pytest.raises(CorpusError, match=r"c\.txt is not utf-8.*--encoding"):
        read_corpus(path, 1)
    assert list(TextCorpus(path, encoding=encoding)) == SENTENCES


@pytest.mark.parametrize(
    ("options", "content", "expected"),
    [
        ({"lowercase": True}, "The ÉTÉ", "the été"),
        ({"tokenizer": "words"}, "It's 3.5, (not) 'x'... हिन्दी -- a-b", "It's 3.5 not x हिन्दी a b"),
        ({"tokenizer": "japanese"}, "私は東京に行く。", "私 は 東京 に 行く"),
        ({"tokenizer": "chinese"}, "我们喜欢北京。GNU-tar", "我们 喜欢 北京 GNU tar"),
        ({"tokenizer": lambda line: line.split("|"), "lowercase": True}, "A|b|c", "a b c"),
    ],
)
def test_tokenizers(tmp_path, tiny_blocks, options, content, expected):
    if options.get("tokenizer") == "japanese":
        pytest.importorskip("fugashi")
    path = write_file(tmp_path / "c.txt", f"{content}\n\n{content}\n")
    assert decode_corpus(read_corpus(TextCorpus(path, **options), 1)) == [expected.split()] * 2


def test_unsegmented_text_is_reported(tmp_path):
    path = write_file(
        tmp_path / "c.txt", "吾輩は猫である。名前はまだ無い。どこで生れたか見当がつかぬ。\n"
    )
    with pytest.raises(CorpusError, match="--tokenizer japanese"):
        read_corpus(path)
    with pytest.warns(UserWarning, match="looks unsegmented"):
        read_corpus(path, 1)


@pytest.mark.parametrize(
    "table_format", ["csv", "semicolons", "tsv", "jsonl", "jsonl lists", "parquet", "parquet lists"]
)
def test_columns(tmp_path, table_format):
    cells = [*(SENTENCES if "lists" in table_format else CLEAN.splitlines()), None]
    table = pd.DataFrame({"id": range(4), "text": pd.Series(cells, dtype=object)})
    path = tmp_path / f"c.{table_format.split()[0].replace('semicolons', 'csv')}"
    if "parquet" in table_format:
        parquet.write_table(pa.table({"id": range(4), "text": cells}), path)
    elif "jsonl" in table_format:
        write_file(
            path,
            "\ufeff" + "\r\n\r\n".join(json.dumps({"text": cell, "x": [cell]}) for cell in cells),
        )
    else:
        table.to_csv(
            path,
            sep={"csv": ",", "semicolons": ";", "tsv": "\t"}[table_format],
            index=False,
            encoding="utf-8-sig",
        )
    assert decode_corpus(read_corpus(TextCorpus(path, column="text"), 1)) == SENTENCES
    with pytest.raises(CorpusError, match=r"no column 'body': choose from.*text"):
        read_corpus(TextCorpus(path, column="body"), 1)


WALKS = [[5, 7, 5], [0, 7, 2**40], [7, 7, -3]]


@pytest.mark.parametrize(
    "make_container",
    [
        list, np.array, np.asfortranarray, pa.array, pd.Series,
        lambda walks: [np.array(walk) for walk in walks],
        lambda walks: [tuple(map(np.int64, walk)) for walk in walks],
        lambda walks: pa.chunked_array([[[9], walks[0]], [None, *walks[1:]]]).slice(1),
        lambda walks: pd.Series(walks, [9, 4, 1], pd.ArrowDtype(pa.list_(pa.int64()))),
    ],
)  # fmt: skip
def test_walks_in_any_container(tiny_blocks, make_container):
    corpus = read_corpus(make_container(WALKS), 1)
    assert decode_corpus(corpus) == WALKS
    assert corpus.vocabulary.keys == [7, 5, 0, 2**40, -3]
    assert {type(key) for key in corpus.vocabulary.keys} == {int}
    assert [
        walk for rank in range(2) for walk in scan_corpus(make_container(WALKS), shard=(rank, 2))
    ] == WALKS


def test_a_generator_may_reuse_its_list():
    def reuse_list(line):
        for line[:] in SENTENCES:
            yield line

    assert decode_corpus(read_corpus(reuse_list([]), 1)) == SENTENCES


@given(
    st.lists(st.text("aé \n\r", max_size=30), min_size=1, max_size=3),
    st.integers(2, 6),
    st.booleans(),
)
def test_shards_concatenate_to_the_corpus(tmp_path, contents, rank_count, has_compressed_file):
    paths = [write_file(tmp_path / f"{i}.txt", content) for i, content in enumerate(contents)]
    if has_compressed_file:
        paths.insert(1, write_file(tmp_path / "c.gz", gzip.compress(b"x y\nz")))
    actual = [
        s
        for rank in range(rank_count)
        for s in scan_corpus(TextCorpus(paths), shard=(rank, rank_count))
    ]
    assert actual == list(TextCorpus(paths))


def test_a_very_long_line_is_sharded_between_tokens(tmp_path, monkeypatch):
    monkeypatch.setattr(sharding, "LINE_SEARCH_BYTES", 20)
    path = write_file(tmp_path / "c.txt", " ".join(tokens := [f"é{i}" for i in range(300)]))
    (first,), (second,) = (list(scan_corpus(path, shard=(rank, 2))) for rank in range(2))
    assert first + second == tokens
    assert len(second) > 100


def test_memory_depends_only_on_the_vocabulary(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_SIZE", 2**14)
    monkeypatch.setattr(ids, "BLOCK", 2**14)
    path = write_file(tmp_path / "one line.txt", "a b c d " * 500_000)
    read_corpus(path)
    tracemalloc.start()
    corpus = read_corpus(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert corpus.longest == 2_000_000
    assert peak < corpus.ids.nbytes / 4


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "corpus is empty"),
        ([[], [""]], "corpus is empty"),
        ([["a", "b", "a"]], r"no word reaches min_count=5 \(the highest count is 2\)"),
        (["a b c"], r"not the str 'a b c': split it"),
        ([{"text": "a b"}], "not the dict"),
        ([None], "not the NoneType"),
        ([["a", float("nan")]], "not the float nan"),
        ([[["a"]]], "nested too deep"),
        ({"text": [["a"]]}, "pass the column"),
        (pd.DataFrame({"text": [["a"]]}), "pass the column"),
        (pd.Series(["a b"]), "split it"),
        (pa.array(["a b"]), "split it"),
        (pa.array([["a", None]]), "missing token"),
        (np.zeros((2, 2)), "not the float"),
        (7, "not int"),
    ],
)
def test_bad_sources(source, message):
    with pytest.raises(CorpusError, match=message):
        read_corpus(source)


def test_a_corrupt_zstandard_file(tmp_path):
    pytest.importorskip("compression.zstd")
    with pytest.raises(CorpusError, match="cannot read"):
        read_corpus(write_file(tmp_path / "c.zst", b"plain text, long enough"))


@pytest.mark.parametrize(
    ("name", "content", "column", "message"),
    [
        ("c.gz", gzip.compress(b"a b c" * 999, mtime=0)[:30], None, "cannot read"),
        ("c.xz", b"plain text, long enough", None, "cannot read"),
        ("c.txt", "a b".encode("utf-16-le"), None, "NUL bytes"),
        ("text8.zip", b"PK\x03\x04\x14\0\xe9\xff", None, "zip archive: extract it"),
        ("c.txt", "a" * 1_000_001, None, "over 1,000,000 characters"),
        ("c.txt", "a" * 5_000_000, None, "over 1,000,000 characters"),
        ("c.jsonl", '{"text": "a"}', None, "--column"),
        ("c.jsonl", '{"text": "a"}\n{"text": ', "text", "line 2"),
        ("c.jsonl", '{"text": 1}', "text", "holds 1, not text"),
        ("c.csv", "id,text\n1,a\n2,b, and c\n", "text", "line 3: expected 2 cells, got 3"),
        ("c.csv", 'id,text\n1,"a\n2,b\n', "text", "unclosed quote"),
        ("c.parquet", "PAR1", "text", "not a valid Parquet"),
    ],
    ids=range(12),
)
def test_bad_files(tmp_path, name, content, column, message):
    with pytest.raises(CorpusError, match=message):
        read_corpus(TextCorpus(write_file(tmp_path / name, content), column=column))


@pytest.mark.parametrize("table", ["ID,TEXT\n1,a b\n", "TEXT,text\nc,a b\n"])
def test_a_column_name_falls_back_to_a_case_insensitive_match(tmp_path, table):
    assert list(TextCorpus(write_file(tmp_path / "c.csv", table), column="text")) == [["a", "b"]]


def test_missing_files_unknown_encodings_and_too_many_tokens_raise(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"missing\.txt"):
        read_corpus(tmp_path / "missing.txt")
    with pytest.raises(OptionError, match="unknown encoding"):
        TextCorpus(tmp_path, encoding="hex")
    monkeypatch.setattr(token_ids, "MAX_DISTINCT_TOKENS", 3)
    with pytest.raises(CorpusError, match="over 3 distinct tokens"):
        read_corpus(SENTENCES)


@given(st.lists(st.sampled_from(["7", 7, -7, 2**70, "\xff7", "\ud800", "é", "\0"]), min_size=1))
def test_every_type_of_token_round_trips(tiny_blocks, tokens):
    sentences = [tokens[i : i + 2] for i in range(0, len(tokens), 2)]
    assert decode_corpus(read_corpus(sentences, min_count=1)) == sentences


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_stream_has_no_signature(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    file = write_file(tmp_path / "c.txt", CLEAN)
    assert TextCorpus(file).get_signature() and not TextCorpus(file).is_stream()
    for paths in "-", tmp_path / "pipe", [file, "-"]:
        assert TextCorpus(paths).is_stream() and TextCorpus(paths).get_signature() is None


@given(st.text("aAΣσİI\u0307\ufeff \t\n\r\u3000", max_size=40))
def test_lowercasing_distinct_tokens_equals_lowercasing_the_text(tmp_path, tiny_blocks, content):
    text = content.replace("\ufeff", "").replace("\r", "\n")
    expected = [tokens for line in text.split("\n") if (tokens := to_lowercase(line).split())]
    assert list(TextCorpus(write_file(tmp_path / "c.txt", content), lowercase=True)) == expected


def test_a_dotted_capital_i_gives_the_same_key_as_a_small_one():
    assert list(TextCorpus(texts=["İyi iyi I\u0307yi"], lowercase=True)) == [["iyi"] * 3]


def test_invalid_bytes_in_a_late_block_name_their_file(tmp_path, tiny_blocks):
    path = write_file(tmp_path / "late.txt", b"a b c\n" * 50 + b"caf\xe9 d\n" * 9)
    with pytest.raises(CorpusError, match=r"late\.txt is not utf-8.*--encoding"):
        read_corpus(TextCorpus([path, write_file(tmp_path / "clean.txt", CLEAN)]))
