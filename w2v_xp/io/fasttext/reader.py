"""Reading fastText's model file, `.bin`.

It has a header, the dictionary (words, then any labels), the input matrix and the output matrix.
The input matrix has a row for each word and then for each bucket, and a word's vector is the mean
of its own row and its n-grams' rows.
"""

import math
import re
import struct
import threading
from dataclasses import replace
from typing import IO, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from w2v_xp.backend.array_ops import is_all_finite, suppress_overflow_warnings
from w2v_xp.config import MAX_NGRAM_LENGTH
from w2v_xp.errors import FormatError
from w2v_xp.io.vectors.data import Attributes, ReadOptions, VectorData
from w2v_xp.io.vectors.rows import BLOCK_BYTES, MAX_ROW_BYTES, MAX_VECTOR_SIZE, RowCollector
from w2v_xp.system.threads import map_in_threads
from w2v_xp.vocabulary.keys import Key
from w2v_xp.vocabulary.subwords import NgramTable, TrainedRows

MAGIC = (793712314).to_bytes(4, "little")
HEADER = struct.Struct("<4s13id3i2q")
MATRIX_HEADER = struct.Struct("<?2q")  # is it quantised, rows, columns
ENTRY = re.compile(rb"([^\0]*+\0).{9}|.+", re.DOTALL)  # word, count, type; or an incomplete one
HIERARCHICAL_SOFTMAX, NEGATIVE_SAMPLING = 1, 2
CBOW, SKIP_GRAM, SUPERVISED = 1, 2, 3
BLOCK_WORDS = 2**13
RAW_BYTES = "fasttext_bytes"  # the attribute with the bytes, in hex, of a word that is not UTF-8


class Header(NamedTuple):
    magic: bytes
    version: int
    vector_size: int
    window: int
    epochs: int
    min_count: int
    negative: int
    word_ngrams: int
    loss: int
    model: int
    bucket: int
    min_n: int
    max_n: int
    lr_update_rate: int
    sample: float
    entries: int
    words: int
    labels: int
    tokens: int
    pruned_buckets: int  # -1 unless it is quantised

    def to_options(self) -> dict[str, float]:
        """Return the training options under gensim's names."""
        hs = self.loss == HIERARCHICAL_SOFTMAX
        shared_names = (
            "vector_size",
            "window",
            "epochs",
            "min_count",
            "sample",
            "min_n",
            "max_n",
            "bucket",
        )
        return {name: getattr(self, name) for name in shared_names} | {
            "sg": int(self.model == SKIP_GRAM),
            "hs": int(hs),
            "negative": 0 if hs else self.negative,
        }


def encode_entries(names: list[bytes], counts: np.ndarray, is_label: bool = False) -> bytes:
    """Return the dictionary entries that `FastTextReader.read_dictionary` reads."""
    pack = struct.Struct("<xq?").pack
    pairs = zip(names, counts.tolist(), strict=True)
    return b"".join([name + pack(count, is_label) for name, count in pairs])


