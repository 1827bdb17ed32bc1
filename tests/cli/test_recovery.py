import errno
import os
import re
import signal
import sys
import tempfile
from unittest.mock import Mock

import pytest

from w2v_xp import KeyedVectors, Word2Vec
from w2v_xp.cli.output import Output
from w2v_xp.system.signals import HANGUP_SIGNALS, TERMINATION_SIGNALS
from w2v_xp.training.monitoring.progress import TrainingProgress


@pytest.mark.parametrize("has_space_beside_output", [True, False])
def test_a_failed_write_saves_the_model(
    run_line, corpus_file, monkeypatch, has_space_beside_output
):
    full, save = OSError(errno.ENOSPC, "No space left"), Word2Vec.save
    write_vectors = Output.write_vectors
    os.mkdir("tmp")
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("tmp"))
    monkeypatch.setattr(Output, "write_vectors", Mock(side_effect=full))
    if not has_space_beside_output:
        monkeypatch.setattr(
            Word2Vec, "save", lambda m, p: (Mock(side_effect=full) if "v.bin" in p else save)(m, p)
        )
    status, stderr = run_line("train corpus.txt -o v.bin --workers 1")
    saved_path = re.search("is saved in (.*?); ", stderr)[1]
    assert status == 1 and "error: No space left" in stderr
    assert (saved_path == "v.bin.checkpoint.safetensors") == has_space_beside_output
    expected = Word2Vec(corpus_file=corpus_file, workers=1).wv
    assert (KeyedVectors.load(saved_path).vectors == expected.vectors).all()
    monkeypatch.setattr(Output, "write_vectors", write_vectors)
    assert run_line(re.search("run: w2v-xp (.*)", stderr)[1])[0] == 0
    assert (KeyedVectors.load("v.bin").vectors == expected.vectors).all()


@pytest.mark.parametrize("number", [signal.SIGINT, *TERMINATION_SIGNALS])
def test_a_run_interrupted_in_its_corpus_directory_resumes(
    run_line, corpus_file, monkeypatch, number
):
    def send_signal(*_):
        for _ in range(2 if number in HANGUP_SIGNALS else 1):
            signal.raise_signal(number)

    with monkeypatch.context() as patch:
        patch.setattr(TrainingProgress, "log_if_due", send_signal)
        status, stderr = run_line("train . -o v.txt --workers 1")
    assert status == 128 + number and "--resume" in stderr
    expected = Word2Vec(corpus_file=corpus_file, workers=1).wv
    for resume_flag in "--resume", "":
        status, stderr = run_line(f"train . -o v.txt --workers 1 {resume_flag}")
        assert status == 0 and ("resuming after" in stderr) == bool(resume_flag)
        assert (KeyedVectors.load("v.txt").vectors == expected.vectors).all()
    assert sorted(os.listdir()) == ["corpus.txt", "v.txt"]


def test_a_closed_terminal_does_not_end_training(run_line, corpus_file, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            sys.stderr, "write", Mock(side_effect=OSError(errno.EIO, "Input/output error"))
        )
        assert run_line("train corpus.txt -o v.bin")[0] == 0
    assert len(KeyedVectors.load("v.bin")) == 40
