"""The kernels against the layers, and against plain Python that follows fastText's rules."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from w2v_xp import DivergenceError, check_gradients
from w2v_xp.classification.classifier import Classifier
from w2v_xp.classification.dataset import build_dataset
from w2v_xp.classification.layer_trainer import list_features
from w2v_xp.classification.options import ClassifierOptions
from w2v_xp.classification.sources import Block
from w2v_xp.fasttext import tokenize
from w2v_xp.io.classifiers.data import LOSSES, ClassifierData, ClassifierSettings
from w2v_xp.kernels.cpu.classifier import backend
from w2v_xp.nn import classifier as layers
from w2v_xp.nn.classifier import BagClassifier, build_label_tree
from w2v_xp.vocabulary.ngrams import hash_ngrams

OPTIONS = {"vector_size": 20, "alpha": 1.0, "workers": 1, "word_ngrams": 2, "min_n": 4, "max_n": 4}
TEXTS = st.text("ab é東😀\t\0\x1f\xa0<", max_size=30)
HASHING = {"word_ngrams": st.integers(1, 4), "min_n": st.integers(0, 2), "span": st.integers(0, 4)}
BUCKET = 97


@pytest.mark.parametrize("loss", LOSSES)
def test_the_kernel_takes_the_steps_of_the_layers(loss, examples, write_lines, monkeypatch):
    monkeypatch.setattr(backend, "SMALL_ERROR", 0)
    monkeypatch.setattr(layers, "MAX_SCORE_CHANGE", np.inf)
    subset = examples[:100]
    if loss == "ns":  # with two labels, the negative samples are not random
        subset = [("food" if label == "food" else "other", text) for label, text in subset]
    if loss == "ova":
        subset = [([label, f"length{len(text) % 2}"], text) for label, text in subset]
    path, options = write_lines(subset), OPTIONS | {"loss": loss, "epochs": 4}
    actual = Classifier.train(path, device="cpu", **options).data
    expected = Classifier.train(path, device="cpu", batch_size=1, **options).data
    assert np.abs(expected.outputs).max() > 0.1
    np.testing.assert_allclose(actual.outputs, expected.outputs, atol=5e-4)
    np.testing.assert_allclose(actual.inputs, expected.inputs, atol=5e-4)


def test_sampling_easy_texts_preserves_the_probabilities(train_file, examples, monkeypatch):
    def predict():
        model = Classifier.train(train_file, device="cpu", epochs=10, **OPTIONS)
        return model.predict([text for _, text in examples[:200]])

    sampled = predict()
    monkeypatch.setattr(backend, "SMALL_ERROR", 0)
    exact = predict()
    assert (sampled.labels == exact.labels).mean() > 0.98
    assert 0 < np.abs(sampled.probabilities - exact.probabilities).mean() < 0.01


@pytest.mark.parametrize("loss", ["softmax", "ova", "hs"])
def test_the_layers_compute_the_gradient(loss, device):
    random = np.random.default_rng(0)
    inputs, outputs = (device.put(random.normal(size=(rows, 3))) for rows in (6, 4))
    model = BagClassifier(inputs, outputs, np.array([5, 3, 2, 2]), loss)
    target = [[1.0, 0, 1, 0], [0, 0, 0, 1]] if loss == "ova" else [2, 0]
    check_gradients(model, device.put([[0, 5, 5], [1, -1, -1]]), device.put(target))


def test_the_tree_prefers_inner_nodes_and_later_labels():
    assert build_label_tree(np.array([2, 2, 1, 1])).depths.tolist() == [1, 2, 3, 3]
    assert build_label_tree(np.array([1, 1, 1])).depths.tolist() == [1, 2, 2]


def list_expected_features(text, words, word_ngrams, min_n, max_n):
    """Return the known words of `text` and, as integers, the buckets of its n-grams."""
    tokens, hashes = tokenize(text + "\n"), []
    for token in tokens:
        state = 2166136261
        for byte in np.frombuffer(token.encode(), np.int8).tolist():
            state = (state ^ byte) * 16777619 % 2**32
        hashes.append(state - (state >> 31 << 32))
    buckets = hash_ngrams(tokens, min_n, max_n, BUCKET)[1].tolist()
    for i, state in enumerate(hashes):
        for following in hashes[i + 1 : i + word_ngrams]:
            state = (state * 116049371 + following) % 2**64  # noqa: PLW2901
            buckets.append(state % BUCKET)
    return [token.encode() for token in tokens if token.encode() in words] + buckets


@settings(max_examples=60, derandomize=True, deadline=None)
@given(texts=st.lists(TEXTS, min_size=2, max_size=5), **HASHING)
def test_training_lists_the_features_of_fasttext(texts, word_ngrams, min_n, span):
    hashing = {"word_ngrams": word_ngrams, "min_n": min_n, "max_n": min_n + span}
    texts = [*texts, "a"]  # a corpus of empty texts is an error
    blocks = [Block(f"{text} __label__{i}\n") for i, text in enumerate(texts)]
    dataset = build_dataset(blocks, ClassifierOptions(bucket=BUCKET, min_count=2, **hashing))
    features = dataset.words + dataset.buckets.tolist()
    for text, rows in zip(texts, list_features(dataset.texts, dataset.labelled), strict=True):
        expected = list_expected_features(text, dataset.words, **hashing)
        actual = [features[row] for row in rows if row >= 0]
        assert sorted(actual, key=repr) == sorted(expected, key=repr)
        assert len(actual) <= dataset.max_features


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    texts=st.lists(TEXTS, max_size=5),
    shape=st.tuples(st.sampled_from([2, 9, 40]), st.sampled_from([1, 7, 16, 21])),
    is_pruned=st.booleans(),
    **HASHING,
)
def test_prediction_is_a_softmax_of_the_mean(texts, shape, is_pruned, word_ngrams, min_n, span):
    hashing = {"word_ngrams": word_ngrams, "min_n": min_n, "max_n": min_n + span}
    random, words, buckets = np.random.default_rng(0), [b"</s>", b"a", b"b"], range(0, BUCKET, 2)
    features = [*words, *buckets]
    data = ClassifierData(
        ClassifierSettings(bucket=BUCKET, **hashing), words, np.ones(3, np.int64),
        [f"__label__{i}" for i in range(shape[0])], np.ones(shape[0], np.int64),
        np.array(buckets, np.int32), random.standard_normal((len(features), shape[1]), np.float32),
        random.standard_normal(shape, np.float32), is_pruned=is_pruned,
    )  # fmt: skip
    model = Classifier(data)
    for text, labels, probabilities in zip(texts, *model.predict(texts, k=-1), strict=True):
        expected = list_expected_features(text, words, **hashing)
        rows = [features.index(feature) for feature in expected if feature in features]
        hidden = data.inputs[rows].sum(axis=0) / len(rows if is_pruned else expected)
        powers = np.exp(data.outputs @ hidden)
        np.testing.assert_allclose(model.compute_text_vector(text), hidden, atol=1e-5)
        np.testing.assert_allclose(probabilities, powers[list(labels)] / powers.sum(), atol=2e-5)
        assert sorted(labels) == model.labels and (np.diff(probabilities) <= 0).all()


@pytest.mark.parametrize("batch_size", [None, 16])
def test_the_step_limit_prevents_divergence(batch_size, train_file, test_file, monkeypatch):
    options = {"vector_size": 20, "loss": "ova", "alpha": 6, "epochs": 1, "workers": 1}
    options |= {"device": "cpu", "batch_size": batch_size}
    assert Classifier.train(train_file, **options).evaluate(test_file).overall.f1 > 0.9
    monkeypatch.setattr(layers, "MAX_SCORE_CHANGE", np.inf)
    with pytest.raises(DivergenceError):
        Classifier.train(train_file, **options)
