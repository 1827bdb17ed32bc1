"""Queries after the matrix has changed, extreme values, and lock factors."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

from w2v_xp import ArrayError, KeyedVectors, OptionError, to_cpu
from w2v_xp.backend import CPU
from w2v_xp.backend.array_ops import to_padded
from w2v_xp.vectors import norm_cache, storage
from w2v_xp.vocabulary.lock_factors import expand_lock_factors

KEYS, ROWS = ["query", "near", "far", "loser"], [[1, 0], [4, 3], [3, 4], [1, 100]]


def save_and_load(path, **options):
    KeyedVectors.from_arrays(KEYS, ROWS).save(path)
    return KeyedVectors.load(path, **options)


def build_by_adding(_):
    wv = KeyedVectors(2)
    wv.add_vectors(KEYS, ROWS)
    return wv


@pytest.fixture(params=["plain", "padded", "added", "loaded", "mapped"])
def wv(request, tmp_path):
    return {
        "plain": lambda _: KeyedVectors.from_arrays(KEYS, ROWS),
        "padded": lambda _: KeyedVectors.from_arrays(KEYS, to_padded(np.array(ROWS, "f"), CPU)),
        "added": build_by_adding,
        "loaded": save_and_load,
        "mapped": lambda path: save_and_load(path, mmap=True),
    }[request.param](tmp_path / "v")


def get_row_factors(wv):
    return expand_lock_factors(wv.vectors_lockf, len(wv))


def record_norm_computations(monkeypatch):
    """Return a list that receives the row count of each computation of norms."""
    row_counts, compute = [], storage.compute_row_norms
    for module in norm_cache, storage:
        monkeypatch.setattr(
            module, "compute_row_norms", lambda m: row_counts.append(len(m)) or compute(m)
        )
    return row_counts


def use_small_tiles(monkeypatch):
    monkeypatch.setattr(norm_cache, "TILE_ROWS", 4)
    monkeypatch.setattr(norm_cache, "MIN_TILED_BYTES", 300)
    monkeypatch.setattr(norm_cache, "THREAD_BYTES", 300)
    monkeypatch.setattr(norm_cache, "MAX_BLOCK_BYTES", 400)


def assert_best(wv, key, cosine):
    assert wv.most_similar("query", topn=1) == [(key, pytest.approx(cosine))]


@pytest.mark.parametrize(
    "get_reference",
    [
        lambda wv: wv.vectors,
        lambda wv: wv.vectors[1:],
        lambda wv: wv.vectors.T.T,
        lambda wv: np.asarray(memoryview(wv.vectors)),
        lambda wv: np.from_dlpack(wv.vectors),
        lambda wv: wv.to("cpu").vectors,
    ],
)
def test_an_edit_through_a_retained_reference_makes_a_new_winner(wv, get_reference):
    assert_best(wv, "near", 0.8)
    reference = get_reference(wv)
    assert_best(wv, "near", 0.8)
    if not reference.flags.writeable:
        pytest.skip("this NumPy's DLPack arrays are read-only")
    reference[-1, 1] = 0  # its product with the query stays as it was
    assert_best(wv, "loser", 1)
    reference[-1, 1] = 100
    del reference
    assert_best(wv, "near", 0.8)


def test_an_edit_in_place_is_seen_by_every_query_and_view(wv):
    assert_best(wv, "near", 0.8)
    wv.vectors[2] *= 9
    assert_best(wv, "near", 0.8)
    view = wv.to("cpu")
    assert_best(view, "near", 0.8)
    wv["far"] = [120, 50]
    assert_best(view, "far", 12 / 13)
    assert view.get_normed_vectors()[2] == pytest.approx([12 / 13, 5 / 13])
    assert view.distances("query")[2] == pytest.approx(1 / 13)
    assert view.norms[2] == 130


def test_an_edit_of_the_wrapped_array_is_seen(device):
    matrix = device.put(np.array(ROWS, "f"))
    wv = KeyedVectors.from_arrays(KEYS, matrix)
    assert_best(wv, "near", 0.8)
    matrix[3, 1] = 0
    assert_best(wv, "loser", 1)


def test_a_file_that_another_program_writes_is_seen(tmp_path):
    np.save(path := tmp_path / "m.npy", np.array(ROWS, "f"))
    wv = KeyedVectors.from_arrays(KEYS, np.load(path, mmap_mode="r"))
    assert_best(wv, "near", 0.8)
    np.load(path, mmap_mode="r+")[3, 1] = 0
    assert_best(wv, "loser", 1)


def test_norms_are_computed_once_while_the_matrix_is_unchanged(wv, monkeypatch):
    row_counts = record_norm_computations(monkeypatch)
    assert_best(wv, "near", 0.8)
    for key in KEYS:
        wv.most_similar([key, wv[key]], restrict_vocab=3)
        wv.similarity(key, "far")
        wv.norms[:] = 7
    assert_best(wv, "near", 0.8)
    assert row_counts == [len(KEYS)]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e39])
def test_a_vector_that_is_not_finite_is_never_added(device, bad):
    wv = KeyedVectors.from_arrays(KEYS, device.put(np.array(ROWS, "f")))
    with pytest.raises(ArrayError, match="'near' has NaN"):
        wv[["new", "near"]] = [[1, 1], [bad, 0]]
    assert (wv.index_to_key, to_cpu(wv.vectors).tolist()) == (KEYS, ROWS)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_query_that_reads_such_a_vector_names_the_cause(device, bad):
    wv = KeyedVectors.from_arrays(KEYS, device.put(np.array(ROWS, "f")))
    with pytest.raises(OptionError, match="weight is NaN"):
        wv.most_similar([("near", bad)])
    wv.vectors[2, 0] = bad
    with pytest.raises(ArrayError, match="'far' has NaN"):
        wv.most_similar("query")
    for query in wv.similarity, lambda *keys: wv.doesnt_match(keys):
        with pytest.raises(ArrayError, match="NaN"):
            query("query", "far")


@given(arrays(int, 2, elements=st.integers(-140, 125)), st.sampled_from([("f", 1), ("d", 7)]))
def test_cosines_do_not_depend_on_norms(device, powers, variant):
    dtype, exponent_scale = variant
    matrix = (np.array([[3, 4], [4, 3]]) * 2.0 ** (exponent_scale * powers[:, None])).astype(dtype)
    wv = KeyedVectors.from_arrays("ab", device.put(matrix))
    actual = [
        wv.similarity("a", "b"),
        wv.most_similar("a")[0][1],
        wv.most_similar_batch(["a"] * 3)[0][0][1],
        wv.n_similarity(["a"], ["b"]),
        1 - float(wv.distances("a", ["b"])[0]),
        dict(wv.similar_by_vector(wv["a"]))["b"],
    ]
    assert actual == pytest.approx([0.96] * len(actual), abs=1e-5)


def test_a_matrix_of_integers_takes_fractions():
    wv = KeyedVectors.from_arrays(KEYS, np.array(ROWS))
    wv["far"] = [0.5, 0.25]
    assert wv["far"].tolist() == [0.5, 0.25]


def test_lock_factors_repeat_as_in_gensim():
    wv = KeyedVectors.from_arrays(KEYS, ROWS)
    assert wv.vectors_lockf.tolist() == [1]
    wv.vectors_lockf[0] = 0.5
    assert get_row_factors(wv).tolist() == [0.5] * 4
    wv.vectors_lockf = [0, 1, 1]
    assert (get_row_factors(wv).tolist(), get_row_factors(wv).dtype) == ([0, 1, 1, 0], np.float32)
    wv.vectors_lockf[1] = -1
    with pytest.raises(OptionError, match="vectors_lockf"):
        get_row_factors(wv)


def test_each_key_keeps_its_lock_factor(tmp_path):
    wv = KeyedVectors.from_arrays(KEYS, ROWS)
    wv.vectors_lockf = [0, 1, 0.5, 1]
    wv["new"] = [1, 1]
    assert get_row_factors(wv.to("cpu")).tolist() == [0, 1, 0.5, 1, 1]
    wv.save(tmp_path / "v")
    assert get_row_factors(KeyedVectors.load(tmp_path / "v", words={"far", "new"})).tolist() == [
        0.5,
        1,
    ]
    wv.replace(["other", "far", "query"], np.ones((3, 2), "f"))
    assert get_row_factors(wv).tolist() == [1, 0.5, 0]


@pytest.mark.parametrize("bad", [[], [[0, 1]], [np.nan], [-1], [1e39], "no", None, {"a": 0}])
def test_bad_lock_factors_are_rejected(bad):
    with pytest.raises(OptionError, match="vectors_lockf"):
        KeyedVectors(2).vectors_lockf = bad


def test_counts_and_factors_grow_key_by_key_also_once_replaced():
    wv = KeyedVectors.from_arrays(range(20), np.ones((20, 2)), range(20))
    wv.vectors_lockf = np.zeros(20)
    for key in range(20, 40):
        wv.add_vectors([0, key], np.ones((2, 2)), {"count": [99, key], "tag": ["old", "new"]})
    assert wv.counts.tolist() == [*range(40)] and wv.attributes["tag"].keys() == {*range(20, 40)}
    wv.counts = wv.counts[::-1]
    wv.add_vector(40, [1, 1])
    assert wv.counts.tolist() == [*range(39, -1, -1), 0]
    assert wv.vectors_lockf.tolist() == [0] * 20 + [1] * 21


EDITS = {
    "scale": lambda matrix, i, j: np.multiply(matrix[i], 0.999, out=matrix[i]),
    "zero": lambda matrix, i, j: matrix[i].fill(0),
    "swap": lambda matrix, i, j: matrix.__setitem__([i, j], matrix[[j, i]]),
    "element": lambda matrix, i, j: matrix.__setitem__((i, j % 6), 50),
    "extreme": lambda matrix, i, j: matrix[i].fill(1e30),
}


@given(st.lists(st.tuples(st.sampled_from([*EDITS]), *[st.integers(0, 49)] * 2), max_size=6))
def test_queries_on_a_shared_matrix_are_never_stale(edits):
    matrix = np.random.default_rng(0).normal(size=(50, 6)).astype("f")
    wv, query = KeyedVectors.from_arrays(range(50), matrix), np.eye(6, dtype="f")[0]
    with pytest.MonkeyPatch.context() as patch:
        use_small_tiles(patch)
        wv.most_similar(query)
        for name, i, j in edits:
            EDITS[name](matrix, i, j)
            norms = np.linalg.norm(matrix.astype("d"), axis=1)
            expected = matrix[:, 0] / np.where(norms, norms, 1)
            assert wv.most_similar(query, topn=None) == pytest.approx(expected, abs=1e-6)
            clipped = wv.most_similar(query, topn=None, clip_start=j)
            assert clipped == pytest.approx(expected[j:], abs=1e-6)
            EDITS[name](matrix, j, i)
            norms = np.linalg.norm(matrix.astype("d"), axis=1)
            assert wv.norms == pytest.approx(np.where(norms, norms, 1), rel=1e-6)


def test_a_shared_matrix_recomputes_only_the_norms_of_changed_rows(monkeypatch):
    matrix = np.random.default_rng(0).normal(size=(50, 5)).astype("f")
    wv = KeyedVectors.from_arrays(range(50), matrix)
    row_counts = record_norm_computations(monkeypatch)
    use_small_tiles(monkeypatch)
    for key in range(3):
        wv.most_similar(key)
    matrix[17] *= 2
    wv.most_similar(0)
    wv.most_similar(0, among=[1, 2, 3])
    assert row_counts == [50, 1, 3]


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda m: to_padded(m, CPU), np.flipud])
def test_concurrent_queries_on_tiles_of_any_layout(monkeypatch, layout):
    matrix = layout(np.random.default_rng(0).normal(size=(203, 5)).astype("f"))
    wv = KeyedVectors.from_arrays(range(203), matrix)
    use_small_tiles(monkeypatch)
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(lambda key: wv.most_similar(key, topn=None), wv))
    unit_rows = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    np.testing.assert_allclose(scores, unit_rows @ unit_rows.T, atol=1e-6)


def test_a_thread_can_query_after_the_main_thread_has_ended():
    program = """
