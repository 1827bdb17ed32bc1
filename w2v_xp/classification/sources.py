"""Reading texts and their labels from `__label__` lines, tables and data frames."""

import functools
import os
import re
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, cast

from w2v_xp.corpus.readers.file_discovery import list_files
from w2v_xp.corpus.readers.tokenizers import WHITESPACE, get_tokenizer
from w2v_xp.errors import CorpusError, OptionError
from w2v_xp.io.text_files import open_text
from w2v_xp.system.files import DEFAULT_ENCODING, PathLike, check_encoding, get_format_suffix

if TYPE_CHECKING:
    from w2v_xp.io.tables.frames import DataFrame

type Source = PathLike | Iterable[PathLike] | DataFrame

BLOCK_CHARACTERS = 2**18
BYTE_ORDER_MARK = "\ufeff"
DELIMITERS = r" \n\r\t\v\f\0"  # in a character class


class Block(NamedTuple):
    """Texts, each of which ends with its only newline."""

    lines: str
    labels: list[list[str]] | None = None  # of each text, with their prefix; None if in `lines`

    def list_labels(self, prefix: str, unprefixed: Collection[str] = ()) -> list[list[str]]:
        """Return each text's labels: the tokens that have `prefix` or are in `unprefixed`."""
        if self.labels is not None:
            return self.labels
        if unprefixed:
            lines = map(re.compile(f"[^{DELIMITERS}]+").findall, self.lines.split("\n")[:-1])
            return [[t for t in line if t in unprefixed or t.startswith(prefix)] for line in lines]
        escaped = re.escape(prefix)  # first, so that the search skips to it
        pattern = re.compile(f"{escaped}(?<![^{DELIMITERS}]{escaped})[^{DELIMITERS}]*")
        return [*map(pattern.findall, self.lines.split("\n")[:-1])]


def encode_lines(lines: str) -> bytearray:
    """Return UTF-8 that a kernel can take. Lone surrogates are dropped."""
    return bytearray(lines, "utf-8", "ignore")


def clean_text(text: object) -> str:
    """Return `text` as one line. A missing value is an empty text."""
    if isinstance(text, str):
        return text.replace("\n", " ")
    from w2v_xp.corpus.readers.preprocessing import is_missing

    if is_missing(text):
        return ""
    if isinstance(text, list):
        return " ".join(map(str, text)).replace("\n", " ")
    raise CorpusError(
        f"a text must be a string, not the {type(text).__name__} {reprlib.repr(text)}"
    )


def make_preprocessor(lowercase: bool, tokenizer: str, prefix: str) -> Callable[[str], str]:
    """Return a function that converts lines to space-separated tokens, and preserves labels."""
    if not lowercase and tokenizer == WHITESPACE:
        return str
    from w2v_xp.corpus.readers.token_chunks import to_lowercase

    tokenize = get_tokenizer(tokenizer) or str.split

    @functools.lru_cache(2**18)
    def convert(token: str) -> str:
        if token.startswith(prefix):
            return token
        token = encode_lines(token).decode()
        return " ".join(tokenize(to_lowercase(token) if lowercase else token))

    return lambda lines: "\n".join(
        " ".join(map(convert, line.split())) for line in lines.split("\n")
    )


