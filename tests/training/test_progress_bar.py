"""A progress bar on terminals and in notebooks, and no output elsewhere."""

import io
import logging
import sys

import pytest

from w2v_xp import Callback, Word2Vec
from w2v_xp.system.progress import report_status
from w2v_xp.training import session


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


class AnnouncingCallback(Callback):
    def on_train_begin(self, model):
        report_status("please wait")


@pytest.fixture
def train_and_capture(monkeypatch, caplog, sentences):
    """Trains with streams of the given stream_class, and returns what stdout and stderr got."""
    caplog.set_level(logging.NOTSET, "w2v_xp")

    def train(stream_class, delay=0, callbacks=(), **options):
        monkeypatch.setattr(session, "BAR_DELAY_SECONDS", delay)
        monkeypatch.setattr(sys, "stdout", stream_class())
        monkeypatch.setattr(sys, "stderr", stream_class())
        Word2Vec(sentences, epochs=5, callbacks=callbacks, **options)
        return sys.stdout.getvalue(), sys.stderr.getvalue()

    return train


@pytest.mark.parametrize(
    ("stream_class", "progress", "stream"),
    [(Terminal, None, 1), (Notebook, None, 0), (io.StringIO, True, 1)],
)
def test_one_bar_is_drawn_to_its_end(train_and_capture, stream_class, progress, stream):
    outputs = train_and_capture(stream_class, progress=progress, callbacks=[AnnouncingCallback()])
    waiting, bar, rest = outputs[stream].split("\n")[-3:]
    assert (waiting, rest, outputs[1 - stream]) == ("please wait", "", "")
    assert bar.split("\r")[-1].startswith("100%") and "epoch 5/5" in bar


def test_no_bar_is_drawn(train_and_capture, caplog):
    assert train_and_capture(io.StringIO, callbacks=[AnnouncingCallback()]) == ("", "")
    assert train_and_capture(Terminal, progress=False, callbacks=[AnnouncingCallback()]) == ("", "")
    assert train_and_capture(Terminal, delay=3600) == ("", "")
    for level in logging.INFO, logging.ERROR:
        caplog.set_level(level, "w2v_xp")
        assert train_and_capture(Terminal, callbacks=[AnnouncingCallback()]) == ("", "")


def test_an_error_ends_the_bar(train_and_capture):
    class FailingCallback(Callback):
        def on_epoch_end(self, model):
            assert len(model.loss_history) < 3

    with pytest.raises(AssertionError):
        train_and_capture(Terminal, callbacks=[FailingCallback()])
    assert sys.stderr.getvalue().endswith("left\n")


def test_the_repr_summarizes_training(sentences):
    assert repr(Word2Vec(sg=1)) == "Word2Vec<vocab=0, vector_size=100, alpha=0.025, skip-gram>"
    model = Word2Vec(sentences, epochs=2)
    assert repr(model).endswith(f"CBOW, epochs trained=2, loss={model.loss_history[1]:.4g}>")
