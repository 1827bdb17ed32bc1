"""Text files as a corpus: a line is a sentence."""

import os
from codecs import getincrementaldecoder
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import TextIOWrapper
from itertools import chain
from typing import IO, NamedTuple, cast

import pyarrow as pa

from w2v_xp.corpus.readers import token_chunks
from w2v_xp.corpus.readers.columns import (
    Block,
    batch_texts,
    find_texts,
    read_column_blocks,
    read_sentence_cells,
)
from w2v_xp.corpus.readers.file_discovery import list_files
from w2v_xp.corpus.readers.sharding import ByteRange, FileRange, get_file_shard, get_row_shard
from w2v_xp.corpus.readers.splitting import BYTE_ORDER_MARK, split_text
from w2v_xp.corpus.readers.token_chunks import TokenChunk
from w2v_xp.corpus.readers.tokenizers import WHITESPACE, Tokenizer, get_tokenizer
from w2v_xp.errors import CorpusError, OptionError, warn_caller
from w2v_xp.io.tables.reader import is_table, read_cells
from w2v_xp.io.text_files import open_text, wrap_read_errors
from w2v_xp.system.files import DEFAULT_ENCODING, STANDARD_INPUT, PathLike, check_encoding
from w2v_xp.system.threads import map_in_threads
from w2v_xp.vocabulary.keys import Key

FIRST_BLOCK_SIZE = 2**12  # bytes that are checked for binary content
BLOCK_SIZE = 3 * 2**20
MAX_TOKEN_CHARACTERS = 1_000_000
# Every white space character as UTF-8, with the most likely ones first. The last is U+3000.
BLOCK_BOUNDARIES = [c.encode() for c in (" ", "\n", *map(chr, range(0x3001))) if c.isspace()]


class FileBlock(NamedTuple):
    """UTF-8 text that ends between tokens, though not necessarily between lines."""

    data: bytes
    path: str


class TextCorpus:
    """Text as a corpus, in which a line is a sentence. Iterating gives lists of tokens.

    Args:
        paths: A file, a directory, a URL or "-" for standard input; or several of those. Files
            may be compressed. A directory is read recursively in name order, except hidden
            files, saved models and vectors. A data frame or a Hugging Face dataset is read by
            `column`. A column of one, such as `df.text`, is used as `texts`, unless every value
            in it names a file.
        texts: Strings in memory, instead of files. Missing values are skipped.
        encoding: The encoding of the files. Invalid bytes are an error.
        lowercase: Whether to convert the text to lower case.
        tokenizer: "whitespace" leaves tokens as they are. "words", "japanese" and "chinese" drop
            punctuation and compose accents. Or a function from a line to its tokens.
        column: The texts, or the token lists, in CSV, TSV, JSON Lines or Parquet files.

    Raises:
        OptionError: If the encoding or the tokenizer is unknown.
        CorpusError: While reading, if a file is corrupt or does not match the arguments.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("notes.txt").write_text("It's late, Sam.\\nGood night!")
        >>> list(TextCorpus("notes.txt", lowercase=True, tokenizer="words"))
        [["it's", 'late', 'sam'], ['good', 'night']]
        >>> list(TextCorpus(texts=["Good night!"], tokenizer="words"))
        [['Good', 'night']]
    """

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike] | None = None,
        *,
        texts: Iterable[str | None] | None = None,
        encoding: str = DEFAULT_ENCODING,
        lowercase: bool = False,
        tokenizer: str | Tokenizer = WHITESPACE,
        column: str | None = None,
    ) -> None:
        if (paths is None) == (texts is None):
            raise OptionError("pass either paths, or strings as texts=")
        if texts is None and (texts := find_texts(paths, column)) is not None:
            paths, column = None, None
        if texts is not None and column is not None:
            raise OptionError("column is for files: pass the column itself, such as df.text")
        self.texts = [texts] if isinstance(texts, str) else texts
        paths = [paths] if isinstance(paths, str | os.PathLike) else paths
        self.paths = [] if paths is None else [os.fspath(path) for path in paths]
        self.encoding = check_encoding(encoding)
        self.lowercase, self.tokenizer, self.column = lowercase, tokenizer, column
        self._tokenize = None if callable(tokenizer) else get_tokenizer(tokenizer)

    def __iter__(self) -> Iterator[list[Key]]:
        """Yield the sentences, as lists of tokens."""
        return token_chunks.iterate_sentences(self.iterate_chunks())

    def list_files(self) -> list[str]:
        """Return the paths of the files, in reading order."""
        files = [file for path in self.paths for file in list_files(path)]
        for file in files:
            if self.column is None and is_table(file):
                raise CorpusError(
                    f"{file} is a table: name its text with --column (column= in TextCorpus), "
                    "or rename it to .txt to read it as plain text; for an edge list, use --graph "
                    "(RandomWalks), and for labelled texts --supervised"
                )
        return files

    def is_stream(self) -> bool:
        """Return whether any file is a pipe or standard input, which can be read only once."""
        return any(map(_is_stream, self.list_files()))

    def get_signature(self) -> tuple[object, ...] | None:
        """Return a value that is equal for corpora with equal content; None if unknown."""
        files = self.list_files()
        is_opaque = callable(self.tokenizer) or self.texts is not None
        if is_opaque or any("://" in file or _is_stream(file) for file in files):
            return None
        stamps = [(s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns) for s in map(os.stat, files)]
        return files, stamps, self.encoding, self.lowercase, self.tokenizer, self.column

    def iterate_chunks(
        self, workers: int | None = None, shard: tuple[int, int] = (0, 1)
    ) -> Iterator[TokenChunk]:
        """Yield shard `shard[0]` of `shard[1]` as chunks, split on `workers` threads."""
        blocks: Iterable[Block | FileBlock]
        if self.texts is None:
            divisible = self.column is None and self.encoding == DEFAULT_ENCODING
            file_ranges = get_file_shard(self.list_files(), *shard, divisible=divisible)
            blocks = chain.from_iterable(map(self._read_blocks, file_ranges))
        else:
            blocks = batch_texts(get_row_shard(self.texts, *shard))
        thread_count = workers if self.tokenizer == WHITESPACE else 1  # the others hold the GIL
        return map_in_threads(self._split_block, blocks, thread_count)

    def iterate_rows(self, raw: bool = False) -> Iterator[object]:
        """Yield each line or cell of the files before it is split, including empty ones.

        Args:
            raw: Return cells as the file stores them, instead of as texts or token lists.
        """
        for file in self.list_files():
            if self.column is None:
                with open_text(file, self.encoding) as text:
                    for line in text:
                        _check_plain_text(line, file)
                        yield line.lstrip(BYTE_ORDER_MARK).removesuffix("\n")
            elif raw:
                yield from read_cells(file, self.column, encoding=self.encoding)
            else:
                yield from read_sentence_cells(file, self.column, self.encoding)

    def _split_block(self, block: Block | FileBlock) -> TokenChunk:
        if isinstance(block, FileBlock):
            with wrap_read_errors(block.path, self.encoding):
                return split_text(block.data, self._tokenize, self.lowercase)
        if not isinstance(block, str):
            is_arrow = isinstance(block, pa.Array)
            chunk = token_chunks.encode_lists(block) if is_arrow else _encode_sentences(block)
            return token_chunks.lowercase_chunk(chunk) if self.lowercase else chunk
        if not callable(self.tokenizer):
            return split_text(block.encode(), self._tokenize, self.lowercase)
        text = block.replace(BYTE_ORDER_MARK, "")
        lines = (token_chunks.to_lowercase(text) if self.lowercase else text).split("\n")
        return _encode_sentences(map(self.tokenizer, filter(str.strip, lines)))

    def _read_blocks(self, file_range: FileRange) -> Iterator[Block | FileBlock]:
        path = file_range.path
        if self.column is not None:
            yield from read_column_blocks(path, self.column, self.encoding)
            return
        wrap_stream = None if file_range.stop is None else partial(ByteRange, file_range=file_range)
        with open_text(path, self.encoding, wrap_stream) as text:
            if callable(self.tokenizer):
                yield from iter(lambda: "".join(text.readlines(BLOCK_SIZE)), "")
            else:
                yield from _read_file_blocks(text, path, self.encoding)


