"""Collecting the rows that a reader parses into keys and one matrix."""

import itertools
import warnings
from collections import deque

import numpy as np

from w2v_xp.errors import FormatError
from w2v_xp.io.vectors.data import ReadOptions, VectorData
from w2v_xp.vocabulary.keys import Key

BLOCK_BYTES = 2**20
MAX_VECTOR_SIZE = 100_000
MAX_ROW_BYTES = 2**22  # a word and MAX_VECTOR_SIZE numbers as text
NO_LIMIT = 2**62


class RowCollector:
    """Decodes, filters and deduplicates rows. Memory grows with the rows read, not the header."""

    def __init__(
        self, name: str, vector_size: int, header_count: int | None, options: ReadOptions
    ) -> None:
        self.name, self.vector_size, self.options = name, vector_size, options
        self.header_count, self.row_count = header_count, 0
        self.invalid_words: dict[Key, bytes] = {}  # each key that failed to decode, and its bytes
        self._last_word = b""
        self._key_to_index: dict[Key, int] = {}
        self._matrix = np.empty((0, vector_size), options.dtype or np.float32)
        self._duplicates: list[Key] = []

    @property
    def rows_remaining(self) -> int:
        return (self.options.limit or NO_LIMIT) - self.row_count

    def reserve_rows(self, max_count: int) -> None:
        """Preallocate the matrix, for a file whose size allows at most `max_count` rows."""
        if self.options.words is None:
            capacity = min(max_count, self.header_count or 0, self.rows_remaining)
            self._matrix = np.empty((capacity, self.vector_size), self._matrix.dtype)

    def add_rows(self, raw_words: list[bytes], values: np.ndarray) -> None:
        self.row_count += len(raw_words)
        self._last_word = raw_words[-1] if raw_words else self._last_word
        words, rows = self.options.select_rows(self._decode_words(raw_words))
        start, values = len(self._key_to_index), values[rows]
        if not self._add_distinct_words(words):
            values = values[[i for i, word in enumerate(words) if self._add_word(word)]]
        if (stop := len(self._key_to_index)) > len(self._matrix):
            capacity = max(stop, min(start + start // 4, self.header_count or NO_LIMIT))
            self._matrix.resize((capacity, self.vector_size), refcheck=False)
        self._matrix[start:stop] = self.options.cast_values(values, self.name)

    def _add_distinct_words(self, words: list[Key]) -> bool:
        """Add all `words` in one pass, or none if there is a duplicate."""
        index, start = self._key_to_index, len(self._key_to_index)
        deque(map(index.setdefault, words, itertools.count(start)), maxlen=0)
        if len(index) == start + len(words):
            return True
        while len(index) > start:
            index.popitem()
        return False

    def _add_word(self, word: Key) -> bool:
        if word in self._key_to_index:
            self._duplicates.append(word)
            return False
        self._key_to_index[word] = len(self._key_to_index)
        return True

    def _decode_words(self, raw_words: list[bytes]) -> list[Key]:
        try:
            return [raw.decode(self.options.encoding) for raw in raw_words]
        except UnicodeDecodeError:
            return [self._decode_word(raw) for raw in raw_words]

    def _decode_word(self, raw: bytes) -> str:
        try:
            return raw.decode(self.options.encoding)
        except UnicodeDecodeError:
            if self.options.unicode_errors == "strict":
                raise FormatError(
                    f"{self.name}: the word {raw!r} is not valid {self.options.encoding}: specify "
                    "the file's encoding, or leave unicode_errors at its default"
                ) from None
        word = raw.decode(self.options.encoding, self.options.unicode_errors)
        self.invalid_words.setdefault(word, raw)
        return word

    def build_data(self) -> VectorData:
        """Check the row count against the header, and return what was collected."""
        # GloVe appends a row for unknown words, which its header does not count.
        valid_counts = None, self.row_count, self.row_count - (self._last_word == b"<unk>")
        if self.rows_remaining and self.header_count not in valid_counts:
            hint = "correct the header"
            if 0 < self.row_count < (self.header_count or 0):
                hint = (
                    "download it again, or read those rows with "
                    f"KeyedVectors.load(path, limit={self.row_count})"
                )
            raise FormatError(
                f"{self.name}: the header declares {self.header_count} rows, but {self.row_count} "
                f"were found: {hint}"
            )
        if self.invalid_words:
            warnings.warn(
                f"{self.name}: kept {len(self.invalid_words)} words that are not valid "
                f"{self.options.encoding}, such as {next(iter(self.invalid_words))!r}; if they are "
                "many, specify the file's encoding",
                stacklevel=4,
            )
        if self._duplicates:
            warnings.warn(
                f"{self.name}: skipped {len(self._duplicates)} rows of duplicate words, such as "
                f"{self._duplicates[0]!r}; the first of each is kept",
                stacklevel=4,
            )
        self._matrix.resize((len(self._key_to_index), self.vector_size), refcheck=False)
        return VectorData(list(self._key_to_index), self._matrix, key_to_index=self._key_to_index)
