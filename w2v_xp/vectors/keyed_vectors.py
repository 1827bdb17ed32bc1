"""`KeyedVectors`: the public interface, whose methods delegate to this package's functions."""

from __future__ import annotations

import copy
import itertools
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, cast

import array_api_compat as compat
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from w2v_xp.backend import (
    CPU,
    Array,
    Device,
    DeviceLike,
    activate_own_device,
    find_device,
    resolve_device,
    to_cpu,
)
from w2v_xp.backend.checks import as_array, check_shape
from w2v_xp.compat.removed_attributes import (
    UNASSIGNABLE_VECTORS_HINTS,
    VECTORS_HINTS,
    make_attribute_error,
)
from w2v_xp.config import MAX_NGRAM_LENGTH, NON_NEGATIVE_INT, Range
from w2v_xp.errors import FormatError, OptionError
from w2v_xp.io.evaluation_datasets import read_analogies, read_pairs
from w2v_xp.io.fasttext.writer import write_facebook
from w2v_xp.io.native import container
from w2v_xp.io.native.vectors import build_vector_tensors, read_native, write_native
from w2v_xp.io.streams import File
from w2v_xp.io.vectors.data import (
    Attributes,
    AttributeValue,
    KeyFilter,
    ReadOptions,
    VectorData,
)
from w2v_xp.io.vectors.writer import write_projector, write_word2vec
from w2v_xp.system.files import PathLike
from w2v_xp.vectors import (
    comparisons,
    editing,
    encoding as text_encoding,
    evaluation,
    recommending,
    serialization,
    terms,
)
from w2v_xp.vectors.candidates import Candidates, Neighbours
from w2v_xp.vectors.cosines import compute_cosine, compute_row_cosines, normalize_rows, split_range
from w2v_xp.vectors.neighbours import (
    Indexer,
    build_query,
    search_batch,
    search_cosmul,
    search_numpy,
)
from w2v_xp.vectors.plots import plot_words
from w2v_xp.vectors.storage import ColumnBuffer, VectorStorage, build_key_index
from w2v_xp.vectors.terms import Term, Terms, is_key, list_terms, make_unknown_key_error
from w2v_xp.vocabulary.keys import Key
from w2v_xp.vocabulary.lock_factors import check_lock_factors
from w2v_xp.vocabulary.ngrams import BLOCK_WORDS, hash_ngrams
from w2v_xp.vocabulary.subwords import NgramTable

if TYPE_CHECKING:
    import pyarrow as pa

    from w2v_xp.corpus.readers.preprocessing import PreprocessingConfig


