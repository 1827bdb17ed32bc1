"""Sampling the windows of a corpus with NumPy: subsampling, and each window's radius."""

import math
from typing import NamedTuple

import numpy as np

from w2v_xp.backend import Array, find_device
from w2v_xp.backend.array_ops import take_rows
from w2v_xp.config import Options
from w2v_xp.corpus.corpus import Corpus
from w2v_xp.corpus.ids import BREAK
from w2v_xp.nn.layers import PADDING
from w2v_xp.vocabulary.sampling import compute_keep_probabilities

MARGIN_RADII = 8  # a chunk's margin is expected to keep this many times `radius` tokens
MAX_RADIUS = 2**30  # fits int32


class Windows(NamedTuple):
    """Consecutive windows. Window `i` is centred on `tokens[radius + i]`."""

    tokens: Array  # the centre words, with `radius` more words on each side
    left: Array  # the number of context words before each centre
    right: Array  # and after it

    @property
    def radius(self) -> int:
        return (self.tokens.shape[0] - self.left.shape[0]) // 2

    def get_batch(self, part: slice) -> tuple[Array, Array]:
        """`contexts` and `target` of these windows, as a model's `forward` takes them."""
        xp, radius = (device := find_device(self.tokens)).xp, self.radius
        offsets = xp.arange(-radius, radius, dtype=self.left.dtype, device=device.handle)
        offsets += xp.astype(offsets >= 0, offsets.dtype)
        centres = xp.arange(part.start + radius, part.stop + radius, device=device.handle)
        mask = (-offsets <= self.left[part, None]) & (offsets <= self.right[part, None])
        contexts = xp.where(mask, take_rows(self.tokens, centres[:, None] + offsets), PADDING)
        return contexts, take_rows(self.tokens, centres)

    def split_tiles(self, tile_size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`halo`, `left` and `right` of `Tiles`, on the host. Empty windows fill the last tile."""
        padding = -len(self.left) % tile_size
        tokens = np.append(self.tokens, self.tokens[-1:].repeat(padding))
        halos = np.lib.stride_tricks.sliding_window_view(tokens, tile_size + 2 * self.radius)
        left, right = (
            np.append(counts, np.zeros(padding, counts.dtype)).reshape(-1, tile_size)
            for counts in (self.left, self.right)
        )
        return halos[::tile_size], left, right


class WindowSampler:
    """Samples the windows of any range of a corpus's ids.

    Attributes:
        radius: The maximum number of context words on each side.
        expected_counts: Each word's expected number of windows per epoch.
        windows_per_id: The expected number of windows per position of the corpus.
    """

    def __init__(self, corpus: Corpus, options: Options, radius: int | None = None) -> None:
        self.ids, self.options = corpus.ids, options
        self.radius = radius or max(1, min(options.window, corpus.longest - 1))
        keep_probabilities = compute_keep_probabilities(corpus.vocabulary.counts, options.sample)
        self.expected_counts = corpus.occurrences * keep_probabilities
        self.windows_per_id = max(1.0, float(self.expected_counts.sum())) / max(1, len(self.ids))
        # BREAK, which is -1, indexes the last entry and is always kept.
        self._keep_probabilities = np.append(keep_probabilities, 1).astype(np.float32)
        margin = math.ceil(MARGIN_RADII * self.radius / self.windows_per_id)
        self._margin = min(corpus.longest, margin)

    def sample_windows(self, random: np.random.Generator, start: int, stop: int) -> Windows:
        """The windows centred on `ids[start:stop]`. Their contexts may lie outside that range."""
        first = max(0, start - self._margin)
        ids = self.ids[first : stop + self._margin]
        is_kept = random.random(len(ids), np.float32) < self._keep_probabilities.take(ids)
        positions = np.flatnonzero(is_kept)
        breaks = np.flatnonzero(ids.take(positions) == BREAK)
        lengths = np.diff(breaks, prepend=-1, append=len(positions)) - 1
        # Remove each BREAK, and each sentence with one token left: it has no context.
        is_trained = np.repeat(lengths > 1, lengths + 1)[:-1]
        is_trained[breaks] = False
        positions, lengths = positions[is_trained], lengths[lengths > 1]
        ends = lengths.cumsum()
        begin, end = positions.searchsorted([start - first, stop - first]).tolist()
        indices = np.arange(begin, end)
        radii = self._sample_radii(random, len(indices))
        left = np.minimum(radii, indices - np.repeat(ends - lengths, lengths)[begin:end])
        right = np.minimum(radii, np.repeat(ends - 1, lengths)[begin:end] - indices)
        positions = positions if len(positions) else np.zeros(1, np.intp)
        positions = positions.take(np.arange(begin - self.radius, end + self.radius), mode="clip")
        return Windows(ids.take(positions), left.astype(np.int32), right.astype(np.int32))

    def _sample_radii(self, random: np.random.Generator, count: int) -> np.ndarray | int:
        if not self.options.shrink_windows:
            return self.radius
        return random.integers(1, min(self.options.window, MAX_RADIUS), count, endpoint=True)
