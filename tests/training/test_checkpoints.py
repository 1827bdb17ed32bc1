import contextlib
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from kill_and_resume import check_resumed_output
from safetensors import safe_open
from safetensors.numpy import load_file, save, save_file

from w2v_xp import (
    SGD,
    Adam,
    CorpusError,
    FormatError,
    KeyedVectors,
    OptionError,
    Phrases,
    StateError,
    W2VError,
    Word2Vec,
    to_cpu,
)
from w2v_xp.training import segment_sizing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
FORMATS = Path(__file__).parents[1] / "formats"


class InterruptAt:
    def __init__(self, done):
        self.done = done

    def on_progress(self, model, progress):
        if progress.schedule.done >= self.done:
            self.done = np.inf
            signal.raise_signal(signal.SIGINT)


@pytest.fixture(autouse=True)
def default_sigint_handler():
    """A shell starts a job in the background with SIGINT ignored."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.fixture
def short_segments(monkeypatch):
    monkeypatch.setattr(segment_sizing, "SEGMENT_SECONDS", 0)


@pytest.fixture
def interrupted_path(sentences, tmp_path, short_segments):
    path = tmp_path / "run.safetensors"
    with pytest.raises(KeyboardInterrupt):
        Word2Vec(sentences, checkpoint=path, callbacks=[InterruptAt(1.3)])
    return path


def test_a_saved_model_loads_completely_on_another_device(kernel_device, sentences, tmp_path):
    model = Word2Vec(
        [*sentences, [7, "7", "a b\n\ud800"] * 5],
        hs=1,
        window=3,
        optimizer=Adam(0.02, 0.8),
        device=kernel_device,
    )
    model.save(tmp_path / "m")
    loaded = Word2Vec.load(tmp_path / "m", device="cpu")
    assert loaded.to_bytes() == model.to_bytes()
    assert (loaded.options, loaded.loss_history) == (model.options, model.loss_history)
    assert (
        loaded.wv.index_to_key == model.wv.index_to_key == list(KeyedVectors.load(tmp_path / "m"))
    )
    assert (loaded.optimizer.beta1, loaded.alpha, loaded.corpus_count) == (0.8, 0.02, 1501)
    for get in lambda m: m.wv.vectors, lambda m: m.wv.counts, lambda m: m.syn1, lambda m: m.syn1neg:
        assert (get(loaded) == to_cpu(get(model))).all()


@pytest.mark.parametrize(
    "options", [{}, {"sg": 1, "hs": 1}, {"optimizer": "adam", "batch_size": 200}]
)
@pytest.mark.parametrize("done", [0.3, 2, 5])
def test_a_resumed_run_has_the_same_bytes(sentences, tmp_path, monkeypatch, options, done):
    Word2Vec(sentences, workers=1, **options).save(tmp_path / "unbroken")
    monkeypatch.setattr(segment_sizing, "SEGMENT_SECONDS", 0)
    options = options | {"workers": 1, "checkpoint": tmp_path / "run"}
    with pytest.raises(KeyboardInterrupt):
        Word2Vec(sentences, callbacks=[InterruptAt(done)], **options)
    assert done <= Word2Vec.load(tmp_path / "run").schedule.done < done + 0.2
    Word2Vec(iter(sentences), resume=True, **options)
    assert (tmp_path / "run").read_bytes() == (tmp_path / "unbroken").read_bytes()


def test_checkpoints_are_written_within_epochs(sentences, tmp_path, short_segments):
    saved = []

    class CheckpointReader:
        def on_epoch_end(self, model):
            saved.append(Word2Vec.load(tmp_path / "run").schedule.done)

    Word2Vec(
        sentences,
        epochs=2,
        checkpoint=tmp_path / "run",
        checkpoint_interval=0,
        callbacks=[CheckpointReader()],
    )
    assert 0 < saved[0] < 1 < saved[1] < 2


def test_resuming_a_different_run_is_rejected(sentences, interrupted_path):
    before, resume = interrupted_path.read_bytes(), {"checkpoint": interrupted_path, "resume": True}
    with pytest.raises(OptionError, match=r"window=5 \(not 3\)"):
        Word2Vec(sentences, window=3, **resume)
    for other in sentences[1:], sentences[::-1]:
        with pytest.raises(CorpusError, match="another corpus"):
            Word2Vec(other, **resume)
    with pytest.raises(OptionError, match="unfinished run"):
        Word2Vec(sentences, checkpoint=interrupted_path)
    assert interrupted_path.read_bytes() == before
    assert len(Word2Vec.load(interrupted_path).resume(sentences).loss_history) == 5


def test_truncated_newer_and_foreign_files_are_rejected(interrupted_path, tmp_path):
    content, path = interrupted_path.read_bytes(), tmp_path / "bad"
    for length in 12, 200, len(content) - 1:
        path.write_bytes(content[:length])
        with pytest.raises(FormatError, match="truncated"):
            Word2Vec.load(path)
    save_file(load_file(interrupted_path), path, {"w2v_xp": json.dumps({"version": 99})})
    with pytest.raises(FormatError, match=r"format version 99.*upgrade"):
        Word2Vec.load(path)
    path.write_bytes(b"\x80\x04\x95 a gensim model")
    with pytest.raises(FormatError, match=r"(damaged|corrupt) .its pickle"):
        Word2Vec.load(path)
    KeyedVectors.load(interrupted_path).save(path)
    with pytest.raises(FormatError, match="not a whole model"):
        Word2Vec.load(path)


def test_format_version_1_still_opens():
    """These files were written by the first release. Never write them again."""
    sentences = [["new", "york", "city", 7], ["café", "in", "new", "york"]] * 3
    model = Word2Vec.load(FORMATS / "model-1.safetensors")
    assert model.wv.index_to_key == ["new", "york", "city", 7, "café", "in"]
    assert (model.vector_size, model.hs, model.optimizer.steps, model.schedule.done) == (
        4,
        True,
        2,
        2,
    )
    assert (model.wv.vectors == load_file(FORMATS / "model-1.safetensors")["vectors"]).all()
    assert model.resume(sentences).loss_history[2] < model.loss_history[0]
    assert KeyedVectors.load(FORMATS / "vectors-1.safetensors")[7].tolist() == [3, 4]
    assert Phrases.load(FORMATS / "phrases-1.safetensors")[["in", "new", "york"]] == [
        "in",
        "new_york",
    ]


def test_an_old_checkpoint_resumes_with_its_saved_defaults(sentences, interrupted_path):
    header = read_header(interrupted_path)
    del header["model"]["default_alpha"], header["model"]["unspecified"]
    header["model"]["options"]["sample"] = 0.001
    header["model"]["options"]["alpha"] = header["model"]["schedule"]["first_rate"] = 0.05
    save_file(load_file(interrupted_path), interrupted_path, {"w2v_xp": json.dumps(header)})
    assert Word2Vec.load(interrupted_path).alpha == 0.05
    with pytest.raises(OptionError, match=r"alpha=0.05 \(not 0.025\)"):
        Word2Vec(sentences, checkpoint=interrupted_path, resume=True, alpha=0.025)
    model = Word2Vec(sentences, checkpoint=interrupted_path, resume=True)
    assert model.sample == 0.001
    assert (model.alpha, model.schedule.first_rate, len(model.loss_history)) == (0.05, 0.05, 5)


def test_a_custom_optimizer_must_be_set_again(sentences, tmp_path):
    class CustomSGD(SGD):
        def rule(self, g):
            return (-self.lr * g / 2,)

    Word2Vec(sentences, optimizer=CustomSGD(), epochs=1).save(tmp_path / "m")
    model = Word2Vec.load(tmp_path / "m")
    with pytest.raises(StateError, match=r"set model\.optimizer"):
        model.train(sentences)
    model.optimizer = CustomSGD()
    model.train(sentences)
    assert model.optimizer.steps > 0


def test_nan_is_never_saved(interrupted_path):
    model, before = Word2Vec.load(interrupted_path), interrupted_path.read_bytes()
    model.wv.vectors[3, 3] = np.nan
    for write in model.save, model.wv.save, model.wv.save_word2vec_format:
        with pytest.raises(FormatError, match="NaN"):
            write(interrupted_path)
    assert interrupted_path.read_bytes() == before


@posix
@pytest.mark.parametrize("name", ["v.safetensors", "v.txt"])
def test_a_full_disk_leaves_the_old_file_intact(cli, interrupted_path, tmp_path, name):
    (tmp_path / name).write_text("old")
    limited = ["sh", "-c", 'ulimit -f 8; exec "$@"', "sh"]
    assert f"cannot write {name}" in cli(
        "convert", interrupted_path, name, before=limited, fails=True
    )
    assert (tmp_path / name).read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run.safetensors", name]


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_cli_saves_a_recovery_checkpoint_on_a_signal(cli, corpus_file, tmp_path, number):
    args = [
        "train",
        "corpus.txt",
        "--epochs",
        "400",
        "--workers",
        "1",
        "--sg",
        "1",
        "--sample",
        "0",
        "-o",
    ]
    (tmp_path / "v.bin.checkpoint.safetensors").write_text("an earlier run")
    with subprocess.Popen(
        [sys.executable, "-m", "w2v_xp", *args, "v.bin"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        next(line for line in process.stderr if line.startswith("training with"))
        process.send_signal(number)
        stderr = process.stderr.read()
    assert process.returncode == 128 + number
    assert "with --resume" in stderr and "Traceback" not in stderr
    assert (tmp_path / "v.bin.checkpoint.1.safetensors").read_text() == "an earlier run"
    assert "resuming after" in cli(*args, "v.bin", "--resume").stderr
    cli(*args, "unbroken.bin")
    assert (tmp_path / "v.bin").read_bytes() == (tmp_path / "unbroken.bin").read_bytes()
    assert not (tmp_path / "v.bin.checkpoint.safetensors").exists()


@posix
def test_kills_at_random_moments(corpus_file, tmp_path):
    assert check_resumed_output(
        corpus_file, tmp_path, kills=3, options=["--epochs", "300", "--sample", "0"]
    )


def read_header(path):
    with safe_open(path, "np") as file:
        return json.loads(file.metadata()["w2v_xp"])


def iterate_entries(value):
    """Yield each (container, key) in some nested JSON."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iterate_entries(value[key])


