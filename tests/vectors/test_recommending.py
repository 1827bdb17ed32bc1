import csv
import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st
from pyarrow import parquet

from w2v_xp import CorpusError, FormatError, KeyedVectors, OptionError
from w2v_xp.corpus import ids
from w2v_xp.corpus.corpus import scan_corpus
from w2v_xp.corpus.holdout import find_held_out_targets, remove_held_out_targets
from w2v_xp.io.tables import writer as tables
from w2v_xp.vectors import all_pairs, candidates, recommending

SEQUENCES = st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=6), max_size=20)


def make_vectors(keys=range(8), device="cpu"):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(len(keys), 4)).astype(np.float32)
    return KeyedVectors.from_arrays(keys, matrix, random.permutation(len(keys))).to(device)


def split_last_item(sequence):
    rest = list(sequence)
    while rest and rest[-1] == sequence[-1]:
        rest.pop()
    return rest, sequence[-1]


@pytest.mark.parametrize(("topn", "among"), [(3, None), (99, None), (2, [1, 5, 6, 77])])
@pytest.mark.parametrize("cells", [1, 2**20])
def test_the_table_contains_what_most_similar_finds(device, topn, among, cells, monkeypatch):
    monkeypatch.setattr(candidates, "BLOCK_VALUES", cells)
    monkeypatch.setattr(candidates, "QUERY_BLOCK", 3)
    wv = make_vectors(device=device)
    expected = []
    for key in wv:
        near = [pair for pair in wv.most_similar(key, topn=99) if not among or pair[0] in among]
        expected += [
            {"key": key, "rank": rank, "neighbour": other, "score": pytest.approx(score, abs=1e-5)}
            for rank, (other, score) in enumerate(near[:topn], 1)
        ]
    assert wv.neighbours(topn, among=among).to_pylist() == expected


@pytest.mark.parametrize("keys", [range(8), [2**63, 1], ["007", 7, "é"]])
def test_parquet_contains_the_same_table(keys, tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "QUERY_BLOCK", 3)
    monkeypatch.setattr(tables, "ROW_GROUP_BYTES", 200)
    wv, done = make_vectors(keys), []
    wv.save_neighbours(tmp_path / "near.parquet", 2, progress=done.append)
    table = parquet.read_table(tmp_path / "near.parquet")
    assert table.equals(wv.neighbours(2)) and sum(done) == len(keys)
    assert set(table["key"].to_pylist()) == ({"007", "7", "é"} if "é" in keys else set(keys))


def test_a_csv_contains_no_formula(tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "QUERY_BLOCK", 3)
    formulas, plain = ["=1+1", "+1+1", "-1+1", "@A1", " =A1", "\tx"], ['a,"b"\nc', "a=b"]
    make_vectors(formulas + plain).save_neighbours(tmp_path / "near.csv", 7)
    with open(tmp_path / "near.csv", newline="") as text:
        rows = list(csv.DictReader(text))
    expected = {*(f"'{key}" for key in formulas), *plain}
    assert {row["key"] for row in rows} == {row["neighbour"] for row in rows} == expected
    assert len(rows) == 56 and min(float(row["score"]) for row in rows) < 0


def test_a_csv_header_contains_no_formula(tmp_path):
    tables.write_table(tmp_path / "t.csv", [pa.record_batch({"=shop": [1]})])
    assert (tmp_path / "t.csv").read_text().splitlines() == ['"\'=shop"', "1"]


