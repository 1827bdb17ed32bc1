"""Finding phrases in a corpus, by counting candidates as arrays of ids.

A candidate is one int64 code: the id of its prefix in the high half, and of its last word in the
low half. A prefix is a word, or a word and some connector words.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v_xp.corpus.corpus import Scan
from w2v_xp.corpus.ids import BREAK
from w2v_xp.corpus.phrase_joining import Phrase
from w2v_xp.io.phrases import CountArrays
from w2v_xp.phrases.counts import PhraseCounts, PhraseScores, score_candidates
from w2v_xp.phrases.options import PhraseOptions

LOW_HALF = 2**32 - 1


class _PrefixTable:
    """Assigns ids to prefixes. The id of a single word is its index in `words`."""

    def __init__(self, words: list[str]) -> None:
        self.words = words
        self._ids: dict[int, int] = defaultdict(itertools.count(len(words)).__next__)
        self._codes: list[int] = []

    def append_connectors(self, prefixes: np.ndarray, connectors: np.ndarray) -> np.ndarray:
        codes, inverse = np.unique(_encode_pairs(prefixes, connectors), return_inverse=True)
        ids = np.fromiter(map(self._ids.__getitem__, codes.tolist()), np.int64, len(codes))
        self._codes += codes[ids >= len(self.words) + len(self._codes)].tolist()
        return ids[inverse]

    def get_first_words(self, prefixes: np.ndarray) -> np.ndarray:
        parents = np.append(np.arange(len(self.words)), np.array(self._codes, np.int64) >> 32)
        while parents.max(initial=0) >= len(self.words):
            parents = parents[parents]
        first_words: np.ndarray = parents[prefixes]
        return first_words

    def decode_phrase(self, code: int) -> Phrase:
        prefix, last = divmod(code, 2**32)
        reversed_ids = [last]
        while prefix >= len(self.words):
            prefix, last = divmod(self._codes[prefix - len(self.words)], 2**32)
            reversed_ids.append(last)
        return tuple(self.words[word] for word in (prefix, *reversed(reversed_ids)))

    def build_strings(self, codes: np.ndarray, word_ids: np.ndarray, delimiter: str) -> pa.Array:
        """Return the joined candidates `codes`, followed by the words `word_ids`."""
        prefixes = map(delimiter.join, map(self.decode_phrase, self._codes if len(codes) else ()))
        strings = pa.array([*self.words, *prefixes], pa.large_string())
        separator = pa.scalar(delimiter, pa.large_string())
        halves = strings.take(codes >> 32), strings.take(codes & LOW_HALF)
        phrases = pc.binary_join_element_wise(*halves, separator)
        return pa.concat_arrays([phrases, strings.take(word_ids)])


def _encode_pairs(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    codes: np.ndarray = high.astype(np.int64) << 32 | low
    return codes


def _iterate_candidates(
    scan: Scan, is_connector: np.ndarray, table: _PrefixTable
) -> Iterator[np.ndarray]:
    """Yield the codes of words that are adjacent in a sentence, ignoring connector words."""
    is_anchor, remainder = np.append(~is_connector, True), np.zeros(0, np.int32)
    for block in scan.file.iterate_blocks():
        ids = np.concatenate([remainder, block])
        anchors = np.flatnonzero(is_anchor[ids])
        remainder = ids[anchors[-1] :] if len(anchors) else ids[:0]
        words = ids[anchors]
        in_sentence = (words[:-1] != BREAK) & (words[1:] != BREAK)
        starts, ends = anchors[:-1][in_sentence], anchors[1:][in_sentence]
        prefixes, offset = ids[starts].astype(np.int64), 1
        rows = np.flatnonzero(ends - starts > 1)
        while len(rows):
            prefixes[rows] = table.append_connectors(prefixes[rows], ids[starts[rows] + offset])
            offset += 1
            rows = rows[ends[rows] - starts[rows] > offset]
        yield _encode_pairs(prefixes, ids[ends])


def _count_codes(blocks: Iterator[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct codes and their counts, in memory proportional to their number."""
    codes, counts = np.zeros(0, np.int64), np.zeros(0, np.int64)
    while batch := _take_blocks(blocks, max(2**24, 2 * len(codes))):
        new_codes, new_counts = np.unique(np.concatenate(batch), return_counts=True)
        if not len(codes):
            codes, counts = new_codes, new_counts
            continue
        indices = np.searchsorted(codes, new_codes)
        is_new = codes[np.minimum(indices, len(codes) - 1)] != new_codes
        counts[indices[~is_new]] += new_counts[~is_new]
        codes = np.insert(codes, indices[is_new], new_codes[is_new])
        counts = np.insert(counts, indices[is_new], new_counts[is_new])
    return codes, counts