def load_and_resume(data, sentences):
    """Return whether it loads. A model that loads must resume, or raise a `W2VError`."""
    try:
        model = Word2Vec.from_bytes(data)
    except FormatError:
        return False
    assert model.wv.vectors.shape == (len(model.wv), model.vector_size)
    if schedule := model.schedule:
        assert 0 <= schedule.fraction <= 1 and 0 <= schedule.epoch <= schedule.epochs
    if schedule and schedule.epochs < 9:
        with contextlib.suppress(W2VError), warnings.catch_warnings(action="ignore"):
            model.resume(sentences)
    return True


SAMPLE = FORMATS / "model-1.safetensors"
SAMPLE_TEXT = [["new", "york", "city", 7], ["café", "in", "new", "york"]] * 3


def test_a_flipped_bit_is_harmless_or_rejected():
    content, random = Word2Vec.load(SAMPLE).to_bytes(), np.random.default_rng(0)
    loaded_count = 0
    for offset, bit in zip(random.integers(len(content), size=400), itertools.cycle(range(8))):
        data = bytearray(content)
        data[offset] ^= 1 << bit
        loaded_count += load_and_resume(data, SAMPLE_TEXT)
    assert 0 < loaded_count < 400


@pytest.mark.parametrize("value", [..., None, -1, 0.5, "x", [], {}, [[]], float("nan")], ids=repr)
def test_any_invalid_header_value_is_harmless_or_rejected(tmp_path, value):
    Word2Vec.load(SAMPLE).save(path := tmp_path / "m")
    tensors, rejected = load_file(path), set()
    for i in range(len(list(iterate_entries(read_header(path))))):
        header = read_header(path)
        container, key = list(iterate_entries(header))[i]
        if value is ...:
            del container[key]
        else:
            container[key] = value
        if not load_and_resume(save(tensors, {"w2v_xp": json.dumps(header)}), SAMPLE_TEXT):
            rejected.add(key)
    assert {"window", "steps", "epoch"} <= rejected and ("fraction" in rejected) == (value != 0.5)


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [
        ("syn1neg", lambda array: array[:, :2]),
        ("syn1", lambda array: array * np.nan),
        ("vectors", lambda array: array[:, :2]),
        ("counts", lambda array: -array),
        ("rare_counts", lambda _: np.array([[1], [-1]])),
        ("rare_counts", lambda _: np.array([1, 1])),
        ("pretrained_rows", lambda array: np.array([6])),
        ("optimizer.0.0", lambda array: array.astype(np.int32)),
    ],
)
def test_an_invalid_tensor_is_rejected(name, corrupt):
    tensors = load_file(SAMPLE)
    tensors[name] = np.ascontiguousarray(corrupt(tensors.get(name)))
    with pytest.raises(FormatError, match=r"damaged|corrupt"):
        Word2Vec.from_bytes(save(tensors, {"w2v_xp": json.dumps(read_header(SAMPLE))}))


