"""The tree of hierarchical softmax, in which frequent words have short paths."""

from typing import NamedTuple

import numpy as np


class HuffmanTree(NamedTuple):
    """Inner nodes are numbered from the root, most frequent first.

    `paths[word]` lists the nodes from the root, then zeros. Each is node + 1 or -(node + 1): the
    sign is the word's code bit there.
    """

    paths: np.ndarray
    depths: np.ndarray
    node_counts: np.ndarray  # the tokens that pass through each node

    @classmethod
    def build(cls, counts: np.ndarray) -> "HuffmanTree":
        word_count = len(counts)
        order = np.argsort(counts, kind="stable")
        children, merged = _merge_lightest(np.maximum(counts[order], 1).tolist())
        root = 2 * word_count - 2
        parent, signed = np.full(root + 1, root), np.zeros(root + 1, np.int32)
        parent[children] = np.repeat(np.arange(word_count, root + 1), 2)
        signed[children] = (root + 1 - parent[children]) * np.tile([1, -1], word_count - 1)

        leaves = np.argsort(order)
        depths, node = np.zeros(word_count, np.int32), leaves
        while (active := node != root).any():
            depths += active
            node = parent[node]
        paths, node = np.zeros((word_count, depths.max(initial=1)), np.int32), leaves
        for height in range(depths.max()):
            active = np.flatnonzero(depths > height)
            paths[active, depths[active] - 1 - height] = signed[node[active]]
            node = parent[node]
        return cls(paths, depths, np.array([*reversed(merged), 0]))


def _merge_lightest(ascending: list[int]) -> tuple[list[int], list[int]]:
    """Join the two lightest nodes until one is left. Returns the pairs in order, and their sums.

    Sums arise in ascending order too, so two queues do the work of a heap.
    """
    leaves = len(ascending)
    weights, children = list(ascending), []
    leaf, inner = 0, leaves
    for _ in range(leaves - 1):
        for _ in range(2):
            if leaf < leaves and (inner == len(weights) or weights[leaf] <= weights[inner]):
                children.append(leaf)
                leaf += 1
            else:
                children.append(inner)
                inner += 1
        weights.append(weights[children[-1]] + weights[children[-2]])
    return children, weights[leaves:]
