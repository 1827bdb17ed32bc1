"""Sizes the corpus segments between which training can report progress, save and stop."""

import numpy as np

from w2v_xp.corpus.corpus import Corpus
from w2v_xp.corpus.ids import BREAK
from w2v_xp.kernels.backend import TrainingBackend

SEGMENT_SECONDS = 0.25
PAIRS_PER_SEGMENT = 2**22  # for each thread: about what it trains in that time
MAX_UNIFORM_CONTEXTS = 32  # with no more in a window, all tokens cost about the same


class SegmentSizer:
    """Sizes each segment by the throughput of the previous one.

    Under a wide window, a long sentence costs far more per token than a short one. Past throughput
    is then a poor estimate, so the pairs in the next segment are counted too.
    """

    def __init__(self, backend: TrainingBackend, corpus: Corpus, window: int) -> None:
        self.backend, self.ids = backend, corpus.ids
        self.context_count = min(2 * window, corpus.longest)
        self.size = backend.min_segment_size

    def get_stop(self, start: int) -> int:
        """Return the end of the segment that begins at `start`."""
        size = self.size
        if self.context_count > MAX_UNIFORM_CONTEXTS and size > self.backend.min_segment_size:
            size = self._align_size(self._limit_pairs(start, start + size) - start)
        return min(self.backend.length, start + size)

    def record_duration(self, size: int, seconds: float) -> None:
        target_size = int(size * SEGMENT_SECONDS / max(seconds, 1e-6))
        self.size = self._align_size(min(8 * self.size, target_size))

    def _align_size(self, size: int) -> int:
        backend = self.backend
        return min(
            backend.max_segment_size,
            max(backend.min_segment_size, size - size % backend.granularity),
        )

    def _limit_pairs(self, start: int, stop: int) -> int:
        """Return `stop`, lowered until the segment has at most PAIRS_PER_SEGMENT per thread."""
        margin = self.context_count  # enough to measure a sentence that crosses a boundary
        first = max(0, start - margin)
        ids = self.ids[first : stop + margin]
        edges = first + np.concatenate([[0], np.flatnonzero(ids == BREAK) + 1, [len(ids)]])
        lengths = np.diff(edges)
        pairs = np.cumulative_sum(lengths * lengths.clip(max=margin), include_initial=True)
        limit = np.interp(start, edges, pairs) + PAIRS_PER_SEGMENT * self.backend.thread_count
        return stop if limit >= pairs[-1] else min(stop, int(np.interp(limit, pairs, edges)))
