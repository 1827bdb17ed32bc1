"""Splitting UTF-8 text into tokens as fastText does, and a hash table of tokens.

A token is identified by its *key*, a 64-bit hash, so a lookup never compares bytes. Its *hash* is
fastText's 32-bit one, from which word n-grams are computed.
"""

from typing import NamedTuple

import numpy as np
from numpy import int8, int32, int64, uint32, uint64

from w2v_xp.backend import Array
from w2v_xp.kernels.cpu import ops
from w2v_xp.kernels.cpu.compiler import compile_lazily
from w2v_xp.kernels.cpu.numba_internals import get_address, inlined, to_struct_pointer
from w2v_xp.kernels.shared.layout import Int
from w2v_xp.vocabulary.ngrams import END_OF_SENTENCE, FNV_OFFSET_BASIS, FNV_PRIME

DELIMITERS = b" \n\r\t\v\f\0"
DELIMITER_MASK, MAX_DELIMITER = sum(1 << byte for byte in DELIMITERS), max(DELIMITERS)
NEWLINE = ord("\n")
KEY_BASIS, KEY_PRIME = uint64(0xCBF29CE484222325), uint64(0x100000001B3)  # 64-bit FNV-1a


def _hash_end_of_line(state: int, prime: int) -> int:
    for byte in END_OF_SENTENCE.encode():
        state = (state ^ byte) * prime % 2**64
    return state


END_KEY = uint64(_hash_end_of_line(int(KEY_BASIS), int(KEY_PRIME)))
END_HASH = uint32(_hash_end_of_line(FNV_OFFSET_BASIS, FNV_PRIME) % 2**32)


class Bags(NamedTuple):
    """Lists of different lengths. List `i` is `items[starts[i] : starts[i + 1]]`."""

    starts: Array
    items: Array


class Line(NamedTuple):
    """Working memory for the tokens of one line."""

    keys: Array
    hashes: Array
    bounds: Array  # each token's start and stop in the text

    @classmethod
    def allocate(cls, byte_count: int) -> "Line":
        size = byte_count // 2 + 2
        return cls(np.empty(size, uint64), np.empty(size, int32), np.empty(2 * size, int64))


def pack_words(words: list[bytes]) -> Bags:
    """Return the bytes of `words` in one array."""
    starts = np.zeros(len(words) + 1, int64)
    np.cumsum(np.fromiter(map(len, words), int64, len(words)), out=starts[1:])
    return Bags(starts, np.frombuffer(bytearray().join(words), np.uint8))


