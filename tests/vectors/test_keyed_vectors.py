"""`KeyedVectors` compared with gensim on the same vectors."""

import inspect
import io
import pickle

import numpy as np
import pytest
from hypothesis import given, strategies as st

from w2v_xp import ArrayError, KeyedVectors, OptionError, UnknownWordError, to_cpu
from w2v_xp.vectors import comparisons, cosines, plots

KEYS = [f"w{i}" for i in range(400)] + ["W1", "W7"]
MATRIX = (
    np.random.default_rng(0).normal(size=(402, 8)).astype("f")
    * np.linspace(0.1, 9, 402, dtype="f")[:, None]
)
PROBE = MATRIX[3] + MATRIX[300]


@pytest.fixture
def ours(device):
    return KeyedVectors.from_arrays(KEYS, device.put(MATRIX.copy()))


def to_gensim(keys, matrix):
    theirs = pytest.importorskip("gensim.models").KeyedVectors(matrix.shape[1])
    theirs.add_vectors(keys, matrix)
    return theirs


def assert_same(got, expected):
    if isinstance(expected, list):
        assert [key for key, _ in got] == [key for key, _ in expected]
        got, expected = ([score for _, score in pairs] for pairs in (got, expected))
    if isinstance(expected, str):
        assert got == expected
    else:
        np.testing.assert_allclose(to_cpu(got), expected, atol=2e-5, rtol=1e-4)


QUERIES = [
    lambda wv: wv["w5"],
    lambda wv: wv[["w5", "w2"]],
    lambda wv: wv.get_vector("w5", norm=True),
    lambda wv: wv.get_normed_vectors(),
    lambda wv: (
        [wv.get_index("w9"), wv.get_index("x", -1), len(wv), wv.vector_size, "w1" in wv]
        == [9, -1, 402, 8, True]
        or 1 / 0
    ),
    lambda wv: wv.get_mean_vector(["w1", "unknown", "w200"]),
    lambda wv: wv.get_mean_vector(
        ["w1", "w200"], np.array([2, -1]), pre_normalize=False, post_normalize=True
    ),
    lambda wv: wv.get_mean_vector(["unknown"]),
    lambda wv: wv.most_similar("w5"),
    lambda wv: wv.most_similar("w5", topn=1000),
    lambda wv: wv.most_similar("w5", topn=0),
    lambda wv: wv.most_similar("w5", topn=None),
    lambda wv: wv.most_similar(["w5", "w300"], ["w9"], topn=3),
    lambda wv: wv.most_similar([("w5", 0.2), "w6", PROBE], negative=[("w7", -3.0)]),
    lambda wv: wv.most_similar(negative="w5"),
    lambda wv: wv.most_similar(PROBE, restrict_vocab=50),
    lambda wv: wv.most_similar("w300", restrict_vocab=50),
    lambda wv: wv.most_similar_cosmul(["w5", "w300"], ["w9"]),
    lambda wv: wv.most_similar_cosmul("w5", topn=None),
    lambda wv: wv.similar_by_word("w5", topn=4),
    lambda wv: wv.similar_by_vector(PROBE, topn=4),
    lambda wv: wv.similarity("w5", "w6"),
    lambda wv: wv.distance("w5", "w6"),
    lambda wv: wv.distances("w5", ["w6", "w7"]),
    lambda wv: wv.distances(PROBE),
    lambda wv: wv.n_similarity(["w5", "w300"], ["w6", "w200", "unknown"]),
    lambda wv: wv.doesnt_match(["w5", "w300", "w6", "unknown", "w100"]),
]


@pytest.mark.filterwarnings("ignore:Call to deprecated")  # gensim, of its own calls
@pytest.mark.parametrize("number", range(len(QUERIES)))
def test_queries_agree_with_gensim(ours, number):
    assert_same(QUERIES[number](ours), QUERIES[number](to_gensim(KEYS, MATRIX)))


