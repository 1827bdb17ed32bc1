"""The native format: replaced files, corruption, pipes and pickles."""

import copy
import os
import pickle
import pickletools
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

from w2v_xp import FormatError, KeyedVectors, to_cpu
from w2v_xp.io.native import container as native
from w2v_xp.io.native.vectors import build_vector_tensors
from w2v_xp.vectors import serialization

KEYS = ["a", "b", "c c", 7]


def make_vectors(value=1.0, keys=KEYS):
    wv = KeyedVectors.from_arrays(keys, np.full((len(keys), 2), value, "f"), range(len(keys)))
    wv.vectors_lockf = [0, 1]
    return wv


def get_content(wv):
    return wv.index_to_key, to_cpu(wv.vectors).tolist(), list(wv.counts), list(wv.vectors_lockf)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot replace an open file")
def test_a_file_replaced_after_it_was_opened_is_still_read_completely(tmp_path):
    make_vectors().save(path := tmp_path / "v")
    with native.NativeFile(path) as file:
        make_vectors(2, list("uvwxyz")).save(path)
        assert get_content(
            serialization.read_native_vectors(KeyedVectors, file, "cpu")
        ) == get_content(make_vectors())
        mapped = file.read_tensor("vectors", mapped=True)
    assert mapped.tolist() == [[1, 1]] * 4


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot replace an open file")
def test_a_file_replaced_while_it_is_opened_is_not_mixed(tmp_path, monkeypatch):
    make_vectors().save(path := tmp_path / "v")
    newer, safe_open = [make_vectors(2, ["x", "y"])], native.safe_open

    def replace_first(*arguments):
        if newer:
            newer.pop().save(path)
        return safe_open(*arguments)

    monkeypatch.setattr(native, "safe_open", replace_first)
    assert get_content(KeyedVectors.load(path, mmap=True)) == get_content(
        make_vectors(2, ["x", "y"])
    )


@pytest.mark.parametrize(
    ("part", "value"),
    [
        ("keys", native.encode_json(["a", "b"])),
        ("keys", native.encode_json(["a", "b", "a", "c"])),
        ("keys", native.encode_json(["a", "b", ["c"], "d"])),
        ("keys", native.encode_json("abcd")),
        ("keys", np.full(100_000, ord("["), np.uint8)),
        ("vectors", np.ones(4, "f")),
        ("vectors", np.ones((4, 2), np.uint16)),
        ("counts", np.arange(3)),
        ("counts", -np.arange(4)),
        ("vectors_lockf", -np.ones(4, "f")),
    ],
    ids=range(10),
)
def test_tensors_that_are_inconsistent_are_rejected(tmp_path, part, value):
    native.write_tensors(tmp_path / "v", build_vector_tensors(make_vectors()) | {part: value}, {})
    with pytest.raises(FormatError, match="corrupt"):
        KeyedVectors.load(tmp_path / "v")


@pytest.mark.filterwarnings("ignore::UserWarning")  # a broken start can pass for a text file
@pytest.mark.parametrize("mode", ["bytes", {}, {"mmap": True}, {"limit": 2, "words": {"b"}}])
def test_any_corruption_is_a_format_error_or_leaves_valid_vectors(tmp_path, mode):
    original, rejected_count = make_vectors().to_bytes(), 0
    for bit in np.random.default_rng(0).permutation(8 * len(original))[:800].tolist():
        data = bytearray(original[: bit // 8] if bit % 11 == 0 else original)
        if len(data) == len(original):
            data[bit // 8] ^= 1 << bit % 8
        try:
            if mode == "bytes":
                wv = KeyedVectors.from_bytes(data)
            else:
                (path := tmp_path / str(bit)).write_bytes(data)
                wv = KeyedVectors.load(path, **mode)
        except FormatError:
            rejected_count += 1
            continue
        assert len(wv.key_to_index) == len(wv) == len(wv.vectors)
        assert mode == {"mmap": True} or np.isfinite(wv.vectors).all()
        assert wv.counts is None or (len(wv.counts) == len(wv) and (wv.counts >= 0).all())
    assert rejected_count > 500


class Labelled(KeyedVectors):
    pass


@pytest.mark.parametrize("variant", [KeyedVectors, Labelled])
@pytest.mark.parametrize(
    "variant_name", [copy.deepcopy, copy.copy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_is_complete_and_independent(variant, variant_name):
    wv = variant.from_bytes(make_vectors().to_bytes())
    wv.note = ["mine"]
    restored = variant_name(wv)
    assert (type(restored), restored.note, get_content(restored)) == (
        variant,
        ["mine"],
        get_content(wv),
    )
    restored["a"] = [5, 5]
    assert get_content(wv) == get_content(make_vectors())
    assert len(variant_name(variant(3))) == 0


def test_a_deep_copy_stays_on_its_device(device):
    restored = copy.deepcopy(make_vectors().to(device))
    assert (restored.device, get_content(restored)) == (device, get_content(make_vectors()))


def test_a_pickle_contains_the_file_and_names_no_inner_module(tmp_path):
    make_vectors().save(tmp_path / "v")
    reference = [argument for _, argument, _ in pickletools.genops(pickle.dumps(make_vectors()))]
    assert (tmp_path / "v").read_bytes() in reference
    names = [text for text in reference if isinstance(text, str) and "w2v_xp" in text]
    assert names == ["w2v_xp:KeyedVectors.from_bytes"]


def test_joblib_keeps_vectors(tmp_path):
    joblib = pytest.importorskip("joblib")
    joblib.dump(make_vectors(), tmp_path / "v.joblib")
    assert get_content(joblib.load(tmp_path / "v.joblib")) == get_content(make_vectors())


def test_keys_that_would_not_be_read_back_are_rejected(tmp_path):
    with pytest.raises(FormatError, match="key of type tuple"):
        make_vectors(keys=[("a", "b")]).save(tmp_path / "v")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_saving_to_a_named_pipe_writes_into_it(tmp_path):
    os.mkfifo(pipe := tmp_path / "v.safetensors")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)  # the file fits in the pipe's buffer
    with open(reader, "rb") as stream:
        make_vectors().save(pipe)
        assert pipe.is_fifo() and stream.read() == make_vectors().to_bytes()


@pytest.mark.parametrize("sample", ["vectors-2.safetensors", "fasttext-skipgram.bin"])
@pytest.mark.parametrize("method", ["save", "save_facebook_format"])
def test_saving_over_a_mapped_file_unmaps_it_where_needed(tmp_path, monkeypatch, sample, method):
    source = Path(__file__).parents[1] / "formats" / sample
    (path := tmp_path / "v").write_bytes(source.read_bytes())
    mappings, memmap, replace = [], np.memmap.__new__, Path.replace

    def record_mapping(*arguments):
        mappings.append(weakref.ref(mapping := memmap(*arguments)))
        return mapping

    def replace_as_on_windows(self, target):
        assert mappings and all(mapping() is None for mapping in mappings)
        return replace(self, target)

    monkeypatch.setattr(serialization, "CAN_REPLACE_MAPPED_FILE", False)
    monkeypatch.setattr(np.memmap, "__new__", record_mapping)
    monkeypatch.setattr(Path, "replace", replace_as_on_windows)
    getattr(KeyedVectors.load(path, mmap=True), method)(path)
    np.testing.assert_allclose(
        KeyedVectors.load(path).vectors, KeyedVectors.load(source).vectors, atol=1e-5
    )
