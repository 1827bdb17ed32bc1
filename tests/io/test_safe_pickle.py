"""The safe parser returns the same data as `pickle`."""

import io
import pickle

import numpy as np
import pytest
from hypothesis import given, strategies as st

from w2v_xp.io.gensim.safe_pickle import Node, parse_pickle, to_array, to_bytes


def rebuild_value(value):
    match value:
        case Node("dict"):
            return dict(zip(value.items[::2], map(rebuild_value, value.items[1::2]), strict=True))
        case Node() | memoryview():
            return bytes(to_bytes(value))
        case list() | tuple():
            return type(value)(map(rebuild_value, value))
    return value


LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.binary()
VALUES = st.recursive(
    LEAVES | st.text(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(), inner),
    max_leaves=20,
)


@given(VALUES, st.integers(2, 5))
def test_plain_data_is_read_as_pickle_reads_it(value, protocol):
    assert rebuild_value(parse_pickle(pickle.dumps([value, value], protocol))) == [value, value]


def test_a_long_index_is_read_in_runs():
    words = [f"w{i}" for i in range(3000)]
    value = [words, {word: 70_000 + i for i, word in enumerate(words)}]
    assert rebuild_value(parse_pickle(pickle.dumps(value, 4))) == value


@given(
    st.lists(st.text("a\0\x94\x8c\u250c", max_size=4) | st.text(), max_size=20), st.integers(1, 300)
)
def test_runs_of_strings_are_read_as_pickle_reads_them(texts, copies):
    words = [f"{text}{i}" for i in range(copies) for text in texts]  # U+250C ends in both opcodes
    assert parse_pickle(pickle.dumps([words, words[::-1]], 4)) == [words, words[::-1]]


def test_an_index_is_complete_where_its_integers_change_width():
    keys = [f"w{i}" for i in range(67_000)]
    index = {key: row for row, key in enumerate(keys)}
    key_list, node = parse_pickle(pickle.dumps((keys, index), 4))
    assert key_list == keys and node.items == [part for item in index.items() for part in item]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f8", "u1", "<U3"])
def test_joblib_arrays(dtype, order):
    array = np.arange(6).reshape(2, 3).astype(dtype, order)
    pytest.importorskip("joblib").dump([array, "between", array[:0]], stream := io.BytesIO())
    first, text, empty = parse_pickle(stream.getvalue())
    assert (to_array(first).tolist(), text) == (array.tolist(), "between")
    assert to_array(empty).shape == (0, 3)
