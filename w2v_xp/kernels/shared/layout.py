"""The kernel's compile-time constants, arguments and working memory."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from w2v_xp.backend import Array
from w2v_xp.backend.array_ops import get_padded_width

type Int = Any  # an integer in a kernel: its width is the compiler's choice unless cast
type Row = Any  # the address of a row of weights
type TileRows = Any  # the output rows of one tile, in registers or in cache
type Block = Any  # these two are the short vectors of `target.Ops`
type Slots = Any

SLOTS = 8  # floats in `Slots`: a tile's scores, then the hidden row's squared norm
MAX_TILE = 6  # output rows in registers at once: with their updates, 12 of AVX2's 16
MAX_BATCH = 10  # more context words against one output row make its update overshoot
MAX_STRIP = 13  # blocks of one row in registers at once
RUNTIME_STRIP = 4  # the same, where the row's length is not a constant
MAX_PATH = 64  # a deeper Huffman tree needs more than 10^13 tokens
SCRATCH_BYTES = 47_000  # a step must fit a GPU's shared memory

NEGATIVE_REUSE = 5  # steps that use one negative sample; see `sampling.get_negative_index`
MAX_REUSE_GAP = 48
PREFETCH_NODES = 6  # the deepest nodes of a Huffman path; the others are usually in cache
PREFETCH_COLUMNS = 384  # floats of a row that are prefetched at once
PREFETCH_STEPS = 4  # steps between prefetching a row and using it
NEXT_INPUT, NEXT_OUTPUT, NEXT_NEGATIVES = range(3)  # indices in `Scratch.prefetch_rows`
REFILL_SIZE = 32  # negative samples generated at a time


def compute_reuse_gap(window: int, new_negatives: int) -> int:
    """Return the number of steps between two uses of a negative sample.

    It is coprime with `new_negatives`, since a common factor would leave some samples unused.
    """
    first = min(max(16, 3 * window), MAX_REUSE_GAP)
    return next(gap for gap in itertools.count(first) if math.gcd(gap, max(1, new_negatives)) == 1)


class Sizes(NamedTuple):
    """Lengths that a kernel either has as constants, or reads from its arguments."""

    columns: int  # floats in a row that can be non-zero
    width: int  # floats in a padded row
    negative: int
    max_tiles: int  # per step
    max_batch: int  # hidden rows per step
    new_negatives: int  # negative samples generated per step
    ring_size: int  # capacity of `Scratch.negatives`: a power of two


class Variant(NamedTuple):
    """What a kernel is compiled for. The shared source sees the fields as upper-case globals."""

    cbow: bool
    ns: bool  # negative sampling
    hs: bool
    damped_inputs: bool  # whether `Table.damping` applies to them
    damped_outputs: bool
    tile: int  # output rows processed at once
    fixed: bool  # whether `sizes` are constants; if not, one slower kernel serves all sizes
    sizes: Sizes

    @classmethod
    def create(
        cls,
        *,
        cbow: bool,
        size: int,
        negative: int,
        hs: bool,
        damped: tuple[bool, bool] = (False, False),
        fixed: bool = True,
    ) -> "Variant":
        columns, width = -(-size // 8) * 8, get_padded_width(size)
        outputs = (negative + 1 if negative else 0) + (MAX_PATH if hs else 0)
        tiles = -(-outputs // MAX_TILE)
        tile = -(-outputs // tiles) if fixed and not hs else MAX_TILE
        max_rows = (SCRATCH_BYTES - 16 * outputs) // (4 * (width + tiles * SLOTS))
        batch = 1 if cbow else max(1, min(MAX_BATCH, max_rows))
        new_negatives = -(-negative // NEGATIVE_REUSE)
        live_count = negative * max(
            compute_reuse_gap(window, new_negatives) for window in range(MAX_REUSE_GAP)
        )
        ring_size = 1 << (live_count + PREFETCH_STEPS * new_negatives + REFILL_SIZE).bit_length()
        sizes = Sizes(columns, width, negative, tiles, batch, new_negatives, ring_size)
        return cls(cbow, negative > 0, hs, *damped, tile, fixed, sizes)

    @classmethod
    def for_row_size(cls, size: int) -> "Variant":
        """Return a variant for a kernel that does not train, and depends only on the row length."""
        return cls.create(cbow=True, size=size, negative=1, hs=False)


class Table(NamedTuple):
    """A weight matrix. All arrays here and below are one-dimensional."""

    weights: Array
    damping: Array  # scales each row's update: below 1 if contended, 0 if frozen
    first_uniform_row: np.int32  # all later rows have the same damping as this one
    hot_rows: Array  # a thread-local copy of the first rows; may be empty


class TokenStream(NamedTuple):
    """Consecutive word ids, and the options for subsampling them and forming windows."""

    ids: Array
    length: np.int64
    offset: np.int64  # the position of `ids[0]` in the corpus
    key: np.uint64  # the epoch's random key
    keep_thresholds: Array  # each word's probability of being kept by subsampling, times 2^32
    first_uniform_word: np.int32  # all later words have the same threshold as this one
    window: np.int32
    shrink_windows: np.int32


class KernelArgs(NamedTuple):
    """Everything that one launch reads and writes."""

    sizes: Sizes
    stream: TokenStream
    inputs: Table
    outputs: Table  # for negative sampling
    tree: Table  # for hierarchical softmax
    alias_table: Array  # see `vocabulary.sampling.build_alias_table`
    vocabulary_size: np.int32
    paths: Array  # see `vocabulary.huffman.HuffmanTree`
    depths: Array
    max_depth: np.int32
    reuse_gap: np.int32  # steps between two uses of a negative sample
    cbow_mean: np.int32  # whether CBOW averages the context instead of summing it
    max_score_change: np.float32  # how much one step may change a score
    learning_rate: np.float32  # at the start of the epoch
    learning_rate_decay: np.float32  # per corpus position
    start: np.int64  # the range of `stream.ids` to train
    stop: np.int64
    chunk_size: np.int64  # ids that a thread group takes at a time
    losses: Array  # the results, one for each chunk
    window_counts: Array


class Scratch(NamedTuple):
    """The working memory of one thread group."""

    tokens: Array  # the chunk's word ids after subsampling, with a halo on each side
    negatives: Array  # a ring buffer of negative samples
    prefetch_rows: Array  # addresses of an input row, an output row and the negatives' rows
    prefetch_nodes: Array  # addresses of rows of the tree
    hidden: Array  # the step's hidden rows; for CBOW, one row and then its update
    context_rows: Array  # addresses
    context_damping: Array
    output_rows: Array
    output_damping: Array
    signs: Array  # for each output: +1 to raise its score, -1 to lower it, 0 to ignore it
    errors: Array  # for each tile, hidden row and slot: first the score, then the error


def get_scratch_sizes(variant: Variant, chunk_size: int, halo: int) -> dict[str, tuple[int, type]]:
    """Return the length and dtype of each `Scratch` array, for `halo` context words per side."""
    sizes = variant.sizes
    outputs = sizes.max_tiles * variant.tile + SLOTS
    return {
        "tokens": (chunk_size + 2 * halo + 2, np.int32),
        "negatives": (sizes.ring_size, np.int32),
        "prefetch_rows": (NEXT_NEGATIVES + sizes.new_negatives, np.int64),
        "prefetch_nodes": (PREFETCH_NODES, np.int64),
        "hidden": ((sizes.max_batch + variant.cbow) * sizes.width, np.float32),
        "context_rows": (sizes.max_batch, np.int64),
        "context_damping": (sizes.max_batch, np.float32),
        "output_rows": (outputs, np.int64),
        "output_damping": (outputs, np.float32),
        "signs": (outputs, np.float32),
        "errors": (sizes.max_tiles * sizes.max_batch * SLOTS, np.float32),
    }


class HotRows(NamedTuple):
    """What a CPU thread needs to merge its `Table.hot_rows` into the shared weights."""

    base: Array  # the rows as of the thread's last merge
    merge_weights: Array  # the fraction of the thread's update that each row receives


class SubwordWeights(NamedTuple):
    """The weights of a model with subwords. The four matrices have padded rows.

    The vector of word `w` is `word_rows[w]` plus the sum, for `i` from `starts[w]` to
    `starts[w + 1]`, of `coefficients[i] * ngram_rows[ngram_ids[i]]`.
    """

    starts: Array
    ngram_ids: Array
    coefficients: Array
    damping: Array  # for each n-gram row: the fraction of a word's update that it receives
    update_scales: Array  # for each word: the fraction of its update that is applied at all
    word_rows: Array
    ngram_rows: Array
    vectors: Array  # the word vectors, which the training kernel updates
    synced_vectors: Array  # `vectors`, without the updates that are not yet propagated
