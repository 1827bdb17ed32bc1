"""The tables that are built from word counts: alias table, Huffman tree and subsampling."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from w2v_xp.vocabulary.huffman import HuffmanTree
from w2v_xp.vocabulary.sampling import (
    build_alias_table,
    compute_keep_probabilities,
    compute_noise_distribution,
)

COUNTS = st.lists(st.integers(1, 10**6) | st.integers(1, 3), min_size=1, max_size=60).map(np.array)


@given(COUNTS, st.sampled_from([0.75, 1, 0, -1]))
def test_the_alias_table_encodes_the_distribution(counts, exponent):
    probabilities = compute_noise_distribution(counts, exponent)
    thresholds, aliases = build_alias_table(probabilities).T
    acceptance = thresholds / 2**32
    assert (acceptance + np.bincount(aliases, 1 - acceptance, len(counts))) / len(
        counts
    ) == pytest.approx(probabilities, abs=1e-8)


@given(COUNTS)
def test_the_huffman_code_is_complete_and_optimal(counts):
    paths, depths, node_counts = HuffmanTree.build(counts)
    assert (depths == np.count_nonzero(paths, axis=1)).all()
    assert len({tuple(path) for path in paths.tolist()}) == len(counts)
    assert (0.5**depths).sum() == 1
    weights, cost = sorted(counts), 0
    while len(weights) > 1:
        cost += weights[0] + weights[1]
        weights = sorted([weights[0] + weights[1], *weights[2:]])
    assert (counts * depths).sum() == cost
    assert node_counts.tolist() == [
        counts[(abs(paths) == node + 1).any(axis=1)].sum() for node in range(len(counts))
    ]


def test_a_sample_of_one_or_more_is_a_count():
    assert compute_keep_probabilities(np.array([1000, 1010, 10**5]), 1000) == pytest.approx(
        [1, 1, 0.188], abs=1e-3
    )
