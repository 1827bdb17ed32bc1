"""Pruned n-grams and int8 storage."""

from pathlib import Path

import numpy as np
import pytest

from w2v_xp import FormatError, KeyedVectors, OptionError, to_cpu
from w2v_xp.io.native.container import NativeFile
from w2v_xp.vocabulary.ngrams import hash_ngrams
from w2v_xp.vocabulary.subwords import NgramTable

FORMATS = Path(__file__).parents[1] / "formats"
MODEL = FORMATS / "fasttext-skipgram.bin"


def assert_rounded(actual, expected):
    actual, expected = to_cpu(actual), to_cpu(expected)
    assert actual.dtype == np.float32
    assert (abs(actual - expected).max(axis=1) <= abs(expected).max(axis=1) / 230).all()


@pytest.mark.parametrize("options", [{}, {"mmap": True}, {"limit": 5}, {"words": ["walk"]}])
def test_int8_vectors_load_as_floats(device, tmp_path, options):
    (wv := KeyedVectors.load(MODEL, device=device)).save(path := tmp_path / "v", int8=True)
    restored = KeyedVectors.load(path, **options)
    assert_rounded(restored.vectors, wv[restored.index_to_key])
    assert_rounded(restored.ngrams.vectors, wv.ngrams.vectors)
    assert NativeFile(path).metadata["version"] == 3  # older releases reject it


def test_int8_rejects_what_it_cannot_store(tmp_path):
    for value in np.nan, 1e300:
        with pytest.raises(FormatError, match="not saving"):
            KeyedVectors.from_arrays("a", np.array([[value, 1]])).save(tmp_path / "v", int8=True)


def test_a_file_of_format_version_3_still_opens():
    wv, original = KeyedVectors.load(FORMATS / "vectors-3.safetensors"), KeyedVectors.load(MODEL)
    assert (wv.index_to_key, list(wv.counts)) == (original.index_to_key, list(original.counts))
    assert_rounded(wv.vectors, original.vectors)
    assert_rounded(wv.ngrams.vectors, original.vectors_ngrams[wv.ngrams.buckets])


def test_pruning_keeps_shared_and_large_ngrams(device):
    wv = KeyedVectors.from_arrays(["ab", "ac"], device.put(np.eye(2, dtype="f")))
    ids = hash_ngrams(["abcde"], 1, 1, 1000)[1]
    rows = np.array([[1, 0], [1, 0], [0.1, 0], [9, 0], [1, 0]], "f")[ids.argsort()]
    wv.ngrams = NgramTable(1, 1, 1000, np.sort(ids), device.put(rows))
    for max_ngrams, expected in (1, "d"), (2, "ad"), (None, "abd"), (0, ""), (9, "abcde"):
        pruned = wv.prune_ngrams(max_ngrams)
        assert "".join(letter for letter in "abcde" if letter in pruned) == expected
    assert len(wv.ngrams.buckets) == 5
    with pytest.raises(OptionError, match="max_ngrams"):
        wv.prune_ngrams(-1)


def test_pruning_changes_no_known_word_and_invents_no_vector(device):
    wv = KeyedVectors.load(MODEL, device=device)
    for source in wv, wv.centered():
        pruned = source.prune_ngrams()
        assert (to_cpu(pruned.vectors) == to_cpu(source.vectors)).all()
        assert len(pruned.ngrams.buckets) < 500 and "qq" not in pruned
        pair = (to_cpu(vectors["walkeds"]) for vectors in (pruned, source))
        assert np.corrcoef(*pair)[0, 1] > 0.9


def test_convert_shrinks_a_subword_model(cli, tmp_path):
    def convert(*flags):
        cli("convert", MODEL, "v.safetensors", *flags)
        with NativeFile(tmp_path / "v.safetensors") as file:
            return file.read_tensor("ngram_vectors")

    used = hash_ngrams(KeyedVectors.load(MODEL, limit=5).index_to_key, 3, 6, 3000)[1]
    assert len(convert()) == len(convert("--limit", 5, "--max-ngrams", 10**9)) == 3000
    assert len(convert("--limit", 5)) == len(set(used))
    small = convert("--dtype", "int8", "--max-ngrams", 50, "--center")
    assert (len(small), small.dtype) == (50, np.int8)
    assert "only a .safetensors" in cli("convert", MODEL, "v.txt", "--dtype", "int8", fails=True)
