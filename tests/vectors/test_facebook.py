"""fastText's .bin. The samples in tests/formats were written by the fasttext program, and each
.txt beside them is what it printed for some words."""

import gzip
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from test_subword_vectors import UNKNOWN, WORDS, make_subword_vectors

from w2v_xp import FormatError, KeyedVectors, UnknownWordError, to_cpu
from w2v_xp.io.fasttext.writer import write_facebook
from w2v_xp.vectors.facebook import load_facebook_vectors, read_facebook
from w2v_xp.vectors.keyed_vectors import FastTextKeyedVectors

SAMPLES = Path(__file__).parents[1] / "formats"
SKIP_GRAM = SAMPLES / "fasttext-skipgram.bin"
NAMES = [*map(str, WORDS), *UNKNOWN]


def assert_as_printed(wv, printed):
    """fastText prints five digits."""
    actual = to_cpu(wv[printed.index_to_key])
    np.testing.assert_allclose(actual, to_cpu(printed.vectors), rtol=5e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["skipgram", "supervised", "hs"])
@pytest.mark.parametrize("mode", ["plain", "mapped", "gzip", "converted"])
def test_words_get_the_vectors_that_fasttext_prints(device, tmp_path, name, mode):
    path = SAMPLES / f"fasttext-{name}.bin"
    printed = KeyedVectors.load(path.with_suffix(".txt"))
    if mode == "gzip":
        (tmp_path / "copy").write_bytes(gzip.compress(path.read_bytes()))
    elif mode == "converted":
        KeyedVectors.load(path, mmap=True).save(tmp_path / "copy")
    if mode == "mapped":
        wv = KeyedVectors.load(path, mmap=True)
    else:
        wv = KeyedVectors.load(path if mode == "plain" else tmp_path / "copy", device=device)
    assert_as_printed(wv, printed)
    assert isinstance(wv, FastTextKeyedVectors) == (name != "hs")
    assert (len(wv), wv.get_vecattr("</s>", "count")) == (29, 400)


@pytest.mark.parametrize("mapped", [False, True])
def test_buckets_that_no_word_uses_are_not_trained(mapped):
    wv = load_facebook_vectors(SKIP_GRAM, mmap=mapped)
    for restored in wv, KeyedVectors.from_bytes(wv.to_bytes()):
        assert "walker" in restored and "qq" not in restored
        assert list(restored.lookup(["qq", "walker"])[1]) == [False, True]
        with pytest.raises(UnknownWordError, match="none of its character n-grams was trained"):
            restored["qq"]


@pytest.mark.parametrize(
    "query",
    [
        lambda wv: wv["дома"],
        lambda wv: wv.vectors,
        lambda wv: wv.norms,
        lambda wv: [wv.most_similar("walk", topn=None, restrict_vocab=n).sum() for n in (3, None)],
        lambda wv: wv.add_vector("new", np.ones(4)) * wv.vectors,
        lambda wv: wv.centered()[["walk", "walker"]],
    ],
    ids=range(6),
)
def test_a_mapped_model_answers_as_a_loaded_one(query):
    mapped, loaded = (KeyedVectors.load(SKIP_GRAM, mmap) for mmap in (True, False))
    np.testing.assert_allclose(query(mapped), query(loaded), atol=1e-5)


def test_a_part_of_a_model_keeps_all_its_ngrams():
    original = KeyedVectors.load(SKIP_GRAM)
    part = KeyedVectors.load(SKIP_GRAM, limit=20, words=lambda w: "o" not in w, dtype="float16")
    assert part.index_to_key == [word for word in original.index_to_key[:20] if "o" not in word]
    requested = [*part.index_to_key, "walker", "домами"]
    np.testing.assert_allclose(part[requested], original[requested], atol=5e-3)
    assert list(part.counts) == [original.get_vecattr(word, "count") for word in part]


def replace_version(path, version):
    return (data := path.read_bytes())[:4] + bytes([version]) + data[5:]


def test_version_11_is_read_but_its_supervised_models_have_no_ngrams(tmp_path):
    (path := tmp_path / "old").write_bytes(replace_version(SKIP_GRAM, 11))
    assert_as_printed(KeyedVectors.load(path), KeyedVectors.load(SKIP_GRAM.with_suffix(".txt")))
    path.write_bytes(replace_version(SAMPLES / "fasttext-supervised.bin", 11))
    assert KeyedVectors.load(path).ngrams is None


def test_files_that_cannot_be_read_are_rejected_by_name(tmp_path):
    with pytest.raises(FormatError, match="quantised"):
        KeyedVectors.load(SAMPLES / "fasttext-quantised.ftz")
    (path := tmp_path / "new").write_bytes(replace_version(SKIP_GRAM, 13))
    with pytest.raises(FormatError, match="version 13"):
        KeyedVectors.load(path)
    with pytest.raises(FormatError, match="supervised"):
        read_facebook(SAMPLES / "fasttext-supervised.bin")
    with pytest.raises(FormatError, match="not a fastText model"):
        read_facebook(SAMPLES / "fasttext-hs.txt")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_truncated_file_is_rejected_wherever_it_ends(tmp_path, pack):
    original = (SAMPLES / "fasttext-supervised.bin").read_bytes()
    for length in [*range(4, 800, 23), 3000, len(original) - 1]:
        (tmp_path / "cut").write_bytes(pack(original[:length]))
        with pytest.raises(FormatError, match="truncated"):
            KeyedVectors.load(tmp_path / "cut")


