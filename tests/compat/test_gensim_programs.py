"""Calls that programs written for gensim make on a model give gensim's results."""

import gzip
import io
import json
from collections import Counter

import numpy as np
import pytest

from w2v_xp import (
    RULE_DEFAULT,
    RULE_DISCARD,
    RULE_KEEP,
    CallbackAny2Vec,
    CorpusError,
    OptionError,
    StateError,
    Word2Vec,
)

gensim = pytest.importorskip("gensim")
MODEL_CLASSES = Word2Vec, gensim.models.Word2Vec
FREQUENCIES = {"the": 90, "cat": 12, "dog": 7, "stop": 30, "rare": 2, "pet": 1}
TEXT = [[word, "the"] for word, count in FREQUENCIES.items() for _ in range(count)]


def get_counts(model):
    return [(key, model.wv.get_vecattr(key, "count")) for key in model.wv.index_to_key]


def decide_trimming(word, count, min_count):
    if count == min_count - 1:
        return RULE_KEEP
    return {"pet": RULE_KEEP, "stop": RULE_DISCARD, "cat": RULE_DEFAULT}.get(word)


@pytest.mark.parametrize("options", [{}, {"min_count": 3}, {"max_final_vocab": 2}])
def test_trim_rule(options):
    assert (RULE_DEFAULT, RULE_DISCARD, RULE_KEEP) == (
        gensim.utils.RULE_DEFAULT, gensim.utils.RULE_DISCARD, gensim.utils.RULE_KEEP,
    )  # fmt: skip
    actual, reference = (model_class(**options) for model_class in MODEL_CLASSES)
    for model in actual, reference:
        model.build_vocab(TEXT, trim_rule=decide_trimming)
    assert (
        get_counts(actual)
        == get_counts(reference)
        == get_counts(Word2Vec(TEXT, trim_rule=decide_trimming, sample=0, **options))
    )
    with pytest.raises(CorpusError, match="trim_rule and min_count leave no word"):
        actual.build_vocab(TEXT, trim_rule=lambda *_: RULE_DISCARD)


def test_build_vocab_from_freq():
    actual, reference = (model_class(hs=1) for model_class in MODEL_CLASSES)
    for model in actual, reference:
        model.build_vocab_from_freq(Counter(FREQUENCIES), corpus_count=9)
        model.build_vocab_from_freq({"cat": 5, "bird": 6, "ant": 1}, corpus_count=4, update=True)
    assert (get_counts(actual), actual.corpus_count) == (
        get_counts(reference),
        reference.corpus_count,
    )
    for name in "syn1neg", "syn1":
        assert getattr(actual, name).tolist() == getattr(reference, name).tolist()
    for bad in ["cat"], {"cat": -1}, {("a", "b"): 9}:
        with pytest.raises(OptionError):
            actual.build_vocab_from_freq(bad)


def test_output_weights_can_be_set_between_build_vocab_and_train(sentences):
    model = Word2Vec()
    model.build_vocab(sentences)
    assert model.syn1 is None
    model.syn1neg[:] = 0.25
    model.train(sentences, start_alpha=0, end_alpha=0)
    assert (model.syn1neg == 0.25).all()


@pytest.mark.parametrize("model_class", MODEL_CLASSES)
def test_reset_from_and_pretrained_take_either_library(sentences, model_class):
    other, model = model_class(sentences, epochs=1), Word2Vec()
    model.reset_from(other)
    assert (get_counts(model), model.corpus_count) == (get_counts(other), 1500)
    assert abs(model.wv.vectors).max() <= 0.01 and not model.syn1neg.any()
    before = get_counts(other)
    model.build_vocab([["a1", "new"]] * 5, update=True)
    assert get_counts(other) == before
    with pytest.raises(StateError, match="no vocabulary"):
        model.reset_from(model_class())

    started = Word2Vec(pretrained=other.wv)
    started.build_vocab(sentences)
    assert started.wv["c3"].tolist() == other.wv["c3"].tolist()


def test_max_vocab_size_bounds_the_vocabulary():
    assert Word2Vec(TEXT, max_vocab_size=3, sample=0).wv.index_to_key == ["the", "stop", "cat"]
    assert Word2Vec(max_vocab_size=9, max_final_vocab=4).max_vocab_size == 4


