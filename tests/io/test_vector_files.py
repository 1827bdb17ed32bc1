import bz2
import gzip
import lzma
import re
import tracemalloc
import warnings
import zipfile

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

from w2v_xp import FormatError, KeyedVectors, OptionError
from w2v_xp.io import vector_reader as reading
from w2v_xp.io.vector_writer import check_output
from w2v_xp.io.vectors import binary as binary_format, text as text_format

WORDS = ["the", "nan", "null", '"', "#", "a\xa0b", "\x85", "c\u2028", "\u3000", "1990", "東京"]
MATRIX = np.random.default_rng(0).normal(size=(len(WORDS), 3)).astype("f")
ROWS = "".join(
    f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, MATRIX, strict=True)
)
HEADER = f"{len(WORDS)} 3\n"


def encode_binary(end=b"\n", matrix=MATRIX):
    return HEADER.encode() + b"".join(
        w.encode() + b" " + r.tobytes() + end for w, r in zip(WORDS, matrix, strict=True)
    )


@pytest.fixture(params=["large blocks", "small blocks"])
def load(request, tmp_path, monkeypatch):
    if request.param == "small blocks":
        monkeypatch.setattr(reading, "HEAD_BYTES", 150)
        monkeypatch.setattr(text_format, "BLOCK_BYTES", 23)
        monkeypatch.setattr(binary_format, "BLOCK_BYTES", 7)

    def load(content, **options):
        (tmp_path / "vectors").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return KeyedVectors.load(tmp_path / "vectors", **options)

    return load


def assert_complete(wv):
    assert wv.index_to_key == WORDS
    assert wv.vectors.dtype == np.float32
    assert (wv.vectors == MATRIX).all()


SAVED = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "double spaces": lambda text: text.replace(" ", "  "),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n\n"),
    "no final newline": lambda text: text[:-1],
    "gzip": lambda text: gzip.compress(text.encode()),
    "bz2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}


@pytest.mark.parametrize("header", [HEADER, ""])
@pytest.mark.parametrize("variant_name", SAVED)
def test_text_as_people_save_it(load, variant_name, header):
    assert_complete(load(SAVED[variant_name](header + ROWS)))


@pytest.mark.parametrize(
    "content", [encode_binary(), encode_binary(b""), gzip.compress(encode_binary())], ids=range(3)
)
def test_binary(load, content):
    assert_complete(load(content))


@pytest.mark.parametrize("first", ["new york", ". . .", "route 66", "7"])
def test_words_with_spaces(load, first):
    wv = load(f"{first} 0.5 1\nat  home 2 3\nwindows 7 0.5 1.5\nb 1 2\nc 1 2\n")
    assert wv.index_to_key == [first, "at  home", "windows 7", "b", "c"]
    assert wv.vectors[:3].tolist() == [[0.5, 1], [2, 3], [0.5, 1.5]]


@pytest.mark.parametrize("encoding", ["utf-16", "shift_jis"])
def test_encodings(load, encoding):
    assert load("2 2\n表 1 2\nソ 3 4\n".encode(encoding), encoding=encoding).index_to_key == [
        "表",
        "ソ",
    ]


def test_truncated_and_duplicate_words_each_warn_once(load):
    with pytest.warns(UserWarning, match="kept 2 words|skipped 2 rows") as caught:
        wv = load(b"5 1\na\xe3\x81 1.0\na\xe3\x82 2.0\nb 3.0\nb 4.0\nb 5.0\n")
    assert len(caught) == 2
    assert dict(zip(wv, wv.vectors.ravel(), strict=True)) == {
        "a\\xe3\\x81": 1,
        "a\\xe3\\x82": 2,
        "b": 3,
    }