@pytest.mark.filterwarnings("ignore::UserWarning")  # of broken words
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_any_corruption_is_a_format_error_or_leaves_valid_vectors(tmp_path, pack):
    original, rejected_count = (SAMPLES / "fasttext-supervised.bin").read_bytes(), 0
    for bit in np.random.default_rng(0).permutation(8 * 700)[:400].tolist():
        data = bytearray(original)
        data[bit // 8] ^= 1 << bit % 8
        (tmp_path / "bad").write_bytes(pack(data))
        try:
            wv = KeyedVectors.load(tmp_path / "bad")
        except FormatError:
            rejected_count += 1
        else:
            assert np.isfinite(wv.vectors).all() and len(wv.counts) == len(wv) == len(wv.vectors)
    assert rejected_count > 30


def test_a_complete_model_is_written_back_as_it_was_read(tmp_path):
    model = read_facebook(SKIP_GRAM)
    assert model.options == {
        **{"vector_size": 4, "window": 5, "epochs": 5, "min_count": 1, "sample": 1, "sg": 1},
        **{"hs": 0, "negative": 5, "min_n": 3, "max_n": 6, "bucket": 3000},
    }
    write_facebook(tmp_path / "m.bin", model.wv, model.options, model.outputs)
    restored = read_facebook(tmp_path / "m.bin")
    assert (restored.options, restored.tokens) == (model.options, 3600)
    assert (restored.outputs == model.outputs).all() and model.outputs.any()
    assert_as_printed(restored.wv, KeyedVectors.load(SKIP_GRAM.with_suffix(".txt")))
    tree = read_facebook(SAMPLES / "fasttext-hs.bin")
    assert (tree.outputs, tree.options["hs"], tree.options["negative"]) == (None, 1, 0)


def test_the_most_frequent_words_come_first_with_their_outputs(tmp_path):
    wv = KeyedVectors.from_arrays(["a", "b c", "added"], np.eye(3), [1, 9, 0])
    write_facebook(tmp_path / "m.bin", wv, {}, np.array([[1, 1, 1], [2, 2, 2]]))
    restored = read_facebook(tmp_path / "m.bin")
    assert (restored.wv.index_to_key, list(restored.outputs[:, 0])) == (
        ["b c", "a", "added"],
        [2, 1, 0],
    )
    assert (restored.wv[wv.index_to_key] == wv.vectors).all()


@pytest.fixture(params=["plain", "centred"])
def written(request, device, tmp_path):
    wv = make_subword_vectors(device)
    wv = wv.centered() if request.param == "centred" else wv
    wv.save_facebook_format(tmp_path / "ours.bin")
    return tmp_path / "ours.bin", to_cpu(wv[WORDS + UNKNOWN])


def test_we_read_our_vectors_back(written):
    wv = KeyedVectors.load(written[0])
    np.testing.assert_allclose(wv[NAMES], written[1], atol=1e-5)
    assert "qqq" not in wv


def test_unused_buckets_of_a_file_of_ours_take_no_memory(tmp_path):
    (wv := make_subword_vectors()).save_facebook_format(tmp_path / "ours.bin.gz")
    reference = KeyedVectors.load(tmp_path / "ours.bin.gz").ngrams.buckets
    assert len(reference) == len(wv.ngrams.buckets) + 1  # as text, the key 7 has the n-gram <7>


def test_gensim_reads_our_vectors(written):
    wv = pytest.importorskip("gensim.models.fasttext").load_facebook_vectors(str(written[0]))
    np.testing.assert_allclose(wv[NAMES], written[1], atol=1e-5)


@pytest.mark.skipif(not shutil.which("fasttext"), reason="needs the fasttext program")
def test_fasttext_reads_our_vectors(written, tmp_path):
    with (tmp_path / "printed").open("wb") as printed:
        command = ["fasttext", "print-word-vectors", written[0]]
        subprocess.run(command, input="\n".join(NAMES).encode(), stdout=printed, check=True)
    ours = KeyedVectors.from_arrays(NAMES, written[1])
    assert_as_printed(ours, KeyedVectors.load(tmp_path / "printed"))


def test_a_zip_with_a_bin_and_a_vec_file_gives_its_bin(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "both.zip", "w") as archive:
        archive.write(SKIP_GRAM.with_suffix(".txt"), "m.vec")
        archive.write(SKIP_GRAM, "m.bin")
    for wv in load_facebook_vectors(path), read_facebook(path).wv:
        assert_as_printed(wv, KeyedVectors.load(SKIP_GRAM.with_suffix(".txt")))
    with pytest.raises(FormatError, match=r"extract.*KeyedVectors\.load\(path, member=NAME\)"):
        KeyedVectors.load_word2vec_format(path)


def test_a_word_that_is_not_utf_8_keeps_its_bytes(tmp_path):
    data = SKIP_GRAM.read_bytes().replace(b"\0walk\0", b"\0wa\xe3\x81\0")
    (path := tmp_path / "m.bin").write_bytes(data)
    with pytest.warns(UserWarning, match="not valid utf-8"):
        wv = KeyedVectors.from_bytes(KeyedVectors.load(path).to_bytes())
    wv["literal\\xe3"] = np.ones(4)
    wv.save_facebook_format(path)
    assert b"\0wa\xe3\x81\0" in path.read_bytes() and b"\0literal\\xe3\0" in path.read_bytes()
    with pytest.warns(UserWarning, match="not valid utf-8"):
        np.testing.assert_allclose(KeyedVectors.load(path)[wv.index_to_key], wv.vectors, atol=1e-5)
