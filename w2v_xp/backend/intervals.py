"""Finding which of many intervals a point lies in."""

import functools

import numpy as np

from w2v_xp.backend import CPU, Array, find_device

SLOTS_PER_INTERVAL = 4


class Intervals:
    """The unit interval, split at sorted `edges`. An edge belongs to the interval above it."""

    def __init__(self, edges: Array) -> None:
        self.edges = edges

    def find(self, points: Array) -> Array:
        """The index of each point's interval."""
        if (device := find_device(self.edges, points)) != CPU or not len(self.edges):
            return device.xp.searchsorted(self.edges, points, side="right")
        # Binary search is slow on a CPU (branch mispredictions), so a guide table comes first.
        flat, slots = points.ravel(), len(self._guide) - 1
        indices = self._guide[(flat * slots).astype(np.intp)].astype(np.int64)
        beyond = np.flatnonzero(self.edges.take(indices, mode="clip") <= flat)
        indices[beyond] = self.edges.searchsorted(flat[beyond], side="right")
        return indices.reshape(points.shape)

    @functools.cached_property
    def _guide(self) -> np.ndarray:
        """The interval at the start of each of many equal slots (Chen and Asau, 1974)."""
        slots = 1 << (SLOTS_PER_INTERVAL * len(self.edges)).bit_length()  # so nothing is rounded
        return self.edges.searchsorted(np.arange(slots + 1) / slots, side="right").astype(np.int32)
