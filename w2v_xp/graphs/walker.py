"""DeepWalk's and node2vec's random walks as array operations over many walkers, on any device.

After the edge t -> v, node2vec takes v -> x with a probability proportional to its weight times

    1 / p   if x is t,
    1       if there is an edge t -> x,
    1 / q   otherwise.

Tables of these probabilities would need an entry for each pair of adjacent edges. So a step is
sampled by rejection: the edge back to t is proposed with its exact factor, any other edge with the
larger of 1 and 1 / q, and the proposal is accepted with the ratio of its true factor to that bound.
A step takes at most max(q, 1 / q) trials on average, whatever p and the graph are.
"""

import itertools

import numpy as np

from w2v_xp.backend import Array, Device, activate_own_device
from w2v_xp.backend.array_ops import put_rows
from w2v_xp.corpus.ids import BREAK
from w2v_xp.graphs.graph import NODE_BITS, NODE_MASK, Graph, find_edges, reverse_edges

WEIGHT_UNITS = 2**30  # for each node's edges together; as integers they sum without rounding
ACCEPTANCE_BITS = 24  # of a trial's 64 random bits; the others select the edge
FILTER_SLOTS_PER_EDGE, MAX_FILTER_BITS = 16, 28
GOLDEN_GAMMA = 0x9E3779B97F4A7C15


def mix_bits(state: Array) -> Array:
    """SplitMix64's output function, on an array of uint64."""
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
    state = (state ^ (state >> 27)) * 0x94D049BB133111EB
    return state ^ (state >> 31)


def compute_weight_bounds(graph: Graph, weights: np.ndarray) -> np.ndarray:
    """Return the cumulative weights as integers: edge `i` has `bounds[i]` to `bounds[i + 1]`."""
    sources = graph.edges >> NODE_BITS
    fractions = weights / np.bincount(sources, weights)[sources]
    units = np.rint(fractions * WEIGHT_UNITS).astype(np.int64).clip(1)
    return np.cumulative_sum(units, include_initial=True)