def test_a_batch_in_small_blocks_equals_single_queries(ours, monkeypatch):
    plus, minus = [["w1", "w2"], PROBE, "w9"], ["w3", None, ["w4", "w5"]]
    expected = [*map(ours.most_similar, KEYS[:12]), *map(ours.most_similar, plus, minus)]
    monkeypatch.setattr(cosines, "BLOCK_VALUES", 500)
    actual = ours.most_similar_batch(KEYS[:12]) + ours.most_similar_batch(plus, minus)
    for pair in zip(actual, expected, strict=True):
        assert_same(*pair)


@given(st.lists(st.tuples(st.lists(st.integers(0, 9), max_size=4), st.booleans()), max_size=8))
def test_adding_vectors_behaves_like_a_dict(device, batches):
    wv, expected = KeyedVectors(2, device=device), {}
    for batch_index, (keys, replace) in enumerate(batches):
        rows = [[batch_index + 1.0, i] for i in range(len(keys))]
        wv.add_vectors(keys, rows, replace=replace)
        for key, row in zip(keys, rows, strict=True):
            expected[key] = row if replace else expected.get(key, row)
        assert to_cpu(wv.norms) == pytest.approx([np.hypot(*row) for row in expected.values()])
    assert dict(zip(wv.index_to_key, to_cpu(wv.vectors).tolist(), strict=True)) == expected
    assert wv.key_to_index == {key: i for i, key in enumerate(expected)}


def test_integer_keys_are_never_row_numbers():
    wv = KeyedVectors.from_arrays([10, 0, "7"], np.eye(3, dtype="f"))
    assert wv[np.int64(0)].tolist() == [0, 1, 0]
    assert wv[np.array([0, 10])].shape == (2, 3)
    assert 1 not in wv
    with pytest.raises(KeyError):
        wv[1]
    with pytest.raises(KeyError, match="did you mean '7'"):
        wv.most_similar(7)


def test_an_unknown_word_suggests_spellings():
    wv = KeyedVectors.from_arrays(["receive", "paris"], np.eye(2))
    for typed, suggested in ("recieve", "receive"), ("PARIS", "paris"):
        with pytest.raises(
            UnknownWordError, match=f"Key '{typed}' not present; did you mean '{suggested}'"
        ) as caught:
            wv[typed]
    assert len(pickle.dumps(caught.value)) < 200  # as multiprocessing sends it: without the vectors


def test_a_zero_vector_never_gives_nan(device):
    wv = KeyedVectors.from_arrays("zab", device.put(np.array([[0, 0], [1, 0], [1, 1]], "f")))
    assert wv.similarity("z", "a") == wv.n_similarity(["z"], ["a"]) == 0
    assert [score for _, score in wv.most_similar("z") + wv.most_similar("a", "a")] == [0] * 4
    assert wv.most_similar_cosmul("a")[1] == ("z", pytest.approx(0.5, abs=1e-5))
    assert np.isfinite(to_cpu(wv.get_normed_vectors())).all()
    with pytest.raises(ArrayError, match="NaN"):
        wv.similar_by_vector([np.nan, 0])


def test_half_precision_is_searched_in_single():
    wv = KeyedVectors.from_arrays("ab", np.array([[300, 400], [400, 300]], np.float16))
    assert wv.most_similar("a") == [("b", pytest.approx(0.96))]


def test_changing_a_result_leaves_the_vectors_alone():
    wv = KeyedVectors.from_arrays("a", [[1, 2]])
    total = wv["a"]
    total += 1
    assert wv["a"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "options", [{}, {"restrict_vocab": 200}, {"case_insensitive": False}, {"dummy4unknown": True}]
)
def test_evaluation_agrees_with_gensim(ours, tmp_path, options):
    theirs, random = to_gensim(KEYS, MATRIX), np.random.default_rng(1)
    words = [*KEYS[:250], "W1", "W7", "W9", "unknown"] + ["w1", "w7"] * 20
    pairs, analogies = tmp_path / "pairs.txt", tmp_path / "analogies.txt"
    pairs.write_text(
        "".join(
            f"{a}\t{b}\t{random.random()}\n"
            for a, b in random.choice(words, (80, 2))
            if a.lower() != b.lower()
        )
    )
    lines = [
        f"{a} {b} {c} {theirs.most_similar([b.lower(), c.lower()], [a.lower()])[i % 2][0]}"
        for i, (a, b, c) in enumerate(random.choice(words[:250], (90, 3)).tolist())
    ]
    analogies.write_text(
        "\n".join([": one", *lines[:40], ": two", "W9 w1 W7 unknown", *lines[40:]])
    )
    assert ours.evaluate_word_analogies(analogies, **options) == theirs.evaluate_word_analogies(
        str(analogies), **options
    )
    got, expected = (
        ours.evaluate_word_pairs(pairs, **options),
        theirs.evaluate_word_pairs(str(pairs), **options),
    )
    np.testing.assert_allclose(
        [*got[0], *got[1], got[2]], [*expected[0], *expected[1], expected[2]], atol=1e-3
    )


