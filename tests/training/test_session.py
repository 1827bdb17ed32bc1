"""What a program does to a model before, between and during its runs takes effect."""

import copy
import os
import pickle
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from w2v_xp import (
    CBOW,
    SGD,
    Adam,
    CorpusError,
    Evaluation,
    KeyedVectors,
    Momentum,
    OptionError,
    StateError,
    Trainer,
    Word2Vec,
    read_corpus,
    to_cpu,
)
from w2v_xp.config import Options
from w2v_xp.corpus.corpus import scan_corpus
from w2v_xp.training.segment_sizing import SegmentSizer

OPTIONS = {"workers": 1, "sample": 0, "epochs": 2}


class CustomMomentum(Momentum):
    """An optimizer that no file can name, with an extra hyperparameter and a counter."""

    def __init__(self, lr=0.005, damping=0.5):
        super().__init__(lr)
        self.damping, self.calls = damping, 0

    def rule(self, g, *state):
        self.calls += 1
        return super().rule(g * self.damping / (1 + self.calls / 100), *state)


@dataclass
class EpochCounter:
    count: int = 0

    def on_epoch_end(self, model):
        self.count += 1


def call_after_first_epoch(action):
    return SimpleNamespace(on_epoch_end=lambda m: len(m.loss_history) == 1 and action(m))


def raise_error(model):
    raise ZeroDivisionError


def train_until_crash(sentences, path, callbacks=(), **options):
    """Leave a checkpoint from the start of epoch 2, and return the keywords that resume it."""
    second = SimpleNamespace(on_epoch_begin=lambda m: m.loss_history and raise_error(m))
    keywords = OPTIONS | {"checkpoint": path, "checkpoint_interval": 0}
    with pytest.raises(ZeroDivisionError):
        Word2Vec(sentences, callbacks=[*callbacks, second], **keywords, **options)
    return keywords | {"resume": True}


def copy_vectors(model):
    return to_cpu(model.wv.vectors)[:40].copy()


def make_pretrained(value=0.01, size=100):
    return KeyedVectors.from_arrays(["a1", "zz", "b2"], np.full((3, size), value, "f"))


def add_key(model):
    model.wv["<unk>"] = np.ones(100)


def make_rebinder(name):
    def action(model):
        holder = model.wv if name == "vectors" else model
        setattr(holder, name, np.array(to_cpu(getattr(holder, name))))

    return action


@pytest.mark.parametrize("action", [add_key, make_rebinder("vectors"), make_rebinder("syn1neg")])
def test_training_continues_after_a_callback_replaces_a_matrix(sentences, action):
    model = Word2Vec(sentences, callbacks=[call_after_first_epoch(action)], **OPTIONS)
    expected = Word2Vec(sentences, **OPTIONS)
    assert (copy_vectors(model) == copy_vectors(expected)).all() and (
        model.syn1neg == expected.syn1neg
    ).all()
    assert action is not add_key or (model.wv["<unk>"] == 1).all()


def test_a_callbacks_new_values_are_trained_on(sentences):
    def halve_in_place(model):
        model.wv.vectors[...] /= 2

    def halve_copy(model):
        add_key(model)
        model.wv.vectors = model.wv.vectors / 2

    one, other = (
        Word2Vec(sentences, callbacks=[call_after_first_epoch(action)], **OPTIONS)
        for action in (halve_in_place, halve_copy)
    )
    assert (copy_vectors(one) == copy_vectors(other)).all()


def test_reordering_rows_is_rejected_during_training(sentences):
    def reverse_rows(model):
        model.wv.replace(model.wv.index_to_key[::-1], model.wv.vectors[::-1])

    with pytest.raises(StateError, match="reordered"):
        Word2Vec(sentences, callbacks=[call_after_first_epoch(reverse_rows)], **OPTIONS)
    model = Word2Vec(sentences, callbacks=[SimpleNamespace(on_train_end=reverse_rows)], **OPTIONS)
    assert (copy_vectors(model)[::-1] == copy_vectors(Word2Vec(sentences, **OPTIONS))).all()