class FastTextReader:
    """Reads a model file once, sequentially.

    Args:
        name: For messages.
        head: The bytes already read from `stream`.
        stream: The rest.
        file_bytes: The size of an uncompressed local file, which can be mapped; otherwise 0.
    """

    def __init__(self, name: str, head: bytes, stream: IO[bytes], file_bytes: int) -> None:
        self.name, self._stream, self._file_bytes = name, stream, file_bytes
        self._buffer, self._offset = head, 0
        if not head.startswith(MAGIC):
            raise FormatError(f"{name} is not a fastText model: read it with KeyedVectors.load")
        header = Header(*HEADER.unpack(self.read_bytes(HEADER.size)))
        if header.version not in {11, 12}:
            raise FormatError(
                f"{name} is a fastText model of version {header.version}, and only 11 and 12 can "
                "be read: use its .vec file"
            )
        if header.version == 11 and header.model == SUPERVISED:
            header = header._replace(max_n=0)  # those never used their n-grams
        if not 0 < header.vector_size <= MAX_VECTOR_SIZE:
            raise self.make_corrupt_error(f"its header gives {header.vector_size} dimensions")
        sizes = header.words, header.labels, header.bucket, header.min_n
        if min(sizes) < 0 or header.entries != header.words + header.labels:
            raise self.make_corrupt_error("its header's sizes are inconsistent")
        if not 0 <= header.max_n <= MAX_NGRAM_LENGTH:
            raise self.make_corrupt_error(
                f"its maxn is {header.max_n}, and the maximum is {MAX_NGRAM_LENGTH}"
            )
        self.header = header

    def read_vectors(self, options: ReadOptions) -> VectorData:
        """Read the words, vectors and n-grams. With `mmap`, vectors are composed on first use."""
        header = self.header
        words, counts = self.read_dictionary()
        del words[header.words :]  # the labels
        if header.pruned_buckets >= 0 or self.read_flag():
            raise self._make_quantised_error()
        self.read_shape(header.words + header.bucket)
        word_rows, bucket_rows = self._read_rows(header.words), self._read_rows(header.bucket)
        table = None
        if header.bucket and header.max_n >= max(1, header.min_n):
            ids = np.arange(header.bucket, dtype=np.int32)
            trained = TrainedRows(np.zeros(header.bucket, bool), words)
            settings = header.min_n, header.max_n, header.bucket
            table = NgramTable(*settings, ids, bucket_rows, trained=trained)
            table = table if options.mmap else self._load_table(table, trained)
        keys, rows, attributes = self._select_words(words, options)
        can_reuse = len(keys) == len(words) and word_rows.flags.owndata
        vectors = word_rows if can_reuse else np.zeros((len(keys), header.vector_size), np.float32)
        data = VectorData(keys, vectors, counts[rows], ngrams=table, attributes=attributes)
        fill_rows = WordComposer(words, word_rows, table, rows).fill_rows
        if options.mmap:
            return replace(data, fill_rows=fill_rows)
        fill_rows(vectors, slice(None))
        if not is_all_finite(vectors):
            raise self.make_corrupt_error("its vectors have NaN or infinity")
        table = table and replace(table, vectors=options.cast_values(table.vectors, self.name))
        return replace(data, vectors=options.cast_values(vectors, self.name), ngrams=table)

    def read_outputs(self) -> np.ndarray:
        """Read the output matrix. Call it after `read_vectors`."""
        outputs = np.require(self._read_rows(self._read_output_header()), requirements="O")
        if not is_all_finite(outputs):
            raise self.make_corrupt_error("its output weights have NaN or infinity")
        return outputs

    def skip_outputs(self) -> None:
        """Check that the output matrix, and so the file, is complete."""
        byte_count = 4 * self._read_output_header() * self.header.vector_size
        if self._file_bytes:
            self._check_remaining_bytes(byte_count)
            return
        for first in range(0, byte_count, BLOCK_BYTES):
            self.read_bytes(min(BLOCK_BYTES, byte_count - first))
        self._stream.read(1)  # a decompressor compares its checksum at the end

    def _read_output_header(self) -> int:
        rows = self.header.labels if self.header.model == SUPERVISED else self.header.words
        self.read_bytes(1)  # fastText ignores the output's quantization flag without the input's
        self.read_shape(rows)
        return rows

    def read_dictionary(self) -> tuple[list[bytes], np.ndarray]:
        """Read the words, then the labels, and their counts."""
        words: list[bytes] = []
        counts = [np.zeros(0, np.int64)]
        while remaining_count := self.header.entries - len(words):
            next_block = self._stream.read(BLOCK_BYTES)
            self._buffer += next_block
            if entries := [word[:-1] for word in ENTRY.findall(self._buffer) if word][
                :remaining_count
            ]:
                ends = np.cumsum(np.fromiter(map(len, entries), np.int64, len(entries)) + 10)
                starts = sliding_window_view(np.frombuffer(self.read_bytes(ends[-1]), np.uint8), 8)
                counts.append(starts[ends - 9].view("<i8")[:, 0])
                words += entries
            elif not next_block or len(self._buffer) > MAX_ROW_BYTES:
                raise self.make_corrupt_error("its dictionary is incomplete")
        if not (((all_counts := np.concatenate(counts)) >= 0) & (all_counts < 2**62)).all():
            raise self.make_corrupt_error("its counts are out of range")
        return words, all_counts

    def _select_words(
        self, words: list[bytes], options: ReadOptions
    ) -> tuple[list[Key], np.ndarray, Attributes]:
        """Return the requested keys, their rows in the file, and the bytes of invalid words."""
        collector = RowCollector(self.name, 1, None, replace(options, dtype=np.float64))
        words = words[: options.limit]
        collector.add_rows(words, np.arange(len(words), dtype=np.float64)[:, None])
        data = collector.build_data()  # each "vector" is a row index
        attributes: Attributes = {}
        if collector.invalid_words and options.encoding == "utf-8":
            attributes[RAW_BYTES] = {key: raw.hex() for key, raw in collector.invalid_words.items()}
        return data.index_to_key, data.vectors[:, 0].astype(np.int64), attributes

    def _load_table(self, table: NgramTable, trained: TrainedRows) -> NgramTable:
        """Copy the table into memory, without the zero rows that we write for unused buckets."""
        with suppress_overflow_warnings():
            is_nonzero = table.vectors.any(axis=1)
        if is_nonzero.all():
            table.vectors = np.require(table.vectors, requirements="O")
        else:
            flags = trained.compute_flags(table)
            used_rows = np.flatnonzero(is_nonzero | flags)
            table.buckets, table.vectors = table.buckets[used_rows], table.vectors[used_rows]
            table.trained = None if flags[used_rows].all() else TrainedRows(flags[used_rows])
        if not is_all_finite(table.vectors):
            raise self.make_corrupt_error("its n-grams' vectors have NaN or infinity")
        return table

    def read_flag(self) -> bool:
        return self.read_bytes(1) != b"\0"

    def read_shape(self, *valid_row_counts: int) -> int:
        """Read a matrix's shape, and return its row count."""
        rows, columns = self.read_array("<i8", 2).tolist()
        if rows not in valid_row_counts or columns != self.header.vector_size:
            expected = [valid_row_counts[0], self.header.vector_size]
            raise self.make_corrupt_error(f"a matrix is {[rows, columns]}, not {expected}")
        return rows

    def read_array(self, dtype: str, *shape: int) -> np.ndarray:
        """Read an array into memory, which grows only with the bytes that are read."""
        data, length = bytearray(), np.dtype(dtype).itemsize * math.prod(shape)
        while len(data) < length:
            data += self.read_bytes(min(BLOCK_BYTES, length - len(data)))
        return np.frombuffer(data, dtype).reshape(shape)

    def _read_rows(self, count: int) -> np.ndarray:
        """Read the next rows, mapped if possible. Changes never reach the file."""
        shape = count, self.header.vector_size
        if self._file_bytes and count:
            self._check_remaining_bytes(length := 4 * count * shape[1])
            end = self._offset + length
            rows = np.asarray(np.memmap(self._stream, "<f4", "c", self._offset, shape))
            self._buffer, self._offset = b"", self._stream.seek(end)
            return rows
        rows = np.empty((0, shape[1]), "<f4")
        step = max(1, 16 * BLOCK_BYTES // (4 * shape[1]))
        for first in range(0, count, step):  # memory grows with the bytes that are read
            block = self.read_bytes(4 * shape[1] * (min(count, first + step) - first))
            if first + step > len(rows):
                rows.resize((min(count, 2 * (first + step)), shape[1]), refcheck=False)
            rows[first : first + step] = np.frombuffer(block, "<f4").reshape(-1, shape[1])
        return rows

    def _check_remaining_bytes(self, length: int) -> None:
        if (missing_count := self._offset + length - self._file_bytes) > 0:
            raise self.make_corrupt_error(f"at least {missing_count:,} bytes are missing")

    def read_bytes(self, length: int) -> bytes:
        data, self._buffer = self._buffer[:length], self._buffer[length:]
        data += self._stream.read(length - len(data))
        if len(data) < length:
            raise self.make_corrupt_error("unexpected end of file")
        self._offset += int(length)
        return data

    def make_corrupt_error(self, cause: str) -> FormatError:
        return FormatError(
            f"{self.name} is a fastText model that is truncated or corrupt ({cause}): "
            "download it again"
        )

    def _make_quantised_error(self) -> FormatError:
        return FormatError(
            f"{self.name} is a quantised fastText classifier (.ftz), not word vectors: read it "
            "with w2v_xp.fasttext.load_model, or pass it to w2v-xp predict"
        )


class WordComposer:
    """Computes the vectors of some `rows` of a file's words, each at most once."""

    def __init__(
        self, words: list[bytes], word_rows: np.ndarray, table: NgramTable | None, rows: np.ndarray
    ) -> None:
        self._words, self._word_rows, self._table, self._file_rows = words, word_rows, table, rows
        self._is_done, self._remaining_count = np.zeros(len(rows), bool), len(rows)
        self._lock = threading.Lock()

    def fill_rows(self, vectors: np.ndarray, rows: slice | np.ndarray) -> bool:
        """Write the specified `rows` of `vectors`, and return whether all have been written."""
        with self._lock:
            if isinstance(rows, slice):
                rows = np.arange(*rows.indices(len(vectors)))
            pending = np.unique(rows[~self._is_done[rows]])
            blocks = [pending[i : i + BLOCK_WORDS] for i in range(0, len(pending), BLOCK_WORDS)]
            composed = map_in_threads(self._compose_block, blocks, None if len(blocks) > 1 else 1)
            for block, values in zip(blocks, composed, strict=True):
                vectors[block], self._is_done[block] = values, True
                self._remaining_count -= len(block)
            return not self._remaining_count

    def _compose_block(self, block: np.ndarray) -> np.ndarray:
        rows = self._file_rows[block]
        if self._table is None:
            return self._word_rows[rows]
        with suppress_overflow_warnings():
            sums, sizes = self._table.sum_ngrams([self._words[row] for row in rows.tolist()])
            return (self._word_rows[rows] + sums) / (sizes[:, None] + 1).astype(np.float32)