def test_labels_on_a_map_stay_text(tmp_path):
    import matplotlib

    wv = KeyedVectors.from_arrays(["$\\frac$", "<b>&", "a\x1b"], MATRIX[:3])
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        wv.plot(["$\\frac$"], tmp_path / "map.svg")
    drawn = (tmp_path / "map.svg").read_text()
    assert all(f">{label}<" in drawn for label in ("$\\frac$", "&lt;b&gt;&amp;", "a\\x1b"))


def test_a_missing_font_warns_once():
    with pytest.warns(UserWarning, match="no installed font") as caught:
        assert plots._select_fonts("a\U000e0fff\U000e0ffe") == ["DejaVu Sans"]
    assert len(caught) == 1


def test_every_public_name_explains_its_parameters():
    for name, member in inspect.getmembers(KeyedVectors):
        if not name.startswith("_"):
            text = inspect.getdoc(member)
            assert text, name
            for parameter in inspect.signature(member).parameters if callable(member) else ():
                assert parameter == "self" or f"{parameter}:" in text or f"`{parameter}`" in text


@pytest.mark.parametrize("convert", [iter, np.array, tuple, dict.fromkeys])
def test_lookup_accepts_any_iterable(convert):
    vectors, found_mask = KeyedVectors.from_arrays(["cat"], [[4, 3]]).lookup(convert(["x", "cat"]))
    assert (vectors.tolist(), found_mask.tolist()) == ([[0, 0], [4, 3]], [False, True])


@pytest.mark.parametrize("convert", [np.array, tuple])
def test_index_to_key_can_be_assigned_any_sequence(tmp_path, convert):
    wv = KeyedVectors.from_arrays(["cat", "dog"], [[4, 3], [3, 4]])
    wv.index_to_key = convert(wv.index_to_key)
    wv["car"] = [1, 0]
    for save in wv.save, wv.save_word2vec_format, wv.save_projector, wv.save_facebook_format:
        save(tmp_path / "v")
        assert KeyedVectors.load(tmp_path / "v").index_to_key == ["cat", "dog", "car"]


def test_an_export_is_sorted_by_count_unless_sort_attr_is_none():
    wv = KeyedVectors.from_arrays("abcd", [[0], [1], [2], [3]], [1, 9, 1, 5])
    wv.save_word2vec_format(vectors := io.BytesIO(), counts := io.BytesIO())
    assert vectors.getvalue() == b"4 1\nb 1\nd 3\na 0\nc 2\n"
    assert counts.getvalue() == b"b 9\nd 5\na 1\nc 1\n"
    wv.save_word2vec_format(vectors := io.BytesIO(), sort_attr=None)
    assert vectors.getvalue() == b"4 1\na 0\nb 1\nc 2\nd 3\n"


def test_wmdistance_raises_instead_of_exhausting_memory(monkeypatch):
    pytest.importorskip("ot")
    wv = KeyedVectors.from_arrays(range(20_000), np.ones((20_000, 2), "f"))
    with pytest.raises(OptionError, match=r"25,000,000 pairs.*10,000 x 10,000"):
        wv.wmdistance(range(10_000), range(10_000, 20_000))
    assert wv.wmdistance(range(10_000), [1, 2]) == pytest.approx(0)
    monkeypatch.setattr(comparisons, "BYTES_PER_WORD_PAIR", 2**60)
    with pytest.raises(MemoryError):
        wv.wmdistance([1], [2])
