"""Training with subwords."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, strategies as st
from reference import EPOCH, record_steps, run_subword_sync

from w2v_xp import (
    CBOW,
    SGD,
    FormatError,
    KeyedVectors,
    OptionError,
    StateError,
    UnknownWordError,
    Word2Vec,
    read_corpus,
    to_cpu,
)
from w2v_xp.backend import CPU
from w2v_xp.config import Options
from w2v_xp.fasttext import FastText, load_facebook_model, save_facebook_model
from w2v_xp.kernels.cpu import backend as cpu
from w2v_xp.kernels.cpu.subword_sync import CpuSync
from w2v_xp.kernels.gpu.subword_sync import make_gpu_sync
from w2v_xp.kernels.subword_sync import sync_subwords
from w2v_xp.nn.bags import EmbeddingBag
from w2v_xp.training import segment_sizing
from w2v_xp.training.subwords import backend as subword_backend
from w2v_xp.training.subwords.backend import SubwordBackend
from w2v_xp.vocabulary.ngrams import hash_ngrams
from w2v_xp.vocabulary.subwords import NgramTable

STEMS = ["talo", "kissa", "järvi", "книга", "metsä"]
ENDINGS = ["", "ssa", "sta", "lla", "lle", "n", "t"]
FORMATS = Path(__file__).parent / "formats"
BAGS = st.lists(st.sets(st.integers(0, 9)), min_size=1, max_size=6)
OPTIONS = {"sample": 0, "epochs": 2, "workers": 1}


@pytest.fixture(scope="module")
def inflected():
    """Each sentence uses one stem, and none has a word in "ksi"."""
    random = np.random.default_rng(0)
    return [
        [stem + ending for ending in random.choice(ENDINGS, 8)]
        for stem in random.choice(STEMS, 1200).tolist()
    ]


def assert_oov_forms_match_stems(wv):
    for stem in STEMS:
        assert all(word.startswith(stem) for word, _ in wv.most_similar(stem + "ksi", topn=7))
        assert wv.similarity(stem + "ksi", stem + "lla") > 0.8


@pytest.mark.parametrize(
    "options",
    [{"sg": 1}, {"sg": 0}, {"hs": 1, "negative": 0}, {"optimizer": "adam"}, {"workers": 2}],
    ids=str,
)
def test_oov_forms_are_similar_to_their_stems(inflected, kernel_device, options):
    wv = FastText(inflected, device=kernel_device, **OPTIONS | options).wv
    assert_oov_forms_match_stems(wv)
    with pytest.raises(UnknownWordError, match="n-gram"):
        wv["qqqq"]


def test_single_token_segments_match_the_exact_model(inflected, monkeypatch):
    """fastText's: a word is the mean of its rows, and each takes its whole change."""
    monkeypatch.setattr(cpu, "CHUNK_SIZE", 1)
    monkeypatch.setattr(subword_backend, "MAX_NGRAM_LOAD", 1e9)
    # "kissassa" has an n-gram twice, which here takes the change once.
    corpus = read_corpus(
        [list(dict.fromkeys(s))[:2] for s in inflected[:70] if "kissa" not in s[0]], 1
    )
    keys, options = corpus.vocabulary.keys, Options(sample=0, epochs=1)
    model = CBOW(len(keys), 100, 5, counts=corpus.vocabulary.counts)
    model.weights.outputs[...] = np.random.default_rng(0).normal(0, 0.1, (len(keys), 100))
    reference, (starts, ids) = copy.deepcopy(model), hash_ngrams(keys, 3, 6, 10**6)
    table = NgramTable(3, 6, 10**6, used := np.unique(ids), np.zeros((len(used), 100), "f"))

    class EagerSyncBackend(SubwordBackend):
        def _find_trainable_words(self, start, stop):
            self.flush_weights()  # rather than when a word is next met
            return super()._find_trainable_words(start, stop)

    with EagerSyncBackend(
        cpu.CpuBackend(model, corpus, options, 1), model, table, corpus, options
    ) as fast:
        fast.train(EPOCH, 0, fast.length)

    grams = np.split(len(keys) + used.searchsorted(ids), starts[1:-1])
    bags = [np.append(word, rows)[None, :] for word, rows in enumerate(grams)]
    own = reference.word_vecs * (1 + np.diff(starts).astype("f"))[:, None]
    layer = EmbeddingBag(np.concatenate([own, np.zeros((len(used), 100), "f")]))
    for rate, centre, (word,), noise in record_steps(reference, corpus, options, 1):
        reference.ns_loss.sampler.get_negative_sample = lambda _, drawn=noise: np.array([drawn])
        reference.ns_loss.forward(layer.forward(bags[word]) / bags[word].size, np.array([centre]))
        layer.backward(reference.ns_loss.backward())
        SGD(rate).update(
            layer.params + reference.ns_loss.params, layer.grads + reference.ns_loss.grads
        )
    assert abs(table.vectors).max() > 0.01
    np.testing.assert_allclose(table.vectors, layer.params[0][len(keys) :], atol=2e-5)
    exact = [layer.forward(bag)[0] / bag.size for bag in bags]
    np.testing.assert_allclose(model.word_vecs, exact, atol=2e-5)