def test_a_random_seed_is_stored_and_reproduces_the_run(sentences):
    first, second = (Word2Vec(sentences, seed=None, workers=1, epochs=1) for _ in range(2))
    assert first.seed != second.seed
    assert Word2Vec(sentences, seed=first.seed, workers=1, epochs=1).to_bytes() == first.to_bytes()


def test_init_sims(sentences):
    model = Word2Vec(sentences, epochs=1)
    before = model.wv.vectors.copy()
    model.init_sims()
    assert (model.wv.vectors == before).all()
    model.init_sims(replace=True)
    norms = np.linalg.norm(before, axis=1, keepdims=True)
    np.testing.assert_allclose(model.wv.vectors, before / norms, rtol=1e-5)


def test_a_batch_with_no_known_pair(sentences):
    class EpochCounter(CallbackAny2Vec):
        count = 0

        def on_epoch_end(self, model):
            self.count += 1

    model = Word2Vec(sentences, callbacks=[epochs := EpochCounter()])
    with pytest.warns(UserWarning, match="nothing to learn"):
        assert model.train([["hello", "world"]], total_examples=1, epochs=1) == (0, 2)
    assert epochs.count == 5


def test_a_native_file_is_mapped_or_read_from_a_stream(sentences, tmp_path):
    model = Word2Vec(sentences, epochs=1)
    model.save(path := tmp_path / "model")
    mapped = Word2Vec.load(path, mmap="r")
    assert all(isinstance(m.base, np.memmap) for m in (mapped.wv.vectors, mapped.syn1neg))
    mapped.train(sentences)
    assert path.read_bytes() == model.to_bytes() != mapped.to_bytes()
    assert Word2Vec.load(io.BytesIO(path.read_bytes())).to_bytes() == model.to_bytes()


def test_saving_to_a_compressed_name_or_an_open_file(sentences, tmp_path):
    model = Word2Vec(sentences, epochs=1)
    model.save(path := tmp_path / "model.gz", separately=[], sep_limit=9, pickle_protocol=4)
    model.save(stream := io.BytesIO())
    assert gzip.decompress(path.read_bytes()) == stream.getvalue() == model.to_bytes()
    assert Word2Vec.load(path, mmap="r").to_bytes() == model.to_bytes()
    with pytest.raises(OptionError, match="binary"):
        model.save(path, binary=True)


@pytest.mark.parametrize(
    ("program", "hint"),
    [
        ("model.size", "use vector_size"),
        ("type(model).load_word2vec_format", "use KeyedVectors.load_word2vec_format"),
        ("model.load_word2vec_format", "use KeyedVectors.load_word2vec_format"),
        ("type(model).load_fasttext_format", "load_facebook_model"),
        ("model.iter", "use epochs"),
        ("model.trainables", "use syn1neg"),
        ("model.most_similar", "on its .wv"),
        ("model.key_to_index", "on its .wv"),
        ("model.batch_words", "changes no result"),
        ("model['cat']", r"model.wv\[key\]"),
        ("'cat' in model", "key in model.wv"),
        ("model.train(sentences=[])", "use corpus_iterable"),
    ],
)
def test_a_removed_name_raises_with_its_replacement(program, hint):
    with pytest.raises((AttributeError, TypeError, OptionError), match=hint):
        eval(program, {"model": Word2Vec()})


@pytest.mark.parametrize("max_final_vocab", [None, 2, 4, 6])
def test_counters_match_gensim_also_after_saving(max_final_vocab, tmp_path):
    def get_counters(model):
        return model.layer1_size, model.train_count, model.effective_min_count

    actual, reference = (
        model_class(min_count=3, max_final_vocab=max_final_vocab, sample=0)
        for model_class in MODEL_CLASSES
    )
    for model in actual, reference:
        model.build_vocab(TEXT)
    for _ in range(2):
        assert get_counters(actual) == get_counters(reference)
        for model in actual, reference:
            model.train(TEXT, total_examples=len(TEXT), epochs=2)
    actual.resume(TEXT)
    for model in actual, reference:
        model.save(str(tmp_path / "model"))
        assert get_counters(Word2Vec.load(tmp_path / "model")) == get_counters(reference)


def test_a_similarity_is_a_float_with_numpys_members():
    wv = Word2Vec(TEXT, sample=0).wv
    pair = "cat", "dog"
    for value in wv.similarity(*pair), wv.distance(*pair), wv.n_similarity(pair, ["the"]):
        assert value.dtype.kind == "f" and json.loads(json.dumps(value)) == value.item()