def _take_blocks(blocks: Iterator[np.ndarray], min_size: int) -> list[np.ndarray]:
    batch = []
    for block in blocks:
        batch.append(block)
        if (min_size := min_size - len(block)) <= 0:
            break
    return batch


def _merge_equal_strings(
    table: _PrefixTable,
    delimiter: str,
    codes: np.ndarray,
    counts: np.ndarray,
    word_counts: np.ndarray,
) -> int:
    """Sum, in place, the counts of `new_york times`, `new york_times` and `new_york_times`.

    Returns:
        The number of candidates and words that duplicate another's string.
    """
    has_delimiter = np.array([delimiter in word for word in table.words], bool)
    compounds = np.flatnonzero(has_delimiter & (word_counts > 0))
    parts = [table.words[i].split(delimiter) for i in compounds] if delimiter else []
    starts, ends = {part[0] for part in parts}, {part[-1] for part in parts}
    may_start = has_delimiter | np.array([word in starts for word in table.words], bool)
    may_end = has_delimiter | np.array([word in ends for word in table.words], bool)
    rows = np.flatnonzero(may_start[table.get_first_words(codes >> 32)] | may_end[codes & LOW_HALF])
    strings = table.build_strings(codes[rows], compounds, delimiter).dictionary_encode()
    groups = strings.indices.to_numpy()
    sums = np.bincount(groups, np.append(counts[rows], word_counts[compounds]))[groups]
    counts[rows], word_counts[compounds] = sums[: len(rows)], sums[len(rows) :]
    return len(groups) - len(strings.dictionary)


def learn_phrases(scan: Scan, options: PhraseOptions) -> tuple[PhraseScores, PhraseCounts]:
    """Return the phrases with their scores, and the counts that they were selected from."""
    words, word_counts = list(map(str, scan.raw_vocabulary.keys)), scan.raw_vocabulary.counts.copy()
    is_connector = np.array([word in options.connector_words for word in words], bool)
    table, token_count = _PrefixTable(words), int(word_counts.sum())
    word_counts[is_connector] = 0  # they count only inside candidates
    codes, counts = _count_codes(_iterate_candidates(scan, is_connector, table))
    word_ids = np.flatnonzero(~is_connector)
    duplicate_count = _merge_equal_strings(table, options.delimiter, codes, counts, word_counts)

    def build_arrays() -> CountArrays:
        strings = table.build_strings(codes, word_ids, options.delimiter)
        return CountArrays(strings, np.append(counts, word_counts[word_ids]))

    all_counts = PhraseCounts(build_arrays, token_count)
    if not options.delimiter:  # a string then also stands for pairs that were never adjacent
        return all_counts.select_phrases(options), all_counts
    rows = np.flatnonzero(counts >= options.min_scored_count)
    first_words, last_words = table.get_first_words(codes[rows] >> 32), codes[rows] & LOW_HALF
    columns = np.stack([word_counts[first_words], word_counts[last_words], counts[rows]])
    vocabulary_size = len(codes) + len(word_ids) - duplicate_count
    scores = score_candidates(options, columns, vocabulary_size, token_count)
    is_selected = scores > options.threshold
    phrases = map(table.decode_phrase, codes[rows[is_selected]].tolist())
    return dict(zip(phrases, scores[is_selected].tolist(), strict=True)), all_counts