def test_a_bag_passes_its_gradient_to_each_row(device):
    bag = EmbeddingBag(device.put(np.array([[1], [10], [100]], "f")))
    assert to_cpu(bag.forward([[0, 2, -1], [1, 1, 2]])).tolist() == [[101], [120]]
    bag.backward(device.put(np.array([[1], [5]], "f")))
    assert to_cpu(bag.grads[0].dense()).tolist() == [[1], [10], [6]]


@pytest.fixture(scope="module")
def fast_exchange(device):
    with ThreadPoolExecutor(1) as pool:
        yield ((device, make_gpu_sync(100)) if device.is_gpu else (CPU, CpuSync(100, pool, 2)))


@given(BAGS, st.data())
def test_array_and_compiled_subword_sync_agree(device, fast_exchange, bags, data):
    word = data.draw(st.integers(0, len(bags) - 1))
    results = (
        run_subword_sync(bags, [word], device, sync_subwords),
        run_subword_sync(bags, [word], *fast_exchange),
    )
    np.testing.assert_allclose(*results, atol=1e-5)


class SimulatedCrash(Exception):
    pass


class SaveAndCrash:
    def __init__(self, after, path):
        self.remaining, self.path = after, path

    def on_progress(self, model, progress):
        model.save(self.path)
        self.remaining -= 1
        if not self.remaining:
            raise SimulatedCrash


@pytest.mark.parametrize("after", [2, 6, 8])
def test_a_resumed_run_has_the_same_bytes(inflected, tmp_path, monkeypatch, after):
    expected = FastText(inflected, **OPTIONS)
    monkeypatch.setattr(segment_sizing, "SEGMENT_SECONDS", 0)
    with pytest.raises(SimulatedCrash):
        FastText(inflected, callbacks=[SaveAndCrash(after, tmp_path / "run")], **OPTIONS)
    resumed = FastText(inflected, checkpoint=tmp_path / "run", resume=True, **OPTIONS)
    assert resumed.wv.to_bytes() == expected.wv.to_bytes()
    assert b"subwords.own" not in resumed.to_bytes()


def test_more_training_starts_new_words_from_their_ngrams(inflected, tmp_path):
    FastText(inflected, alpha=0.025, **OPTIONS).save(tmp_path / "model")
    model = FastText.load(tmp_path / "model")
    oov_vector, centred = model.wv["taloksi"], model.wv.centered()
    before, more = centred["talossani"], [["taloksi", "talossa", "uusi", "talon"]] * 200
    model.build_vocab(more, update=True)
    np.testing.assert_allclose(model.wv["taloksi"], oov_vector, atol=0.011)
    model.train(more)
    assert model.wv.most_similar("uusin", topn=1)[0][0] == "uusi"
    assert (centred["talossani"] == before).all()
    with pytest.raises(OptionError, match="min_n is 3"):
        model.min_n = 2


def test_a_locked_word_stays_while_its_ngrams_move(inflected):
    model = FastText(**OPTIONS)
    model.build_vocab(inflected)
    model.wv.vectors_lockf = np.arange(len(model.wv)) % 2
    before = model.wv.vectors.copy()
    model.train(inflected)
    assert ((model.wv.vectors == before).all(axis=1) == (model.wv.vectors_lockf == 0)).all()


def test_a_callbacks_edit_is_kept_and_moves_no_other_word(inflected):
    class VectorEditor:
        def on_epoch_begin(self, model):
            model.wv.vectors[0] += 50

    unedited, edited = FastText(inflected, **OPTIONS), FastText(inflected, **OPTIONS)
    edited.train(inflected, epochs=1, start_alpha=0, callbacks=[VectorEditor()])
    np.testing.assert_allclose(edited.wv.vectors[0], unedited.wv.vectors[0] + 50, atol=1e-4)
    np.testing.assert_allclose(edited.wv.vectors[1:], unedited.wv.vectors[1:], atol=1e-5)