def test_a_run_in_which_a_key_was_added_resumes(sentences, tmp_path):
    resume = train_until_crash(sentences, tmp_path / "run", [call_after_first_epoch(add_key)])
    model = Word2Vec(sentences, **resume)
    assert (
        copy_vectors(model) == copy_vectors(Word2Vec(sentences, **OPTIONS))
    ).all() and "<unk>" in model.wv


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_lock_factors_apply_from_when_they_are_set(kernel_device, sentences, tmp_path, optimizer):
    snapshots = []

    def lock_first_row(model):
        model.wv.vectors_lockf = [0, *[1] * 39]
        snapshots.append(copy_vectors(model))

    keywords = OPTIONS | {"optimizer": optimizer, "device": kernel_device}
    model = Word2Vec(sentences, callbacks=[call_after_first_epoch(lock_first_row)], **keywords)
    model.save(tmp_path / "m")
    loaded = Word2Vec.load(tmp_path / "m", device=kernel_device)
    loaded.train(sentences)
    for trained in model, loaded:
        assert (copy_vectors(trained) != snapshots[0]).any(axis=1).tolist() == [False, *[True] * 39]


@pytest.mark.parametrize("options", [{"batch_size": 999}, {"optimizer": "adam"}])
def test_a_lock_of_one_half_halves_the_step(sentences, options):
    changes = []
    for factor in 1, 0.5:
        model = Word2Vec(sentences, **OPTIONS, **options)
        before, model.wv.vectors_lockf = copy_vectors(model), [factor]
        model.train(sentences[:20], epochs=1, start_alpha=model.alpha)  # a single batch
        changes.append(copy_vectors(model) - before)
    assert abs(changes[0]).max() > 1e-3
    np.testing.assert_allclose(changes[1], changes[0] / 2, atol=1e-6)


def test_adam_continues_after_a_key_is_added(sentences):
    model = Word2Vec(sentences[:100], optimizer="adam", **OPTIONS)
    add_key(model)
    assert model.train(sentences[:100])[0] == 1600


def test_misspelt_options_are_rejected_and_other_attributes_are_stored():
    model = Word2Vec()
    for name, hint in ("windwo", "'window'"), ("iter", "epochs"), ("stop_trainig", "training"):
        with pytest.raises(OptionError, match=hint):
            setattr(model, name, 3)
    model.window, model.notes, model.compute_loss = 3, "mine", True
    assert (model.options.window, model.notes) == (3, "mine")
    with pytest.raises(AttributeError, match="cannot assign"):
        model.options.window = 4
    with pytest.raises(AttributeError, match=r"on its \.wv"):
        model.most_similar("a")


def test_the_running_loss_can_be_reset(sentences):
    totals = []

    def record_loss(model):
        totals.append(model.get_latest_training_loss())
        model.running_training_loss = 0

    model = Word2Vec(sentences, callbacks=[SimpleNamespace(on_epoch_end=record_loss)], **OPTIONS)
    assert totals == pytest.approx([12_000 * loss for loss in model.loss_history])


def test_a_loaded_model_takes_pretrained_vectors_once(sentences, tmp_path):
    path = tmp_path / "m"
    Word2Vec(sentences, **OPTIONS).save(path)
    model = Word2Vec.load(path, pretrained=make_pretrained(), freeze=True)
    model.train(sentences)
    assert (model.wv[["a1", "b2"]] == make_pretrained()[["a1", "b2"]]).all()

    model = Word2Vec(sentences, pretrained=make_pretrained(), **OPTIONS)
    model.save(path)
    again = Word2Vec.load(path, pretrained=make_pretrained())
    again.build_vocab([["zz", "a1"]] * 5, update=True)
    assert (copy_vectors(again) == copy_vectors(model)).all() and (
        again.wv["zz"] == make_pretrained()["zz"]
    ).all()
    assert (Word2Vec.load(path, pretrained=make_pretrained(0.5)).wv["a1"] == 0.5).all()
    with pytest.raises(OptionError, match="have 8 dimensions"):
        Word2Vec.load(path, pretrained=make_pretrained(size=8))


