"""Libraries that call gensim's `Word2Vec` do as well at their defaults with ours substituted."""

import functools
import importlib
import importlib.util
import sys
from unittest import mock

import numpy as np
import pytest

from w2v_xp import Word2Vec

# These libraries are older than the NumPy and SciPy that they meet here.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")
GROUP_COUNT, GROUP_SIZE = 5, 40


def import_or_skip(name):
    if not importlib.util.find_spec(package := name.partition(".")[0]):
        pytest.skip(f"needs {package}: run nox -s interop")
    return importlib.import_module(name)


@pytest.fixture(scope="module")
def graph():
    """Its groups overlap enough that neither library separates them perfectly."""
    return import_or_skip("networkx").planted_partition_graph(
        GROUP_COUNT, GROUP_SIZE, 0.25, 0.025, seed=0
    )


def compute_auc(vectors):
    """The probability that two nodes of one group are nearer than two of different groups."""
    unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    first, second = np.triu_indices(len(unit_vectors), 1)
    cosines, is_same_group = (
        (unit_vectors @ unit_vectors.T)[first, second],
        first // GROUP_SIZE == second // GROUP_SIZE,
    )
    return (
        np.sort(cosines[~is_same_group]).searchsorted(cosines[is_same_group]).mean()
        / (~is_same_group).sum()
    )


def assert_equal_quality(monkeypatch, module, embed):
    expected = compute_auc(embed())
    substitute = mock.Mock(wraps=Word2Vec)
    monkeypatch.setattr(module, "Word2Vec", substitute)
    actual = compute_auc(embed())
    assert substitute.call_count == 1
    assert actual > expected - 0.01 > 0.8


def test_pecanpy(graph, monkeypatch):
    # It takes only annotations from nptyping, which does not import under NumPy 2.
    monkeypatch.setitem(sys.modules, "nptyping", mock.MagicMock())
    pecanpy = import_or_skip("pecanpy.pecanpy")
    edges = import_or_skip("networkx").to_numpy_array(graph)
    walker = pecanpy.SparseOTF.from_mat(edges, [str(node) for node in graph])
    walker.simulate_walks = functools.cache(walker.simulate_walks)  # the same walks for both
    assert_equal_quality(monkeypatch, pecanpy, walker.embed)


def test_node2vec(graph, monkeypatch):
    walks = import_or_skip("node2vec").Node2Vec(graph)
    nodes = [str(node) for node in graph]
    assert_equal_quality(
        monkeypatch, import_or_skip("gensim.models"), lambda: walks.fit().wv[nodes]
    )


def test_karateclub_deepwalk(graph, monkeypatch):
    deepwalk = import_or_skip("karateclub.node_embedding.neighbourhood.deepwalk")

    def embed():
        model = deepwalk.DeepWalk()
        model.fit(graph.copy())
        return model.get_embedding()

    assert_equal_quality(monkeypatch, deepwalk, embed)