@pytest.mark.parametrize(
    "options", [{"max_n": 0}, {"bucket": 0}, {"bucket": 1}, {"min_n": 9, "max_n": 9}]
)
def test_few_or_no_ngrams_and_integer_keys(options):
    model = pickle.loads(pickle.dumps(FastText([[1, "two", 3]] * 50, **OPTIONS, **options)))
    assert model.loss_history[1] < model.loss_history[0]
    assert ("twos" in model.wv) == (options == {"bucket": 1})


def test_fasttexts_format_holds_the_model(inflected, tmp_path):
    model, words = FastText(inflected, bucket=5000, **OPTIONS), ["talo", "taloksi", "книгами"]
    save_facebook_model(model, path := tmp_path / "model.bin")
    loaded = load_facebook_model(path, workers=1)
    for wv in loaded.wv, KeyedVectors.load(path):
        np.testing.assert_allclose(wv[words], model.wv[words], atol=1e-5)
    assert (loaded.syn1neg == model.syn1neg).all()
    loaded.train(inflected)
    assert loaded.loss_history[0] < model.loss_history[0]
    assert_oov_forms_match_stems(loaded.wv)
    gensim = pytest.importorskip("gensim.models.fasttext")
    theirs = gensim.load_facebook_model(str(path)).wv
    np.testing.assert_allclose(theirs[words], model.wv[words], atol=1e-5)


@pytest.mark.parametrize("freeze", [False, True])
def test_oov_words_are_similar_to_pretrained_ones(inflected, kernel_device, freeze):
    pretrained = Word2Vec(inflected, seed=9, **OPTIONS).wv.centered()
    model = FastText(
        inflected, pretrained=pretrained, freeze=freeze, device=kernel_device, **OPTIONS
    )
    assert_oov_forms_match_stems(model.wv)


def test_pretrained_vectors_reinitialize_ngrams(inflected, tmp_path):
    model = FastText(inflected, **OPTIONS)
    with pytest.raises(SimulatedCrash):
        model.train(inflected, callbacks=[SaveAndCrash(1, tmp_path / "run")])
    copied, before = model.wv.to("cpu"), model.wv["taloksi"]
    model.pretrained = pretrained = KeyedVectors.from_arrays(model.wv, -model.wv.vectors)
    assert_oov_forms_match_stems(model.wv)
    assert (copied["taloksi"] == before).all()
    model.train(inflected, epochs=1, start_alpha=0, end_alpha=0)
    np.testing.assert_allclose(model.wv.vectors, pretrained.vectors, atol=1e-5)


def test_an_ngram_starts_as_the_mean_of_its_pretrained_words(device):
    pretrained = KeyedVectors.from_arrays(["cat", "car", "dog"], [[4, 0], [0, 2], [7, 7]])
    model = FastText(pretrained=pretrained, min_count=1, min_n=3, max_n=3, device=device)
    model.build_vocab([["cat", "car", "dog"]])
    assert to_cpu(model.wv["ca"]).tolist() == [1, 0.5]  # of <ca, and ca> which has no row


def test_oov_words_are_similar_to_locked_ones(inflected):
    pretrained, model = Word2Vec(inflected, **OPTIONS).wv.centered(), FastText(**OPTIONS)
    model.build_vocab(inflected)
    model.wv[pretrained.index_to_key], model.wv.vectors_lockf = pretrained.vectors, [0]
    model.train(inflected)
    assert_oov_forms_match_stems(model.wv)
    for name in "vectors_vocab_lockf", "vectors_ngrams_lockf":
        with pytest.raises(AttributeError, match="use vectors_lockf"):
            setattr(model.wv, name, [0])


def test_ngram_overlap_gives_similarity_without_training():
    text = [["human", "interface", "computer"], ["graph", "minors", "trees", "survey"]] * 2
    with pytest.warns(match="nothing was trained"):
        model = FastText(text, min_count=1, epochs=10, sample=1e-3)
    for unknown, known in ("computation", "computer"), ("graphs", "graph"), ("minor", "minors"):
        assert model.wv.similarity(unknown, known) > 0.9


def test_stopping_within_an_epoch_flushes_ngrams_before_on_train_end(inflected, monkeypatch):
    class EarlyStopper:
        def on_progress(self, model, progress):
            model.stop_training = model.schedule.fraction > 0.3

        def on_train_end(self, model):
            model.wv.vectors[0] += 50
            self.snapshot = model.wv.to_bytes()

    monkeypatch.setattr(segment_sizing, "SEGMENT_SECONDS", 0)
    model = FastText(inflected, callbacks=[stopper := EarlyStopper()], **OPTIONS)
    assert model.schedule.done < 1
    assert model.wv.to_bytes() == stopper.snapshot


