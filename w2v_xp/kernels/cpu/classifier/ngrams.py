"""Hashing word n-grams and character n-grams into buckets, exactly as fastText does."""

from typing import NamedTuple

from numpy import int64, uint32, uint64

from w2v_xp.backend import Array
from w2v_xp.kernels.cpu.classifier.tokens import Bags, extend_hash
from w2v_xp.kernels.cpu.compiler import compile_lazily
from w2v_xp.kernels.cpu.numba_internals import inlined, to_struct_pointer
from w2v_xp.kernels.shared.layout import Int
from w2v_xp.vocabulary.ngrams import FNV_OFFSET_BASIS

WORD_NGRAM_FACTOR = 116049371
WORD_START, WORD_END = b"<>"


class Hashing(NamedTuple):
    """Which n-grams a text has. With `bucket` 0, `word_ngrams` is 1 and `max_n` is 0."""

    word_ngrams: int
    min_n: int
    max_n: int
    bucket: int
    first_id: int  # the feature id of bucket 0

    def get_max_subwords(self, byte_count: int) -> int:
        """Bound the words and character n-grams in `byte_count` bytes, delimiters included."""
        return (byte_count + 1) * (1 + max(0, self.max_n - max(1, self.min_n) + 1))

    def get_max_features(self, byte_count: int) -> int:
        """`get_max_subwords`, with the word n-grams."""
        return self.get_max_subwords(byte_count) + byte_count * (self.word_ngrams - 1)


@inlined
def list_word_ngrams(hashing: Hashing, hashes: Array, count: int, out: Array, first: Int) -> Int:
    """Append the n-grams of `count` token hashes to `out[:first]`. Returns the new length."""
    stop = int64(first)
    for i in range(count - 1 if hashing.word_ngrams > 1 else 0):
        state = uint64(int64(hashes[i]))  # fastText extends the sign
        for j in range(i + 1, min(count, i + hashing.word_ngrams)):
            state = state * uint64(WORD_NGRAM_FACTOR) + uint64(int64(hashes[j]))
            out[stop] = hashing.first_id + int64(state % uint64(hashing.bucket))
            stop += 1
    return stop


@inlined
def list_character_ngrams(
    hashing: Hashing, text: Array, start: int, end: int, out: Array, first: int
) -> Int:
    """Append the n-grams of "<" + `text[start:end]` + ">", like `list_word_ngrams`.

    This is `vocabulary.ngrams.hash_ngrams` for one word. Position `start - 1` is the "<".
    """
    stop = int64(first)
    for i in range(start - 1, end if hashing.max_n else 0):
        if i >= start and text[i] & 0xC0 == 0x80:  # 10xxxxxx continues a character
            continue
        state, position = uint32(FNV_OFFSET_BASIS), int64(i)
        for length in range(1, hashing.max_n + 1):
            if position == end:
                state = extend_hash(state, WORD_END)
            else:
                state = extend_hash(state, WORD_START if position < start else text[position])
            position += 1
            while position < end and text[position] & 0xC0 == 0x80:
                state = extend_hash(state, text[position])
                position += 1
            if length >= hashing.min_n and (length > 1 or i >= start):
                out[stop] = hashing.first_id + int64(uint64(state) % uint64(uint32(hashing.bucket)))
                stop += 1
            if position > end:
                break
    return stop


@compile_lazily
def list_token_features(
    hashing: Hashing, words: Bags, word_ids: Array, has_ngrams: Array, features: Bags
) -> None:
    """Fill `features` with each word's id, unless that is -1, and its character n-grams."""
    options, out, count = to_struct_pointer(hashing), features.items, int64(0)
    for word in range(len(word_ids)):
        out[count] = word_ids[word]
        count += word_ids[word] >= 0
        if has_ngrams[word]:
            start, end = words.starts[word], words.starts[word + 1]
            count = list_character_ngrams(options, words.items, start, end, out, count)
        features.starts[word + 1] = count


@compile_lazily
def list_line_features(
    hashing: Hashing, tokens: Bags, word_hashes: Array, line_hashes: Array, features: Bags
) -> None:
    """Fill `features` with the word n-grams of each line. `line_hashes` is working memory."""
    options = to_struct_pointer(hashing)
    for line in range(len(tokens.starts) - 1):
        start, count = tokens.starts[line], tokens.starts[line + 1] - tokens.starts[line]
        for i in range(count):
            line_hashes[i] = word_hashes[tokens.items[start + i]]
        features.starts[line + 1] = list_word_ngrams(
            options, line_hashes, count, features.items, features.starts[line]
        )


@compile_lazily
def merge_unique_ngrams(
    token_rows: Bags, ngram_rows: Bags, use_counts: Array, sources: Array, repeat_counts: Array
) -> None:
    """Let one row stand for all word n-grams that occur only once, and in the same text.

    Their rows start at zero and get the same updates, and they are over half of all rows. The
    text's bag then ends with `repeat_counts[text]` repeats of that row, which are read but not
    updated. `sources` gets it for each row that it stands for. `use_counts` is working memory.
    """
    rows = ngram_rows.items
    for i in range(token_rows.starts[len(token_rows.starts) - 1]):
        use_counts[token_rows.items[i]] = 2
    for i in range(ngram_rows.starts[len(repeat_counts)]):
        use_counts[rows[i]] = min(2, use_counts[rows[i]] + 1)
    for text in range(len(repeat_counts)):
        kept_stop, stop, source = ngram_rows.starts[text], ngram_rows.starts[text + 1], -1
        for i in range(kept_stop, stop):
            if use_counts[rows[i]] == 1 and source >= 0:
                sources[rows[i]] = source
                continue
            source = rows[i] if use_counts[rows[i]] == 1 else source
            rows[kept_stop] = rows[i]
            kept_stop += 1
        for i in range(kept_stop, stop):
            rows[i] = source
        repeat_counts[text] = stop - kept_stop
