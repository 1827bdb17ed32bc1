"""The gradients of `CBOW` and `SkipGram` on a corpus, as batched matrix products.

A *tile* is a run of consecutive windows. Its *halo* is their centre words plus `radius` words on
each side, and its *band* is a 0/1 matrix whose row `i` marks the context of window `i` in the halo:

    halo    a b c d e f g
    band    1 1 0 1 1 0 0     window around c
            0 0 1 0 1 0 0     window around d, shrunk to radius 1
            0 0 1 1 0 1 1     window around e

`forward` gathers a word's row once for each window that contains it, and a tile only once. Windows
also share pools of negative samples. The expected gradient is that of `forward` and `backward`.
"""

import math
from typing import NamedTuple

from w2v_xp.backend import Array, find_device, get_xp
from w2v_xp.backend.array_ops import take_rows
from w2v_xp.nn.base import WindowModel
from w2v_xp.nn.gradients import RowGradient
from w2v_xp.nn.logistic import LossTerms, score_separate_rows, score_shared_rows, score_with_pools
from w2v_xp.nn.losses import POOL_GROUP_SIZE
from w2v_xp.nn.models import CBOW

TILE_SIZE = 32
TREE_TILE_SIZE = 8  # for skip-gram with hs, which scores the whole halo against every path
SKIPGRAM_POOL_SIZE = 32  # a context word has about this many negative samples in all its windows


class Tiles(NamedTuple):
    """A batch of tiles. Every array has the tile as its first axis."""

    halo: Array  # word ids, (tiles, tile_size + 2 * radius)
    left: Array  # the number of context words before each centre, (tiles, tile_size)
    right: Array  # and after it
    pools: Array  # negative samples, (tiles, *get_pool_shape())

    @property
    def radius(self) -> int:
        return (self.halo.shape[1] - self.left.shape[1]) // 2

    @property
    def centres(self) -> Array:
        return self.halo[:, self.radius : -self.radius]

    def slice_tiles(self, part: slice) -> "Tiles":
        return Tiles._make(array[part, ...] for array in self)

    def build_band(self, dtype: object) -> Array:
        """(tiles, tile_size, halo_size): 1 where the halo's word is in the window's context."""
        xp = (device := find_device(self.halo)).xp
        columns = xp.arange(self.halo.shape[1], dtype=self.left.dtype, device=device.handle)
        offsets = columns - columns[self.radius : -self.radius, None]
        band = -offsets <= self.left[..., None]
        band &= offsets <= self.right[..., None]
        band &= offsets != 0
        return xp.astype(band, dtype)


def get_tile_size(model: WindowModel) -> int:
    """The number of windows per tile at which `model` trains fastest."""
    return TREE_TILE_SIZE if model.hs_loss and not isinstance(model, CBOW) else TILE_SIZE


def get_pool_shape(model: WindowModel, tile_size: int) -> tuple[int, int]:
    """The number of pools per tile, and of negative samples per pool."""
    if not model.ns_loss:
        return 0, 0
    if isinstance(model, CBOW):
        return tile_size // math.gcd(tile_size, POOL_GROUP_SIZE), model.ns_loss.pool_size
    return 1, max(SKIPGRAM_POOL_SIZE, model.ns_loss.pool_size)


def compute_tile_gradients(
    model: WindowModel, tiles: Tiles
) -> tuple[Array, list[list[RowGradient]]]:
    """The summed loss of all windows, and the terms of the gradient of each of `model.params`.

    It changes nothing in `model`, so threads can call it on separate tiles at the same time.
    """
    xp, W = get_xp(tiles.halo), model.word_vecs
    vectors, band = take_rows(W, tiles.halo), tiles.build_band(W.dtype)
    if isinstance(model, CBOW):
        dvectors, terms = _differentiate_cbow(model, tiles, vectors, band)
    else:
        dvectors, terms = _differentiate_skipgram(model, tiles, vectors, band)
    dW = RowGradient(W.shape, xp.reshape(tiles.halo, (-1,)), xp.reshape(dvectors, (-1, W.shape[1])))
    return _sum_arrays([term.loss for term in terms]), [[dW], *(term.dW for term in terms)]


def _differentiate_cbow(
    model: CBOW, tiles: Tiles, vectors: Array, band: Array
) -> tuple[Array, list[LossTerms]]:
    """The hidden vectors are `band @ vectors`: one per window."""
    xp, size, terms = get_xp(band), vectors.shape[2], []
    counts = xp.astype(tiles.left + tiles.right, band.dtype)
    mean_band = band * (1 / xp.maximum(counts, 1.0))[..., None]
    h = xp.reshape((mean_band if model.mean else band) @ vectors, (-1, size))
    target, mask = xp.reshape(tiles.centres, (-1,)), xp.reshape(xp.minimum(counts, 1.0), (-1,))
    if ns_loss := model.ns_loss:
        pools = xp.reshape(tiles.pools, (-1, tiles.pools.shape[2]))
        negative = ns_loss.sampler.sample_size
        terms.append(score_with_pools(ns_loss.params[0], h, target, mask, pools, negative))
    if hs_loss := model.hs_loss:
        nodes, signs = hs_loss.get_paths(target)
        weights = xp.abs(signs) * mask[:, None]
        terms.append(score_separate_rows(hs_loss.params[0], h, nodes, signs, weights))
    dh = xp.reshape(_sum_arrays([term.dh for term in terms]), (*counts.shape, size))
    return (mean_band if model.averages_gradient else band).mT @ dh, terms


def _differentiate_skipgram(
    model: WindowModel, tiles: Tiles, vectors: Array, band: Array
) -> tuple[Array, list[LossTerms]]:
    """The hidden vectors are the halo's, and the band weights their scores."""
    xp, centres, terms = get_xp(band), tiles.centres, []
    if ns_loss := model.ns_loss:
        pool = tiles.pools[:, 0, :]
        pool_weights = xp.astype(pool[:, :, None] != centres[:, None, :], band.dtype)
        pool_weights *= ns_loss.sampler.sample_size / pool.shape[1]
        ids = xp.concat([centres, pool], axis=1)
        weights = xp.concat([band, pool_weights @ band], axis=1)
        is_negative = xp.arange(ids.shape[1], device=model.device.handle) >= centres.shape[1]
        signs = 2 * xp.astype(is_negative[:, None], band.dtype) - 1
        terms.append(score_shared_rows(ns_loss.params[0], vectors, ids, signs, weights))
    if hs_loss := model.hs_loss:
        nodes, signs = hs_loss.get_paths(centres)
        tile_count, _, halo_size = band.shape
        weights = xp.abs(signs)[..., None] * band[:, :, None, :]
        weights = xp.reshape(weights, (tile_count, -1, halo_size))
        ids, signs = xp.reshape(nodes, (tile_count, -1)), xp.reshape(signs, (tile_count, -1, 1))
        terms.append(score_shared_rows(hs_loss.params[0], vectors, ids, signs, weights))
    return _sum_arrays([term.dh for term in terms]), terms


def _sum_arrays(arrays: list[Array]) -> Array:
    return sum(arrays[1:], arrays[0])  # a start value of 0 would copy a single array