def _encode_sentences(sentences: Iterable[Iterable[Key]]) -> TokenChunk:
    return token_chunks.encode_tokens(token_chunks.flatten_sentences(sentences))


def _is_stream(file: str) -> bool:
    return file == STANDARD_INPUT or not ("://" in file or os.path.isfile(file))


def _check_plain_text(text: str, path: str) -> None:
    if "\0" in text:
        raise CorpusError(
            f"{path} contains NUL bytes, so it is not plain text: extract it if it is an archive, "
            "or pass --encoding utf-16-le if it is UTF-16"
        )


def _read_file_blocks(text: IO[str], path: str, encoding: str) -> Iterator[FileBlock]:
    """UTF-8 is passed on undecoded, so that the worker threads decode it."""
    is_utf8 = encoding == DEFAULT_ENCODING
    binary = cast(IO[bytes], cast(TextIOWrapper, text).buffer)
    read: Callable[[int], bytes] = binary.read if is_utf8 else lambda n: text.read(n).encode()
    pending = read(FIRST_BLOCK_SIZE)
    _check_plain_text(head := getincrementaldecoder("utf-8")().decode(pending), path)
    if "__label__" in head:
        warn_caller(
            f"{path} has __label__ tokens, but word vectors are being trained: to train a "
            "classifier, use --supervised (fasttext.train_supervised)"
        )
    while data := read(BLOCK_SIZE):
        ends = (data.rfind(boundary) for boundary in BLOCK_BOUNDARIES)
        if len(data) < BLOCK_SIZE:  # the end of the file
            pending += data
        elif (end := next((end for end in ends if end >= 0), None)) is None:
            pending += data
            check_token_length(max(pending.decode(errors="ignore").split(), key=len, default=""))
        else:
            yield FileBlock(b"".join([pending, memoryview(data)[:end]]), path)
            pending = data[end:]
    yield FileBlock(pending + b"\n", path)


def check_token_length(token: str) -> None:
    if len(token) > MAX_TOKEN_CHARACTERS:
        raise CorpusError(
            f"over {MAX_TOKEN_CHARACTERS:,} characters with no white space, near {token[:20]!r}: "
            "remove that data, or break the text into lines"
        )
