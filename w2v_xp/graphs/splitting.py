"""Sampling the linked and the unlinked pairs of nodes on which link prediction is scored."""

import logging

import numpy as np

from w2v_xp.errors import CorpusError
from w2v_xp.graphs.graph import NODE_BITS, NODE_MASK, Graph, find_edges, pack_edges

MAX_SAMPLING_ROUNDS = 100

logger = logging.getLogger("w2v_xp")


def select_held_out_pairs(
    graph: Graph, fraction: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return random linked pairs outside of a random spanning forest."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    (first, second), random = graph.list_pairs(), np.random.default_rng(seed)
    order, shape = random.permutation(len(first)), (len(graph.nodes),) * 2
    ranks = np.arange(1.0, len(order) + 1)
    ends = (end[order].astype(np.int32) for end in (first, second))
    forest = minimum_spanning_tree(csr_array((ranks, tuple(ends)), shape))
    candidates = np.delete(order, forest.data.astype(np.int64) - 1)
    if not len(candidates):
        raise CorpusError("no edge can be held out: removing any would disconnect the graph")
    if (count := max(1, round(fraction * len(first)))) > len(candidates):
        logger.warning(
            f"held out only {len(candidates):,} of {len(first):,} edges: removing more would "
            "disconnect the graph"
        )
    selected = np.sort(random.permutation(candidates)[:count])
    return first[selected], second[selected]


def sample_unlinked_pairs(
    edges: np.ndarray, nodes: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` uniform pairs of different `nodes` that are not in the sorted `edges`."""
    pairs = np.zeros(0, np.int64)
    for _ in range(MAX_SAMPLING_ROUNDS):
        first, second = random.choice(nodes, (2, count + 1000))
        sampled = pack_edges(first, second)[first != second]
        if len(pairs := np.append(pairs, sampled[find_edges(edges, sampled) < 0])) >= count:
            return pairs[:count] >> NODE_BITS, pairs[:count] & NODE_MASK
    raise CorpusError("link prediction needs unlinked pairs, but nearly all nodes are linked")
