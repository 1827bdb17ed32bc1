"""Training on a corpus through the layers: batches, threads, multipliers and stability."""

import os
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from w2v_xp import (
    CBOW,
    SGD,
    Adam,
    ArrayError,
    FastText,
    Momentum,
    SkipGram,
    Trainer,
    UnigramSampler,
    Word2Vec,
    read_corpus,
    to_cpu,
)
from w2v_xp.backend import blocks
from w2v_xp.config import Options
from w2v_xp.kernels.backend import Epoch
from w2v_xp.nn.layers import Embedding
from w2v_xp.training.backends import layers
from w2v_xp.training.backends.selection import select_backend


class CustomCBOW(CBOW):
    def forward(self, contexts, target):
        return super().forward(contexts, target)


def make_corpus(word_count, token_count=40_000):
    ids = np.arange(token_count) % word_count
    return read_corpus(ids.reshape(-1, 20).tolist(), min_count=1)


def make_model(corpus, model_class=CBOW, size=20, **options):
    counts = corpus.vocabulary.counts
    return model_class(len(counts), size, 2, counts=counts, **options)


@pytest.fixture(scope="module")
def corpora():
    return {word_count: make_corpus(word_count) for word_count in (300, 10_000, 40_000)}


@pytest.mark.parametrize(
    ("word_count", "optimizer", "options", "expected"),
    [
        (40_000, Adam, {}, 8192),
        (40_000, Adam, {"epochs": 100}, 2048),
        (40_000, Adam, {"epochs": 5}, 1024),
        (40_000, Adam, {"sample": 1e-7}, 1024),
        (40_000, Adam, {"batch_size": 7}, 7),
        (10_000, Adam, {}, 2048),
        (40_000, Momentum, {}, 8192),
        (40_000, SGD, {"deterministic": True}, 8192),
        (300, SGD, {"deterministic": True}, 512),
        (300, SGD, {"deterministic": True, "epochs": 1}, 128),
    ],
)
def test_default_batch_size_follows_the_run(corpora, word_count, optimizer, options, expected):
    corpus, options = corpora[word_count], Options(**{"epochs": 1000, "sample": 0} | options)
    with select_backend(make_model(corpus), optimizer(), corpus, options) as backend:
        assert backend.batch_size == expected


@pytest.mark.parametrize("model_class", [CBOW, SkipGram, CustomCBOW])
@pytest.mark.parametrize("batch_size", [1, 7, 50, 300])
def test_every_window_is_trained_once_in_batches_within_batch_size(model_class, batch_size):
    corpus, optimizer = make_corpus(30, 340), SGD()
    options = Options(batch_size=batch_size, sample=0)
    with select_backend(make_model(corpus, model_class), optimizer, corpus, options) as backend:
        sizes = [size for _, size in backend.sample_batches([0], 0, backend.length)]
        assert sum(sizes) == backend.train(Epoch(1, 0.01, 0.01), 0, backend.length)[1] == 340
    assert batch_size / 2 < max(sizes) <= batch_size


def test_a_wide_window_gets_a_batch_of_bounded_memory():
    corpus = read_corpus([list(range(20_000))], min_count=1)
    model = make_model(corpus, SkipGram, size=100)
    with select_backend(model, Adam(), corpus, Options(window=5000)) as backend:
        tiles, _ = backend.sample_batches([0], 0, backend.granularity)[0]
    assert tiles.halo.size * 100 <= layers.MAX_BATCH_ELEMENTS


@pytest.mark.parametrize(("optimizer", "expected"), [(Adam, 2048), (SGD, 1024)])
def test_default_batch_size_of_a_custom_model(corpora, optimizer, expected):
    model = make_model(corpus := corpora[40_000], CustomCBOW)
    with select_backend(model, optimizer(), corpus, Options(epochs=1000)) as backend:
        assert backend.batch_size == expected


def test_a_replaced_layer_is_not_bypassed(corpora):
    class Doubled(Embedding):
        def forward(self, ids):
            return 2 * super().forward(ids)

    model = make_model(corpus := corpora[300], SkipGram)
    model.in_layer = model.layers[0] = Doubled(model.word_vecs, padding=True)
    with select_backend(model, Adam(), corpus, Options()) as backend:
        assert isinstance(backend, layers.WindowBackend)


def test_a_replaced_sampler_is_not_bypassed():
    class FirstWordSampler(UnigramSampler):
        def get_negative_sample(self, target):
            return np.zeros((len(target), 1), int)

    model = make_model(corpus := make_corpus(300, 600))
    model.ns_loss.sampler = FirstWordSampler(counts=model.counts)
    Trainer(model, SGD()).fit_corpus(corpus, epochs=1, sample=0)
    assert model.ns_loss.rows[:, 1:].tolist() == [[0]] * 600


