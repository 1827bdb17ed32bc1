"""Converting labelled texts to the rows of the input matrix, once for all epochs."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from w2v_xp.classification.options import ClassifierOptions
from w2v_xp.classification.sources import Block, encode_lines, make_preprocessor
from w2v_xp.errors import CorpusError, warn_caller
from w2v_xp.kernels.cpu import ops
from w2v_xp.kernels.cpu.classifier.ngrams import Hashing, list_line_features, list_token_features
from w2v_xp.kernels.cpu.classifier.step import Texts
from w2v_xp.kernels.cpu.classifier.tokens import (
    Bags,
    Examples,
    Line,
    TokenIndex,
    build_table,
    index_lines,
    pack_words,
)
from w2v_xp.vocabulary.ngrams import END_OF_SENTENCE

CHUNK_ITEMS = 2**16  # NumPy copies int32 indices to int64, so they are used in chunks
MISSING_VALUE_MARKERS = {"NA", "N/A", "n/a", "#N/A", "NaN", "NULL", r"\N"}  # "nan" is a language


class Dataset(NamedTuple):
    """Training texts. The input rows are those of `words`, and then those of `buckets`."""

    words: list[bytes]
    word_counts: np.ndarray
    labels: list[str]
    label_counts: np.ndarray
    buckets: np.ndarray
    texts: Texts
    labelled: np.ndarray  # the indices of the texts that have a label
    token_count: int
    max_features: int  # of one text


class TokenReader:
    """Assigns indices to tokens and to labels, in order of first occurrence."""

    def __init__(self, options: ClassifierOptions) -> None:
        prefix = options.label_prefix
        self.preprocess = make_preprocessor(options.lowercase, options.tokenizer, prefix)
        words, self.word_count = pack_words([END_OF_SENTENCE.encode()]), 1
        prefix_bytes = np.frombuffer(encode_lines(prefix), np.uint8)
        self.index = TokenIndex(build_table(words)[0], words, np.zeros(1, np.int64), prefix_bytes)
        self.label_indices: dict[str, int] = {}
        self.tokens, self.labels = _BagBuilder(), _BagBuilder()
        self.max_block_bytes, self.has_label_cells = 0, False

    @property
    def words(self) -> Bags:
        return Bags(self.index.words.starts[: self.word_count + 1], self.index.words.items)

    def add_block(self, block: Block) -> None:
        text = np.frombuffer(encode_lines(self.preprocess(block.lines)), np.uint8)
        self._reserve(len(text))
        size = len(text) + 1
        examples = Examples(
            *(Bags(np.empty(size, np.int64), np.empty(size, np.int32)) for _ in "tl")
        )
        examples.tokens.starts[0] = examples.labels.starts[0] = 0
        self.word_count, line_count = index_lines()(
            self.index, self.word_count, text, self.line, examples
        )
        tokens, labels = (Bags(b.starts[: line_count + 1], b.items) for b in examples)
        self.tokens.extend(tokens.starts, tokens.items[: tokens.starts[-1]])
        if block.labels is None:
            words, inverse = np.unique(labels.items[: labels.starts[-1]], return_inverse=True)
            names = [word.decode() for word in self.list_words(words)]
            self.labels.extend(labels.starts, self._index_labels(names)[inverse])
        else:
            self.has_label_cells = True
            indices = self._index_labels(name for names in block.labels for name in names)
            self.labels.extend(np.cumsum([0, *map(len, block.labels)]), indices)

    def _index_labels(self, names: Iterable[str]) -> np.ndarray:
        indices = self.label_indices
        return np.array([indices.setdefault(name, len(indices)) for name in names], np.int32)

    def list_words(self, indices: np.ndarray) -> list[bytes]:
        starts, items = self.words
        if len(indices) < self.word_count // 64:
            return [items[starts[i] : starts[i + 1]].tobytes() for i in indices]
        separated = np.insert(items[: starts[-1]], starts[1:-1], 0).tobytes()
        return np.array(separated.split(b"\0"), object)[indices].tolist()

    def _reserve(self, byte_count: int) -> None:
        """Make room for the case that every token of `byte_count` bytes is new."""
        if byte_count > self.max_block_bytes:
            self.max_block_bytes, self.line = byte_count, Line.allocate(byte_count)
        table, (starts, items), counts, prefix = self.index
        capacity = self.word_count + byte_count // 2 + 2
        if len(table) // 2 <= max(capacity, 3 * self.word_count // 2):
            table, _ = build_table(self.words, capacity)
        items = _grow(items, starts[self.word_count] + byte_count)
        words = Bags(_grow(starts, capacity), items)
        self.index = TokenIndex(table, words, _grow(counts, capacity), prefix)


def _grow(array: np.ndarray, length: int) -> np.ndarray:
    if len(array) >= length:
        return array
    larger = np.zeros(2 * length, array.dtype)
    larger[: len(array)] = array
    return larger


class _BagBuilder:
    def __init__(self) -> None:
        self.starts, self.items = [np.zeros(1, np.int64)], bytearray()  # it grows without a copy

    def extend(self, starts: np.ndarray, items: np.ndarray) -> None:
        self.starts.append(starts[1:] + len(self.items) // 4)
        self.items += items.data

    def build(self) -> Bags:
        return Bags(np.concatenate(self.starts), np.frombuffer(self.items, np.int32))


def _select_frequent(counts: np.ndarray, min_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices that reach `min_count`, most frequent first, and each one's rank or -1."""
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= max(1, min_count))]
    ranks = np.full(len(counts), -1, np.int32)
    ranks[order] = np.arange(len(order))
    return order, ranks


