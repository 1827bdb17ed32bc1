"""A new type of model needs only its own options, state and attributes."""

import copy
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest

from w2v_xp import FormatError, KeyedVectors, OptionError, Word2Vec
from w2v_xp.config import POSITIVE_INT, Options, define_option
from w2v_xp.training.state import ModelState
from w2v_xp.word2vec import OptionAttribute


@dataclass(frozen=True, kw_only=True)
class CounterOptions(Options):
    slots: int = define_option(2, POSITIVE_INT, "The number of counters.")


class CounterVectors(KeyedVectors):
    pass


class CounterState(ModelState):
    options_type, vectors_type, counters = CounterOptions, CounterVectors, None

    def set_vocabulary(self, vocabulary, old_size):
        super().set_vocabulary(vocabulary, old_size)
        self.counters = np.zeros(self.options.slots, np.int64)

    @contextmanager
    def open_backend(self, network, corpus, options):
        with super().open_backend(network, corpus, options) as backend:
            self.counters += 1
            yield backend

    def get_extra_tensors(self):
        return {"counters": self.counters}

    def read_extra_tensors(self, file):
        self.counters = file.read_tensor("counters")


class CounterModel(Word2Vec):
    state_type = CounterState
    slots = OptionAttribute[int]()


def test_a_subclass_adds_options_vectors_and_tensors(sentences, tmp_path):
    path = tmp_path / "run"
    CounterModel(sentences, slots=3, checkpoint=path, epochs=1)
    model = copy.deepcopy(CounterModel.load(path))
    model.train(sentences)
    assert (model.slots, model._state.counters.tolist()) == (3, [2, 2, 2])
    assert type(model.wv) is CounterVectors
    with pytest.raises(OptionError, match="slots must be"):
        model.slots = 0
    with pytest.raises(OptionError, match=r"slots=3 \(not 2\)"):
        CounterModel(sentences, checkpoint=path, epochs=1, resume=True)
    with pytest.raises(FormatError, match="the class that saved it"):
        Word2Vec.load(path)
