"""Tables, walks and raw text in the forms that other tools write."""

import csv
import json
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st
from pyarrow import parquet

from w2v_xp import CorpusError, OptionError, TextCorpus, read_corpus
from w2v_xp.corpus.corpus import scan_corpus
from w2v_xp.corpus.readers.columns import BLOCK_SIZE, read_column_blocks
from w2v_xp.corpus.readers.list_literals import parse_list


def write_and_read(path, content, **options):
    path.write_text(content, "utf-8")
    return list(TextCorpus(path, **options))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("c.tsv", 'id\ttext\n1\t"Weird\n2\tb\n3\t12"\n', [['"Weird'], ["b"], ['12"']]),
        ("c.tsv", 'text\tid\n"Weird\t1\nb\t2\n12"\t3\n', [['"Weird'], ["b"], ['12"']]),
        ("c.tsv", 'id\ttext\n1\t"never closed\n2\tb\n', [['"never', "closed"], ["b"]]),
        ("c.tsv", 'id\ttext\n1\t"a\nb ""c"""\n2\td\n', [["a"], ["b", '"c"'], ["d"]]),
        ("c.tsv", 'id\ttext\n1\t"Jaws" is good\n', [['"Jaws"', "is", "good"]]),
        ("c.csv", 'id,text\n1,"Jaws" is good\n', [['"Jaws"', "is", "good"]]),
        ("c.csv", "Reviews of 2024\nid,text\n1,a b\n", [["a", "b"]]),
        ("c.csv", "Text\nid,text\n1,a b\n", [["a", "b"]]),
        ("c.tsv", 'id\ttext\n1\t"a\n\n2\t"b\n3\tc', [['"a'], ['"b'], ["c"]]),
        ("c.csv", 'id,text\n1,"Jaws" is\n2,"a\nb, c"\n', [['"Jaws"', "is"], ["a"], ["b,", "c"]]),
        ("c.tsv", 'id\ttext\n1\t"a\n\tb"\n2\t"c\td\ne"\n', [["a"], ["b"], ["c", "d"], ["e"]]),
        ("c.tsv", "text\na, b\n", [["a,", "b"]]),
        ("c.csv", "Posts, by date\n,\nid,text\n1,a\n", [["a"]]),
        ("c.csv", "sep=;\nid;text\n1;a, b\n", [["a,", "b"]]),
        ("c.csv", "text\n[1]\n[deleted]\na\n", [["[1]"], ["[deleted]"], ["a"]]),
        ("c.jsonl", '{"text": ["a\\uDE00", "\\ud83d", "b"]}', [["a", "b"]]),
        ("c.csv", "text,\ntext,\na b,\n", [["text"], ["a", "b"]]),
        ("c.csv", "Text;\n;\nid;text\n1;a b\n", [["a", "b"]]),
        ("c.csv", ",text\n0,\"['a', 'b c']\"\n1,[]\n", [["a", "b c"]]),
        ("c.csv", "text\n['a' 'b']\n\"[np.int64(1), 2]\"\n", [["a", "b"], [1, 2]]),
        ("c.csv", "text\n[deleted]\n[1] a note\n", [["[deleted]"], ["[1]", "a", "note"]]),
        ("c.jsonl", '{"text": "a \\ud83d\\ude00 b\\ud83d"}', [["a", "😀", "b"]]),
        ("c.jsonl", '{"text": ["a", "b\\ud83d"]}\n{"text": NaN}', [["a", "b"]]),
    ],
)  # fmt: skip
def test_tables_give_their_words(tmp_path, name, content, expected):
    assert write_and_read(tmp_path / name, content, column="text") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,kind\n1,image\n2,text\n3,video\n", r"no column 'text': choose from \['id', 'kind'\]"),
        ('Posts\nid,text\n1,"a\nb"\n2,c,d\n', "line 5: expected 2 cells, got 3"),
        ("text\n['a']\n['b']\n['c' ... 'd']\n", "row 3.*not a complete list"),
        ("text\n['a']\n['b']\n['cut sho\n", "row 3.*not a complete list"),
    ],
)
def test_ambiguous_tables_are_rejected(tmp_path, content, message):
    with pytest.raises(CorpusError, match=message):
        write_and_read(tmp_path / "c.csv", content, column="text")


TOKENS = st.text("a '\"\\,]\né😀", min_size=1, max_size=4)


@given(
    st.lists(st.lists(TOKENS, max_size=4) | st.lists(st.integers(-9, 99), max_size=4), max_size=4),
    st.sampled_from([list, np.array, json.dumps, lambda tokens: list(np.array(tokens))]),
)
def test_token_lists_that_pandas_wrote_as_text(tmp_path, sentences, convert):
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"text": pd.Series([*map(convert, sentences), None], dtype=object)})
    assert write_and_read(tmp_path / "c.csv", table.to_csv(), column="text") == [
        tokens for tokens in sentences if tokens
    ]