def _warn_about_malformed_labels(labels: list[str], prefix: str, are_cells: bool) -> None:
    """Warn about labels that are valid, as in fastText, but probably a formatting error."""
    names = [label.removeprefix(prefix) for label in labels]
    if are_cells:
        if markers := MISSING_VALUE_MARKERS.intersection(names):
            warn_caller(
                f"{min(markers)!r} is trained as a label: if it marks a missing value, drop those "
                "rows or empty their label cells"
            )
    elif "" in names:
        warn_caller(f"{prefix} alone is trained as a label: remove the space before the name")
    elif joined := [name for name in names if re.search(r"[,;].|\s", name)]:
        warn_caller(
            f"{len(joined):,} labels contain a separator, such as {prefix + joined[0][:40]!r}: a "
            "label ends only at an ASCII space or a tab, so put one after each label"
        )


def _select_labels(
    reader: TokenReader, options: ClassifierOptions
) -> tuple[list[str], np.ndarray, Bags]:
    names, (starts, items) = list(reader.label_indices), reader.labels.build()
    if not names:
        raise CorpusError(
            f"the input has no labels: start each line with one, as in {options.label_prefix}a, "
            "specify another prefix with --label-prefix (label_prefix=), or name a table's "
            "columns with --column and --label-column (column=, label_column=)"
        )
    _warn_about_malformed_labels(names, options.label_prefix, reader.has_label_cells)
    counts = np.bincount(items, minlength=len(names))
    order, ranks = _select_frequent(counts, options.min_label_count)
    if len(order) < 2:
        raise CorpusError(
            f"a classifier needs at least 2 labels, got {[names[i] for i in order]}"
            + f" with min_label_count={options.min_label_count}: lower it" * (len(names) > 1)
        )
    is_kept = ranks[items] >= 0
    labels = Bags(np.append(0, is_kept.cumsum())[starts], ranks[items[is_kept]])
    return [names[i] for i in order], counts[order], labels


def _allocate_bags(bag_count: int, max_items: int) -> Bags:
    """Memory past the items that are written is never touched, so it is not resident."""
    return Bags(np.zeros(bag_count + 1, np.int64), np.zeros(max_items + ops.BLOCK, np.int32))


