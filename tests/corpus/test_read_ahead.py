import subprocess
import sys
import threading
from concurrent.futures import CancelledError

import pytest

from w2v_xp import DeviceError, TextCorpus, Word2Vec, backend
from w2v_xp.corpus import read_ahead as read_ahead_module
from w2v_xp.corpus.corpus import scan_corpus
from w2v_xp.corpus.read_ahead import read_ahead, take_scan


def test_only_the_same_file_gets_the_scan_and_only_once(corpus_file, sentences):
    source, lowercased = TextCorpus(corpus_file), TextCorpus(corpus_file, lowercase=True)
    with read_ahead(source, 1):
        assert take_scan(lowercased.get_signature()) is None
        assert list(take_scan(TextCorpus(corpus_file).get_signature())) == sentences
        assert take_scan(source.get_signature()) is None


def test_a_stream_is_not_consumed():
    stream = iter([["a", "b"]])
    with read_ahead(stream, 1):
        assert take_scan(None) is None
    assert next(stream) == ["a", "b"]


def test_a_scan_stops_on_request(corpus_file):
    with pytest.raises(CancelledError):
        scan_corpus(corpus_file, should_stop=lambda: True)


@pytest.mark.parametrize("interface", ["library", "command"])
def test_the_corpus_is_read_once_while_the_device_starts(interface, corpus_file, cli, monkeypatch):
    is_read = threading.Event()

    def scan_and_signal(*arguments, **keywords):
        scan = scan_corpus(*arguments, **keywords)
        is_read.set()
        return scan

    def wait_for_reading():
        assert is_read.wait(60)
        raise DeviceError("no GPU")

    monkeypatch.setattr(read_ahead_module, "scan_corpus", scan_and_signal)
    monkeypatch.setattr("w2v_xp.training.corpus_cache.scan_corpus", None)
    monkeypatch.setattr(backend.gpus, "count_gpus", wait_for_reading)
    if interface == "library":
        assert len(Word2Vec(corpus_file=corpus_file, device="auto", epochs=1).wv) == 40
    else:
        cli("train", corpus_file, "--device", "auto", "--epochs", 1, "-o", "v.txt")
        assert corpus_file.with_name("v.txt").read_text().startswith("40 100")


def test_training_needs_no_jit_compiler(corpus_file, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    program = f"""
from w2v_xp import FastText, Word2Vec
for model_class in Word2Vec, FastText:
    losses = model_class(corpus_file={str(corpus_file)!r}, vector_size=8, epochs=2).loss_history
    assert losses[1] < losses[0]
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
