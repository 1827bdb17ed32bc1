"""gensim's saved files, read without running anything in them."""

import gzip
import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

from w2v_xp import FormatError, KeyedVectors, Word2Vec
from w2v_xp.io.gensim import vectors as gensim_vectors
from w2v_xp.io.gensim.safe_pickle import parse_pickle, to_array
from w2v_xp.io.gensim.vectors import read_vectors

FIXTURES = Path(__file__).parents[1] / "formats" / "gensim"
DIRECTORIES = sorted(FIXTURES.glob("*-py*"))
VARIANTS = FIXTURES / "variants"
NEWEST = FIXTURES / "4.4.0-py3.11"
each_version = pytest.mark.parametrize(
    "directory", DIRECTORIES, ids=lambda directory: directory.name
)


def read_facts(directory):
    return json.loads((directory / "facts.json").read_text())


def assert_matches(saved, expected):
    assert (saved.keys, saved.counts.tolist()) == (expected["keys"], expected["counts"])
    np.testing.assert_allclose(saved.vectors, expected["vectors"], atol=1e-6)


@each_version
@pytest.mark.parametrize("name", ["vectors.kv", "word2vec.model", "apart.model", "apart.model.gz"])
@pytest.mark.parametrize("mapped", [False, True])
def test_vectors_match_gensim(directory, name, mapped):
    saved = read_vectors(directory / name, mapped)
    assert_matches(saved, read_facts(directory)["word2vec"])
    assert isinstance(saved.vectors.base, np.memmap) == (mapped and name == "apart.model")
    saved.vectors[:] = 0
    assert_matches(read_vectors(directory / name), read_facts(directory)["word2vec"])


@pytest.mark.parametrize(
    "directory", [d for d in DIRECTORIES if d.name > "3"], ids=lambda d: d.name
)
@pytest.mark.parametrize("name", ["fasttext.kv", "fasttext.model"])
def test_subword_vectors_match_gensim(directory, name):
    if directory.name < "3.7":
        with pytest.warns(UserWarning, match=r"gensim 3\.6 or older"):
            saved = read_vectors(directory / name)
        assert saved.ngrams is None
    else:
        saved, unknown = read_vectors(directory / name), read_facts(directory)["unknown"]
        np.testing.assert_allclose(
            saved.ngrams.compute_means([*unknown])[0], [*unknown.values()], atol=1e-6
        )
    assert_matches(saved, read_facts(directory)["fasttext"])


def test_a_stream_is_read_unless_its_arrays_are_in_separate_files():
    with open(NEWEST / "vectors.kv", "rb") as stream:
        assert_matches(read_vectors(stream, head=stream.read(5)), read_facts(NEWEST)["word2vec"])
    with open(NEWEST / "apart.model", "rb") as stream, pytest.raises(FormatError, match="its path"):
        read_vectors(stream)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_many_keys_of_numpy_types_and_unused_rows(protocol):
    gensim = pytest.importorskip("gensim")
    keys = [f"w{i}" for i in range(70_000)] + [np.str_("é"), np.int64(-3), 10**12]
    reference = gensim.models.KeyedVectors(2)
    reference.add_vectors(keys, np.arange(2.0 * len(keys)).reshape(-1, 2))
    reference.index_to_key.append(None)
    reference.vectors = np.asfortranarray(np.vstack([reference.vectors, [[0, 0]]]), ">f4")
    saved = read_vectors(io.BytesIO(pickle.dumps(reference, protocol)))
    assert saved.keys == keys and set(map(type, saved.keys)) == {str, int}
    assert saved.vectors.dtype == np.float32 and (saved.vectors == reference.vectors[:-1]).all()


class DirectoryCreator:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_nothing_that_a_file_names_is_called(tmp_path):
    payload = pickle.dumps(DirectoryCreator(tmp_path / "made"), 2)
    with pytest.raises(FormatError, match="a pickle of a mkdir"):
        read_vectors(io.BytesIO(payload))

    shutil.copy(NEWEST / "apart.model", tmp_path)
    np.save(
        tmp_path / "apart.model.wv.vectors.npy", np.array([DirectoryCreator(tmp_path / "made")])
    )
    with pytest.raises(FormatError, match="floats"):
        read_vectors(tmp_path / "apart.model")
    with pytest.raises(ValueError, match="expected bytes"):
        to_array(parse_pickle(pickle.dumps(np.array([DirectoryCreator(tmp_path / "made")]), 4)))
    assert not (tmp_path / "made").exists()
    pickle.loads(payload)
    assert (tmp_path / "made").is_dir()


def test_a_missing_array_file_is_named(tmp_path):
    shutil.copy(NEWEST / "apart.model", tmp_path)
    with pytest.raises(FormatError, match=r"apart\.model\.wv\.vectors\.npy .* missing"):
        read_vectors(tmp_path / "apart.model")