def _renumber_features(all_bags: Sequence[Bags], word_count: int, bucket: int) -> np.ndarray:
    """Replace feature ids with rows in place, omitting unused buckets. Returns the used ones."""
    used_items = [bags.items[: bags.starts[-1]] for bags in all_bags]
    chunks = [a[i : i + CHUNK_ITEMS] for a in used_items for i in range(0, len(a), CHUNK_ITEMS)]
    is_used, rows = np.zeros(word_count + bucket, bool), np.zeros(word_count + bucket, np.int32)
    is_used[:word_count] = True
    for chunk in chunks:
        is_used[chunk.astype(np.intp)] = True
    used = np.flatnonzero(is_used)
    rows[used] = np.arange(len(used))
    for chunk in chunks:
        chunk[:] = rows.take(chunk)
    return (used[word_count:] - word_count).astype(np.int32)


def build_dataset(
    blocks: Iterable[Block], options: ClassifierOptions, extra_words: Sequence[bytes] = ()
) -> Dataset:
    """Read `blocks`. Each of `extra_words` gets a row, even if it is rare or absent."""
    reader = TokenReader(options)
    for block in blocks:
        reader.add_block(block)
    labels, label_counts, text_labels = _select_labels(reader, options)
    tokens, indices = reader.tokens.build(), np.arange(reader.word_count)
    has_label, lengths = np.diff(text_labels.starts) > 0, np.diff(tokens.starts)
    if not (has_label & (lengths > 1)).any():  # "</s>" is in every text
        raise CorpusError(
            "every labelled text is empty: put it on its label's line, or in --column"
        )
    if skipped_count := np.count_nonzero(~has_label & (lengths > 1)):
        warn_caller(f"{skipped_count:,} texts have no label, and are skipped")

    counts, spellings = reader.index.counts[: reader.word_count], reader.words
    is_word = ~_has_prefix(spellings, reader.index.label_prefix)
    counts, token_count = counts * is_word, int(counts.sum())
    order, word_ids = _select_frequent(counts, options.min_count)
    words = reader.list_words(order)
    if extra_words:
        rare = indices[is_word & (word_ids < 0)]
        known, rare_indices = set(words), dict(zip(reader.list_words(rare), rare, strict=True))
        for word in extra_words:
            if word not in known:
                if word in rare_indices:
                    word_ids[rare_indices[word]] = len(words)
                words.append(word)
    word_counts = np.append(counts[order], np.ones(len(words) - len(order), np.int64))
    if not words:
        raise CorpusError(f"no word occurs min_count={options.min_count} times: lower it")

    bucket = options.bucket * options.has_ngrams
    hashing = Hashing(options.word_ngrams, options.min_n, options.max_n, bucket, len(words))
    byte_count = int(spellings.starts[-1]) + reader.word_count
    token_rows = _allocate_bags(len(indices), hashing.get_max_subwords(byte_count))
    list_token_features()(hashing, spellings, word_ids, is_word & (indices > 0), token_rows)
    ngram_rows = _allocate_bags(len(lengths), len(tokens.items) * (options.word_ngrams - 1))
    if options.word_ngrams > 1:
        word_hashes, line_hashes = build_table(spellings)[1], np.empty(lengths.max(), np.int32)
        list_line_features()(hashing, tokens, word_hashes, line_hashes, ngram_rows)
    buckets = _renumber_features([token_rows, ngram_rows], len(words), bucket)
    return Dataset(
        words, word_counts, labels, label_counts, buckets,
        Texts(tokens, token_rows, ngram_rows, text_labels), np.flatnonzero(has_label), token_count,
        hashing.get_max_features(reader.max_block_bytes),
    )  # fmt: skip


def _has_prefix(words: Bags, prefix: np.ndarray) -> np.ndarray:
    matches = np.flatnonzero(np.diff(words.starts) >= len(prefix))
    for offset, byte in enumerate(prefix):
        matches = matches[words.items[words.starts[matches] + offset] == byte]
    flags = np.zeros(len(words.starts) - 1, bool)
    flags[matches] = True
    return flags
