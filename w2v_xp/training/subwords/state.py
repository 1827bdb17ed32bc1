"""What a model with subwords adds to `ModelState`: a table of n-gram vectors."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from w2v_xp.backend import find_device
from w2v_xp.backend.array_ops import put_rows, take_rows
from w2v_xp.config import SUBWORD_OPTIONS, Options, SubwordOptions
from w2v_xp.corpus.corpus import Corpus
from w2v_xp.errors import OptionError
from w2v_xp.kernels.backend import TrainingBackend
from w2v_xp.nn.models import CBOW, SkipGram
from w2v_xp.training.subwords.backend import BLOCK_ROWS
from w2v_xp.training.subwords.composed import ComposedState
from w2v_xp.training.weight_sync import make_callback_error
from w2v_xp.vectors.keyed_vectors import FastTextKeyedVectors, KeyedVectors
from w2v_xp.vocabulary.keys import Key, Vocabulary
from w2v_xp.vocabulary.ngrams import hash_ngrams
from w2v_xp.vocabulary.sampling import compute_keep_probabilities
from w2v_xp.vocabulary.subwords import NgramTable, TrainedRows, sum_bags

MIN_UPDATES = 5  # in a whole run; a word with fewer passes almost nothing on to its n-grams


class SubwordState(ComposedState):
    """The n-gram table is `wv.ngrams`."""

    options_type, vectors_type = SubwordOptions, FastTextKeyedVectors
    options: SubwordOptions

    def _set_options(self, options: Options) -> None:
        for name in SUBWORD_OPTIONS:
            if len(self.wv) and getattr(options, name) != (value := getattr(self.options, name)):
                raise OptionError(f"the model's {name} is {value}, and cannot change")
        super()._set_options(options)

    def set_vocabulary(self, vocabulary: Vocabulary, old_size: int) -> None:
        """A new word starts from the n-grams that other words have trained."""
        super().set_vocabulary(vocabulary, old_size)
        new_keys = vocabulary.keys[old_size:]
        if old_size and new_keys and self.wv.ngrams:
            self.wv.vectors[old_size:, :] += self.wv.ngrams.compute_means(new_keys)[0]
        self.wv.ngrams = self.build_table(vocabulary.keys, self.wv.ngrams if old_size else None)

    def set_pretrained_vectors(self, rows: np.ndarray, vectors: np.ndarray) -> None:
        """These words' n-grams are reinitialized: they belong to the vectors that are replaced."""
        if not len(rows):
            return
        super().set_pretrained_vectors(rows, vectors)
        self.progress = None  # it is valid only with the previous table
        table = self.wv.ngrams = self.build_table(self.wv.index_to_key, self.wv.ngrams)
        has_all_rows = len(rows) == len(self.pretrained_rows)  # not only an update's new words
        _initialize_ngrams(table, self.wv, rows, overwrite=has_all_rows)

    def build_table(self, keys: list[Key], old: NgramTable | None) -> NgramTable:
        """Return a table with a row for each n-gram of `keys`. `old` is copied, not changed."""
        hashing = self.options.min_n, self.options.max_n, self.options.bucket
        if old and (old.min_n, old.max_n, old.bucket) != hashing:
            raise OptionError("wv's n-grams were made with another min_n, max_n or bucket")
        size, xp = self.wv.vector_size, self.device.xp
        required = _sort_unique(hash_ngrams(keys, *hashing)[1])
        buckets = _sort_unique(np.append(required, old.buckets)) if old else required
        vectors = xp.zeros((len(buckets), size), dtype=xp.float32, device=self.device.handle)
        if not old:
            return NgramTable(*hashing, buckets, vectors)
        old_rows, trained = buckets.searchsorted(old.buckets), None
        put_rows(vectors, self.device.put(old_rows), self.device.put(old.vectors, xp.float32))
        if old.trained:
            flags = np.isin(buckets, required)
            flags[old_rows] |= old.trained.compute_flags(old)
            trained = TrainedRows(flags)
        return replace(old.to(self.device), buckets=buckets, vectors=vectors, trained=trained)

    @contextmanager
    def open_backend(
        self, network: CBOW | SkipGram, corpus: Corpus, options: Options
    ) -> Iterator[TrainingBackend]:
        table = self.wv.ngrams = self.build_table(corpus.vocabulary.keys, self.wv.ngrams)
        if not self.get_progress(network):
            counts = corpus.vocabulary.counts
            updates = counts * compute_keep_probabilities(counts, options.sample) * options.epochs
            is_idle = (updates < MIN_UPDATES) | (self.get_lock_factors()[: len(counts)] == 0)
            _initialize_ngrams(table, self.wv, np.flatnonzero(is_idle), overwrite=False)
        with self.open_composed_backend(network, corpus, options, table) as backend:
            yield backend

    def apply_callback_changes(self) -> None:
        """A callback may have replaced `wv` with a copy, such as a centred one."""
        if not self.backend or (table := self.wv.ngrams) is self.backend.table:
            return
        assert isinstance(self.backend.table, NgramTable)
        if table is None or not np.array_equal(table.buckets, self.backend.table.buckets):
            raise make_callback_error("replaced the n-grams of wv")
        self.wv.ngrams = self.backend.table = table.to(self.device)


def _initialize_ngrams(
    table: NgramTable, wv: KeyedVectors, words: np.ndarray, overwrite: bool
) -> None:
    """Set each n-gram of `words` to the mean of their vectors; without `overwrite`, only zero rows.

    N-grams learn only from updates to words. Without this, an out-of-vocabulary word would get
    nothing from related words whose vectors were assigned instead of trained.
    """
    if not len(words):
        return
    starts, rows, _ = table.find_rows([wv.index_to_key[word] for word in words.tolist()])
    order, device = np.argsort(rows, kind="stable"), find_device(table.vectors)
    owners, rows, xp = np.repeat(words, np.diff(starts))[order], rows[order], device.xp
    all_edges = np.append(np.flatnonzero(np.diff(rows, prepend=-1)), len(rows))
    for first in range(0, len(all_edges) - 1, BLOCK_ROWS):
        edges = all_edges[first : first + BLOCK_ROWS + 1]
        sums = sum_bags(wv.vectors, edges - edges[0], owners[edges[0] : edges[-1]])
        means = device.put(sums, xp.float32) / device.put(np.diff(edges)[:, None], xp.float32)
        means = means if table.offset is None else means - table.offset
        indices = device.put(rows[edges[:-1]].astype(np.int64))
        if not overwrite:
            current = take_rows(table.vectors, indices)
            means = xp.where(xp.any(current != 0, axis=1, keepdims=True), current, means)
        put_rows(table.vectors, indices, means)


def _sort_unique(ids: np.ndarray) -> np.ndarray:
    ordered = np.sort(ids)  # several times as fast as the hashing in `np.unique`
    return ordered[np.diff(ordered, prepend=-1) > 0]