def test_decompression_bombs_are_rejected(tmp_path):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"\x80\x04" + b"]" * 2**24))
    with pytest.raises(FormatError, match="decompresses to over 100 times"):
        read_vectors(tmp_path / "bomb.gz")
    (tmp_path / "bomb.z").write_bytes(zlib.compress(b"\x80\x04" + b"]" * 2**24))
    with pytest.raises(FormatError, match="decompresses to over 100 times"):
        read_vectors(tmp_path / "bomb.z")
    shutil.copy(NEWEST / "apart.model.gz", tmp_path)
    with (
        zipfile.ZipFile(tmp_path / "apart.model.gz.wv.vectors.npz", "w") as archive,
        archive.open("val.npy", "w") as member,
    ):
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 300)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(FormatError, match="floats that its header declares"):
        read_vectors(tmp_path / "apart.model.gz")


@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit needs Linux")
def test_corrupt_and_malformed_files_under_a_memory_limit(tmp_path):
    process = subprocess.run(
        [sys.executable, FIXTURES / "fuzz.py", tmp_path, "600"],
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert process.returncode == 0, process.stderr[-3000:]
    loaded_count, rejected_count = map(int, process.stdout.split())
    assert loaded_count > 100 and rejected_count > 100


@pytest.mark.parametrize("name", ["added.model", "compress0.joblib", "compress3.joblib"])
def test_added_keys_have_their_vectors_and_a_count_of_zero(name):
    for source in VARIANTS / name, io.BytesIO((VARIANTS / name).read_bytes()):
        wv = KeyedVectors.load(source)
        assert wv.vectors.tolist() == read_facts(VARIANTS)["added"]["vectors"]
        assert (wv.index_to_key[-2:], wv.counts[-2:].tolist()) == (["<unk>", "<pad>"], [0, 0])
        assert wv.counts[:-2].tolist() == read_facts(NEWEST)["word2vec"]["counts"]


def test_a_key_added_to_fasttext_is_computed_from_ngrams():
    with pytest.warns(match="did not save the vectors of the last 1 keys"):
        saved = read_vectors(VARIANTS / "added-fasttext.model")
    sums, sizes = saved.ngrams.sum_ngrams(saved.keys[-1:])
    np.testing.assert_allclose(saved.vectors[-1], sums[0] / (sizes[0] + 1), rtol=1e-6)


def test_keys_of_other_types_become_unique_strings():
    with pytest.warns(match="4 keys are duplicates, or neither") as caught:
        wv = KeyedVectors.load(VARIANTS / "odd-keys.model")
    assert caught[0].filename == __file__
    assert wv.index_to_key[5:11] == ["None", "1.5", 12, "('a', (1, 'b'))", "nan", "nan#10"]
    assert wv.vectors.tolist() == read_facts(VARIANTS)["odd-keys"]["vectors"]


def test_the_last_duplicate_keeps_its_key_as_in_gensim():
    with pytest.warns(match="such as 'x#21'"):
        wv = KeyedVectors.load(VARIANTS / "duplicate-keys.model")
    assert wv[["x#21", "x"]].tolist() == np.eye(2, 4).tolist()


def test_nan_vectors_are_not_reported_as_corruption():
    with pytest.raises(FormatError, match="has NaN or infinity in its vectors, as after training"):
        read_vectors(VARIANTS / "nan.model")


def test_loading_vectors_as_a_model_names_the_loader_that_works():
    with pytest.raises(FormatError, match=r"read it with KeyedVectors\.load"):
        Word2Vec.load(NEWEST / "vectors.kv")
    assert len(KeyedVectors.load(NEWEST / "vectors.kv"))


@pytest.mark.parametrize("name", ["vectors.kv", "apart.model"])
@pytest.mark.parametrize("limit", [None, 3])
def test_the_index_is_built_while_the_matrix_is_read(monkeypatch, name, limit):
    expected = KeyedVectors.load(NEWEST / name, limit=limit)
    monkeypatch.setattr(gensim_vectors, "MIN_CONCURRENT_KEYS", 0)
    actual = KeyedVectors.load(NEWEST / name, limit=limit)
    assert actual.key_to_index == expected.key_to_index
    assert np.array_equal(actual.vectors, expected.vectors)


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
def test_only_elements_that_are_not_finite_are_rejected(monkeypatch, tmp_path, value):
    monkeypatch.setattr(gensim_vectors, "MIN_CONCURRENT_KEYS", 0)
    for path in NEWEST.glob("apart.model*"):
        shutil.copy(path, tmp_path)
    matrix = np.load(matrix_path := tmp_path / "apart.model.wv.vectors.npy")
    matrix[-1, :2] = value  # the row's sum is never finite
    np.save(matrix_path, matrix)
    if np.isfinite(value):
        assert np.array_equal(KeyedVectors.load(tmp_path / "apart.model").vectors, matrix)
    else:
        with pytest.raises(FormatError, match="NaN or infinity"):
            KeyedVectors.load(tmp_path / "apart.model")