def test_a_model_smaller_than_the_vocabulary_is_rejected(corpora):
    with pytest.raises(ArrayError, match="3 words and the corpus has 300"):
        Trainer(CBOW(3, 4, 2, counts=[1, 1, 1]), Adam()).fit_corpus(corpora[300])


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(layers, "count_usable_cores", lambda workers: workers)
    monkeypatch.setattr(layers, "BLOCK_ELEMENTS", 4000)
    monkeypatch.setattr(blocks, "BLOCK_ELEMENTS", 2000)


def train_weights(corpus, model_class, optimizer, workers):
    model = make_model(corpus, model_class, hs=True)
    Trainer(model, optimizer).fit_corpus(corpus, epochs=1, sample=1e-4, workers=workers)
    return np.stack(model.params).tobytes()


@pytest.mark.parametrize("model_class", [CBOW, SkipGram, CustomCBOW])
def test_workers_change_no_byte(corpora, small_blocks, model_class):
    one, three = (train_weights(corpora[300], model_class, Adam(0.02), n) for n in (1, 3))
    assert one == three


@pytest.mark.parametrize(("model_class", "sg"), [(Word2Vec, 0), (Word2Vec, 1), (FastText, 1)])
def test_deterministic_gives_the_same_bytes_with_any_workers(
    sentences, small_blocks, model_class, sg
):
    options = {"deterministic": True, "sg": sg, "epochs": 1, "sample": 0.01, "vector_size": 16}
    one, three, reseeded = (
        model_class(sentences[:500], workers=workers, seed=seed, **options).wv.vectors.tobytes()
        for workers, seed in ((1, 1), (3, 1), (3, 2))
    )
    assert one == three != reseeded


def test_tiles_limit_blas_to_one_thread_and_restore_it():
    def count_threads():
        return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}

    class Recording(SGD):
        def rule(self, g):
            self.thread_counts = count_threads()
            return super().rule(g)

    if not count_threads():
        pytest.skip("threadpoolctl cannot control this BLAS")
    model, optimizer = make_model(corpus := make_corpus(6, 40), SkipGram), Recording()
    Trainer(model, optimizer).fit_corpus(corpus, epochs=1, sample=0)  # loads SciPy
    with threadpool_limits(2, "blas"):
        Trainer(model, optimizer).fit_corpus(corpus, epochs=1, sample=0)
        assert (optimizer.thread_counts, count_threads()) == ({1}, {2})


def test_a_custom_rule_is_called_once_for_each_weight(corpora, small_blocks):
    class Counting(Adam):
        calls = 0

        def rule(self, g, *state):
            self.calls += 1
            return super().rule(g, *state)

    train_weights(corpora[300], CBOW, optimizer := Counting(), 3)
    assert optimizer.calls == 3 * optimizer.steps


@pytest.mark.parametrize("optimizer", [SGD, Adam])
@pytest.mark.parametrize("model_class", [CBOW, SkipGram, CustomCBOW])
def test_multipliers_scale_the_change_of_each_matrix(device, model_class, optimizer):
    corpus, changes = make_corpus(6, 40), []
    multipliers = np.array([0, 0.5, 1, 0.25, 1, 0], "f")
    for learning_rate_multipliers in None, device.put(multipliers):
        model = make_model(corpus, model_class, hs=True, device=device)
        for layer in model.layers:
            layer.params[0][...], layer.learning_rate_multipliers = (
                model.word_vecs,
                learning_rate_multipliers,
            )
        before = to_cpu(model.word_vecs).copy()
        Trainer(model, optimizer(0.01)).fit_corpus(corpus, epochs=1, sample=0, batch_size=64)
        assert all(
            layer.learning_rate_multipliers is learning_rate_multipliers for layer in model.layers
        )
        changes.append(np.stack([to_cpu(param) - before for param in model.params]))
    assert abs(changes[0][:, :5]).max(axis=2).min() > 1e-5
    np.testing.assert_allclose(changes[1], changes[0] * multipliers[:, None], atol=1e-7)


@pytest.mark.parametrize("model_class", [CBOW, SkipGram, CustomCBOW])
@pytest.mark.parametrize("window", [5, 60])
def test_a_burst_of_two_rare_words_stays_bounded(model_class, window):
    text = np.random.default_rng(0).integers(2000, size=(1000, 20)).tolist()
    corpus = read_corpus([*text, *[[-1, -2] * 100] * 10], min_count=1)
    model = make_model(corpus, model_class)
    trainer = Trainer(model, SGD(0.05))
    trainer.fit_corpus(corpus, epochs=2, sample=0, window=window, batch_size=512)
    assert np.linalg.norm(model.word_vecs, axis=1).max() < 15


def test_the_layers_do_not_import_numba():
    program = """
import sys, w2v_xp as w
corpus = w.read_corpus([[1, 2, 3]] * 20)
model = w.SkipGram(3, 4, 2, counts=corpus.vocabulary.counts)
w.Trainer(model, w.SGD()).fit_corpus(corpus, epochs=1, sample=0, deterministic=True)
w.Word2Vec([["a", "b", "c"]] * 20, deterministic=True, epochs=1, sample=0)
sys.exit(not model.params[1].any() or "numba" in sys.modules)
"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True, timeout=120)
