"""The random choices of training: subsampling, window radii and negative samples.

Shared by the CPU and the GPU. A random number is a function of a key and a counter, so there is no
state to share, lock or save, and all lanes compute the same number without communicating.
"""

from typing import TYPE_CHECKING

from numpy import int32, int64, uint32, uint64

from w2v_xp.backend import Array
from w2v_xp.corpus.ids import BREAK
from w2v_xp.kernels.shared.layout import (
    PREFETCH_STEPS,
    REFILL_SIZE,
    Int,
    KernelArgs,
    Scratch,
    TokenStream,
)

if TYPE_CHECKING:
    from w2v_xp.kernels.shared.target import ops


def generate_random(key: uint64, counter: Int) -> uint64:
    """Return element `counter` of the SplitMix64 sequence that starts at `key`."""
    z = key + uint64(counter) * uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


def scale_to_range(random: uint64, limit: Int) -> Int:
    """Return an integer in [0, limit) from the high 32 bits of `random`."""
    return int32(((random >> uint64(32)) * uint64(limit)) >> uint64(32))


def compute_chunk_key(stream: TokenStream, start: Int) -> uint64:
    """Return the key of a chunk's window radii (counters < 0) and negative samples (>= 0)."""
    return generate_random(stream.key, -1 - stream.offset - start)


def is_kept(stream: TokenStream, position: Int) -> bool:
    """Return whether subsampling keeps the id at `position`. It keeps every BREAK."""
    word = stream.ids[position]
    is_below = (
        uint32(generate_random(stream.key, stream.offset + position))
        <= stream.keep_thresholds[min(max(word, 0), stream.first_uniform_word)]
    )
    return is_below | (word == BREAK)


def append_kept(stream: TokenStream, tokens: Array, count: Int, start: Int, stop: Int) -> Int:
    for base in range(start, stop, ops.LANES):
        position = min(base + ops.get_lane_index(), stop - 1)
        should_append = is_kept(stream, position) & (base + ops.get_lane_index() < stop)
        count = ops.append_if(tokens, count, stream.ids[position], should_append)
    return count


def find_context_limit(stream: TokenStream, position: Int, direction: Int) -> Int:
    """Return the farthest position in `direction` that a window at `position` can include."""
    kept_count = int32(0)
    while kept_count < stream.window and stream.ids[position] != BREAK:
        if position + direction < 0 or position + direction >= stream.length:
            break
        position += direction
        kept_count += int32(is_kept(stream, position))
    return position


def subsample(stream: TokenStream, tokens: Array, start: Int, stop: Int) -> tuple[Int, Int]:
    """Fill `tokens` with the chunk's subsampled ids, and return their start and stop indices.

    A halo of context words is added on each side, so that windows cross chunk boundaries. The array
    ends with a BREAK.
    """
    ops.sync()
    begin = append_kept(stream, tokens, 0, find_context_limit(stream, int64(start), -1), start)
    end = append_kept(stream, tokens, begin, start, stop)
    halo_stop = find_context_limit(stream, int64(stop - 1), 1) + 1
    count = append_kept(stream, tokens, end, stop, halo_stop)
    ops.append_if(tokens, count, BREAK, ops.get_lane_index() == 0)
    ops.sync()
    return begin, end


def find_sentence_bounds(tokens: Array, centre: Int) -> tuple[Int, Int]:
    """Return the start and stop indices of the sentence that contains `tokens[centre]`."""
    first = centre
    while first > 0 and tokens[max(first - 1, 0)] != BREAK:
        first -= 1
    stop = centre
    while tokens[stop] != BREAK:
        stop += 1
    return first, stop


def sample_window_radius(stream: TokenStream, key: uint64, centre: Int) -> Int:
    """Return the number of context words per side. A random radius favours near words."""
    return (
        1 + scale_to_range(generate_random(key, -1 - centre), stream.window)
        if stream.shrink_windows
        else stream.window
    )


def sample_alias_table(alias_table: Array, vocabulary_size: Int, random: uint64) -> Int:
    """Sample a word from the noise distribution by Walker's alias method."""
    column = scale_to_range(random, vocabulary_size)
    threshold = alias_table[2 * column]
    alias = int32(alias_table[2 * column + 1])
    return ops.select(uint32(random) < threshold, column, alias)


def get_negative_index(args: KernelArgs, step: Int, k: Int) -> Int:
    """Return the index of a step's negative `k` in the chunk's sequence of negative samples.

    Fetching rows from memory is the bottleneck, so only the first `new_negatives` are new, and each
    sample is used by up to NEGATIVE_REUSE steps while its row is in cache. Those steps are
    `reuse_gap` apart: steps that share context words would pair them with the same negatives again,
    which lowers the analogy score by a tenth.
    """
    return step * args.sizes.new_negatives + (args.sizes.negative - 1 - k) * args.reuse_gap


def get_negative(args: KernelArgs, scratch: Scratch, step: Int, k: Int) -> Int:
    return scratch.negatives[get_negative_index(args, step, k) & (args.sizes.ring_size - 1)]


def sample_negatives(
    args: KernelArgs, scratch: Scratch, key: uint64, step: Int, sampled_count: Int
) -> Int:
    """Fill the ring buffer for PREFETCH_STEPS beyond `step`. Returns the new `sampled_count`."""
    last_index = get_negative_index(args, step + PREFETCH_STEPS, 0)
    while sampled_count <= last_index:
        for i in range(ops.get_lane_index(), REFILL_SIZE, ops.LANES):
            random = generate_random(key, sampled_count + i)
            word = sample_alias_table(args.alias_table, args.vocabulary_size, random)
            scratch.negatives[(sampled_count + i) & (args.sizes.ring_size - 1)] = word
        sampled_count += REFILL_SIZE
        ops.sync()
    if ops.PREFETCHES:
        for i in range(args.sizes.new_negatives):
            random = generate_random(key, last_index + 2 * REFILL_SIZE + i)
            column = scale_to_range(random, args.vocabulary_size)
            ops.prefetch_element(args.alias_table, 2 * column)
    return sampled_count