class KeyedVectors:
    """Word vectors without the model that trained them.

    Get them from a model's `wv`, from `load` or `from_arrays`, or start empty and add to them.
    A key is a string or an integer; an integer is never a row index. A term is a key or a vector.
    Scores are floats, and arrays stay on the device.

    Args:
        vector_size: The number of dimensions.
        count: The number of keys to preallocate. More can be added.
        dtype: float16, float32 or float64.
        mapfile_path: Unused, as in gensim.
        device: "cpu", "gpu", "gpu:N" or "auto"; the default device if None.

    Attributes:
        key_to_index: The row of each key.
        counts: Each key's count in the corpus, or None if unknown.
        attributes: The values of `set_vecattr`: for each name, a dict from key to value.
        reading: The preprocessing config of the model's corpus, as JSON data; or None.

    Example:
        >>> wv = KeyedVectors(2)
        >>> wv["cat"], wv["dog"], wv["car"] = [4, 3], [3, 4], [-4, 3]
        >>> wv.most_similar("cat")[0][0]
        'dog'
    """

    def __init__(
        self,
        vector_size: int,
        count: int = 0,
        dtype: DTypeLike = "float32",
        mapfile_path: object = None,
        *,
        device: DeviceLike = None,
    ) -> None:
        buffer = resolve_device(device).put(
            np.zeros((NON_NEGATIVE_INT.check("count", count), vector_size), dtype)
        )
        self.storage = VectorStorage(buffer[:0, :] if count else buffer, buffer, is_private=True)
        self.key_to_index: dict[Key, int] = {}
        self.counts: np.ndarray | None = None
        self.attributes: Attributes = {}
        self.reading: PreprocessingConfig | None = None
        self.ngrams: NgramTable | None = None  # gives out-of-vocabulary words a vector
        self._keys: list[Key] = []
        self._lock_factors = np.ones(1, np.float32)
        self._count_buffer, self._lock_factor_buffer = ColumnBuffer(0), ColumnBuffer(1)

    @classmethod
    def from_arrays(
        cls, keys: Iterable[Key], vectors: Array, counts: ArrayLike | None = None
    ) -> Self:
        """Wrap a floating-point matrix on its device, without a copy.

        Args:
            keys: A string or an integer for each row.
            vectors: The matrix. Lists and integers are copied to float32.
            counts: Each key's count, if known.

        Raises:
            ArrayError: The lengths differ, or a key occurs twice.

        Example:
            >>> KeyedVectors.from_arrays(["cat", "dog"], [[4, 3], [3, 4]])
            KeyedVectors<vector_size=2, 2 keys: 'cat', 'dog'>
        """
        vectors = vectors if compat.is_array_api_obj(vectors) else np.asarray(vectors, np.float32)
        xp = find_device(vectors).xp
        if xp.isdtype(vectors.dtype, ("integral", "bool")):  # they would truncate added vectors
            vectors = xp.astype(vectors, xp.float32)
        wv = cls(0, device="cpu")
        wv.replace(keys, vectors, counts)
        return wv

    # Data

    @property
    def index_to_key(self) -> list[Key]:
        """The key of each row of `vectors`. An assigned array or tuple becomes a list."""
        return self._keys

    @index_to_key.setter
    def index_to_key(self, keys: Iterable[Key]) -> None:
        self._keys = keys if isinstance(keys, list) else _to_list(keys)

    @property
    def vectors(self) -> Array:
        """The matrix itself, with one row per key. Queries see any change that is made to it."""
        return self.storage.export_matrix()

    @vectors.setter
    def vectors(self, vectors: Array) -> None:
        self.storage = VectorStorage(as_array(vectors))

    @property
    def vectors_lockf(self) -> np.ndarray:
        """Factors on the training updates: 0 locks a vector, and 1, the default, is a full step.

        Row `i` uses entry `i % len(vectors_lockf)`, as in gensim. Assign it or edit it in place.
        If there is one factor per key, a key that is added later gets 1.
        """
        return self._lock_factors

    @vectors_lockf.setter
    def vectors_lockf(self, factors: ArrayLike) -> None:
        self._lock_factors = check_lock_factors(factors)

    @property
    def device(self) -> Device:
        """The device of the matrix, on which queries run."""
        return self.storage.device

    @property
    def vector_size(self) -> int:
        """The number of dimensions."""
        return int(self.storage.shape[1])

    @property
    def norms(self) -> Array:
        """Each vector's current L2 norm, or 1 for a zero vector."""
        with self.device.activate():
            return self.device.xp.asarray(
                self.storage.get_vectors_and_norms(self._keys)[1], copy=True
            )

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys)

    def __repr__(self) -> str:
        fields = [f"vector_size={self.vector_size}"]
        if (dtype := str(self.storage.dtype).rpartition(".")[2]) != "float32":
            fields.append(dtype)
        if self.device != CPU:
            fields.append(f"on {self.device}")
        if self.ngrams:
            fields.append(f"n-grams of {self.ngrams.min_n} to {self.ngrams.max_n}")
        sample = [*map(reprlib.repr, self._keys[:5]), *["..."] * (len(self) > 5)]
        fields.append(f"{len(self):,} keys{': ' * bool(sample)}{', '.join(sample)}")
        return f"{type(self).__name__}<{', '.join(fields)}>"

    if not TYPE_CHECKING:  # a type checker would otherwise accept any misspelt attribute

        def __getattr__(self, name: str) -> object:
            if name in VECTORS_HINTS:
                raise make_attribute_error(type(self), name, VECTORS_HINTS)
            return object.__getattribute__(self, name)  # raises Python's own error

        def __setattr__(self, name: str, value: object) -> None:
            if name in UNASSIGNABLE_VECTORS_HINTS:
                raise make_attribute_error(type(self), name, VECTORS_HINTS)
            super().__setattr__(name, value)

    # Lookup

    def __contains__(self, key: object) -> bool:
        """Whether `key` has a vector: a row, or the mean of its n-grams."""
        if key in self.key_to_index:
            return True
        table = self.ngrams
        return (
            table is not None and isinstance(key, str) and table.compute_word_mean(key) is not None
        )

    def __getitem__(self, keys: Key | Iterable[Key]) -> Array:
        """Return a copy of one key's vector, or a matrix for a list of keys."""
        if type(keys) is str and (row := self.key_to_index.get(keys)) is not None:
            matrix = self.storage.numpy_matrix  # a fast path: programs call this once per token
            return self.storage.copy_row(row) if matrix is None else matrix[row].copy()
        if isinstance(keys, str) or not isinstance(keys, Iterable):
            return self.get_vector(keys)
        vectors, found_mask = terms.lookup_vectors(self, key_list := list(keys))
        if not found_mask.all():
            raise make_unknown_key_error(self, key_list[found_mask.argmin()])
        return vectors

    def lookup(self, keys: Iterable[Key]) -> tuple[Array, np.ndarray]:
        """Look up many keys at once, with no error for a key that has no vector.

        Args:
            keys: The keys.

        Returns:
            A new matrix, with zeros for a key that has no vector, and a NumPy array that is True
            for each key that has one.

        Example:
            >>> vectors, found = KeyedVectors.from_arrays(["cat"], [[4, 3]]).lookup(["dog", "cat"])
            >>> vectors.tolist(), found.tolist()
            ([[0.0, 0.0], [4.0, 3.0]], [False, True])
        """
        return terms.lookup_vectors(self, [keys] if isinstance(keys, str) else _to_list(keys))

    def has_index_for(self, key: object) -> bool:
        """Return whether `key` is in the vocabulary, and so has a row of `vectors`."""
        return key in self.key_to_index

    def get_index(self, key: Key, default: int | None = None) -> int:
        """Return the row of `key`, or `default` if it has none.

        Raises:
            UnknownWordError: It has no row, and `default` is None.
        """
        if (index := self.key_to_index.get(key, default)) is None:
            raise make_unknown_key_error(self, key)
        return index

    def get_vector(self, key: Key, norm: bool = False) -> Array:
        """Return a copy of the vector of `key`, L2-normalized if `norm` is true.

        Raises:
            UnknownWordError: The key has no vector.
        """
        if (row := self.key_to_index.get(key)) is not None:
            if (matrix := self.storage.numpy_matrix) is not None:  # as in `__getitem__`
                return normalize_rows(matrix[row]) if norm else matrix[row].copy()
            vector = self.storage.copy_row(row)
        else:
            table, dtype = self.ngrams, self.storage.dtype
            vector = table.compute_word_mean(key) if table and isinstance(key, str) else None
            if vector is None:
                raise make_unknown_key_error(self, key)
            vector = vector if vector.dtype == dtype else self.device.put(vector, dtype)
        if not norm or type(vector) is np.ndarray:
            return normalize_rows(vector) if norm else vector
        with self.device.activate():
            return normalize_rows(vector)

    def word_vec(self, word: Key, use_norm: bool = False) -> Array:
        """gensim's older name for `get_vector`, with `word` and `use_norm` as its arguments."""
        return self.get_vector(word, use_norm)

    @activate_own_device
    def get_normed_vectors(self) -> Array:
        """Return a new matrix of all vectors, L2-normalized. A zero vector stays zero."""
        return normalize_rows(*self.storage.get_vectors_and_norms(self._keys))

    @activate_own_device
    def get_mean_vector(
        self,
        keys: Iterable[Term],
        weights: Iterable[float] | None = None,
        pre_normalize: bool = True,
        post_normalize: bool = False,
        ignore_missing: bool = True,
    ) -> Array:
        """Return the weighted mean of some terms, or zeros if none has a vector.

        Args:
            keys: Keys or vectors.
            weights: One for each; all 1 if None.
            pre_normalize: L2-normalize each key's vector first.
            post_normalize: L2-normalize the result.
            ignore_missing: Skip unknown keys instead of raising `UnknownWordError`.

        Raises:
            OptionError: `keys` is a text in one string. `encode` takes those.
            UnknownWordError: `keys` are all integers, and the vocabulary has only strings.
        """
        mean = terms.compute_mean_vector(self, keys, weights, pre_normalize, ignore_missing)
        return normalize_rows(mean) if post_normalize else mean

    @activate_own_device
    def encode(
        self,
        texts: str | Iterable[text_encoding.Text],
        *,
        weighted: bool = True,
        normalize: bool = False,
        lowercase: bool | None = None,
        tokenizer: str | Callable[[str], list[str]] | None = None,
        return_unknown: bool = False,
    ) -> Array | tuple[Array, np.ndarray]:
        """Return one vector for each text, in order: the mean of its words' vectors.

        Texts are preprocessed like the model's corpus, with its case, tokenizer and phrases. An
        out-of-vocabulary word uses its subwords if there are any, and is otherwise skipped. The
        number of skipped tokens is logged, as a warning if it is more than half.

        Args:
            texts: Strings or lists of tokens, in any iterable or column; or one string.
            weighted: Weight a word by 0.001 / (0.001 + its relative frequency), so that frequent
                words count less. Without counts, the frequency is estimated from the word's row.
            normalize: L2-normalize each result, so that dot products are cosines.
            lowercase: Overrides the saved setting.
            tokenizer: Overrides the saved one: a name that `TextCorpus` takes, or a function.
            return_unknown: Also return each text's number of tokens without a vector.

        Returns:
            A matrix on the vectors' device, or one vector for one string. A text that is empty,
            missing or entirely unknown gets zeros.

        Raises:
            CorpusError: A text is neither a string nor a list of tokens.

        Example:
            >>> wv = KeyedVectors.from_arrays(["good", "film"], [[4, 0], [0, 2]])
            >>> wv.encode(["a good film", ["good"], ""], weighted=False).tolist()
            [[2.0, 1.0], [4.0, 0.0], [0.0, 0.0]]
        """
        is_single, options = isinstance(texts, str), (weighted, normalize, lowercase, tokenizer)
        batches = list(
            text_encoding.encode_batches(
                self, [texts] if isinstance(texts, str) else texts, *options
            )
        )
        vectors = self.device.xp.concat([batch.vectors for batch in batches])
        unknown_counts = np.concatenate([batch.unknown for batch in batches])
        if is_single:
            vectors, unknown_counts = vectors[0, :], unknown_counts[0]
        return (vectors, unknown_counts) if return_unknown else vectors

    # Nearest neighbours

    @activate_own_device
    def most_similar(
        self,
        positive: Terms = None,
        negative: Terms = None,
        topn: int | None = 10,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
        indexer: Indexer | None = None,
        *,
        among: Iterable[Key] | None = None,
    ) -> Neighbours | Array:
        """Find the keys nearest to the sum of `positive` minus the sum of `negative`.

        Args:
            positive: A term, or a list of them. Each may be a (term, weight) pair.
            negative: Likewise, to be subtracted.
            topn: The number of results; None for an array of every key's score.
            clip_start: The first row to search.
            clip_end: The row at which to stop.
            restrict_vocab: Search only this many first keys. It overrides those two.
            indexer: An index whose `most_similar(vector, topn)` answers instead.
            among: Search only these keys. Out-of-vocabulary keys are ignored.

        Returns:
            (key, cosine) pairs, best first, without the keys of the query.

        Raises:
            UnknownWordError: A key has no vector.

        Example:
            >>> wv = KeyedVectors.from_arrays(["cat", "dog", "car"], [[4, 3], [3, 4], [-4, 3]])
            >>> [(key, round(cosine, 2)) for key, cosine in wv.most_similar("cat")]
            [('dog', 0.96), ('car', -0.28)]
        """
        query, excluded_rows = build_query(self, positive, negative)
        if indexer is not None and topn is not None:
            if among is not None:
                raise OptionError("an indexer searches all of its keys: omit indexer or among")
            return indexer.most_similar(to_cpu(query), topn)
        start, stop = (0, restrict_vocab) if restrict_vocab else (clip_start, clip_end)
        is_prefix = among is None and start == 0
        if is_prefix and (neighbours := search_numpy(self, query, topn, stop, excluded_rows)):
            return neighbours
        candidates = Candidates(self, among, stop, start)
        if topn is None:
            return candidates.scatter_scores(candidates.compute_scores(query[None, :])[0, :])
        return candidates.find_nearest(query[None, :], topn, [excluded_rows]).to_neighbours(
            self._keys
        )[0]

    @activate_own_device
    def most_similar_batch(
        self,
        positive: Iterable[Terms],
        negative: Iterable[Terms] | None = None,
        topn: int = 10,
        *,
        restrict_vocab: int | None = None,
        among: Iterable[Key] | None = None,
        ignore_missing: bool = False,
    ) -> list[Neighbours]:
        """Run many `most_similar` queries at once, which is faster, in bounded memory.

        Args:
            positive: For each query, what `most_similar` takes as `positive`.
            negative: Likewise, or None if no query has any.
            topn: The number of results for each query.
            restrict_vocab: Search only this many first keys.
            among: Search only these keys. Out-of-vocabulary keys are ignored.
            ignore_missing: Return an empty list for a query with an unknown key, instead of
                raising `UnknownWordError`.

        Returns:
            A list of (key, cosine) pairs for each query.
        """
        candidates = Candidates(self, among, restrict_vocab)
        return search_batch(self, candidates, positive, negative, topn, ignore_missing)

    @activate_own_device
    def most_similar_cosmul(
        self,
        positive: Terms = None,
        negative: Terms = None,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
        *,
        among: Iterable[Key] | None = None,
    ) -> Neighbours | Array:
        """Levy and Goldberg's 3CosMul: cosines are mapped to [0, 1], multiplied and divided.

        Args:
            positive: The terms whose cosines are multiplied.
            negative: The terms whose cosines divide the product.
            topn: The number of results; None for an array of every key's score.
            restrict_vocab: Search only this many first keys.
            among: Search only these keys.

        Returns:
            (key, score) pairs, best first, without the keys of the query.
        """
        return search_cosmul(
            self, Candidates(self, among, restrict_vocab), positive, negative, topn
        )

    def similar_by_word(
        self,
        word: Key,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
        *,
        among: Iterable[Key] | None = None,
    ) -> Neighbours | Array:
        """`most_similar` for one `word`, with the same `topn`, `restrict_vocab` and `among`."""
        return self.most_similar([word], topn=topn, restrict_vocab=restrict_vocab, among=among)

    def similar_by_key(
        self,
        key: Key,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
        *,
        among: Iterable[Key] | None = None,
    ) -> Neighbours | Array:
        """`most_similar` for one `key`, with the same `topn`, `restrict_vocab` and `among`."""
        return self.similar_by_word(key, topn, restrict_vocab, among=among)

    @activate_own_device
    def similar_by_vector(
        self,
        vector: Array,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
        *,
        among: Iterable[Key] | None = None,
    ) -> Neighbours | Array:
        """`most_similar` for one `vector`, with the same `topn`, `restrict_vocab` and `among`."""
        query = [terms.check_vector(self, vector)]
        return self.most_similar(query, topn=topn, restrict_vocab=restrict_vocab, among=among)

    @activate_own_device
    def neighbours(self, topn: int = 10, *, among: Iterable[Key] | None = None) -> pa.Table:
        """Return every key's nearest keys as an Arrow table; `.to_pandas()` converts it.

        Args:
            topn: The number of neighbours for each key.
            among: Only these keys may be neighbours. Out-of-vocabulary keys are ignored.

        Returns:
            The columns `key`, `rank` (from 1), `neighbour` and `score` (the cosine). Keys are
            integers if all of them are, and otherwise text.

        Example:
            >>> wv = KeyedVectors.from_arrays(["cat", "dog", "car"], [[4, 3], [3, 4], [-4, 3]])
            >>> wv.neighbours(1)["neighbour"].to_pylist()
            ['dog', 'cat', 'dog']
        """
        import pyarrow as pa  # slow to import

        return pa.Table.from_batches(recommending.iter_neighbour_batches(self, topn, among))

    @activate_own_device
    def save_neighbours(
        self,
        path: PathLike,
        topn: int = 10,
        *,
        among: Iterable[Key] | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> None:
        """Write the table of `neighbours`, in bounded memory.

        Args:
            path: A .parquet or .csv file. In a CSV, a key that a spreadsheet would parse as a
                formula, such as `=1+1`, is prefixed with an apostrophe.
            topn: The number of neighbours for each key.
            among: Only these keys may be neighbours. Out-of-vocabulary keys are ignored.
            progress: Called with the number of keys in each finished batch.
        """
        from w2v_xp.io.tables.writer import write_table  # pyarrow is slow to import

        write_table(path, recommending.iter_neighbour_batches(self, topn, among, progress))

    # Comparisons. A cosine is a `np.float64`, since gensim's programs use `.dtype` and `.item()`.

    def similarity(self, w1: Key, w2: Key) -> float:
        """Return the cosine, from -1 to 1, between the vectors of the keys `w1` and `w2`.

        Example:
            >>> wv = KeyedVectors.from_arrays(["cat", "dog"], [[4, 3], [3, 4]])
            >>> print(round(wv.similarity("cat", "dog"), 2))
            0.96
        """
        return np.float64(compute_cosine(self.get_vector(w1), self.get_vector(w2)))

    def distance(self, w1: Key, w2: Key) -> float:
        """Return 1 minus the `similarity` of the keys `w1` and `w2`."""
        return 1 - self.similarity(w1, w2)

    @activate_own_device
    def distances(self, word_or_vector: Term, other_words: Iterable[Key] = ()) -> Array:
        """Return the cosine distances from `word_or_vector` to `other_words`, or to every key."""
        if keys := list(other_words):
            term = word_or_vector
            vector = self.get_vector(term) if is_key(term) else terms.check_vector(self, term)
            return 1 - compute_row_cosines(self[keys], vector)
        scores: Array = self.most_similar([word_or_vector], topn=None)
        return 1 - scores

    def n_similarity(self, ws1: Iterable[Key], ws2: Iterable[Key]) -> float:
        """Return the cosine between the means of `ws1` and `ws2`. Unknown keys are skipped."""
        x, y = (self.get_mean_vector(words, pre_normalize=False) for words in (ws1, ws2))
        return np.float64(compute_cosine(x, y))

    @staticmethod
    def cosine_similarities(vector_1: Array, vectors_all: Array) -> Array:
        """Return the cosine of `vector_1` with each row of `vectors_all`, on their device."""
        return compute_row_cosines(as_array(vectors_all), as_array(vector_1))

    def doesnt_match(self, words: Iterable[Key]) -> Key:
        """Return the one of `words` farthest from their mean. Unknown keys are logged and skipped.

        Example:
            >>> wv = KeyedVectors.from_arrays(["cat", "dog", "car"], [[4, 3], [3, 4], [-4, 3]])
            >>> wv.doesnt_match(["cat", "dog", "car"])
            'car'
        """
        return self.rank_by_centrality(words)[-1][1]

    @activate_own_device
    def rank_by_centrality(
        self, words: Iterable[Key], use_norm: bool = True
    ) -> list[tuple[float, Key]]:
        """Return (cosine with the keys' mean, key) pairs, the most central first.

        Args:
            words: The keys. Unknown ones are skipped, with a warning in the log.
            use_norm: L2-normalize each vector. If false, a score is the cosine times the norm.
        """
        return comparisons.rank_by_centrality(self, words, use_norm)

    def most_similar_to_given(self, key1: Key, keys_list: Iterable[Key]) -> Key:
        """Return the one of `keys_list` that is nearest to `key1`. Each must have a vector."""
        if not (keys := list_terms(keys_list)):
            raise OptionError("keys_list must have at least one key")
        return keys[int(to_cpu(self.distances(key1, keys)).argmin())]

    def closer_than(self, key1: Key, key2: Key) -> list[Key]:
        """Return the other keys that are nearer to `key1` than `key2` is, in vocabulary order."""
        scores, row = to_cpu(self.most_similar([key1], topn=None)), self.key_to_index.get(key2)
        threshold = self.similarity(key1, key2) if row is None else scores[row]
        closer = (self._keys[i] for i in np.flatnonzero(scores > threshold).tolist())
        return [key for key in closer if key != key1]

    def words_closer_than(self, word1: Key, word2: Key) -> list[Key]:
        """gensim's older name for `closer_than`, with `word1` and `word2` as its arguments."""
        return self.closer_than(word1, word2)

    def rank(self, key1: Key, key2: Key) -> int:
        """Return the rank of `key2` among the neighbours of `key1`: 1 for the nearest."""
        return len(self.closer_than(key1, key2)) + 1

    def relative_cosine_similarity(self, wa: Key, wb: Key, topn: int = 10) -> float:
        """Return the cosine of `wa` and `wb` over the sum of the `topn` best cosines of `wa`."""
        if not (total := sum(score for _, score in self.most_similar([wa], topn=topn))):
            raise OptionError(f"the cosines of {wa!r} with its {topn} neighbours sum to 0")
        return self.similarity(wa, wb) / total

    def wmdistance(
        self, document1: Iterable[Key], document2: Iterable[Key], norm: bool = True
    ) -> float:
        """Compute Word Mover's Distance: the optimal transport cost between two texts' words.

        Needs the `wmd` extra. Words with no vector are skipped.

        Args:
            document1: A list of words.
            document2: Another.
            norm: L2-normalize each vector first.

        Returns:
            The distance; infinity if a text has no word with a vector.

        Raises:
            OptionError: There are over 25 million pairs of distinct words, or 5,000 in each text.
        """
        return comparisons.compute_movers_distance(self, (document1, document2), norm)

    # Modification

    def __setitem__(self, keys: Key | Sequence[Key], vectors: Array) -> None:
        """Add or replace the vector of a key, or those of a list of keys."""
        if not editing.set_numpy_row(self, keys, vectors, self._append_keys):
            self.add_vectors(keys, vectors, replace=True)

    def add_vector(self, key: Key, vector: Array) -> int:
        """Add or replace the `vector` of one `key`, and return its row."""
        if not editing.set_numpy_row(self, key, vector, self._append_keys):
            self.add_vectors([key], [vector], replace=True)
        return self.get_index(key)

    @activate_own_device
    def add_vectors(
        self,
        keys: Key | Iterable[Key],
        weights: Array,
        extras: Mapping[str, Sequence[AttributeValue]] | None = None,
        replace: bool = False,
    ) -> None:
        """Append new keys.

        Args:
            keys: Strings or integers, or one of them.
            weights: A vector for each.
            extras: For `set_vecattr`: each attribute's name, and its value for each key.
            replace: Overwrite the vector of an existing key, which is otherwise kept.

        Raises:
            ArrayError: The shape is wrong or a value is not finite. Nothing has changed.

        Example:
            >>> wv = KeyedVectors(2)
            >>> wv.add_vectors(["cat", "dog"], [[4, 3], [3, 4]])
            >>> wv.index_to_key
            ['cat', 'dog']
        """
        key_list, vectors = ([keys], [weights]) if is_key(keys) else (list(keys), weights)
        editing.add_vectors(self, key_list, vectors, extras or {}, replace, self._append_keys)

    def _append_keys(self, keys: list[Key]) -> None:
        new_count = (old_count := len(self._keys)) + len(keys)
        self.storage.resize_rows(old_count, new_count)
        self.key_to_index.update(zip(keys, range(old_count, new_count), strict=True))
        self._keys.extend(keys)
        if 1 < len(self._lock_factors) == old_count:
            self._lock_factors = self._lock_factor_buffer.extend_column(
                self._lock_factors, new_count
            )
        if self.counts is not None:
            self.counts = self._count_buffer.extend_column(self.counts, new_count)

    def replace(self, keys: Iterable[Key], vectors: Array, counts: ArrayLike | None = None) -> None:
        """Replace all keys, vectors and counts. A key that remains keeps its `vectors_lockf`.

        Args:
            keys: A string or an integer for each row.
            vectors: The matrix, which is not copied.
            counts: Each key's count, if known.
        """
        check_shape(vectors, "vectors", (len(key_list := _to_list(keys)), "size"))
        if counts is not None:
            counts = np.asarray(counts, np.int64)
            check_shape(counts, "counts", (len(key_list),))
        index = build_key_index(key_list)
        if 1 < len(self._lock_factors) == len(self) and key_list:
            self._lock_factors = np.append(self._lock_factors, np.float32(1))[
                terms.find_rows(self, key_list)
            ]
        self._keys, self.key_to_index, self.vectors, self.counts = key_list, index, vectors, counts

    def get_vecattr(self, key: Key, attr: str) -> Any:
        """Return a key's count in the corpus, or a value that `set_vecattr` stored.

        Args:
            key: The key.
            attr: "count", or another name. A key that has no value for it gives 0.

        Raises:
            UnknownWordError: The key has no row, or no key has the attribute.
        """
        return editing.get_attribute(self, key, attr)

    def set_vecattr(self, key: Key, attr: str, val: AttributeValue) -> None:
        """Store `val`, a number or a string, as the attribute `attr` of `key`. `save` keeps it."""
        editing.set_attributes(
            self, attr, {self._keys[self.get_index(key)]: editing.check_attribute(attr, val)}
        )

    def allocate_vecattrs(self, attrs: Iterable[str] | None = None, types: object = None) -> None:
        """Create the attributes `attrs`, as 0 for every key, unless they exist. Ignores `types`."""
        for name in attrs or ():
            editing.set_attributes(self, name, {})

    @activate_own_device
    def unit_normalize_all(self) -> None:
        """L2-normalize each vector of the vocabulary in place. N-grams are unchanged."""
        editing.normalize_in_place(self)

    def init_sims(self, replace: bool = False) -> None:
        """For gensim compatibility: call `unit_normalize_all` if `replace` is true."""
        if replace:
            self.unit_normalize_all()

    @activate_own_device
    def fill_norms(self, force: bool = False) -> None:
        """For gensim compatibility: compute the cached norms now, or with `force` discard them."""
        if force:
            self.storage.clear_norms()
        else:
            self.storage.get_vectors_and_norms(self._keys)

    # Copies

    @activate_own_device
    def centered(self) -> Self:
        """Return a copy with the vocabulary's mean subtracted, from unknown words' vectors too.

        Trained vectors share a common direction, which raises all cosines. Without it they
        correlate slightly better with human ratings.

        Example:
            >>> wv = KeyedVectors.from_arrays(["cat", "dog"], [[4, 1], [2, 3]])
            >>> wv.centered()["cat"].tolist()
            [1.0, -1.0]
        """
        return self._copy_with(*editing.subtract_mean(self))

    @activate_own_device
    def prune_ngrams(self, max_ngrams: int | None = None) -> Self:
        """Return a copy with fewer n-gram vectors. Only out-of-vocabulary words' vectors change.

        It keeps the n-grams that many words share and that have large norms.

        Args:
            max_ngrams: The number to keep. If None, as many as the vocabulary's words have, which
                suits vectors that were loaded with `limit` or `words`.
        """
        if max_ngrams is not None:
            max_ngrams = NON_NEGATIVE_INT.check("max_ngrams", max_ngrams)
        table = self.ngrams and self.ngrams.prune_rows(self._keys, max_ngrams)
        return self._copy_with(self.storage.copy_rows(np.arange(len(self))), table)

    def to(self, device: DeviceLike) -> Self:
        """Return these vectors on a device. If they are there already, the matrix is shared.

        Args:
            device: "cpu", "gpu", "gpu:N" or "auto".
        """
        with (target := resolve_device(device)).activate():
            return self._copy_with(target.put(self.vectors), self.ngrams and self.ngrams.to(target))

    def _copy_with(self, vectors: Array, ngrams: NgramTable | None) -> Self:
        result = self.from_arrays(self._keys, vectors, copy.copy(self.counts))
        result.vectors_lockf, result.ngrams, result.reading = (
            self._lock_factors.copy(),
            ngrams,
            self.reading,
        )
        result.attributes = {name: dict(values) for name, values in self.attributes.items()}
        return result

    def vectors_for_all(
        self, keys: Iterable[Key], allow_inference: bool = True, copy_vecattrs: bool = False
    ) -> KeyedVectors:
        """Return new vectors, without n-grams, for those of `keys` that have one, in their order.

        Args:
            keys: The keys. Duplicates are ignored.
            allow_inference: Include keys whose vectors come from n-grams.
            copy_vecattrs: Keep their counts and other attributes.
        """
        unique = [
            k for k in dict.fromkeys(list_terms(keys)) if allow_inference or k in self.key_to_index
        ]
        result = KeyedVectors.from_arrays(*terms.lookup_existing(self, unique))
        result.reading = self.reading
        if copy_vecattrs:
            editing.copy_attributes(self, result)
        return result

    def __reduce__(self) -> tuple[object, ...]:
        # "auto", so that a pickle made on a GPU loads on a machine without one.
        arguments = self.to_bytes(), "auto" if self.device.is_gpu else "cpu"
        is_default_class = type(self) is (FastTextKeyedVectors if self.ngrams else KeyedVectors)
        public_name = container.PublicName("w2v_xp:KeyedVectors.from_bytes")
        rebuild = public_name if is_default_class else type(self).from_bytes
        return rebuild, arguments, self._get_custom_attributes() or None

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        result = memo[id(self)] = self.from_bytes(self.to_bytes(), self.device)
        vars(result).update(copy.deepcopy(self._get_custom_attributes(), memo))
        return result

    def _get_custom_attributes(self) -> dict[str, object]:
        """Return the attributes that a program or a subclass has set, which files do not store."""
        standard = vars(KeyedVectors(0, device="cpu"))
        return {name: value for name, value in vars(self).items() if name not in standard}

    # Files

    @classmethod
    def _from_data(cls, data: VectorData, device: DeviceLike, name: str) -> Self:
        result_type = FastTextKeyedVectors if data.ngrams and cls is KeyedVectors else cls
        return cast(Self, serialization.build_vectors(result_type, data, device, name))

    @classmethod
    def load(
        cls,
        path: File,
        mmap: bool | str | None = False,
        *,
        limit: int | None = None,
        words: KeyFilter | None = None,
        dtype: DTypeLike | None = None,
        encoding: str = "utf-8",
        unicode_errors: str = "backslashreplace",
        member: str | None = None,
        device: DeviceLike = None,
    ) -> Self:
        """Read word2vec text or binary, GloVe, fastText, a projector .tsv or the native format.

        It also reads vectors or a model that gensim saved, without running anything that the
        pickle names. A file with n-grams gives a `FastTextKeyedVectors`.

        Args:
            path: A path, a URL or an open binary file. The format, and any gzip, bzip2, xz,
                Zstandard or zip compression, is detected from the content.
            mmap: Memory-map a native file, fastText's .bin or gensim's .npy files, so that rows
                are read on first use. The file is never modified.
            limit: Read only this many first rows.
            words: Keep only these words, or those for which this function is true.
            dtype: float16, float32 or float64. If None, float32, or a native file's own dtype.
            encoding: The encoding of the words.
            unicode_errors: How to handle a word that is invalid in it, as in `bytes.decode`.
            member: The file to read in a zip that contains several.
            device: Where to put the vectors; the default device if None.

        Raises:
            FormatError: The file is corrupt or in another format.
        """
        options = ReadOptions(
            limit, words, dtype, encoding, unicode_errors, mmap=bool(mmap), member=member
        )
        return cls._from_data(*serialization.read_file(path, options, device))

    @classmethod
    def load_word2vec_format(
        cls,
        fname: File,
        fvocab: File | None = None,
        binary: bool = False,
        encoding: str = "utf-8",
        unicode_errors: str = "backslashreplace",
        limit: int | None = None,
        datatype: DTypeLike | None = None,
        no_header: bool = False,
    ) -> Self:
        """`load` with gensim's arguments.

        Args:
            fname: A path, a URL or an open binary file.
            fvocab: A file of "word count" lines, for `get_vecattr`.
            binary: If true, the file is word2vec binary; otherwise the format is detected.
            encoding: The encoding of the words.
            unicode_errors: How to handle a word that is invalid in it, as in `bytes.decode`.
            limit: Read only this many first rows.
            datatype: float16, float32 or float64.
            no_header: If true, the first line is a vector; otherwise a header is detected.

        Raises:
            FormatError: The file is corrupt or in another format.
        """
        from w2v_xp.io.vector_reader import read_counts  # pyarrow is slow to import

        options = ReadOptions(
            limit or None, None, datatype, encoding, unicode_errors, binary, no_header
        )
        wv = cls._from_data(*serialization.read_file(fname, options))
        if fvocab is not None:
            wv.counts = read_counts(fvocab, wv.index_to_key, encoding, unicode_errors)
        return wv

    def intersect_word2vec_format(
        self,
        fname: File,
        lockf: float = 0.0,
        binary: bool = False,
        encoding: str = "utf-8",
        unicode_errors: str = "backslashreplace",
    ) -> None:
        """Copy a file's vectors for the keys that are in both vocabularies. No key is added.

        Args:
            fname: Any file that `load` reads.
            lockf: Their new `vectors_lockf`: 0 locks them during training, and 1 does not.
            binary: If true, the file is word2vec binary; otherwise the format is detected.
            encoding: The encoding of the words.
            unicode_errors: How to handle a word that is invalid in it, as in `bytes.decode`.

        Raises:
            ArrayError: Its `vector_size` differs. Nothing has changed.
        """
        options = ReadOptions(encoding=encoding, unicode_errors=unicode_errors, binary=binary)
        serialization.intersect_vectors(self, fname, lockf, options)

    @classmethod
    def from_bytes(cls, data: bytes, device: DeviceLike = None) -> Self:
        """Read what `to_bytes` returned, or the content of a file that `save` wrote.

        Args:
            data: The bytes.
            device: Where to put the vectors; the default device if None.

        Raises:
            FormatError: The data is corrupt, or has no vectors.
        """
        with container.NativeFile(bytes(data)) as file:
            return cls._from_data(read_native(file, ReadOptions()), device, file.name)

    @activate_own_device
    def to_bytes(self) -> bytes:
        """Return the content of the file that `save` would write. `pickle` and `copy` use it.

        Example:
            >>> wv = KeyedVectors.from_arrays(["cat"], [[3, 4]])
            >>> KeyedVectors.from_bytes(wv.to_bytes())["cat"].tolist()
            [3.0, 4.0]
        """
        return container.to_bytes(build_vector_tensors(self), {})

    def save(self, path: File, *, int8: bool = False, **storage: object) -> None:
        """Write the vectors, with their counts, n-grams and attributes, in the native format.

        Args:
            path: The safetensors file, compressed according to its suffix; or an open binary file.
                An existing file is replaced only once the new one is complete.
            int8: Round each row to 8-bit integers and a scale, for a quarter of the size. They are
                loaded as float32.
            **storage: gensim's `separately`, `sep_limit`, `ignore` and `pickle_protocol`, which
                have no effect.

        Raises:
            FormatError: A vector has NaN or infinity.
        """
        container.check_storage_keywords(storage)
        serialization.release_mapping(self, path)
        write_native(path, self, int8)

    def save_word2vec_format(
        self,
        fname: File,
        fvocab: File | None = None,
        binary: bool = False,
        total_vec: int | None = None,
        write_header: bool = True,
        prefix: str = "",
        append: bool = False,
        sort_attr: str | None = "count",
    ) -> None:
        """Write word2vec text or binary.

        Args:
            fname: The file, compressed according to its suffix; or an open binary file.
            fvocab: Another, for "word count" lines.
            binary: Write float32 bytes instead of text.
            total_vec: The row count for the header, if more rows will be appended.
            write_header: Start with the line "rows dimensions". Text without it is GloVe's format.
            prefix: A prefix for each key.
            append: Append to the files instead of replacing them.
            sort_attr: Write the keys in descending order of this attribute. If it is None, or no
                key has it, they keep their order.

        Raises:
            FormatError: A key would not be read back unchanged, or a vector is not finite.
        """
        serialization.release_mapping(self, fname)
        write_word2vec(
            fname, self, binary, write_header, fvocab,
            header_count=total_vec, prefix=prefix, append=append, sort_attribute=sort_attr,
        )  # fmt: skip

    def save_facebook_format(self, path: PathLike) -> None:
        """Write fastText's `.bin`, from which fastText and gensim compute these vectors.

        It has a row for every bucket, used or not. The output weights, which only further training
        needs, are zeros: `save_facebook_model` writes a model's.

        Args:
            path: The file, compressed according to its suffix.

        Raises:
            FormatError: A key is empty or contains a NUL, or a vector is not finite.
        """
        serialization.release_mapping(self, path)
        write_facebook(path, self, {}, None)

    def save_projector(self, vectors_path: PathLike, labels_path: PathLike | None = None) -> None:
        """Write the Embedding Projector's two files.

        Args:
            vectors_path: For the vectors, such as `x.tsv`.
            labels_path: For the keys; `x.metadata.tsv` if None, which is where `load` looks.
        """
        serialization.release_mapping(self, vectors_path)
        write_projector(vectors_path, self, labels_path)

    # Evaluation

    @activate_own_device
    def evaluate_word_analogies(
        self,
        analogies: PathLike,
        restrict_vocab: int | None = 300_000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
        similarity_function: str = "most_similar",
    ) -> tuple[float, list[evaluation.AnalogySection]]:
        """Measure how often the key nearest to b - a + c is d.

        Args:
            analogies: A file of "a b c d" lines, optionally under ": section" lines.
            restrict_vocab: Use only this many first keys; all if None.
            case_insensitive: Ignore case. Of keys that then match, the first is used.
            dummy4unknown: Count a question with an unknown word as wrong instead of skipping it.
            similarity_function: "most_similar", or "most_similar_cosmul" for 3CosMul.

        Returns:
            The accuracy, and a dict of "section", "correct" and "incorrect" for each section, with
            the total last.
        """
        vocabulary = evaluation.EvaluationVocabulary(self, restrict_vocab, case_insensitive)
        functions = Range(str, choices=("most_similar", "most_similar_cosmul"))
        cosmul = functions.check("similarity_function", similarity_function) != "most_similar"
        return evaluation.score_analogies(
            vocabulary, read_analogies(analogies), dummy4unknown, cosmul
        )

    @activate_own_device
    def evaluate_word_pairs(
        self,
        pairs: PathLike,
        delimiter: str | None = None,
        encoding: str = "utf-8",
        restrict_vocab: int | None = 300_000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
    ) -> tuple[Any, Any, float]:
        """Measure how well cosines correlate with the ratings of word pairs.

        Args:
            pairs: A file of "a b score" lines.
            delimiter: The field separator. If None, tabs, semicolons, commas or spaces.
            encoding: The encoding of the file.
            restrict_vocab: Use only this many first keys; all if None.
            case_insensitive: Ignore case. Of keys that then match, the first is used.
            dummy4unknown: Give a pair with an unknown word the cosine 0 instead of skipping it.

        Returns:
            Pearson's and Spearman's (correlation, p-value), and the percentage of unknown pairs.

        Raises:
            FormatError: A line is ambiguous, or too few pairs have vectors.
        """
        from scipy import stats  # slow to import

        vocabulary = evaluation.EvaluationVocabulary(self, restrict_vocab, case_insensitive)
        rated_pairs = read_pairs(pairs, delimiter, encoding)
        values, known_count = evaluation.score_pairs(vocabulary, rated_pairs, dummy4unknown)
        if values is None:
            raise FormatError(
                f"nothing to correlate: {known_count} of the {len(rated_pairs)} pairs have "
                "vectors, and two with different scores are needed"
            )
        unknown_percentage = 100 * (1 - known_count / len(rated_pairs))
        return stats.pearsonr(*values), stats.spearmanr(*values), unknown_percentage

    def evaluate_sequences(
        self, sequences: Any, k: int = 10, *, among: Iterable[Key] | None = None
    ) -> dict[str, float]:
        """Measure how often a sequence's last item is among the previous item's `k` neighbours.

        Repeats at the end count as one item. An item without a vector is a miss, so that models
        with different vocabularies can be compared.

        Args:
            sequences: Any corpus, such as an `EventLog`, that the vectors were not trained on.
            k: The number of recommended items.
            among: Recommend only these keys.

        Returns:
            "hit_rate" and "ndcg"; "popular_hit_rate" and "popular_ndcg", for always recommending
            the `k` most frequent keys; "k"; "total", the sequences with two different items; and
            "known", those in which both have vectors.

        Raises:
            CorpusError: No sequence has two different items.

        Example:
            >>> wv = KeyedVectors.from_arrays(["cat", "dog", "car"], [[4, 3], [3, 4], [-4, 3]])
            >>> wv.evaluate_sequences([["cat", "dog"], ["cat", "car"]], k=1)["hit_rate"]
            0.5
        """
        from w2v_xp.corpus.corpus import scan_corpus  # pyarrow is slow to import
        from w2v_xp.corpus.holdout import find_held_out_targets

        corpus = scan_corpus(sequences)
        keys = terms.resolve_key_aliases(self, corpus.raw_vocabulary.keys)
        return recommending.score_targets(self, keys, find_held_out_targets(corpus), k, among)

    def plot(self, words: Key | Iterable[Key], path: PathLike | None = None, topn: int = 5) -> None:
        """Draw words and their neighbours on a 2-D map. Needs the `plot` extra.

        Args:
            words: A key, or several.
            path: A .png, .svg, .pdf or .jpg file; the screen if None.
            topn: The number of neighbours for each word.
        """
        plot_words(self, list_terms(words), path, topn)


class FastTextKeyedVectors(KeyedVectors):
    """Word vectors with subwords: an out-of-vocabulary word gets the mean of its n-grams.

    Lookups, queries, evaluation and maps all accept such words, and neighbours come from the
    vocabulary. `word in wv` is true if a word has a vector, which it does unless none of its
    n-grams was trained; `word in wv.key_to_index` is true if it is in the vocabulary.

    Get them from a `FastText` model's `wv`, from `load` or from `load_facebook_vectors`.

    Args:
        vector_size: The number of dimensions.
        min_n: The minimum n-gram length in characters.
        max_n: The maximum length.
        bucket: The number of buckets that n-grams are hashed into; 0 for no n-grams.
        count: The number of keys to preallocate.
        dtype: float16, float32 or float64.
        device: "cpu", "gpu", "gpu:N" or "auto"; the default device if None.

    Attributes:
        ngrams: The rows of the buckets that have one, as an `NgramTable`; or None.
        compatible_hash: True: n-grams are hashed as in fastText.
    """

    compatible_hash = True

    def __init__(
        self,
        vector_size: int,
        min_n: int = 3,
        max_n: int = 6,
        bucket: int = 0,
        count: int = 0,
        dtype: DTypeLike = "float32",
        *,
        device: DeviceLike = None,
    ) -> None:
        super().__init__(vector_size, count, dtype, device=device)
        if bucket := Range(int, 0, 2**31 - 1).check("bucket", bucket):
            length = Range(int, 0, MAX_NGRAM_LENGTH)
            settings = length.check("min_n", min_n), length.check("max_n", max_n), bucket
            rows = self.device.put(np.zeros((0, vector_size), dtype))
            self.ngrams = NgramTable(*settings, np.zeros(0, np.int32), rows)

    @property
    def min_n(self) -> int:
        """The minimum n-gram length in characters."""
        return self.ngrams.min_n if self.ngrams else 0

    @property
    def max_n(self) -> int:
        """The maximum n-gram length in characters."""
        return self.ngrams.max_n if self.ngrams else 0

    @property
    def bucket(self) -> int:
        """The number of buckets that n-grams are hashed into."""
        return self.ngrams.bucket if self.ngrams else 0

    @property
    def buckets_word(self) -> list[np.ndarray]:
        """The buckets of each key's n-grams."""
        starts, buckets = hash_ngrams(self.index_to_key, self.min_n, self.max_n, self.bucket)
        return [buckets[start:stop] for start, stop in itertools.pairwise(starts.tolist())]

    @property
    def vectors_ngrams(self) -> np.ndarray:
        """A row for every bucket, used or not, as a new read-only NumPy array."""
        if self.ngrams is None:
            return _make_read_only(np.zeros((0, self.vector_size), np.float32))
        return _make_read_only(self.ngrams.to(CPU).to_dense(0, self.bucket))

    @property
    def vectors_vocab(self) -> np.ndarray:
        """Each key's word row in fastText's sense, as a new read-only NumPy array."""
        rows = to_cpu(self.vectors).astype(np.float32)
        if table := self.ngrams and self.ngrams.to(CPU):
            for block in split_range(len(self), BLOCK_WORDS):
                rows[block] = table.compute_word_rows(self.index_to_key[block], rows[block])
        return _make_read_only(rows)

    def get_sentence_vector(self, sentence: Iterable[Key]) -> Array:
        """Return the mean of the L2-normalized vectors of those words in `sentence` with one."""
        return self.get_mean_vector(sentence)

    def adjust_vectors(self) -> None:
        """For gensim compatibility: `vectors` always includes the n-grams."""

    def recalc_char_ngram_buckets(self) -> None:
        """For gensim compatibility: `buckets_word` is always up to date."""


def _to_list(keys: Iterable[Key]) -> list[Key]:
    return keys.tolist() if isinstance(keys, np.ndarray) else list(keys)


def _make_read_only(array: np.ndarray) -> np.ndarray:
    """A change to a temporary copy would otherwise be lost silently."""
    array.flags.writeable = False
    return array