def test_a_bad_request_leaves_no_file(tmp_path):
    with pytest.raises(OptionError, match="among"):
        make_vectors().save_neighbours(tmp_path / "near.csv", among=["1"])
    with pytest.raises(FormatError, match=r"\.parquet or \.csv"):
        make_vectors().save_neighbours(tmp_path / "near.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("sizes", [[0], [3, 0, 100_000]])
def test_a_matrix_is_written_block_by_block(sizes, tmp_path):
    blocks = [np.random.default_rng(0).random((size, 2), np.float32) for size in sizes]
    for name in "m.npy", "m.parquet":
        assert tables.write_matrix(tmp_path / name, iter(blocks), 2) == sum(sizes)
    np.testing.assert_array_equal(np.load(tmp_path / "m.npy"), np.concatenate(blocks))
    column = parquet.read_table(tmp_path / "m.parquet")["vector"]
    assert column.to_pylist() == np.concatenate(blocks).tolist()


@given(SEQUENCES, st.integers(1, 9))
def test_hit_rate_and_ndcg_follow_their_definitions(device, sequences, k):
    wv, sequences = make_vectors(device=device), [[0, 1], *sequences]
    steps = [(rest[-1], last) for rest, last in map(split_last_item, sequences) if rest]
    popular = np.argsort(-wv.counts).tolist()
    lists = {
        "": lambda key: [pair[0] for pair in wv.most_similar(key, topn=k)] if key in wv else [],
        "popular_": lambda key: [other for other in popular if other != key][:k],
    }
    expected = {"k": k, "total": len(steps), "known": sum(a in wv and b in wv for a, b in steps)}
    for prefix, recommend in lists.items():
        ranks = [recommend(a).index(b) + 1 for a, b in steps if b in recommend(a)]
        expected[f"{prefix}hit_rate"] = len(ranks) / len(steps)
        expected[f"{prefix}ndcg"] = sum(1 / math.log2(1 + rank) for rank in ranks) / len(steps)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recommending, "RESULT_VALUES", 16)
        patch.setattr(candidates, "RESULT_VALUES", 16)
        assert wv.evaluate_sequences(sequences, k) == pytest.approx(expected)


def test_ids_match_as_numbers_or_as_text():
    sequences = [[0, 1], [2, 5], [7, 3]]
    expected = make_vectors().evaluate_sequences(sequences, 4)
    assert make_vectors(list("01234567")).evaluate_sequences(sequences, 4) == expected
    assert make_vectors().evaluate_sequences(np.array(sequences).astype(str), 4) == expected
    assert make_vectors().evaluate_sequences([["007", "1"]])["known"] == 0
    with pytest.raises(CorpusError, match="two different items"):
        make_vectors().evaluate_sequences([[1], [2, 2]])


@given(SEQUENCES, st.integers(1, 7))
def test_held_out_ends_leave_the_corpus_and_its_counts(sequences, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ids, "BLOCK", block)
        scanned = scan_corpus(sequences)
        rest = remove_held_out_targets(scanned, find_held_out_targets(scanned))
    expected = [split_last_item(sequence)[0] or sequence for sequence in sequences]
    assert list(rest) == expected
    flat = [item for sequence in expected for item in sequence]
    assert rest.raw_vocabulary.counts.tolist() == [
        flat.count(key) for key in rest.raw_vocabulary.keys
    ]


@given(st.integers(128, 300), st.integers(1, 4), st.booleans(), st.sampled_from([200, 2**22]))
def test_half_of_the_products_find_the_same_neighbours(count, topn, has_ties, cells):
    matrix = np.random.default_rng(count).normal(size=(count, 4))
    wv = KeyedVectors.from_arrays(range(count), matrix.round() if has_ties else matrix)
    expected = wv.neighbours(topn)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(all_pairs, "GROUP_COUNT", 32)
        patch.setattr(all_pairs, "RANKED_VALUES", cells)
        patch.setattr(all_pairs, "should_use_all_pairs", lambda *_: True)
        actual = wv.neighbours(topn)
    assert actual.select(["key", "rank"]).equals(expected.select(["key", "rank"]))
    assert np.allclose(actual["score"], expected["score"], atol=1e-6)
    pairs = [*zip(actual["key"].to_pylist(), actual["neighbour"].to_pylist(), strict=True)]
    assert len({*pairs}) == len(pairs) and all(key != other for key, other in pairs)
    assert np.allclose([wv.similarity(*pair) for pair in pairs], actual["score"], atol=1e-6)