@pytest.mark.parametrize("variant", ["text", "binary", "own", "own gzipped"])
def test_limit_filter_and_dtype(load, tmp_path, variant):
    KeyedVectors.from_arrays(WORDS, MATRIX).save(tmp_path / "own")
    own = (tmp_path / "own").read_bytes()
    content = {
        "text": ROWS,
        "binary": encode_binary(),
        "own": own,
        "own gzipped": gzip.compress(own),
    }[variant]
    assert_complete(load(content, limit=99))
    assert load(content, limit=2).index_to_key == WORDS[:2]
    assert load(content, words=str.isalpha, limit=5).index_to_key == WORDS[:3]
    wv = load(content, words=["東京", "nan", "absent"], dtype="float16")
    assert wv.index_to_key == ["nan", "東京"]
    assert (wv.vectors == MATRIX[[1, -1]].astype("float16")).all()


@pytest.mark.parametrize(
    "body", [ROWS.encode(), encode_binary()[len(HEADER) :] + b"cut \0\0"], ids=["text", "binary"]
)
def test_a_short_file_allocates_nothing_from_its_header(load, body):
    content = b"900000000 3\n" + body
    assert_complete(load(content, limit=11))
    tracemalloc.start()
    with pytest.raises(FormatError, match=r"declares 900000000 rows, but 11 were found.*limit=11"):
        load(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x 1.5 2.5", "expected a word and 3 numbers, found 2"),
        ("x 1.5 2.5 3.5 4.5", "expected a word and 3 numbers, found 4"),
        ("x 1 2 3 4", "expected a word and 3 numbers, found 4"),
        ("x y 1.5 2.5", "'y' is not a number"),
        ("x 1,5 2,5 3,5", "'3,5' is not a number"),
        ("x 1 nan 3", "NaN or infinity"),
        ("x 1 2 -inf", "NaN or infinity"),
        ("x 1 2 1e99", "NaN or infinity"),
    ],
)
def test_a_bad_row_gives_its_line(load, row, message):
    content = f"13 3\n\n{ROWS}\n{row}\nlast 1 2 3\n"
    with pytest.raises(FormatError, match=f"line 15: {message}"):
        load(content)
    assert_complete(load(content, limit=11))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x80\x04\x95\x00\x01gensim", "truncated|corrupt"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", "fastText model that is truncated"),
        (np.array([100, 5, 5, 5, 5, 1, 2, 2, 9, 3, 6], "<i4").tobytes(), "fastText model older"),
        ("\n<!DOCTYPE html><html>", "HTML"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("", "is empty"),
        ("just some words\n", "not a vector file"),
        ("the 120\nof 80\n", "word counts"),
        (ROWS.encode("utf-16"), "--encoding utf-16"),
        ("1 3\n" + ROWS, "declares 1 rows, but 11"),
        ("11 4\n" + ROWS, "line 2: expected a word and 4 numbers, found 3"),
        ("2 3\n東京 1\n大阪 2\n", "line 2: expected a word and 3 numbers"),
        ("1 999999999\n", "999999999 dimensions"),
        (
            encode_binary(
                matrix=MATRIX * np.where(np.arange(11) == 4, np.inf, 1).astype("f")[:, None]
            ),
            r"row 5 \('#'\): NaN",
        ),
        (gzip.compress(ROWS.encode())[:-20], "download it again"),
    ],
    ids=range(15),
)
def test_other_files_are_identified(load, content, message):
    with pytest.raises(FormatError, match=message):
        load(content)


def test_zip_members(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "v.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {
            "README": "hi",
            "__MACOSX/._v": "",
            "v/model.bin": encode_binary(),
        }.items():
            archive.writestr(name, content)
    assert_complete(KeyedVectors.load(path))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("model.txt", ROWS)
    with pytest.raises(FormatError, match=r"model\.txt.*--member"):
        KeyedVectors.load(path)
    assert_complete(KeyedVectors.load(path, member="model.txt"))