def test_saved_keys_are_stable_and_documented(interrupted_path):
    """Renaming a field must not rename a key: every key of the first release is still written."""

    def get_keys(path):
        return {key for _, key in iterate_entries(read_header(path)) if isinstance(key, str)}

    Word2Vec.load(SAMPLE).save(resaved := interrupted_path.with_name("resaved"))
    assert get_keys(resaved) >= get_keys(SAMPLE)
    page = (FORMATS.parents[1] / "docs" / "file-format.md").read_text("utf-8")
    header = read_header(interrupted_path)["model"]
    names = [*header, *header["schedule"], *header["trained_on"], *load_file(interrupted_path)]
    names += load_file(FORMATS / "model-2.safetensors")
    names = [re.sub(r"\d+\.\d+$", "I.J", name) for name in names]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_saving_over_a_mapped_file_releases_it_first(sentences, tmp_path, monkeypatch):
    """Windows cannot replace a file that is mapped."""
    monkeypatch.setattr("w2v_xp.vectors.serialization.CAN_REPLACE_MAPPED_FILE", False)
    Word2Vec(sentences[:100], hs=1, epochs=1, optimizer="adam").save(path := tmp_path / "model")
    model, expected = Word2Vec.load(path, mmap="r"), path.read_bytes()

    def get_matrices():
        return [model.wv.vectors, model.syn1neg, model.syn1, *model.optimizer.state[0]]

    assert not any(matrix.flags.owndata for matrix in get_matrices())
    model.save(path)
    assert all(matrix.flags.owndata for matrix in get_matrices()) and path.read_bytes() == expected
