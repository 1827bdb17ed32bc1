"""Every layer and model against finite differences."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from w2v_xp import (
    CBOW,
    ArrayError,
    Embedding,
    EmbeddingDot,
    HierarchicalSoftmaxLoss,
    MatMul,
    NegativeSamplingLoss,
    RowGradient,
    SigmoidWithLoss,
    SimpleCBOW,
    SimpleSkipGram,
    SkipGram,
    SoftmaxWithLoss,
    UnigramSampler,
    convert_one_hot,
    to_cpu,
)
from w2v_xp.backend.checks import check_ids, defer_checks
from w2v_xp.nn.gradient_check import check_gradients

CORPUS = np.array([0, 1, 2, 3, 4, 1, 5, 6, 1, 0])


def sample_normal(*shape):
    return np.random.default_rng(shape).normal(0, 0.7, shape)


LAYERS = {
    "matmul": (lambda put: MatMul(put(sample_normal(4, 3))), [sample_normal(5, 4)]),
    "embedding": (lambda put: Embedding(put(sample_normal(4, 3))), [[1, 1, 3]]),
    "padding": (lambda put: Embedding(put(sample_normal(4, 3)), padding=True), [[[1, -1], [1, 0]]]),
    "dot": (lambda put: EmbeddingDot(put(sample_normal(4, 3))), [sample_normal(3, 3), [1, 1, 3]]),
    "dot ids": (
        lambda put: EmbeddingDot(put(sample_normal(4, 3))),
        [sample_normal(2, 3), [[1, 1], [3, 1]]],
    ),
    "dot rows": (
        lambda put: EmbeddingDot(put(sample_normal(4, 3))),
        [sample_normal(2, 5, 3), [[1, 1], [3, 1]]],
    ),
    "softmax": (lambda put: SoftmaxWithLoss(), [sample_normal(3, 4), [0, 3, 3]]),
    "softmax rows": (lambda put: SoftmaxWithLoss(), [sample_normal(2, 3), [[0, 1, 0], [2, 0, 1]]]),
    "sigmoid": (lambda put: SigmoidWithLoss(), [sample_normal(4), [0, 1, 1, 0]]),
    "negative": (
        lambda put: NegativeSamplingLoss(put(sample_normal(7, 3)), CORPUS),
        [sample_normal(3, 3), [1, 1, 6]],
    ),
    "tree": (
        lambda put: HierarchicalSoftmaxLoss(put(sample_normal(7, 3)), CORPUS),
        [sample_normal(3, 3), [1, 1, 6]],
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer_gradients(device, name):
    make, inputs = LAYERS[name]
    layer, inputs = make(device.put), [device.put(np.array(x)) for x in inputs]
    assert check_gradients(layer, *inputs) < 1e-6


MODELS = {
    "simple cbow": lambda **on: SimpleCBOW(7, 4, **on),
    "simple skipgram": lambda **on: SimpleSkipGram(7, 4, **on),
    "cbow": lambda **on: CBOW(7, 4, 2, CORPUS, **on),
    "cbow sum, hs": lambda **on: CBOW(7, 4, 2, CORPUS, mean=False, hs=True, negative=0, **on),
    "skipgram": lambda **on: SkipGram(7, 4, 2, CORPUS, **on),
    "skipgram, both": lambda **on: SkipGram(7, 4, 2, CORPUS, hs=True, **on),
}


@pytest.mark.parametrize("name", MODELS)
def test_model_gradients(device, name):
    model = MODELS[name](device=device)
    contexts, target = (
        device.put([[-1, 0, 2, 2], [0, 1, 3, 1], [6, 4, -1, -1]]),
        device.put([1, 2, 1]),
    )
    for param in model.params:
        param[...] = device.put(sample_normal(*param.shape).astype("f"))
    assert model.forward(contexts, target).dtype == device.xp.float32
    model.backward()
    for grad in model.grads:
        values = to_cpu(grad.dense() if isinstance(grad, RowGradient) else grad)
        assert values.dtype == np.float32 and abs(values).max() > 0.01
    assert check_gradients(model, contexts, target) < 3e-3


@pytest.mark.parametrize("model_class", [CBOW, SkipGram])
def test_padding_has_no_loss_and_no_gradient(device, model_class):
    model = model_class(7, 4, 2, CORPUS, hs=True, negative=0, device=device)
    model.params[1][...] = device.put(sample_normal(7, 4).astype("f"))
    assert float(model.forward([[-1, 3, 5, -1]], [1])) == pytest.approx(
        float(model.forward([[3, 5]], [1]))
    )
    model.forward([[-1, 3, 5, -1]], [1])
    model.backward()
    assert set(to_cpu(model.grads[0].ids)) == {3, 5}


@given(st.integers(1, 4), st.sampled_from([SimpleCBOW, SimpleSkipGram]))
def test_ids_and_one_hot_rows_agree_for_any_window(device, window, model_class):
    model = model_class(7, 3, device=device)
    model.word_vecs[...] = device.put(sample_normal(7, 3).astype("f"))
    contexts = device.put(np.random.default_rng(window).integers(7, size=(2, 2 * window)))
    target = device.put([3, 0])
    by_rows = model.forward(convert_one_hot(contexts, 7), convert_one_hot(target, 7))
    assert float(by_rows) == pytest.approx(float(model.forward(contexts, target)))
    probabilities = to_cpu(model.predict(contexts if model_class is SimpleCBOW else target))
    assert probabilities.shape == (2, 7)
    assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-6)


def test_losses_are_exact_for_large_scores(device):
    scores = device.put(np.array([[1e4, -1e4]], "f"))
    assert float(SoftmaxWithLoss().forward(scores, [1])) == 2e4
    layer = SigmoidWithLoss()
    assert float(layer.forward(scores, [[0, 0]])) == 1e4
    assert to_cpu(layer.backward()).tolist() == [[1, 0]]


def test_hierarchical_softmax_sums_to_one(device):
    layer, h = (
        HierarchicalSoftmaxLoss(device.put(sample_normal(7, 3)), CORPUS),
        device.put(sample_normal(1, 3)),
    )
    assert sum(np.exp(-float(layer.forward(h, [word]))) for word in range(7)) == pytest.approx(1)


@pytest.mark.parametrize("power", [0.75, 0, -0.5])
def test_the_sampler_follows_the_counts_and_avoids_the_target(device, power):
    counts = np.array([100, 30, 0, 10, 1])
    sampler = UnigramSampler(counts=counts, power=power, sample_size=50, device=device, seed=0)
    for target in 0, 3, 4:
        samples = to_cpu(sampler.get_negative_sample([target] * 1000))
        weights = np.array([c**power if c and i != target else 0 for i, c in enumerate(counts)])
        assert samples.shape == (1000, 50)
        assert target not in samples
        assert np.bincount(samples.ravel(), minlength=5) / samples.size == pytest.approx(
            weights / weights.sum(), abs=0.01
        )


@pytest.mark.parametrize(
    ("contexts", "target", "message"),
    [
        ([[0, 7]], [1], "id 7 is out of range for a vocabulary of 7"),
        ([[0, -2]], [1], "id -2 is out of range"),
        ([[0, 1]], [-1], "id -1 is out of range"),
        ([[0.0, 1.0]], [1], "ids must be integers"),
        ([0, 1], [1], r"contexts must have shape \(\w+, words\)"),
        ([[0, 1]], [1, 2], "must have shape"),
    ],
)
@pytest.mark.parametrize("name", MODELS)
def test_invalid_arrays_raise_array_error(device, name, contexts, target, message):
    with pytest.raises(ArrayError, match=message):
        MODELS[name](device=device).forward(contexts, target)


@pytest.mark.parametrize(("bad", "later"), [(-1, 0), (4, 1), (-1, 150), (4, 150)])
def test_a_deferred_check_still_fails(device, bad, later):
    def check_all(*ids):
        with defer_checks():
            for each in ids:
                check_ids(device.put([[2, each]]), 4)

    check_all(0, *[3] * later)
    with pytest.raises(ArrayError, match=f"id {bad} is out of range"):
        check_all(bad, *[3] * later)


@given(st.integers(1, 4), st.integers(1, 3), st.booleans(), st.integers(0, 9))
def test_coefficients_equal_the_materialized_gradient(device, batch, words, has_rates, seed):
    random, layer = (
        np.random.default_rng(seed),
        Embedding(device.put(sample_normal(4, 3)), padding=True),
    )
    layer.learning_rate_multipliers = device.put(np.array([0, 0.5, 1, 2])) if has_rates else None
    ids, coefficients = random.integers(-1, 4, (batch, words)), random.normal(size=(batch, words))
    dout, expected = random.normal(size=(batch, 3)), np.zeros((5, 3))
    np.add.at(expected, ids, coefficients[..., None] * dout[:, None, :])
    expected = expected[:4] * (np.array([[0], [0.5], [1], [2]]) if has_rates else 1)
    layer.forward(device.put(ids))
    layer.backward(device.put(dout), coefficients=device.put(coefficients))
    (grad,) = layer.grads
    assert np.asarray(grad) == pytest.approx(expected)
    assert np.asarray(RowGradient(grad.shape, grad.ids, grad.rows)) == pytest.approx(expected)


def test_cbow_calls_an_overridden_look_up(device):
    class Masking(CBOW):
        def look_up(self, contexts):
            vectors, present = super().look_up(contexts)
            return vectors, present & (self.device.put(contexts) != 5)

    plain, masking = (
        model_class(7, 4, 2, CORPUS, device=device) for model_class in (CBOW, Masking)
    )
    for model in plain, masking:
        model.params[1][...] = device.put(sample_normal(7, 4).astype("f"))
    expected = float(plain.forward([[3, -1, 2]], [1]))
    assert float(masking.forward([[3, 5, 2]], [1])) == pytest.approx(expected)