def test_pretrained_size_mismatch_is_rejected_before_reading():
    stream = iter([["a1", "b2"]])
    with pytest.raises(OptionError, match=r"have 8 dimensions.*vector_size is 100"):
        Word2Vec(stream, pretrained=make_pretrained(size=8), vector_size=100)
    assert next(stream)


def test_resuming_needs_the_same_pretrained_vectors(sentences, tmp_path):
    resume = train_until_crash(sentences, tmp_path / "run", pretrained=make_pretrained())
    for other in resume, train_until_crash(sentences, tmp_path / "without"):
        with pytest.raises(OptionError, match="did not start from these pretrained"):
            Word2Vec(sentences, pretrained=make_pretrained(0.5), **other)
    model = Word2Vec(sentences, pretrained=make_pretrained(), **resume)
    assert (
        copy_vectors(model)
        == copy_vectors(Word2Vec(sentences, pretrained=make_pretrained(), **OPTIONS))
    ).all()


def test_resuming_in_two_steps(sentences, tmp_path):
    model = Word2Vec(**train_until_crash(sentences, tmp_path / "run"))
    with pytest.raises(CorpusError, match="another corpus"):
        model.build_vocab(sentences[1:])
    model.build_vocab(sentences)
    with pytest.raises(OptionError, match=r"epochs=2 \(not 3\)"):
        model.train(sentences, epochs=3)
    model.train(sentences, epochs=2)
    assert (copy_vectors(model) == copy_vectors(Word2Vec(sentences, **OPTIONS))).all()
    model.train(sentences, epochs=1)
    assert len(model.loss_history) == 3


def test_resuming_with_a_custom_optimizer(sentences, tmp_path):
    sentences, path = sentences[:300], tmp_path / "run"
    resume, expected = (
        train_until_crash(sentences, path, optimizer=CustomMomentum()),
        CustomMomentum(),
    )
    with pytest.raises(OptionError, match="with the optimizer CustomMomentum"):
        Word2Vec(sentences, alpha=0.005, **resume)
    with pytest.raises(OptionError, match=r"damping=0.5 \(not 1\)"):
        Word2Vec(sentences, optimizer=CustomMomentum(damping=1), **resume)
    loaded = Word2Vec.load(path, optimizer=CustomMomentum()).resume(sentences)
    model = Word2Vec(sentences, optimizer=CustomMomentum(), **resume)
    uninterrupted = Word2Vec(sentences, optimizer=expected, **OPTIONS)
    for trained in model, loaded:
        assert (
            copy_vectors(trained) == copy_vectors(uninterrupted)
        ).all() and trained.optimizer.calls == expected.calls


def test_resuming_needs_the_optimizers_settings(sentences, tmp_path):
    resume = train_until_crash(sentences[:100], tmp_path / "run", optimizer=Adam(0.02, 0.8))
    with pytest.raises(OptionError, match=r"beta1=0.8 \(not 0.9\)"):
        Word2Vec(sentences[:100], optimizer="adam", **resume)


