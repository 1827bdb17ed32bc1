"""Classifiers' files. formats/classifiers/make.py made the samples with the fasttext program."""

import gzip
import io
import json
import shutil
import subprocess
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from safetensors.numpy import load_file, save_file

from w2v_xp import FormatError, KeyedVectors, OptionError
from w2v_xp.io.classifiers.compression import quantize_classifier
from w2v_xp.io.classifiers.data import ClassifierData, ClassifierSettings
from w2v_xp.io.classifiers.files import is_classifier_file, read_classifier, write_classifier
from w2v_xp.io.native.container import NativeFile
from w2v_xp.io.quantization import ProductCodes, encode_int8

FORMATS = Path(__file__).parents[1] / "formats"
SAMPLES = FORMATS / "classifiers"
PREDICTIONS = json.loads((SAMPLES / "predictions.json").read_bytes())
needs_fasttext = pytest.mark.skipif(not shutil.which("fasttext"), reason="needs fasttext")


def assert_same_classifier(actual, expected):
    for name, value in vars(expected).items():
        if name != "product_codes":
            np.testing.assert_equal(getattr(actual, name), value, err_msg=name)


def run_predict_prob(path, texts):
    command, text = ["fasttext", "predict-prob", path, "-", "5"], "\n".join([*texts, ""])
    printed = subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout
    return printed.decode().splitlines()


def assert_same_predictions(actual_lines, expected_lines):
    actual, expected = (" ".join(lines).split() for lines in (actual_lines, expected_lines))
    assert actual[::2] == expected[::2] != []
    np.testing.assert_allclose(np.float64(actual[1::2]), np.float64(expected[1::2]), atol=1e-5)


def make_classifier(word_count=3, buckets=(1, 5), size=4):
    generator = np.random.default_rng(0)
    return ClassifierData(
        ClassifierSettings(word_ngrams=2, bucket=max(buckets, default=0) + 3),
        [b"</s>", *(b"w\xff%d" % i for i in range(word_count))][:word_count],
        np.arange(word_count, 0, -1),
        ["__label__a b", "__label__\udcff"],
        np.array([2, 1]),
        np.array(buckets, np.int32),
        generator.normal(size=(word_count + len(buckets), size)).astype(np.float32),
        generator.normal(size=(2, size)).astype(np.float32),
    )


def test_the_fields_of_a_sample():
    data = read_classifier(SAMPLES / "softmax.bin")
    assert data.settings == ClassifierSettings("softmax", 3, 2, 4, 400, epochs=30)
    assert (data.words[0], data.word_counts[0]) == (b"</s>", 353)
    assert (data.labels[-1], list(data.label_counts)) == ("__label__絵文字", [120, 60, 60, 60, 53])
    assert (data.inputs.shape, data.outputs.shape) == ((49 + 384, 5), (5, 5))  # 16 rows are zeros
    pruned = read_classifier(SAMPLES / "hs.ftz")
    assert (pruned.settings.loss, pruned.is_pruned, len(pruned.inputs)) == ("hs", True, 300)


@pytest.mark.parametrize("name", PREDICTIONS)
@pytest.mark.parametrize("suffix", [".bin", ".bin.gz", ".safetensors", ".safetensors.gz"])
def test_a_sample_is_written_back_as_it_was_read(tmp_path, name, suffix):
    write_classifier(path := tmp_path / f"copy{suffix}", data := read_classifier(SAMPLES / name))
    restored = read_classifier(path)
    assert is_classifier_file(path)
    if "safetensors" in suffix:  # product-quantized rows are stored as floats
        data.is_quantized = False
    assert_same_classifier(restored, data)
    if suffix == ".bin" and name.endswith(".bin"):
        assert path.read_bytes() == (SAMPLES / name).read_bytes()


@needs_fasttext
@pytest.mark.parametrize("name", PREDICTIONS)
def test_fasttext_predicts_the_same_from_our_copy(tmp_path, name):
    write_classifier(tmp_path / name, read_classifier(SAMPLES / name))
    actual = run_predict_prob(tmp_path / name, PREDICTIONS[name])
    assert_same_predictions(actual, run_predict_prob(SAMPLES / name, PREDICTIONS[name]))


