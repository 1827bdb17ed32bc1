import itertools

import numpy as np
import pytest

from w2v_xp import CorpusError, OptionError, TextCorpus, Word2Vec, tune
from w2v_xp.corpus.corpus import scan_corpus
from w2v_xp.tuning import objectives, trials, tuner

pytest.importorskip("optuna")

FIXED = {"negative": 5, "workers": 1}  # no kernel that other tests do not compile
NO_LIMIT = 10**6  # seconds, so that the number of trials does not depend on the machine


@pytest.fixture(scope="module")
def walks():
    """Each has items from one of 40 clusters of 5."""
    random = np.random.default_rng(0)
    return (5 * random.integers(40, size=(600, 1)) + random.integers(5, size=(600, 4))).tolist()


def test_the_best_trial_beats_the_defaults_and_is_reproducible(walks, kernel_device):
    options = FIXED | {
        "device": kernel_device,
        "window": 2,
        "epochs": 5,
    }  # fewer than the default
    tuned = tune(iter(walks), trials=6, time=NO_LIMIT, **options)
    search_corpus = objectives.create_hit_rate_objective(scan_corpus(walks), seed=1).corpus
    sample = Word2Vec(search_corpus, **options).sample
    defaults = {"sg": 0, "alpha": 0.025, "sample": sample, "ns_exponent": 0.75}
    assert tuned.trials[0].options == defaults
    assert [trial.number for trial in tuned.trials] == [1, 2, 3, 4, 5, 6]
    assert tuned.best.score == max(trial.score or 0 for trial in tuned.trials)
    assert tuned.gain > 0.4 and tuned.model.window == 2 and not tuned.interrupted
    retrained = Word2Vec(walks, **options, **tuned.best.options)
    assert retrained.wv.index_to_key == tuned.model.wv.index_to_key
    assert kernel_device.is_gpu or (retrained.wv.vectors == tuned.model.wv.vectors).all()


def test_training_validation_and_test_items_are_disjoint(monkeypatch):
    monkeypatch.setattr(
        objectives, "score_targets", lambda wv, keys, targets, k: {"hit_rate": targets.last}
    )
    scanned = scan_corpus([[0, 1, last] for last in range(2, 42)])
    objective = objectives.create_hit_rate_objective(scanned, seed=1)
    validation, test = (
        set(score(Word2Vec()).tolist())
        for score in (objective.validation_score, objective.test_score)
    )
    trained = set(itertools.chain(*objective.corpus))
    assert len(validation) == len(test) == 10 and len(trained) == 22
    assert validation | test | trained == set(range(42))


@pytest.mark.parametrize("repeats", [1, 4, 30])
def test_the_first_trial_has_the_defaults_of_its_corpus(walks, repeats):
    corpus = walks * repeats
    tuned = tune(corpus, trials=3, time=NO_LIMIT, score=lambda model: 0, **FIXED)
    default = Word2Vec(corpus, **FIXED)
    first, _, third = (trial.options for trial in tuned.trials)
    assert first == {name: getattr(default, name) for name in first}
    assert third["epochs"] == 2 * default.epochs
    assert (tuned.model.wv.vectors == default.wv.vectors).all()
    assert (Word2Vec(corpus, **first, **FIXED).wv.vectors == default.wv.vectors).all()


def test_a_function_is_the_score(walks):
    tuned = tune(walks, trials=4, time=NO_LIMIT, score=lambda model: -model.window, sg=0, **FIXED)
    assert tuned.model.window == tuned.best.options["window"] == 3 and tuned.gain is None


def test_test_sets_are_the_score(sentences, tmp_path):
    pairs = [f"a{i} {letter}7 {9 if letter == 'a' else 1}" for letter in "ab" for i in range(6)]
    (tmp_path / "pairs.txt").write_text("\n".join(pairs))
    corpus = TextCorpus(texts=[" ".join(s).upper() for s in sentences], lowercase=True)
    tuned = tune(corpus, trials=4, time=NO_LIMIT, evaluate=tmp_path / "pairs.txt", **FIXED)
    assert tuned.best.score > 0.8 and tuned.unseen_best > 0.8
    assert tuned.model.wv.reading["lowercase"]


def test_ctrl_c_keeps_the_best_so_far(walks):
    def interrupt_third_trial(trial):
        if trial.number == 3:
            raise KeyboardInterrupt

    tuned = tune(walks, time=NO_LIMIT, on_trial=interrupt_third_trial, **FIXED)
    assert tuned.interrupted and len(tuned.trials) == 3 and tuned.unseen_best is not None
    assert {name: getattr(tuned.model, name) for name in tuned.best.options} == tuned.best.options


def test_the_time_limit_holds_on_a_clock_that_counts_epochs(walks, monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def on_epoch_end(self, model):
            self.now += 1

    monkeypatch.setattr(trials, "time", clock := Clock())
    monkeypatch.setattr(tuner, "clock", clock)
    tuned = tune(walks * 30, time=200, callbacks=[clock], **FIXED)
    assert 170 < clock.now <= 200 and len(tuned.trials) > 4
    slow = [trial for trial in tuned.trials if trial.options["epochs"] > 25]
    assert slow and all(trial.note == "too slow" and trial.seconds <= 3 for trial in slow)


def test_with_no_time_the_defaults_are_trained(walks):
    with pytest.warns(UserWarning, match="no time"):
        tuned = tune(walks, time=0, **FIXED)
    assert len(tuned.trials) == 1 and tuned.model.corpus_total_words == 2400


def test_invalid_arguments_are_rejected(walks):
    with pytest.raises(CorpusError, match="too few"):
        tune(walks[:5])
    with pytest.raises(OptionError, match="did you mean 'window'"):
        tune(walks, windw=3)
    with pytest.raises(OptionError, match="nothing to search"):
        tune(walks, sg=0, alpha=0.1, window=1, sample=0, ns_exponent=0, negative=5, epochs=1)
    with pytest.raises(OptionError, match="finite"):
        tune(walks, score=lambda model: np.nan, **FIXED)