def test_ngram_training_continues_after_a_callback_replaces_wv(inflected):
    class VectorReplacer:
        def __init__(self, by):
            self.by = by

        def on_epoch_begin(self, model):
            model.wv = self.by(model.wv)

    model = FastText(inflected, callbacks=[VectorReplacer(copy.deepcopy)], **OPTIONS)
    assert model.wv.to_bytes() == FastText(inflected, **OPTIONS).wv.to_bytes()
    with pytest.raises(StateError, match="replaced the n-grams"):
        model.train(inflected, callbacks=[VectorReplacer(lambda wv: wv.vectors_for_all(wv))])


def test_each_class_names_the_one_that_opens_a_file():
    for cls, name, other in (Word2Vec, "model-2", "FastText"), (FastText, "model-1", "Word2Vec"):
        with pytest.raises(FormatError, match=f"open it with {other}.load"):
            cls.load(FORMATS / f"{name}.safetensors")


def test_format_version_2_still_opens():
    """The file holds an unfinished run with n-grams. Never write it again."""
    model = FastText.load(FORMATS / "model-2.safetensors")
    assert model.wv.index_to_key == ["new", "york", "city", 7, "café", "in"]
    assert (model.min_n, model.max_n, model.bucket, model.schedule.done) == (2, 3, 500, 2)
    np.testing.assert_allclose(
        model.wv[["café", "cafés"]],
        [[0.058984, 0.013856, -0.1942, -0.22329], [-0.008138, -0.00633, 0.008138, 0.008138]],
        atol=1e-6,
    )
    model.resume([["new", "york", "city", 7], ["café", "in", "new", "york"]] * 3)
    np.testing.assert_allclose(model.loss_history[:2], [4.15888, 4.14953], rtol=1e-5)
    assert model.loss_history[2] < model.loss_history[0]


def test_an_unknown_word_has_no_vector_until_one_of_its_ngrams_is_trained():
    def has_vector(word):
        answers = {word in model.wv, model.wv.lookup([word])[1][0], word in model.wv.centered()}
        assert len(answers) == 1
        return answers.pop()

    old, new = [["walking", "talking"]] * 50, [["zebra", "talking"]] * 50
    model = FastText(sample=0, epochs=5)
    model.build_vocab(old)
    assert not has_vector("walked")
    with pytest.raises(UnknownWordError, match="n-grams was trained"):
        model.wv["walked"]
    model.train(old)
    model.build_vocab(new, update=True)
    assert has_vector("walked") and not has_vector("zebras")
    model.train(new)
    assert has_vector("zebras") and model.wv["zebras"].any()


def test_min_n_above_max_n_is_rejected(tmp_path):
    with pytest.raises(OptionError, match="min_n=7 exceeds max_n=6"):
        FastText(min_n=7)
    model = FastText(min_n=4)
    with pytest.raises(OptionError, match="min_n=4 exceeds max_n=3"):
        model.max_n = 3
    model.max_n = 0
    model._state.configure(max_n=3)  # as an earlier release could save it
    model.save(tmp_path / "model")
    assert FastText.load(tmp_path / "model").max_n == 3


def test_two_threads_train_one_model_in_turn(inflected):
    model, expected = FastText(inflected, **OPTIONS), FastText(inflected, **OPTIONS)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(model.train, [inflected] * 2))
    for _ in range(2):
        expected.train(inflected)
    assert model.to_bytes() == expected.to_bytes()


def test_pipelined_sync_visits_the_same_words_as_sequential_sync(inflected, monkeypatch):
    monkeypatch.setattr(cpu, "CHUNK_SIZE", 4)
    corpus, options = read_corpus(inflected[:200], 1), Options(sample=0, epochs=5)
    keys, visits = corpus.vocabulary.keys, []
    used = np.unique(hash_ngrams(keys, 3, 6, 10**6)[1])
    for is_pipelined in True, False:
        model = CBOW(len(keys), 100, 5, counts=corpus.vocabulary.counts)
        table = NgramTable(3, 6, 10**6, used, np.zeros((len(used), 100), "f"))
        with (
            cpu.CpuBackend(model, corpus, options, 2) as local,
            SubwordBackend(local, model, table, corpus, options) as backend,
        ):
            assert backend.pipeline
            backend.pipeline = backend.pipeline if is_pipelined else None
            backend.sync.kernel = kernel = Mock(wraps=backend.sync.kernel)
            for start, stop in (0, 80), (80, backend.length):
                backend.train(EPOCH, start, stop)
        visits.append(np.bincount(np.concatenate([call.args[1] for call in kernel.call_args_list])))
    np.testing.assert_array_equal(*visits)