def test_a_callback_given_twice_runs_once(sentences):
    counter, equal = EpochCounter(), EpochCounter()
    model = Word2Vec(callbacks=[counter], **OPTIONS)
    model.build_vocab(sentences)
    model.train(sentences, callbacks=[counter, equal])
    assert (counter.count, equal.count) == (2, 2)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_each_later_train_reads_a_pipe_again(corpus_file, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    model, counts = Word2Vec(**OPTIONS), []
    threading.Thread(target=pipe.write_text, args=[corpus_file.read_text()], daemon=True).start()
    model.build_vocab(corpus_file=pipe)
    add_key(model)
    counts.append(model.train(corpus_file=pipe, epochs=1)[1])
    threading.Thread(target=pipe.write_text, args=["a1 a2 a3\n"], daemon=True).start()
    counts.append(model.train(corpus_file=pipe, epochs=1)[1])
    assert counts == [12_000, 3]


def test_a_run_without_training_pairs_reports_the_cause(sentences):
    with pytest.warns(UserWarning, match="nothing was trained.*sample=0"):
        Word2Vec([["a", "b"], ["c", "d"]] * 5, sample=1e-3, epochs=5)
    model = Word2Vec(**OPTIONS)
    model.build_vocab(sentences)
    with pytest.warns(UserWarning, match="no sentence has two words") as caught:
        assert model.train([["a1", "unknown"]], epochs=1) == (0, 2)
    assert caught[0].filename == __file__
    model.build_vocab(single := [["a"], ["b"]] * 5)
    with pytest.raises(CorpusError, match="no sentence has two words"):
        model.train(single)


def test_one_scan_trains_many_models(sentences):
    scanned = scan_corpus(iter(sentences))
    for options in {"window": 2}, {"max_final_vocab": 20}:
        one, other = (Word2Vec(trained, **OPTIONS, **options) for trained in (scanned, sentences))
        assert (copy_vectors(one) == copy_vectors(other)).all()


def count_words(model):
    return len(model.wv)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_keeps_what_the_file_cannot_hold(sentences, duplicate):
    sentences = sentences[:100]
    model = Word2Vec(
        sentences, optimizer=CustomMomentum(), callbacks=[Evaluation(count_words)], **OPTIONS
    )
    model.notes = {"of": model}
    clone = duplicate(model)
    for trained in model, clone:
        trained.train(sentences)
        assert len(trained.callbacks[0].scores) == 4 and trained.notes["of"] is trained
    assert clone.to_bytes() == model.to_bytes()
    assert duplicate(Word2Vec(window=3)).window == 3


def test_a_pickle_names_nothing_but_the_public_class(sentences):
    data = pickle.dumps(Word2Vec(sentences, **OPTIONS))
    assert b"w2v_xp:Word2Vec.from_bytes" in data and b"w2v_xp." not in data


def test_subclasses_keep_the_kernel_unless_they_change_the_step(sentences):
    class Named(SGD):
        name = "mine"

    class Halved(SGD):
        def rule(self, g):
            return (-self.lr * g / 2,)

    class Labelled(CBOW):
        label = "mine"

    class Other(CBOW):
        def forward(self, contexts, target):
            return super().forward(contexts[:, :2], target)

    corpus = read_corpus(sentences)
    for model_type, rule, description in (
        (Labelled, Named, "fused"),
        (CBOW, Halved, "layers"),
        (Other, SGD, "layers"),
    ):
        trainer = Trainer(model_type(40, 100, 5, counts=corpus.vocabulary.counts), rule())
        with trainer.create_backend(corpus, Options()) as backend:
            assert description in backend.description


def test_a_segment_ends_early_in_a_long_sentence():
    corpus = read_corpus([["a", "b"]] * 20_000 + [["a"] * 50_000] + [["a", "b"]] * 20_000)
    backend = SimpleNamespace(
        length=len(corpus.ids),
        min_segment_size=16,
        granularity=16,
        max_segment_size=2**62,
        thread_count=1,
    )
    wide, narrow = SegmentSizer(backend, corpus, 10**6), SegmentSizer(backend, corpus, 5)
    wide.size = narrow.size = 2**20
    assert 60_000 < wide.get_stop(0) < 60_100
    assert 80_000 < wide.get_stop(80_000) < 80_100
    assert wide.get_stop(110_016) == narrow.get_stop(0) == len(corpus.ids)


def test_resuming_a_run_whose_epochs_were_passed_to_train(sentences, tmp_path):
    def run_script(callbacks):
        model = Word2Vec(**OPTIONS, checkpoint=tmp_path / "run", checkpoint_interval=0, resume=True)
        model.build_vocab(sentences)
        model.train(sentences, epochs=3, start_alpha=0.01, callbacks=callbacks)
        return model

    with pytest.raises(ZeroDivisionError):
        run_script([SimpleNamespace(on_epoch_begin=lambda m: m.loss_history and raise_error(m))])
    expected = Word2Vec(sentences, **OPTIONS | {"epochs": 3, "alpha": 0.01})
    assert (copy_vectors(run_script([])) == copy_vectors(expected)).all()