def build_table(words: Bags, capacity: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return a hash table of `words` that has room for `capacity` entries, and their hashes.

    The table has open addressing. A slot is a key and its word's index + 1, or two zeros.
    """
    word_count = len(words.starts) - 1
    table = np.zeros(2 << max(2 * word_count, capacity).bit_length(), uint64)
    hashes = np.empty(word_count, int32)
    _insert_words()(words, table, hashes)
    return table, hashes


@inlined
def extend_hash(state: uint32, byte: int) -> uint32:
    """One step of FNV-1a. fastText extends the sign of each byte."""
    return uint32((state ^ uint32(int32(int8(byte)))) * uint32(FNV_PRIME))


@inlined
def extend_key(key: uint64, byte: int) -> uint64:
    return (key ^ uint64(byte)) * KEY_PRIME


@inlined
def is_delimiter(byte: int) -> bool:
    return byte <= MAX_DELIMITER and DELIMITER_MASK >> int64(byte) & 1 != 0


@inlined
def get_first_slot(table: Array, key: uint64) -> Int:
    """Return the offset in `table` at which the search for `key` starts."""
    return int64(key * uint64(0x9E3779B97F4A7C15) >> uint64(31)) & (len(table) - 2)


@inlined
def find_slot(table: Array, key: uint64) -> Int:
    """Return the offset of the slot that contains `key`, or of the empty one where it belongs."""
    slot = get_first_slot(table, key)
    while table[slot] != key and table[slot + 1] != 0:
        slot = (slot + 2) & (len(table) - 2)
    return slot


@inlined
def has_prefix(text: Array, start: int, prefix: Array) -> bool:
    """Return whether the token at `start` begins with `prefix`."""
    if start + len(prefix) >= len(text):
        return False
    for i in range(len(prefix)):  # noqa: SIM110 (kernels have no generators)
        if text[start + i] != prefix[i]:
            return False
    return True


@inlined
def scan_line(text: Array, start: int, line: Line, table: Array) -> tuple[Int, Int]:
    """List the tokens from `start` to a newline, which is the token "</s>".

    Prefetches their slots in `table`. Returns their count, and the start of the next line.
    """
    count, position = int64(0), int64(start)
    while text[position] != NEWLINE:
        if is_delimiter(text[position]):
            position += 1
            continue
        key, state = uint64(KEY_BASIS), uint32(FNV_OFFSET_BASIS)
        line.bounds[2 * count] = position
        while not is_delimiter(text[position]):
            key, state = extend_key(key, text[position]), extend_hash(state, text[position])
            position += 1
        line.keys[count], line.hashes[count], line.bounds[2 * count + 1] = key, state, position
        ops.prefetch(get_address(table), 2 * get_first_slot(table, key))
        count += 1
    line.keys[count], line.hashes[count] = END_KEY, END_HASH
    line.bounds[2 * count] = line.bounds[2 * count + 1] = position
    return count + 1, position + 1


@compile_lazily
def _insert_words(words: Bags, table: Array, hashes: Array) -> None:
    word_bags = to_struct_pointer(words)
    for word in range(len(hashes)):
        key, state = uint64(KEY_BASIS), uint32(FNV_OFFSET_BASIS)
        for i in range(word_bags.starts[word], word_bags.starts[word + 1]):
            key, state = extend_key(key, word_bags.items[i]), extend_hash(state, word_bags.items[i])
        slot = find_slot(table, key)
        table[slot], table[slot + 1], hashes[word] = key, word + 1, state


class TokenIndex(NamedTuple):
    """The distinct tokens so far. The first is "</s>"."""

    table: Array
    words: Bags
    counts: Array
    label_prefix: Array


class Examples(NamedTuple):
    """For each line, the indices of its tokens and of its labels."""

    tokens: Bags
    labels: Bags


@inlined
def _index_token(index: TokenIndex, word_count: int, text: Array, line: Line, i: int) -> Int:
    """Count token `i` of `line`, and return its index: `word_count` if it is new."""
    slot = find_slot(index.table, line.keys[i])
    if index.table[slot + 1] == 0:
        index.table[slot], index.table[slot + 1] = line.keys[i], word_count + 1
        start, offset = line.bounds[2 * i], index.words.starts[word_count]
        length = line.bounds[2 * i + 1] - start
        for j in range(length):
            index.words.items[offset + j] = text[start + j]
        index.words.starts[word_count + 1] = offset + length
    word = int64(index.table[slot + 1]) - 1
    index.counts[word] += 1
    return word


@inlined
def _index_lines(
    index: TokenIndex, old_word_count: int, text: Array, line: Line, examples: Examples
) -> tuple[Int, Int]:
    word_count, line_count, position = int64(old_word_count), int64(0), int64(0)
    token_count, label_count = int64(0), int64(0)
    while position < len(text):
        count, position = scan_line(text, position, line, index.table)
        for i in range(count):
            word = _index_token(index, word_count, text, line, i)
            word_count += word == word_count
            if has_prefix(text, line.bounds[2 * i], index.label_prefix):
                examples.labels.items[label_count] = word
                label_count += 1
            else:
                examples.tokens.items[token_count] = word
                token_count += 1
        line_count += 1
        examples.tokens.starts[line_count] = token_count
        examples.labels.starts[line_count] = label_count
    return word_count, line_count


@compile_lazily
def index_lines(
    index: TokenIndex, word_count: int, text: Array, line: Line, examples: Examples
) -> tuple[Int, Int]:
    """Add complete lines to `index` and `examples`. Returns the word count and the line count."""
    pointers = to_struct_pointer(index), to_struct_pointer(line), to_struct_pointer(examples)
    return _index_lines(pointers[0], word_count, text, pointers[1], pointers[2])
