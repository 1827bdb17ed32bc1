"""gensim's corpus classes and tokenizer, implemented on `TextCorpus`."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import pyarrow.compute as pc

from w2v_xp.config import NON_NEGATIVE_INT, check_positive_int
from w2v_xp.corpus.ids import BREAK
from w2v_xp.corpus.readers.keys import pack_keys
from w2v_xp.corpus.readers.sources import iterate_source_chunks
from w2v_xp.corpus.readers.text import TextCorpus
from w2v_xp.corpus.readers.token_chunks import TokenChunk
from w2v_xp.errors import CorpusError
from w2v_xp.system.files import PathLike, open_file

LETTERS = re.compile(r"[^\W\d]+")
MAX_SENTENCE_LENGTH = 10_000


def simple_preprocess(
    doc: str | bytes, deacc: bool = False, min_len: int = 2, max_len: int = 15
) -> list[str]:
    """Return a text's runs of letters in lower case, as gensim does.

    It breaks words at combining marks, so for scripts such as Devanagari use `TextCorpus` with
    `tokenizer="words"`.

    Args:
        doc: The text, or its UTF-8 bytes.
        deacc: Remove accents.
        min_len: Omit shorter words.
        max_len: Omit longer words.

    Example:
        >>> simple_preprocess("A café, 2 cats!", deacc=True)
        ['cafe', 'cats']
    """
    if not isinstance(doc, str | bytes):
        raise CorpusError(f"a text must be a string, not {doc!r:.40}: drop the missing rows")
    text = (doc if isinstance(doc, str) else doc.decode(errors="ignore")).lower()
    if deacc and not text.isascii():
        characters = unicodedata.normalize("NFD", text)
        unaccented = "".join(char for char in characters if unicodedata.category(char) != "Mn")
        text = unicodedata.normalize("NFC", unaccented)
    return [w for w in LETTERS.findall(text) if min_len <= len(w) <= max_len and w[0] != "_"]


class LineSentence(TextCorpus):
    """A file of UTF-8 text with a sentence on each line, split at whitespace.

    A line ends at LF, CRLF or CR.

    Args:
        source: A path, which may be of a compressed file, or an open file.
        max_sentence_length: A line with more words is split.
        limit: Read only this many lines from the start.

    Example:
        >>> import io
        >>> list(LineSentence(io.StringIO("a b c\\nd"), max_sentence_length=2))
        [['a', 'b'], ['c'], ['d']]
    """

    _joins_lines = False

    def __init__(
        self,
        source: PathLike | IO[str] | IO[bytes],
        max_sentence_length: int = MAX_SENTENCE_LENGTH,
        limit: int | None = None,
    ) -> None:
        super().__init__(source if isinstance(source, str | os.PathLike) else [])
        self.source = source
        self.max_sentence_length = check_positive_int("max_sentence_length", max_sentence_length)
        self.limit = None if limit is None else NON_NEGATIVE_INT.check("limit", limit)

    def list_files(self) -> list[str]:
        """Return the files to read. A single file is read as text whatever its suffix."""
        return super().list_files() if any(map(os.path.isdir, self.paths)) else self.paths

    def get_signature(self) -> tuple[object, ...] | None:
        """Equal for two corpora if reading the second would add nothing; None if unknown."""
        signature = super().get_signature() if self.paths else None
        return signature and (*signature, self.max_sentence_length, self.limit, self._joins_lines)

    def iterate_chunks(
        self, workers: int | None = None, shard: tuple[int, int] = (0, 1)
    ) -> Iterator[TokenChunk]:
        """The corpus, or part `shard[0]` of `shard[1]`, split on `workers` threads."""
        if self.paths and self.limit is None:
            lines = super().iterate_chunks(workers, shard)
        else:
            lines = iterate_source_chunks(self._read_lines(), workers, shard)
        return _limit_sentence_length(lines, self.max_sentence_length, self._joins_lines)

    def _read_lines(self) -> Iterator[list[str]]:
        if not isinstance(self.source, str | os.PathLike):
            if self.source.seekable():
                self.source.seek(0)
            yield from _split_lines(self.source, self.limit, "the stream")
        for path in self.list_files():
            with open_file(path) as file:
                yield from _split_lines(file, self.limit, path)


class PathLineSentences(LineSentence):
    """`LineSentence` for all the files of a directory, in name order.

    Args:
        source: The directory, or one file.
        max_sentence_length: A line with more words is split.
        limit: Read only this many lines from the start of each file.
    """


class Text8Corpus(LineSentence):
    """A file's words in sentences of equal length, ignoring line breaks.

    Args:
        fname: The file.
        max_sentence_length: The number of words in a sentence.
    """

    _joins_lines = True

    def __init__(self, fname: PathLike, max_sentence_length: int = MAX_SENTENCE_LENGTH) -> None:
        super().__init__(fname, max_sentence_length)


def _split_lines(file: IO[str] | IO[bytes], limit: int | None, name: str) -> Iterator[list[str]]:
    texts = (line if isinstance(line, str) else line.decode() for line in file)
    lines = (
        line for text in texts for line in text.removesuffix("\n").removesuffix("\r").split("\r")
    )
    try:
        for line in itertools.islice(lines, limit):
            yield line.replace("\ufeff", "").split()
    except UnicodeError as error:
        raise CorpusError(
            f"cannot decode {name} ({error}): pass LineSentence(open(path, encoding=...))"
        ) from None


def _limit_sentence_length(
    chunks: Iterable[TokenChunk], max_length: int, joins_lines: bool
) -> Iterator[TokenChunk]:
    """Insert a BREAK wherever a sentence reaches `max_length` tokens."""
    no_keys, pending_count = pack_keys([""]), 0  # tokens since the last BREAK
    for keys, all_codes in chunks:
        codes = all_codes[all_codes != BREAK] if joins_lines else all_codes
        if (empty_code := pc.index(keys, no_keys[0].cast(keys.type)).as_py()) >= 0:
            codes = codes[codes != empty_code]
        breaks = np.flatnonzero(codes == BREAK)
        starts, ends = np.append(-pending_count, breaks + 1), np.append(breaks, len(codes))
        too_long = np.flatnonzero(ends - starts > max_length)
        cuts = [cut for i in too_long for cut in range(starts[i] + max_length, ends[i], max_length)]
        pending_count = len(codes) - max([starts[-1], *cuts[-1:]])
        yield TokenChunk(keys, np.insert(codes, cuts, BREAK) if cuts else codes)
    if pending_count:
        yield TokenChunk(no_keys, np.array([BREAK]))
