"""Tiles and shared pools against word2vec's definition, one pair at a time on the same samples."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from w2v_xp import CBOW, NegativeSamplingLoss, SkipGram, to_cpu
from w2v_xp.nn.gradients import add_gradients
from w2v_xp.nn.tiles import Tiles, compute_tile_gradients, get_pool_shape

COUNTS = np.array([20, 9, 7, 5, 3, 2, 1])


def make_model(device, model_class, **options):
    model = model_class(7, 5, 3, counts=COUNTS, device=device, **options)
    for i, param in enumerate(model.params):
        param[...] = device.put(np.random.default_rng(i).normal(0, 0.5, (7, 5)).astype("f"))
    return model


def compute_reference(model, tiles):
    """The loss and the gradients, with a Python loop over windows and their predictions."""
    inputs, *outputs = (to_cpu(param).astype(float) for param in model.params)
    loss, grads = 0.0, [np.zeros((7, 5)) for _ in model.params]
    (tile_count, tile_size), radius = tiles.left.shape, tiles.radius
    pools = tiles.pools.reshape(-1, tiles.pools.shape[2]) if model.ns_loss else None
    is_cbow = isinstance(model, CBOW)
    for window, (tile, i) in enumerate(np.ndindex(tile_count, tile_size)):
        halo, centre = tiles.halo[tile].tolist(), radius + i
        context = halo[centre - tiles.left[tile, i] : centre]
        context += halo[centre + 1 : centre + 1 + tiles.right[tile, i]]
        predictions = []  # matrix, row, label, weight
        if model.ns_loss:
            pool = pools[window % len(pools) if is_cbow else tile]
            weight = model.ns_loss.sampler.sample_size / len(pool)
            predictions += [(0, halo[centre], 1, 1)]
            predictions += [(0, word, 0, weight) for word in pool if word != halo[centre]]
        if model.hs_loss:
            path = model.hs_loss.tree.paths[halo[centre]]
            predictions += [(-1, abs(code) - 1, code > 0, 1) for code in path if code]
        for words in [context] if is_cbow and context else [[word] for word in context]:
            factor = 1 / len(words) if is_cbow and model.mean else 1
            h = factor * inputs[words].sum(axis=0)
            for matrix, row, label, weight in predictions:
                probability = 1 / (1 + np.exp(-h @ outputs[matrix][row]))
                loss -= weight * np.log(probability if label else 1 - probability)
                error = weight * (probability - label)
                grads[1:][matrix][row] += error * h
                np.add.at(grads[0], words, factor * error * outputs[matrix][row])
    return loss, grads


def sample_tiles(model, tile_count, tile_size, radius, seed):
    random = np.random.default_rng(seed)
    return Tiles(
        random.integers(7, size=(tile_count, tile_size + 2 * radius)),
        *random.integers(radius + 1, size=(2, tile_count, tile_size)),
        random.integers(7, size=(tile_count, *get_pool_shape(model, tile_size))),
    )


def compute_dense(model, tiles):
    loss, terms = compute_tile_gradients(model, Tiles._make(map(model.device.put, tiles)))
    return float(loss), [np.asarray(add_gradients(each)) for each in terms]


@pytest.mark.parametrize("options", [{}, {"hs": True, "negative": 0}, {"hs": True, "negative": 9}])
@pytest.mark.parametrize("name", ["skipgram", "cbow", "cbow sum"])
@settings(max_examples=6)
@given(st.integers(1, 3), st.sampled_from([1, 3, 8, 32]), st.integers(1, 4), st.integers(0, 99))
def test_tile_gradients_equal_the_definition(
    device, name, options, tile_count, tile_size, radius, seed
):
    options = options if name == "skipgram" else options | {"mean": name == "cbow"}
    model = make_model(device, SkipGram if name == "skipgram" else CBOW, **options)
    tiles = sample_tiles(model, tile_count, tile_size, radius, seed)
    (loss, grads), expected = compute_dense(model, tiles), compute_reference(model, tiles)
    assert loss == pytest.approx(expected[0], rel=1e-4)
    np.testing.assert_allclose(grads, expected[1], rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize("sgd_learning_rate", [None, 1e-3])
@pytest.mark.parametrize(
    ("model_class", "options"), [(SkipGram, {}), (CBOW, {}), (CBOW, {"mean": False})]
)
def test_tile_gradients_equal_those_of_backward(device, model_class, options, sgd_learning_rate):
    model = make_model(device, model_class, hs=True, negative=0, **options)
    model.sgd_learning_rate = sgd_learning_rate
    tiles = sample_tiles(model, 2, 8, 3, 0)
    tiles.left[...] = tiles.left.clip(min=1)
    loss, grads = compute_dense(model, tiles)
    contexts = np.where(tiles.build_band(bool), tiles.halo[:, None, :], -1).reshape(16, -1)
    expected = model.forward(device.put(contexts), device.put(tiles.centres.ravel()))
    model.backward(16)
    assert loss == pytest.approx(16 * float(expected), rel=1e-5)
    np.testing.assert_allclose(grads, [np.asarray(grad) for grad in model.grads], atol=1e-4)


def test_pooled_samples_have_the_expected_gradient():
    random, batch_size = np.random.default_rng(0), 200_003
    W, h = random.normal(0, 0.5, (7, 5)), random.normal(0, 0.5, 5)
    layer = NegativeSamplingLoss(W, counts=COUNTS, seed=0)
    layer.learning_rate_multipliers = np.array([1, 1, 0.5, 0, 1, 1, 1])
    layer.forward(np.tile(h, (batch_size, 1)), np.ones(batch_size, int))
    dh = layer.backward()
    errors = 5 * layer.sampler.word_p / (1 + np.exp(-W @ h))
    errors[1] = -1 / (1 + np.exp(W[1] @ h))
    assert len(layer.grads[0].ids) < 1.6 * batch_size
    assert dh.sum(axis=0) == pytest.approx(errors @ W, abs=0.02)
    expected = np.outer(errors * layer.learning_rate_multipliers, h)
    assert np.asarray(layer.grads[0]) == pytest.approx(expected, abs=0.02)
