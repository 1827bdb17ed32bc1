"""Counts accumulate over updates, and a small update does not overwrite a trained model."""

import copy
import logging
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from quality import compute_cluster_purity, generate_baskets

from w2v_xp import FastText, KeyedVectors, Word2Vec
from w2v_xp.vocabulary import rare_counts

FREQUENCIES = st.dictionaries(st.sampled_from([1, 2, "a", "b", "é", "\ud800"]), st.integers(1, 6))


def get_counts(model):
    return dict(zip(model.wv, model.wv.counts.tolist(), strict=True))


@given(st.lists(FREQUENCIES.filter(bool), max_size=5))
def test_updates_count_like_one_corpus_across_save_and_load(updates):
    model, totals = Word2Vec(), Counter(base=5)
    model.build_vocab_from_freq(totals)
    for update in updates:
        model = Word2Vec.from_bytes(model.to_bytes())
        model.build_vocab_from_freq(update, update=True)
        totals.update(update)
    assert get_counts(model) == {key: count for key, count in totals.items() if count >= 5}


def test_rare_counts_are_bounded_and_keep_recurring_keys(monkeypatch):
    monkeypatch.setattr(rare_counts, "MAX_RARE_KEYS", 8)
    model = Word2Vec()
    model.build_vocab([["base"] * 5])
    for day in range(5):
        model.build_vocab([[f"{day}-{i}" for i in range(5)] * 3, ["daily", "base"]], update=True)
    assert get_counts(model) == {"base": 10, "daily": 5}
    assert len(model._state.rare_counts.hashes) == 8


def test_dropped_keys_are_saved_only_as_stable_hashes():
    model = Word2Vec()
    model.build_vocab([["base"] * 5, ["private@example.org"]])
    assert b"private" not in model.to_bytes()
    assert rare_counts.hash_keys(["é", 7]).tolist() == [5114200022740822151, -9038873097560174361]


def test_a_new_vocabulary_discards_rare_counts():
    model = Word2Vec()
    for _ in range(2):
        model.build_vocab([["base"] * 5, ["rare"] * 3])
    assert get_counts(model) == {"base": 5}


@pytest.mark.parametrize(("count", "level"), [(97, logging.WARNING), (997, logging.INFO)])
def test_the_dropped_fractions_are_logged(caplog, count, level):
    caplog.set_level("INFO")
    Word2Vec().build_vocab([["base"] * count + ["other", "third"] * 5, range(97)])
    (record,) = (record for record in caplog.records if "dropped" in record.message)
    fraction = f"{97 / (count + 107):.1%}"
    assert record.message == f"min_count=5 dropped 97 of 100 keys (97.0%) and {fraction} of tokens"
    assert record.levelno == level


def apply_updates(model, **arguments):
    """Ten updates of a few random baskets each, and of a new cluster, items 200 to 209."""
    random = np.random.default_rng(0)
    for _ in range(10):
        update = np.vstack(
            [random.integers(200, size=(40, 10)), random.integers(200, 210, (9, 10))]
        )
        model.build_vocab(update, update=True)
        model.train(update, **arguments)
    return model


@pytest.mark.parametrize("sg", [0, 1])
@pytest.mark.parametrize("cls", [Word2Vec, FastText])
def test_small_updates_keep_old_clusters_and_learn_new_keys(cls, sg):
    model = copy.deepcopy(cls(generate_baskets(baskets=4000), sg=sg, workers=1))
    assert compute_cluster_purity(apply_updates(model).wv) > 0.99


def test_a_specified_learning_rate_applies_to_all_rows():
    model = Word2Vec(generate_baskets(baskets=4000), workers=1)
    before = KeyedVectors.from_arrays(list(model.wv), model.wv.vectors.copy())
    scaled, full = (
        np.linalg.norm(
            apply_updates(copy.deepcopy(model), **arguments).wv[list(before)] - before.vectors
        )
        for arguments in ({}, {"start_alpha": model.alpha})
    )
    assert full > 5 * scaled


def test_batches_of_the_first_corpus_train_at_the_full_rate(sentences):
    models = Word2Vec(workers=1), Word2Vec(workers=1, alpha=0.025)
    for model in models:
        model.build_vocab(sentences)
        for start in range(0, len(sentences), 500):
            model.train(sentences[start : start + 500], epochs=1)
    assert models[0].wv.to_bytes() == models[1].wv.to_bytes()


def test_an_interrupted_update_resumes_exactly(sentences):
    model, snapshots, update = Word2Vec(sentences, workers=1), [], sentences[:50]
    model.build_vocab(update, update=True)
    saver = SimpleNamespace(on_epoch_end=lambda model: snapshots.append(model.to_bytes()))
    model.train(update, callbacks=[saver])
    assert Word2Vec.from_bytes(snapshots[1]).resume(update).to_bytes() == model.to_bytes()