@given(
    st.lists(
        st.text(st.characters(codec="utf-8"), max_size=4), min_size=1, max_size=5, unique=True
    ),
    st.integers(1, 4),
    st.booleans(),
    st.data(),
)
def test_an_export_reads_back_exactly_or_is_rejected(tmp_path, keys, size, is_binary, data):
    values = st.floats(width=32, allow_nan=False, allow_infinity=False)
    wv = KeyedVectors.from_arrays(keys, data.draw(arrays("f", (len(keys), size), elements=values)))
    try:
        wv.save_word2vec_format(tmp_path / "v", binary=is_binary)
    except FormatError:
        assert any(not key or re.search(r"\s|^\ufeff", key, re.ASCII) for key in keys)
        wv.save(tmp_path / "v")
    loaded = KeyedVectors.load(tmp_path / "v")
    assert (loaded.index_to_key, loaded.vectors.tobytes()) == (keys, wv.vectors.tobytes())


@pytest.mark.parametrize("value", [b"\n\xd7\xa3;", b"\r\xd7 ;", b"a\n\xa3;"])
def test_a_line_end_within_a_float_does_not_make_the_file_text(tmp_path, value):
    (tmp_path / "v").write_bytes(b"1 1\nword " + value + b"\n")
    assert KeyedVectors.load(tmp_path / "v").vectors.tobytes() == value


@pytest.mark.parametrize("is_binary", [False, True])
def test_gensim_reads_ours_and_we_read_gensims(device, tmp_path, is_binary):
    theirs = pytest.importorskip("gensim.models").KeyedVectors
    ours = KeyedVectors.from_arrays(WORDS, device.put(MATRIX), counts=range(20, 9, -1))
    ours.save_word2vec_format(tmp_path / "a.gz", tmp_path / "counts", is_binary)
    loaded = theirs.load_word2vec_format(str(tmp_path / "a.gz"), binary=is_binary)
    assert_complete(loaded)
    loaded.save_word2vec_format(str(tmp_path / "b"), binary=is_binary)
    back = KeyedVectors.load_word2vec_format(tmp_path / "b", tmp_path / "counts", is_binary)
    assert_complete(back)
    assert back.get_vecattr("nan", "count") == 19
    assert not is_binary or gzip.decompress((tmp_path / "a.gz").read_bytes()) == encode_binary()


def test_keys_that_would_collide_are_rejected(tmp_path):
    with pytest.raises(FormatError, match="both be written"):
        KeyedVectors.from_arrays([1, "1"], np.eye(2)).save_word2vec_format(tmp_path / "v")
    assert not list(tmp_path.iterdir())


def test_a_mapped_file_is_never_changed(tmp_path):
    KeyedVectors.from_arrays(WORDS, MATRIX).save(path := tmp_path / "v.safetensors")
    mapped = KeyedVectors.load(path, mmap="r")
    assert isinstance(mapped.vectors.base, np.memmap)
    assert_complete(mapped)
    mapped["the"] = [0, 0, 0]
    assert_complete(KeyedVectors.load(path))
    with pytest.raises(OptionError, match="need a copy"):
        KeyedVectors.load(path, mmap=True, dtype="float16")


def encode_as_gensim(keys, matrix, end=b""):
    rows = (
        key.encode() + b" " + row.tobytes() + end for key, row in zip(keys, matrix, strict=True)
    )
    return b"%d %d\n" % matrix.shape + b"".join(rows)


@pytest.mark.parametrize("end", [b"", b"\n"])
@pytest.mark.parametrize("size", [3, 100])
@pytest.mark.parametrize("key", ["red fox", "a b", "the big red fox", "東 京", "end ", " start"])
def test_a_binary_word_with_a_space_is_rejected(tmp_path, key, size, end):
    random = np.random.default_rng(size)
    for row in [0, 1, 2] * 4:
        keys = ["one", "two"]
        keys.insert(row, key)
        content = encode_as_gensim(keys, random.normal(size=(3, size)).astype("f"), end)
        (tmp_path / "v").write_bytes(content)
        with pytest.raises(FormatError, match=f"row {row + 1}: the word '{key}' has a space"):
            KeyedVectors.load(tmp_path / "v")