@needs_fasttext
def test_fasttext_reads_int8_rows_and_unused_buckets_exactly(tmp_path):
    data = quantize_classifier(read_classifier(SAMPLES / "softmax.bin"), 200)
    write_classifier(tmp_path / "m.ftz", data)
    write_classifier(tmp_path / "m.bin", replace(data, is_quantized=False))
    texts = PREDICTIONS["softmax.bin"]
    assert_same_predictions(*(run_predict_prob(tmp_path / n, texts) for n in ("m.ftz", "m.bin")))


@pytest.mark.parametrize("suffix", [".bin", ".safetensors"])
@pytest.mark.parametrize("shape", [(3, (1, 5)), (3, ()), (0, (0, 300_000)), (0, ())])
def test_unused_buckets_and_invalid_utf_8_survive(tmp_path, suffix, shape):
    for data in make_classifier(*shape), quantize_classifier(make_classifier(*shape)):
        write_classifier(path := tmp_path / f"m{suffix}", data)
        assert_same_classifier(read_classifier(path), data)


def test_a_bin_is_written_and_read_in_less_memory_than_its_size(tmp_path):
    data = make_classifier(buckets=range(0, 200_000, 100), size=100)
    tracemalloc.start()
    try:
        write_classifier(path := tmp_path / "m.bin", data)
        restored, (_, peak) = read_classifier(path), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert_same_classifier(restored, data)
    assert peak < path.stat().st_size / 4


def test_streams_are_read_and_written():
    write_classifier(stream := io.BytesIO(), data := make_classifier())
    assert_same_classifier(read_classifier(io.BytesIO(stream.getvalue())), data)


def test_files_of_format_version_3_still_open():
    original = read_classifier(SAMPLES / "softmax.bin")
    assert_same_classifier(read_classifier(FORMATS / "classifier-3.safetensors"), original)
    small = read_classifier(FORMATS / "classifier-int8-3.safetensors")
    bucket_rows = len(original.words) + original.buckets.searchsorted(small.buckets)
    rows = [*map(original.words.index, small.words), *bucket_rows]
    errors = abs(small.inputs - original.inputs[rows]).max(axis=1)
    assert (small.is_quantized, len(rows)) == (True, 300)
    assert (errors < abs(small.inputs).max(axis=1) / 230).all()


def test_a_native_classifier_has_a_version_that_older_releases_reject(tmp_path):
    write_classifier(tmp_path / "m", make_classifier())
    assert NativeFile(tmp_path / "m").metadata["version"] == 3


def test_vectors_and_classifiers_are_told_apart(tmp_path):
    (tmp_path / "empty").touch()
    for name in "fasttext-skipgram.bin", "model-2.safetensors", "fasttext-hs.txt":
        assert not is_classifier_file(FORMATS / name)
        with pytest.raises(FormatError, match="not a classifier"):
            read_classifier(FORMATS / name)
    assert not is_classifier_file(tmp_path / "empty") and not is_classifier_file(tmp_path)
    for path in FORMATS / "classifier-3.safetensors", SAMPLES / "hs.ftz", SAMPLES / "ova.ftz":
        with pytest.raises(FormatError, match=r"classifier.*load_model"):
            KeyedVectors.load(path)


@pytest.mark.parametrize("suffix", [".bin", ".safetensors"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outputs": np.full((2, 4), np.nan, "f")}, "NaN"),
        ({"labels": ["a", "b\0"]}, "NUL"),
        ({"labels": ["a", "a"]}, "duplicate"),
        ({"buckets": np.array([5, 1], np.int32)}, "unsorted"),
    ],
)
def test_an_invalid_classifier_is_not_saved(tmp_path, suffix, change, message):
    with pytest.raises(FormatError, match=f"not saving.*{message}"):
        write_classifier(tmp_path / f"m{suffix}", replace(make_classifier(), **change))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("name", ["hs.bin", "hs.ftz", "qout.ftz", "../classifier-3.safetensors"])