@dataclass(frozen=True)
class TextSource:
    """Files of lines or, with `column`, tables or a data frame. Iterating gives blocks."""

    source: Source
    column: str | None = None
    label_column: str | None = None
    encoding: str = DEFAULT_ENCODING
    label_prefix: str = "__label__"

    def list_files(self) -> list[str]:
        """Return the paths of the files in reading order; none for a data frame."""
        paths: list[DataFrame] = (
            [*self.source] if isinstance(self.source, list | tuple) else [self.source]
        )
        if paths and all(isinstance(path, str | os.PathLike) for path in paths):
            return [file for path in paths for file in list_files(os.fspath(path))]
        from w2v_xp.io.tables.frames import is_data_frame

        if not is_data_frame(self.source):
            raise OptionError(f"expected paths or a data frame, got {reprlib.repr(self.source)}")
        return []

    def read_blocks(self, needs_labels: bool = True) -> Iterator[Block]:
        """Yield every line or row, including empty ones."""
        files, encoding = self.list_files(), check_encoding(self.encoding)
        if self.column is None and self.label_column is None and files:
            for file in files:
                yield from _read_lines(file, encoding, self.label_prefix)
        elif self.column is None or (needs_labels and self.label_column is None):
            raise OptionError(f"a table needs its columns: {_get_column_hint(needs_labels)}")
        else:
            for table in files or [cast("DataFrame", self.source)]:
                yield from self._read_table(table, self.column)

    def _read_table(self, table: "PathLike | DataFrame", column: str) -> Iterator[Block]:
        from w2v_xp.io.tables.reader import read_table, to_list

        columns = [column] if self.label_column is None else [column, self.label_column]
        for batch in read_table(table, columns, encoding=self.encoding, verbatim=True):
            texts, *cells = map(to_list, batch.columns)
            labels = [self._parse_labels(cell) for cell in cells[0]] if cells else None
            yield Block("\n".join([*map(clean_text, texts), ""]), labels)

    def _parse_labels(self, cell: object) -> list[str]:
        """A cell has one label, a list of them (which CSV has as text), or prefixed ones."""
        from w2v_xp.corpus.readers.list_literals import is_list_literal, parse_list
        from w2v_xp.corpus.readers.preprocessing import is_missing

        if isinstance(cell, str):
            cell = cell.replace("\0", " ").strip()
            if cell.startswith(self.label_prefix):
                *names, last = cell.split(self.label_prefix)[1:]
                names = [*(name.rstrip().rstrip(",;|") for name in names), last]
                return [self.label_prefix + name.strip() for name in names]
            if cell == "[]" or is_list_literal(cell):
                try:
                    cell = parse_list(cell)
                except ValueError:
                    raise CorpusError(f"the list of labels {cell!r} is incomplete") from None
            elif re.fullmatch(r"-?\d+\.0", cell):  # pandas writes integers so, if one is missing
                cell = cell.removesuffix(".0")
        if isinstance(cell, list | tuple | set) or getattr(cell, "ndim", False):
            return [label for item in cell for label in self._parse_labels(item)]  # type: ignore[attr-defined]
        if is_missing(cell) or cell == "":
            return []
        is_integer = isinstance(cell, float) and cell.is_integer()
        return [f"{self.label_prefix}{int(cell) if is_integer else cell}"]  # type: ignore[call-overload]


def _get_column_hint(needs_labels: bool = True) -> str:
    hint = "name its texts with --column (column=)"
    return hint + " and its labels with --label-column (label_column=)" * needs_labels


def _starts_with_labelled_line(path: str, encoding: str, prefix: str) -> bool:
    """Whether `path` is a `.csv` file whose first line has a label that is a token, not a cell."""
    if get_format_suffix(path) != ".csv" or not os.path.isfile(os.path.expanduser(path)):
        return False
    with open_text(path, encoding) as text:
        tokens = text.readline(BLOCK_CHARACTERS).replace(BYTE_ORDER_MARK, "").split()
    labels = [token for token in tokens if token.startswith(prefix)]
    return bool(labels) and not re.search('[,;"]', "".join(labels))


def _read_lines(path: str, encoding: str, prefix: str) -> Iterator[Block]:
    if not path.endswith((".txt", ".train", ".valid", ".test")):  # these skip importing Arrow
        from w2v_xp.io.tables.reader import is_table

        if is_table(path) and not _starts_with_labelled_line(path, encoding, prefix):
            raise CorpusError(
                f"{path} is a table: name its texts with --column (column=) and any labels with "
                "--label-column (label_column=), or rename it to .txt to read it as lines"
            )
    with open_text(path, encoding) as text:
        while lines := text.read(BLOCK_CHARACTERS) + text.readline():
            if "\0" in lines[:4]:
                raise CorpusError(
                    f"{path} contains NUL bytes, so it is not plain text: pass --encoding "
                    "utf-16-le (encoding=) if it is UTF-16"
                )
            yield Block(lines.replace(BYTE_ORDER_MARK, "").removesuffix("\n") + "\n")