@pytest.mark.parametrize("size", [1, 2, 50])
def test_numbers_that_hold_the_byte_of_a_space_are_no_word(tmp_path, size):
    matrix = np.random.default_rng(0).normal(size=(20_000, size)).astype("f")
    (tmp_path / "v").write_bytes(encode_as_gensim([f"w{i}" for i in range(20_000)], matrix))
    assert (KeyedVectors.load(tmp_path / "v").vectors == matrix).all()


@pytest.mark.parametrize("row", range(3))
@pytest.mark.parametrize("variant", ["binary", "text", "glove"])
def test_an_empty_word(load, variant, row):
    keys = ["one", "two"]
    keys.insert(row, "")
    text = "".join(f"{k} {' '.join(map(str, v))}\n" for k, v in zip(keys, MATRIX, strict=False))
    wv = load(
        {"binary": encode_as_gensim(keys, MATRIX[:3]), "text": "3 3\n" + text, "glove": text}[
            variant
        ]
    )
    assert (wv.index_to_key, wv.vectors.tolist()) == (keys, MATRIX[:3].tolist())


@pytest.mark.parametrize("header", ["", "3 3\n"])
@pytest.mark.parametrize("between", [" ", "\t"])
def test_a_tab_ends_the_word(load, header, between):
    words, numbers = ["ENTITY/Web 2.0", "a", "b"], between.join(["0.5", "1.5", "2"])
    wv = load(header + "".join(f"{word}\t{numbers}\n" for word in words))
    assert (wv.index_to_key, wv.vectors.tolist()) == (words, [[0.5, 1.5, 2]] * 3)
    for row, actual in ("Web 2.0\t0.5 1.5", 2), ("c\t66 0.5 1.5 2.5", 4):
        with pytest.raises(FormatError, match=f"expected a word and 3 numbers, found {actual}"):
            load(f"{header}a\t{numbers}\nb\t{numbers}\n{row}\n")


def test_gloves_header_need_not_count_its_unknown_word(load):
    assert load(HEADER + ROWS + "<unk> 1 2 3\n").index_to_key == [*WORDS, "<unk>"]
    with pytest.raises(FormatError, match="declares 11 rows, but 12"):
        load(HEADER + ROWS + "other 1 2 3\n")


def test_explicit_arguments_win_over_the_guess(tmp_path):
    (path := tmp_path / "v").write_bytes(b"2 1\na 1234\nb 333?\n")
    wv = KeyedVectors.load_word2vec_format(path, binary=True)
    assert wv.vectors.tobytes() == b"1234333?"
    path.write_bytes(b"2 1\na 1234\nb 5678\n")
    assert KeyedVectors.load_word2vec_format(path, binary=True).vectors.tobytes() == b"12345678"
    assert KeyedVectors.load_word2vec_format(path).vectors.tolist() == [[1234], [5678]]
    path.write_text("7 1\n0.5 2.5\n")
    assert KeyedVectors.load_word2vec_format(path, no_header=True).index_to_key == ["7", "0.5"]
    path.write_text(HEADER + ROWS, "utf-8")  # no binary file looks like this
    assert_complete(KeyedVectors.load_word2vec_format(path, binary=True))


@pytest.mark.parametrize("matrix", [MATRIX, MATRIX[:, :1], np.ones((11, 2), "f")], ids=range(3))
@pytest.mark.parametrize("name", ["v.tsv", "v.tsv.gz"])
def test_the_projectors_files_read_back(tmp_path, name, matrix):
    KeyedVectors.from_arrays(WORDS, matrix).save_projector(tmp_path / name)
    wv = KeyedVectors.load(tmp_path / name)
    assert wv.index_to_key == [{"\x85": "U+0085", "\u3000": "U+3000"}.get(w, w) for w in WORDS]
    assert (wv.vectors == matrix).all()
    assert KeyedVectors.load(tmp_path / name, limit=2).index_to_key == WORDS[:2]


