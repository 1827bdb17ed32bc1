"""What the supervised and unsupervised models of fastText's interface share."""

import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from w2v_xp.errors import OptionError
from w2v_xp.vocabulary.ngrams import END_OF_SENTENCE, FNV_OFFSET_BASIS, FNV_PRIME, hash_ngrams
from w2v_xp.vocabulary.subwords import NgramTable

if TYPE_CHECKING:
    from w2v_xp.vectors.keyed_vectors import KeyedVectors

EOS, BOW, EOW = END_OF_SENTENCE, "<", ">"
TOKEN = re.compile(r"[^ \n\r\t\v\f\0]+|\n")

type Entries = list[str] | tuple[list[str], np.ndarray]
type Neighbours = list[tuple[float, str]]


def split_tokens(text: str) -> list[str]:
    """Split at ASCII white space. A newline is the token "</s>"."""
    return [EOS if token == "\n" else token for token in TOKEN.findall(text)]


class FastTextModel:
    """A model with the methods of fastText's. Its options are attributes, such as `dim` and `lr`.

    `on_unicode_error` is accepted wherever fastText has it. Invalid bytes never raise an error.

    Attributes:
        words: The vocabulary, most frequent first.
        labels: The labels with their prefix; for an unsupervised model, the words.
    """

    words: list[str]
    labels: list[str]
    dim: int
    label = "__label__"
    _word_counts: np.ndarray
    _label_counts: np.ndarray
    _ngrams: NgramTable
    _vectors: "KeyedVectors"

    def __getitem__(self, word: str) -> np.ndarray:
        return self.get_word_vector(word)

    def __contains__(self, word: object) -> bool:
        return word in self._word_ids

    @functools.cached_property
    def _word_ids(self) -> dict[object, int]:
        return {word: index for index, word in enumerate(self.words)}

    def _compute_vectors(self, words: Sequence[str]) -> np.ndarray:
        raise NotImplementedError

    def _get_word_rows(self, start: int, stop: int) -> np.ndarray:
        raise NotImplementedError

    def get_dimension(self) -> int:
        """Return the number of dimensions of a vector."""
        return self.dim

    def get_words(self, include_freq: bool = False, on_unicode_error: str = "strict") -> Entries:
        """Return `words`; with `include_freq`, in a pair with their counts."""
        return (list(self.words), self._word_counts.copy()) if include_freq else list(self.words)

    def get_labels(self, include_freq: bool = False, on_unicode_error: str = "strict") -> Entries:
        """Return `labels`; with `include_freq`, in a pair with their counts."""
        return (list(self.labels), self._label_counts.copy()) if include_freq else list(self.labels)

    def get_word_id(self, word: str) -> int:
        """Return the index of `word` in `words`, or -1."""
        return self._word_ids.get(word, -1)

    def get_subword_id(self, subword: str) -> int:
        """Return the row of the input matrix that the n-gram `subword` is hashed to."""
        if not self._ngrams.bucket:
            raise OptionError("the model has no n-grams: train it with maxn above 0")
        state = FNV_OFFSET_BASIS
        for byte in np.frombuffer(subword.encode(), np.int8).tolist():
            state = (state ^ byte) * FNV_PRIME % 2**32
        return len(self.words) + state % self._ngrams.bucket

    def get_subwords(
        self, word: str, on_unicode_error: str = "strict"
    ) -> tuple[list[str], np.ndarray]:
        """Return `word` if it is known and its character n-grams, and their input rows."""
        table, bounded = self._ngrams, BOW + word + EOW
        _, buckets = hash_ngrams([word], table.min_n, table.max_n, table.bucket)
        subwords = [
            bounded[start : start + length]
            for start in range(len(bounded) if len(buckets) else 0)
            for length in range(max(1, table.min_n), min(table.max_n, len(bounded) - start) + 1)
            if length > 1 or 0 < start < len(bounded) - 1
        ]
        rows = buckets.astype(np.int64) + len(self.words)
        if word not in self:
            return subwords, rows
        return [word, *subwords], np.append(self.get_word_id(word), rows)

    def get_word_vector(self, word: str) -> np.ndarray:
        """Return the mean of the rows of `get_subwords`, or zeros if there is none."""
        return self._compute_vectors([word])[0]

    def get_input_vector(self, ind: int) -> np.ndarray:
        """Return row `ind` of the input matrix."""
        bucket = ind - len(self.words)
        if ind < 0 or bucket >= self._ngrams.bucket:
            raise IndexError(f"the input matrix has no row {ind}")
        if bucket < 0:
            return self._get_word_rows(ind, ind + 1)[0].copy()
        return self._ngrams.to_dense(bucket, bucket + 1)[0]

    def get_input_matrix(self) -> np.ndarray:
        """Return a row for each word, and then for each bucket. Unused buckets are zeros."""
        ngram_rows = self._ngrams.to_dense(0, self._ngrams.bucket)
        return np.vstack([self._get_word_rows(0, len(self.words)), ngram_rows])

    def get_nearest_neighbors(
        self, word: str, k: int = 10, on_unicode_error: str = "strict"
    ) -> Neighbours:
        """Return the `k` words that are most similar to `word`, as (cosine, word)."""
        return self._find_nearest(self.get_word_vector(word), k, {word})

    def get_analogies(
        self, wordA: str, wordB: str, wordC: str, k: int = 10, on_unicode_error: str = "strict"
    ) -> Neighbours:
        """Return the `k` words that are nearest to `wordA` - `wordB` + `wordC`."""
        vectors = self._compute_vectors([wordA, wordB, wordC])
        a, b, c = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-8)
        return self._find_nearest(a - b + c, k, {wordA, wordB, wordC})

    def _find_nearest(self, query: np.ndarray, k: int, excluded: set[str]) -> Neighbours:
        if not query.any():
            return []
        pairs = self._vectors.similar_by_vector(query, topn=k + len(excluded))
        return [(float(score), str(word)) for word, score in pairs if word not in excluded][:k]

    def get_line(
        self, text: str | list[str], on_unicode_error: str = "strict"
    ) -> tuple[list[str], list[str]] | tuple[list[list[str]], list[list[str]]]:
        """Return the tokens of `text` and its known labels. For a list, return two lists."""

        def split_line(line: str) -> tuple[list[str], list[str]]:
            tokens = split_tokens(line + "\n")
            labels = [token for token in tokens if token.startswith(self.label)]
            words = [token for token in tokens if not token.startswith(self.label)]
            return words, [label for label in labels if label in self.labels]

        if isinstance(text, str):
            return split_line(text)
        pairs = [*map(split_line, text)]
        return [words for words, _ in pairs], [labels for _, labels in pairs]