class Walker:
    """Generates walks by number. A walk depends only on its number, the seed and the graph.

    Every edge owns an interval of integers, whose length is its weight. A node's intervals are
    adjacent, so a uniform integer between its bounds selects one of its edges.
    """

    def __init__(
        self, graph: Graph, length: int, p: float, q: float, seed: int, device: Device
    ) -> None:
        self.length, self.p, self.q, self.device, self.xp = length, p, q, device, device.xp
        random, put = np.random.default_rng(seed), device.put
        self.key = int(random.integers(2**62))
        self.start_nodes = put(random.permutation(len(graph.nodes)))
        bounds = None if graph.weights is None else compute_weight_bounds(graph, graph.weights)
        node_bounds = graph.offsets if bounds is None else bounds[graph.offsets]
        self.edges, self.edge_bounds = put(graph.edges), None if bounds is None else put(bounds)
        self.node_starts, self.node_weights = put(node_bounds[:-1]), put(np.diff(node_bounds))
        if not p == q == 1:  # the start and length of the interval of each edge's reverse edge
            reverse = find_edges(graph.edges, reverse_edges(graph.edges))
            starts = reverse if bounds is None else bounds[reverse]
            lengths = (reverse >= 0) * (1 if bounds is None else np.diff(bounds)[reverse])
            starts = (starts - node_bounds[graph.edges & NODE_MASK]) * (reverse >= 0)
            self.reverse_intervals = put(starts << NODE_BITS | lengths)
        if q != 1:
            slot_bits = (FILTER_SLOTS_PER_EDGE * len(graph.edges)).bit_length() - 1
            self.filter_bits = min(slot_bits, MAX_FILTER_BITS)
            is_used = np.zeros(2**self.filter_bits, bool)
            is_used[self._hash_edges(graph.edges)] = True
            self.edge_filter = put(is_used)

    @activate_own_device
    def generate_walks(self, numbers: range) -> Array:
        """Return a row of int32 node indices for each walk, followed by at least one BREAK.

        Each iteration is one trial of every unfinished walker, so none waits for another's step.
        """
        xp, count, handle = self.xp, len(numbers), self.device.handle
        walks = xp.full((self.length + 1) * count, BREAK, dtype=xp.int32, device=handle)
        slots = xp.arange(count, dtype=xp.int64, device=handle)  # step * count + walker
        nodes = xp.take(self.start_nodes, (slots + numbers.start) % self.start_nodes.shape[0])
        keys = mix_bits(xp.astype(slots + (numbers.start + self.key), xp.uint64) * GOLDEN_GAMMA)
        edges = xp.zeros_like(slots)  # the index of each walker's last edge
        for trial in itertools.count():
            put_rows(walks, slots, xp.astype(nodes, xp.int32))
            weights = xp.take(self.node_weights, nodes)
            is_active = (weights > 0) & (slots < (self.length - 1) * count)
            if not xp.all(is_active):
                if not (active := xp.nonzero(is_active)[0]).shape[0]:
                    break
                state = slots, nodes, keys, edges, weights
                slots, nodes, keys, edges, weights = (xp.take(each, active) for each in state)
            random = mix_bits(keys + (trial + 1) * GOLDEN_GAMMA % 2**64)
            if trial == 0 or self.p == self.q == 1:
                offsets = xp.astype(
                    self._to_uniform(random) * xp.astype(weights, xp.float64), xp.int64
                )
                edges = self._find_edges_at(nodes, offsets)
                slots += count
            else:
                proposals, is_accepted = self._propose_edges(edges, nodes, weights, random)
                steps = xp.astype(is_accepted, xp.int64)  # `where` is slow on random conditions
                edges += steps * (proposals - edges)
                slots += steps * count
            nodes = xp.take(self.edges, edges) & NODE_MASK
        rows = xp.reshape(xp.reshape(walks, (-1, count)).T, (-1,))  # copies, to row-major order
        return xp.reshape(rows, (count, -1))

    def _to_uniform(self, random: Array) -> Array:
        """Return float64 in [0, 1) from the high bits."""
        integers = self.xp.astype(random >> ACCEPTANCE_BITS, self.xp.int64)
        return self.xp.astype(integers, self.xp.float64) * 2.0 ** (ACCEPTANCE_BITS - 64)

    def _find_edges_at(self, nodes: Array, offsets: Array) -> Array:
        """Return the index of the edge that owns each offset into a node's intervals."""
        points = self.xp.take(self.node_starts, nodes) + offsets
        if self.edge_bounds is None:
            return points
        return self.xp.searchsorted(self.edge_bounds, points, side="right") - 1

    def _propose_edges(
        self, edges: Array, nodes: Array, weights: Array, random: Array
    ) -> tuple[Array, Array]:
        """Return an edge to follow each of `edges`, and whether it is accepted."""
        xp, bound = self.xp, max(1, 1 / self.q)
        reverse = xp.take(self.reverse_intervals, edges)
        reverse_start, reverse_weight = reverse >> NODE_BITS, reverse & NODE_MASK
        other_weight = xp.astype(weights - reverse_weight, xp.float64)
        total = other_weight + xp.astype(reverse_weight, xp.float64) * (1 / self.p / bound)
        points = self._to_uniform(random) * total
        is_return = points >= other_weight
        offsets = xp.astype(xp.minimum(points, other_weight), xp.int64)
        offsets += xp.astype(offsets >= reverse_start, xp.int64) * reverse_weight  # skip it
        proposals = self._find_edges_at(nodes, xp.where(is_return, reverse_start, offsets))
        if self.q == 1:
            return proposals, xp.ones_like(is_return)
        # Below the smaller factor a proposal is accepted whatever its distance from t.
        threshold = round(min(self.q, 1 / self.q) * 2**ACCEPTANCE_BITS)
        is_accepted = is_return | ((random & 2**ACCEPTANCE_BITS - 1) < threshold)
        previous = xp.take(self.edges, edges) & ~NODE_MASK
        queries = previous | (xp.take(self.edges, proposals) & NODE_MASK)
        is_adjacent = self._contains_edges(queries, ~is_accepted)
        return proposals, is_accepted | (is_adjacent if self.q > 1 else ~is_adjacent)

    def _hash_edges(self, edges: Array) -> Array:
        return (edges * (GOLDEN_GAMMA - 2**64) >> 64 - self.filter_bits) & 2**self.filter_bits - 1

    def _contains_edges(self, queries: Array, mask: Array) -> Array:
        """Return whether each of `queries` is an edge; False where `mask` is.

        Most are not, and a Bloom filter with one hash function rejects those without a search.
        """
        xp = self.xp
        is_edge = mask & xp.take(self.edge_filter, self._hash_edges(queries))
        indices = xp.nonzero(is_edge)[0]
        queries = xp.take(queries, indices)
        last_not_above = xp.maximum(xp.searchsorted(self.edges, queries, side="right") - 1, 0)
        put_rows(is_edge, indices, xp.take(self.edges, last_not_above) == queries)
        return is_edge