def test_numbers_without_their_labels_are_rejected(load, tmp_path):
    for content in "0.5\t1\t2\n1.5\t3\t4\n", "0.5 1 2\n1.5 3 4\n", "0\t0\t1\n0\t1\t0\n":
        with pytest.raises(FormatError, match=r"no words.*vectors\.metadata"):
            load(content)
    assert load("10\t0.5\t1\n20\t1.5\t3\n").index_to_key == ["10", "20"]
    for labels in "a\n", "a\nb\nc\n":
        (tmp_path / "vectors.metadata").write_text(labels)
        with pytest.raises(FormatError, match="labels, but"):
            load("0.5\t1\n1.5\t3\n")
    (tmp_path / "vectors.metadata").write_text("word\tcount\na\t5\nb\t3\n")
    assert load("0.5\t1\n1.5\t3\n").index_to_key == ["a", "b"]


@pytest.mark.parametrize("header", ["", "2 2\n"])
def test_a_long_run_of_spaces(tmp_path, header):
    (tmp_path / "v").write_text(f"{header}1{' ' * 2_000_000}1 2\nb 3 4\n")  # hours, if quadratic
    assert KeyedVectors.load(tmp_path / "v").vectors.tolist() == [[1, 2], [3, 4]]


def test_truncated_counts_are_a_format_error(tmp_path):
    (tmp_path / "v").write_text(ROWS, "utf-8")
    (tmp_path / "counts.gz").write_bytes(gzip.compress(b"the 5\n" * 50)[:-12])
    with pytest.raises(FormatError, match="download it again"):
        KeyedVectors.load_word2vec_format(tmp_path / "v", tmp_path / "counts.gz")


def test_the_public_files(shared_data):
    directory = shared_data / "formats"
    table = [
        line.split(" | ")
        for line in (directory / "SOURCES.md").read_text().splitlines()
        if line.startswith("| ")
    ]
    assert len(table) == 40
    for name, variant, words, size, first, *_ in table[1:]:
        path = directory / name.removeprefix("| ")
        if "fastText model" in variant:
            model, text = KeyedVectors.load(path), KeyedVectors.load(path.with_suffix(".vec"))
            assert model.index_to_key == text.index_to_key
            np.testing.assert_allclose(model.vectors, text.vectors, rtol=1e-4, atol=1e-6)
            continue
        if rejection := re.search("counts|header [0-9]|per member", variant + words):
            with pytest.raises(
                FormatError,
                match={"c": "counts", "h": "declares", "p": "--member"}[rejection[0][0]],
            ):
                KeyedVectors.load(path)
            continue
        with warnings.catch_warnings(record=True, action="always") as caught:
            wv = KeyedVectors.load(path)
        assert wv.vectors.shape == (int(words), int(size)), name
        assert first in {f"`{wv.index_to_key[0]}`", "`(invalid)`"}
        assert len(caught) == ("utf8-incomplete" in name or "modeldata" in name), name
    assert len(KeyedVectors.load(directory / "torchtext_wiki.en.vec", limit=99)) == 99
    assert (
        KeyedVectors.load(
            directory / "torchtext_glove.6B.zip", member="glove.6B.200d.txt"
        ).vector_size
        == 200
    )
    text, packed = (
        KeyedVectors.load(directory / f"ffrust_similarity.{suffix}") for suffix in ("txt", "bin")
    )
    np.testing.assert_allclose(text.vectors, packed.vectors, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_a_bin_output_rejects_a_dtype_that_it_cannot_store(tmp_path, dtype):
    with pytest.raises(OptionError, match=f"cannot write {dtype}.*only float32"):
        check_output(tmp_path / "v.bin.gz", dtype)
    assert check_output(tmp_path / "v.bin", "float32") == ".bin"
    assert check_output(tmp_path / "v.safetensors", dtype) == ".safetensors"
