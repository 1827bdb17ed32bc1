"""A graph as sorted arrays of edges, in memory proportional to their number."""

import functools
import json
import zlib
from dataclasses import dataclass

import numpy as np

from w2v_xp.vocabulary.keys import Key

NODE_BITS = 32
NODE_MASK = 2**NODE_BITS - 1


def pack_edges(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each edge as one int64, which sorts by source and then by target."""
    return sources.astype(np.int64) << NODE_BITS | targets


def reverse_edges(edges: np.ndarray) -> np.ndarray:
    return pack_edges(edges & NODE_MASK, edges >> NODE_BITS)


def find_edges(edges: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the index of each of `queries` in the sorted, non-empty `edges`, or -1."""
    indices = edges.searchsorted(queries).clip(max=len(edges) - 1)
    indices[edges[indices] != queries] = -1
    return indices


@dataclass(frozen=True, eq=False)
class Graph:
    """Node `i` is `nodes[i]`. An undirected graph stores each edge in both directions."""

    nodes: list[Key]
    edges: np.ndarray  # from `pack_edges`; sorted and distinct
    weights: np.ndarray | None  # positive; None if all are equal
    directed: bool

    @classmethod
    def from_edges(
        cls, nodes: list[Key], edges: np.ndarray, weights: np.ndarray | None, directed: bool
    ) -> "Graph":
        """Merge repeated edges, drop those of weight 0, and add the reverse ones if undirected."""
        if weights is not None:
            edges, weights = edges[weights > 0], weights[weights > 0]
        edges, weights = _merge_edges(edges, weights)
        if not directed:
            reverse, reverse_weights = _merge_edges(reverse_edges(edges), weights)
            is_symmetric = np.array_equal(edges, reverse) and (
                weights is None or (weights == reverse_weights).all()
            )
            if not is_symmetric:
                if weights is not None:
                    is_loop = reverse >> NODE_BITS == reverse & NODE_MASK
                    weights = np.append(weights, reverse_weights * ~is_loop)
                edges, weights = _merge_edges(np.append(edges, reverse), weights)
        is_uniform = weights is None or (weights == weights[:1]).all()
        return cls(nodes, edges, None if is_uniform else weights, directed)

    @functools.cached_property
    def offsets(self) -> np.ndarray:
        """The edges from node `i` are `edges[offsets[i] : offsets[i + 1]]`."""
        return self.edges.searchsorted(np.arange(len(self.nodes) + 1, dtype=np.int64) << NODE_BITS)

    @functools.cached_property
    def checksum(self) -> int:
        checksum = zlib.crc32(self.edges.data, zlib.crc32(json.dumps(self.nodes).encode()))
        return checksum if self.weights is None else zlib.crc32(self.weights.data, checksum)

    def list_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the two nodes of each linked pair once, in order. Omits self-loops."""
        ends = self.edges >> NODE_BITS, self.edges & NODE_MASK
        pairs = pack_edges(np.minimum(*ends), np.maximum(*ends))[ends[0] != ends[1]]
        pairs = _merge_edges(pairs, None)[0]
        return pairs >> NODE_BITS, pairs & NODE_MASK

    def remove_pairs(self, first: np.ndarray, second: np.ndarray) -> "Graph":
        """Return a copy with no edge between `first[i]` and `second[i]`, in either direction."""
        indices = find_edges(
            self.edges, np.append(pack_edges(first, second), pack_edges(second, first))
        )
        indices = indices[indices >= 0]
        weights = None if self.weights is None else np.delete(self.weights, indices)
        return Graph(self.nodes, np.delete(self.edges, indices), weights, self.directed)


def _merge_edges(
    edges: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the distinct edges in order, and the sum of each one's weights."""
    if weights is None:
        edges = np.sort(edges)
    else:
        order = np.argsort(edges)
        edges, weights = edges[order], weights[order]
    is_first = np.append(True, edges[1:] != edges[:-1])[: len(edges)]
    if weights is not None:
        weights = np.add.reduceat(weights, np.flatnonzero(is_first))
    return edges[is_first], weights