@given(st.lists(st.text() | st.integers()))
def test_any_printed_list_is_read_back(tokens):
    assert parse_list(repr(tokens)) == parse_list(json.dumps(tokens)) == tokens


@given(st.lists(st.text('ab ",;\n'), min_size=1), st.sampled_from(",;\t"), st.booleans())
def test_what_a_spreadsheet_writes_is_read_back(tmp_path, cells, delimiter, is_first):
    rows = [["text", "id"], *([cell, "1"] for cell in cells)]
    with open(tmp_path / "c.csv", "w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(r if is_first else r[::-1] for r in rows)
    lines = [line.split() for cell in cells for line in cell.split("\n") if line.strip()]
    assert list(TextCorpus(tmp_path / "c.csv", column="text")) == lines


@pytest.mark.parametrize("name", ["c.csv", "c.jsonl", "c.parquet"])
def test_long_rows_are_batched_by_size(tmp_path, name):
    """A batch of a fixed number of rows would exceed Arrow's limit of 2 GB."""
    cells, path = ["word " * 44_000] * 30, tmp_path / name
    lines = ["text", *cells] if name == "c.csv" else [json.dumps({"text": c}) for c in cells]
    path.write_text("\n".join(lines))
    parquet.write_table(pa.table({"text": cells}), tmp_path / "c.parquet")
    blocks = list(read_column_blocks(str(path), "text", "utf-8"))
    assert "".join(blocks).split("\n") == [*cells, ""]
    assert max(map(len, blocks)) < 2 * BLOCK_SIZE


def test_lowercase_applies_to_token_lists(tmp_path):
    lists = '{"text": ["The", "the", 7]}'
    assert write_and_read(tmp_path / "c.jsonl", lists, column="text", lowercase=True) == [
        ["the", "the", 7]
    ]
    parquet.write_table(pa.table({"text": [["É", "é"]]}), tmp_path / "c.pq")
    seen = scan_corpus(TextCorpus(tmp_path / "c.pq", column="text", lowercase=True)).raw_vocabulary
    assert (seen.keys, seen.counts.tolist()) == (["é"], [2])


@pytest.mark.parametrize(
    ("tokenizer", "extra", "composed", "decomposed"),
    [
        ("words", "regex", "caf\u00e9", "cafe\u0301"),
        ("words", "regex", "\ud55c", "\u1112\u1161\u11ab"),
        ("japanese", "fugashi", "\u30ac\u30b9", "\u30ab\u3099\u30b9"),
        ("chinese", "rjieba", "中文caf\u00e9", "中文cafe\u0301"),
    ],
)
def test_an_accent_is_one_word_in_raw_text(tmp_path, tokenizer, extra, composed, decomposed):
    pytest.importorskip(extra)
    content = f"{composed}\n{decomposed}"
    first, second = write_and_read(tmp_path / "c.txt", content, tokenizer=tokenizer)
    assert first == second and "".join(first) == composed
    assert write_and_read(tmp_path / "c.txt", content) == [[composed], [decomposed]]


def test_no_part_of_an_emoji_is_a_word(tmp_path):
    content = "I \u2764\ufe0fyou \U0001f469\u200d\U0001f3a8 हिन्दी"
    assert write_and_read(tmp_path / "c.txt", content, tokenizer="words") == [["I", "you", "हिन्दी"]]


def test_padding_is_not_an_item():
    corpus = read_corpus(np.array([[1, 2, -1], [-1, -1, 2], [-1, -1, -1], [2, 1, 3]]), min_count=1)
    assert corpus.vocabulary.keys == [2, 1, 3]
    assert corpus.vocabulary.counts.tolist() == [3, 2, 1]
    assert list(scan_corpus(np.array([[-1, 3, -1, 4]]))) == [[3, -1, 4]]


@pytest.mark.parametrize(
    ("module", "constructor"),
    [
        ("pandas", "DataFrame"),
        ("pyarrow", "table"),
        ("polars", "LazyFrame"),
        ("datasets", "Dataset.from_dict"),
    ],
)
def test_a_data_frame_of_texts(module, constructor):
    frame = attrgetter(constructor)(pytest.importorskip(module))({"text": ["a b", None, "c"]})
    corpus = TextCorpus(frame, column="text")
    assert list(corpus) == list(corpus) == [["a", "b"], ["c"]]
    if constructor != "LazyFrame":
        assert list(TextCorpus(frame["text"])) == [["a", "b"], ["c"]]
    with pytest.raises(OptionError, match="column="):
        TextCorpus(frame)
