"""The windows that the layers train on, against their definition."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from w2v_xp import read_corpus
from w2v_xp.config import Options
from w2v_xp.nn.tiles import Tiles
from w2v_xp.training.backends.windows import WindowSampler


def list_windows(windows):
    contexts, centres = windows.get_batch(slice(0, len(windows.left)))
    return [(c, row[row >= 0].tolist()) for c, row in zip(centres.tolist(), contexts, strict=True)]


SENTENCES = st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=30), min_size=1, max_size=6)


@given(SENTENCES, st.integers(1, 12), st.integers(1, 40))
def test_any_chunks_give_each_full_window_once(sentences, window, chunk_size):
    corpus = read_corpus(sentences, min_count=1)
    index = {key: i for i, key in enumerate(corpus.vocabulary.keys)}
    expected = [
        (ids[i], ids[max(0, i - window) : i] + ids[i + 1 : i + 1 + window])
        for ids in ([index[key] for key in sentence] for sentence in sentences)
        for i in range(len(ids))
        if len(ids) > 1
    ]
    sampler = WindowSampler(corpus, Options(window=window, sample=0, shrink_windows=False))
    random, actual = np.random.default_rng(0), []
    for start in range(0, len(corpus.ids), chunk_size):
        actual += list_windows(sampler.sample_windows(random, start, start + chunk_size))
    assert actual == expected


@given(SENTENCES, st.integers(1, 12), st.integers(1, 9))
def test_tiles_contain_the_same_windows(sentences, window, tile_size):
    corpus = read_corpus([*sentences, list(range(10, 30))], min_count=1)
    sampler = WindowSampler(corpus, Options(window=window, sample=0.03))
    windows = sampler.sample_windows(np.random.default_rng(0), 0, len(corpus.ids))
    tiles = Tiles(*windows.split_tiles(tile_size), None)
    actual = [
        (centre, halo[row].tolist())
        for halo, centres, band in zip(
            tiles.halo, tiles.centres, tiles.build_band(bool), strict=True
        )
        for centre, row in zip(centres, band, strict=True)
        if row.any()
    ]
    assert actual == list_windows(windows)


def test_subsampling_and_radii_follow_their_distributions():
    corpus = read_corpus([np.random.default_rng(0).choice(3, 60_000, p=[0.8, 0.15, 0.05])])
    sampler = WindowSampler(corpus, Options(window=4, sample=0.02))
    windows = sampler.sample_windows(np.random.default_rng(1), 0, len(corpus.ids))
    counts = corpus.vocabulary.counts
    ratios = 0.02 * 60_000 / counts
    expected = counts * np.minimum(1, np.sqrt(ratios) + ratios)
    assert np.bincount(windows.tokens[4:-4]) == pytest.approx(expected, rel=0.04)
    assert (windows.left == windows.right)[4:-4].all()
    frequencies = np.bincount(windows.left[4:]) / len(windows.left)
    assert frequencies == pytest.approx([0, *[0.25] * 4], abs=0.015)
