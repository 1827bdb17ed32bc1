"""The character n-grams of words, hashed into buckets exactly as fastText hashes them."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from w2v_xp.vocabulary.keys import Key

END_OF_SENTENCE = "</s>"  # fastText's word for a line's end, which has no n-grams
FNV_OFFSET_BASIS, FNV_PRIME = 2166136261, 16777619
LANE_DTYPE = np.dtype("<i8")
BLOCK_WORDS = 4096  # few enough for the temporaries to stay in cache


def hash_ngrams(
    words: Sequence[Key | bytes], min_n: int, max_n: int, bucket: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the buckets of each word's n-grams, in fastText's order and with duplicates.

    An n-gram is `min_n` to `max_n` characters of "<word>", but never "<" or ">" alone.

    Args:
        words: Strings, or their UTF-8. An integer has no n-grams, nor has "</s>".
        min_n: The minimum length in characters.
        max_n: The maximum length; 0 for no n-grams.
        bucket: The number of buckets; 0 for no n-grams.

    Returns:
        `starts` (int64) and `buckets` (int32). Word `i` has `buckets[starts[i] : starts[i + 1]]`.

    Example:
        >>> starts, buckets = hash_ngrams(["cat", 7], 3, 6, 2_000_000)
        >>> starts.tolist()  # <ca, <cat, <cat>, cat, cat>, at>
        [0, 6, 6]
    """
    counts, buckets = np.zeros(len(words) + 1, np.int64), [np.zeros(0, np.int32)]
    if bucket and max_n >= (min_n := max(1, min_n)):
        for first in range(0, len(words), BLOCK_WORDS):
            bounded = list(map(_add_boundaries, words[first : first + BLOCK_WORDS]))
            counts[first + 1 : first + 1 + len(bounded)], hashes = _compute_hashes(
                bounded, min_n, max_n
            )
            buckets.append((hashes % np.uint32(bucket)).view(np.int32))
    return counts.cumsum(), np.concatenate(buckets)


def hash_word_ngrams(word: str, min_n: int, max_n: int, bucket: int) -> np.ndarray:
    """`hash_ngrams` for one word, ordered by n-gram length, without NumPy's per-call overhead.

    A Python integer serves as a vector register. Its 64-bit lane `i` has the hash of the n-gram
    that ends at character `i`, and each step extends all n-grams by one character.
    """
    if word == END_OF_SENTENCE or not bucket:
        return np.zeros(0, np.int64)
    byte_count, ones, all_lanes, low_bytes, state = _get_lane_constants(len(word) + 2)
    if is_ascii := word.isascii():
        encoded = "\0\0\0\0\0\0\0".join(f"<{word}>").encode()
    else:
        encoded = b"".join(map(_encode_lane, f"<{word}>"))
    leading = characters = int.from_bytes(encoded, "little")
    continuations = []  # for each further byte: its values, and its lanes
    if not is_ascii:
        high_bits = characters >> 7 & ones
        leading = characters & low_bytes | high_bits * 0xFFFFFF00  # fastText extends the sign
        for shift in 8, 16, 24:
            if not (high_bits := characters >> shift + 7 & ones):
                break
            values = characters >> shift & low_bytes | high_bits * 0xFFFFFF00
            continuations.append((values, high_bits * 0xFFFFFFFF))
    hashes = b""
    for length in range(1, min(max_n, len(word) + 2) + 1):
        state = (state ^ leading) * FNV_PRIME & all_lanes
        for values, lanes in continuations:
            state ^= (state ^ (state ^ values) * FNV_PRIME) & lanes
        if length >= min_n:
            data = state.to_bytes(byte_count, "little")
            hashes += data[8 * length - 8 :] if length > 1 else data[8:-8]
        state <<= 64
    return np.frombuffer(hashes, LANE_DTYPE) % _to_scalar_array(bucket)


_to_scalar_array = lru_cache(maxsize=16)(np.array)  # NumPy is slow to convert a Python integer


@lru_cache(maxsize=128)
def _get_lane_constants(lane_count: int) -> tuple[int, int, int, int, int]:
    """Return the lanes' size in bytes; then 1, two masks and the initial hash in every lane."""
    ones = (1 << 64 * lane_count) // (2**64 - 1)
    return 8 * lane_count, ones, ones * 0xFFFFFFFF, ones * 0xFF, ones * FNV_OFFSET_BASIS


@lru_cache(maxsize=2**14)
def _encode_lane(character: str) -> bytes:
    return character.encode(errors="surrogatepass").ljust(8, b"\0")


def _add_boundaries(word: Key | bytes) -> bytes:
    if isinstance(word, str):
        return b"" if word == END_OF_SENTENCE else f"<{word}>".encode(errors="surrogatepass")
    return b"<%b>" % word if isinstance(word, bytes) and word != END_OF_SENTENCE.encode() else b""


def _compute_hashes(bounded: list[bytes], min_n: int, max_n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each word's n-gram count, and all the n-grams' FNV-1a hashes.

    A hash starts at every character of the joined words, and each consumes one more character at
    each step. Those that have run past their word's end are dropped afterwards.
    """
    data = np.frombuffer(b"".join(bounded), np.int8)
    characters = np.flatnonzero(data >= -64)  # not 10xxxxxx, which continues a character
    edges = characters.searchsorted(np.cumsum([0, *map(len, bounded)]))
    total, lengths = len(characters), np.diff(edges)
    remaining = np.repeat(edges[1:], lengths) - np.arange(total)  # characters up to the word's end
    sizes = np.arange(min_n, min(max_n, lengths.max()) + 1)

    signed = data.astype(np.uint32)  # fastText extends the sign of each byte
    leading = signed[characters]
    continuations: list[tuple[np.ndarray, np.ndarray]] = []  # second bytes, third bytes, ...
    widths = np.diff(characters, append=len(data))
    wide = np.flatnonzero(widths > 1)
    while len(wide):
        continuations.append((wide, signed[characters[wide] + len(continuations) + 1]))
        wide = wide[widths[wide] > len(continuations) + 1]

    state = np.full(total, FNV_OFFSET_BASIS, np.uint32)
    hashes = np.empty((total, len(sizes)), np.uint32)
    for step in range(sizes.max(initial=0)):
        state[: total - step] ^= leading[step:]
        state *= FNV_PRIME
        for wide, byte in continuations:
            skip = wide.searchsorted(step)
            positions = wide[skip:] - step
            state[positions] = (state[positions] ^ byte[skip:]) * FNV_PRIME
        if step + 1 >= min_n:
            hashes[:, step + 1 - min_n] = state

    is_valid, counts = remaining[:, None] >= sizes, np.clip(remaining - min_n + 1, 0, len(sizes))
    if min_n == 1 and total:
        for boundaries in edges[:-1][lengths > 0], edges[1:][lengths > 0] - 1:
            is_valid[boundaries, 0] = False
            counts[boundaries] -= 1
    return np.diff(np.append(0, counts.cumsum())[edges]), hashes[is_valid]