def test_a_truncated_file_is_rejected_wherever_it_ends(tmp_path, name, pack):
    original = (SAMPLES / name).read_bytes()
    for length in np.geomspace(16, len(original) - 1, 30).astype(int):
        (tmp_path / "truncated").write_bytes(pack(original[:length]))
        with pytest.raises(FormatError, match="truncated"):
            read_classifier(tmp_path / "truncated")


def corrupt_bytes(original, generator):
    """Change a bit, or overwrite an integer. Headers and sizes are near zero bytes."""
    data, zeros = bytearray(original), np.flatnonzero(np.frombuffer(original, np.uint8) == 0)
    offsets = [generator.integers(700), generator.integers(len(data)), generator.choice(zeros) - 3]
    offset = max(0, generator.choice(offsets))
    if generator.random() < 0.5:
        data[offset] ^= 1 << generator.integers(8)
    else:
        value = generator.choice([0, 1, -1, 255, 99_999, 2**31 - 1, -(2**31)])
        data[offset : offset + 4] = np.int32(value).tobytes()
    return bytes(data)


@pytest.mark.parametrize(
    "name", ["hs.bin", "hs.ftz", "qout.ftz", "../classifier-int8-3.safetensors"]
)
def test_any_corruption_is_a_format_error_or_leaves_a_valid_classifier(name):
    original, generator, rejected_count = (SAMPLES / name).read_bytes(), np.random.default_rng(0), 0
    tracemalloc.start()
    try:
        for _ in range(120):
            try:
                data = read_classifier(io.BytesIO(corrupt_bytes(original, generator)))
            except FormatError:
                rejected_count += 1
            else:
                assert data.inputs.shape == (len(data.words) + len(data.buckets), 5)
                assert len(data.outputs) == len(data.labels) == len(data.label_counts)
                assert np.isfinite(data.inputs).all() and data.buckets.max() < data.settings.bucket
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()
    assert rejected_count > 20


@pytest.mark.parametrize("name", load_file(FORMATS / "classifier-int8-3.safetensors"))
def test_a_missing_or_misshapen_tensor_is_rejected(tmp_path, name):
    tensors = load_file(path := FORMATS / "classifier-int8-3.safetensors")
    metadata, values = {"w2v_xp": json.dumps(NativeFile(path).metadata)}, tensors.pop(name)
    for change in {}, {name: values[:-1]}, {name: values.astype(bool)}:
        save_file(tensors | change, tmp_path / "m", metadata)
        with pytest.raises(FormatError):
            read_classifier(tmp_path / "m")


@given(arrays(np.float32, (5, 3), elements=st.floats(-(2.0**100), 2.0**100, width=32)))
def test_int8_rows_are_close_and_encode_again_without_loss(matrix):
    decoded = (rows := encode_int8(matrix)).decode()
    limits = np.maximum(abs(matrix).max(axis=1), max(abs(matrix).max() * 2.0**-31, 1e-29)) / 230
    assert (abs(decoded - matrix).max(axis=1) <= limits).all()
    assert (encode_int8(decoded).decode() == decoded).all()
    assert (ProductCodes.from_int8(rows).decode() == decoded).all()


def test_quantizing_gives_a_tenth_of_the_size(tmp_path):
    data = make_classifier(3000, range(9000), size=50)
    write_classifier(tmp_path / "large", data)
    write_classifier(tmp_path / "small", small := quantize_classifier(data))
    ratio = (tmp_path / "small").stat().st_size / (tmp_path / "large").stat().st_size
    assert 0.095 < ratio <= 0.1 and quantize_classifier(small) is small


def test_pruning_keeps_the_rows_that_change_the_scores():
    data = make_classifier(3, (1, 5), size=2)
    data.inputs[:], data.outputs[:] = [[0, 0], [0, 9], [2, 0], [1, 9], [3, 0]], [[1, 0], [-1, 0]]
    small = quantize_classifier(data, cutoff=3)
    assert (small.words, list(small.buckets)) == ([b"</s>", b"w\xff1"], [5])
    np.testing.assert_allclose(small.inputs, [[0, 0], [2, 0], [3, 0]], rtol=0.005)
    with pytest.raises(OptionError, match="cutoff"):
        quantize_classifier(data, cutoff=-1)