import threading, numpy, w2v_xp
wv = w2v_xp.KeyedVectors.from_arrays(range(2100), numpy.eye(2100, dtype="f") + 1)
def print_neighbour_count():
    threading.main_thread().join()
    print(len(wv.most_similar(0)))
wv.most_similar(0)
threading.Thread(target=print_neighbour_count).start()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "10\n"


def test_a_view_from_before_appending_is_still_seen():
    wv = KeyedVectors(2, count=10)
    wv.add_vectors(KEYS, ROWS)
    view = wv.vectors
    wv["new"] = [0, 1]
    assert_best(wv, "near", 0.8)
    view[3, 1] = 0
    assert_best(wv, "loser", 1)


@given(st.sampled_from([1, 3, 50, 9000]), st.integers(1, 70), st.booleans(), st.integers(0, 9))
def test_the_fast_path_of_one_query_ranks_like_all_scores(key_count, topn, is_shared, seed):
    matrix = np.random.default_rng(seed).integers(-2, 3, (key_count, 2 + seed)).astype("f")  # ties
    wv = KeyedVectors.from_arrays(map(str, range(key_count)), matrix if is_shared else matrix + 0)
    query = ["0", str(key_count // 2)], [str(key_count - 1)]
    mean = wv.get_mean_vector([*query[0], *query[1]], [1, 1, -1])
    scores = wv.most_similar(*query, topn=None)
    if abs(mean).max() > 1e-3:
        np.testing.assert_allclose(scores, wv.cosine_similarities(mean, matrix), atol=1e-3)
    expected = np.sort(np.delete(scores, [0, key_count // 2, key_count - 1]))[::-1][:topn]
    neighbours = wv.most_similar(*query, topn=topn)
    assert [score for _, score in neighbours] == pytest.approx(expected, abs=1e-6)
    assert [scores[int(key)] for key in dict(neighbours)] == pytest.approx(expected, abs=1e-6)


@given(st.lists(st.tuples(st.sampled_from(["a", "b", "c", 7]), st.integers(1, 9)), min_size=1))
def test_single_rows_are_added_like_a_batch(edits):
    single, batch = KeyedVectors(2), KeyedVectors(2)
    for key, value in edits:
        row = single.add_vector(key, np.array([value, 0.0]))
        assert single.norms[row] == value
        assert single.most_similar(np.array([1.0, 0]), topn=None) == pytest.approx(1)
    keys, values = zip(*edits, strict=True)
    batch[keys] = rows = [[value, 0] for value in values]
    assert (single.index_to_key, single.vectors.tolist()) == (
        batch.index_to_key,
        batch.vectors.tolist(),
    )
    (first := KeyedVectors(2)).add_vectors(keys, rows)
    assert first.vectors.tolist() == [rows[keys.index(key)] for key in batch]


@pytest.mark.parametrize("bad", [[np.nan, 0], [0, np.inf], [1e39, 0], [1.0], [[1.0, 2.0]]])
def test_a_bad_single_row_changes_nothing(wv, bad):
    for key in "new", "near":
        with pytest.raises(ArrayError):
            wv[key] = np.array(bad)
    assert (wv.index_to_key, wv.vectors.tolist()) == (KEYS, ROWS)
