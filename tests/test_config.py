"""Unspecified options follow the corpus, and specified ones are kept."""

import copy

import numpy as np
import pytest
from board.tasks import TASKS
from hypothesis import given, strategies as st
from quality import compute_cluster_purity, generate_baskets

from w2v_xp import FastText, OptionError, Word2Vec
from w2v_xp.config import OPTIONS, Options, apply_defaults
from w2v_xp.corpus.corpus import scan_corpus


class CorpusWithDefaults(list):
    def get_default_options(self):
        return {"sg": 1, "window": 9, "min_count": 1, "epochs": 2, "sample": 0}


@pytest.mark.parametrize(
    ("vocabulary_size", "token_count", "epochs", "sample"),
    [(100, 10**4, 16, 0.02), (4600, 147_000, 50, 0.00043), (10**5, 2 * 10**7, 5, 0.0001)],
)
def test_default_epochs_and_sample(vocabulary_size, token_count, epochs, sample):
    options = apply_defaults(Options(), OPTIONS, {}, vocabulary_size, token_count)
    assert (options.epochs, options.sample) == (epochs, sample)


@given(st.integers(1, 10**9), st.integers(0, 10**13))
def test_defaults_are_in_range_and_leave_specified_options(vocabulary_size, token_count):
    names = OPTIONS.keys() - {"window"}
    options = apply_defaults(Options(window=2), names, {"window": 3}, vocabulary_size, token_count)
    assert 5 <= options.epochs <= 50 and 1e-4 <= options.sample < 1 and options.window == 2


@pytest.mark.parametrize(
    ("cls", "sample", "alpha"), [(Word2Vec, 0.05, 0.025), (FastText, 0.013, 0.05)]
)
def test_the_model_shows_the_values_in_use(cls, sample, alpha, sentences):
    model = cls(sentences[:300], workers=1)
    assert (model.epochs, len(model.loss_history), model.sample) == (27, 27, sample)
    explicit = cls(sentences[:300], workers=1, epochs=27, sample=sample, alpha=alpha)
    assert model.wv.to_bytes() == explicit.wv.to_bytes()


def test_defaults_follow_a_new_corpus_after_loading(sentences):
    model = copy.deepcopy(Word2Vec(sentences[:300], sample=0.01))
    model.train(sentences)  # a larger corpus than the vocabulary's
    assert (model.epochs, model.sample) == (5, 0.01)
    model.epochs = 3
    model.build_vocab(sentences[:300])
    assert model.epochs == 3
    model.epochs = None
    assert model.epochs == 27


@pytest.mark.parametrize("prepare", [lambda corpus: corpus, scan_corpus])
def test_a_corpus_supplies_defaults_for_unspecified_options(sentences, prepare):
    model = Word2Vec(prepare(CorpusWithDefaults([*sentences, ["rare", "a1"]])), window=3)
    assert (model.sg, model.window, len(model.loss_history), "rare" in model.wv) == (1, 3, 2, True)
    model = copy.deepcopy(model)
    model.build_vocab([["new", "a1"]], update=True)
    assert (model.sg, model.epochs, model.sample, "new" in model.wv) == (1, 2, 0, True)
    model.build_vocab(sentences)
    assert (model.sg, model.window, model.min_count, model.epochs) == (0, 3, 5, 5)


def test_an_unknown_corpus_default_is_rejected(sentences):
    corpus = CorpusWithDefaults(sentences)
    corpus.get_default_options = lambda: {"windw": 3}
    with pytest.raises(OptionError, match="did you mean 'window'"):
        Word2Vec(corpus)


@pytest.mark.parametrize("sg", [0, 1])
@pytest.mark.parametrize("options", [{}, {"epochs": 5}])
def test_defaults_recover_a_small_catalogue(sg, options):
    model = Word2Vec(generate_baskets(100, 10, 1000), sg=sg, workers=1, **options)
    assert compute_cluster_purity(model.wv) > 0.98


@pytest.mark.parametrize("cls", [Word2Vec, FastText])
def test_defaults_learn_from_a_thousand_lines(shared_data, cls):
    task = TASKS["1000-lines"](shared_data)
    wv = cls(task.sentences, workers=1).wv
    assert task.score(wv)["MEN"] >= task.min_score
    assert np.sum(wv.get_normed_vectors().mean(axis=0) ** 2) < 0.8  # the mean cosine


@pytest.mark.parametrize(("sentence_length", "expected"), [(10, 0.01), (40, 0.001)])
def test_long_sentences_are_subsampled_in_a_small_vocabulary_too(sentence_length, expected):
    model = Word2Vec(min_count=1)
    tokens = list(range(200)) * 2
    model.build_vocab([tokens[i : i + sentence_length] for i in range(0, 400, sentence_length)])
    assert model.sample == expected
