"""Reading the Embedding Projector's two files: rows of numbers, and their labels beside them."""

import codecs
import os
import re
from typing import IO

import numpy as np

from w2v_xp.errors import FormatError
from w2v_xp.io.decompression import open_decompressed
from w2v_xp.io.vectors.data import ReadOptions, VectorData
from w2v_xp.io.vectors.rows import RowCollector
from w2v_xp.io.vectors.text import get_first_lines, iter_line_blocks, read_blocks
from w2v_xp.io.vectors.writer import get_labels_path
from w2v_xp.system.files import PathLike

NUMBER = rb"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
NUMBERS = re.compile(rb"\s*+%b(?:\s++%b)*+\s*+" % (NUMBER, NUMBER))
SAMPLE_LINES = 1000


def read_projector(
    path: PathLike, name: str, head: bytes, stream: IO[bytes], options: ReadOptions
) -> RowCollector | None:
    """Read a file that has only numbers. Returns None if its rows start with their words."""
    lines = get_first_lines(head, SAMPLE_LINES)
    # The last line of `head` may be incomplete.
    lines = lines[:-1] if len(lines) > 1 and not head.endswith(b"\n") else lines
    if not lines or not all(map(NUMBERS.fullmatch, lines)):
        return None
    size, labels_path = len(lines[0].split()), get_labels_path(path)
    if any(len(line.split()) != size for line in lines[:2]):
        return None  # a header, and words that are numbers
    if b" " not in lines[0].strip() and os.path.isfile(os.path.expanduser(labels_path)):
        rows = _LabelledRowCollector(name, size, options, labels_path)
        blocks = map(_prepend_placeholder_words, iter_line_blocks(head, stream, name))
        read_blocks(blocks, rows, 0, tab_ends_word=True)
        return rows
    first_fields = [line.split()[0] for line in lines]
    is_header = size == 2 and b"".join(lines[0].split()).isdigit()
    are_ids = len(set(first_fields)) > len(first_fields) / 2 and all(
        f.lstrip(b"-").isdigit() for f in first_fields
    )
    if is_header or are_ids:
        return None
    raise FormatError(
        f"{name} has rows of numbers and no words: load it as a local, tab-separated file with its "
        f"labels in {labels_path.name} beside it, or use KeyedVectors.from_arrays. If each first "
        "number is a word, start the file with a line 'rows dimensions'"
    )


def _prepend_placeholder_words(block: bytes) -> bytes:
    return b"\n".join(b"_\t" + line if line.strip() else line for line in block.split(b"\n"))


class _LabelledRowCollector(RowCollector):
    """Takes each row's word from a file of labels."""

    def __init__(self, name: str, size: int, options: ReadOptions, labels_path: PathLike) -> None:
        super().__init__(name, size, None, options)
        with open_decompressed(labels_path) as (stream, _):
            lines = [*filter(bytes.strip, stream.read().removeprefix(codecs.BOM_UTF8).splitlines())]
        if lines and b"\t" in lines[0]:  # only a file of several columns has a header
            lines = [line.partition(b"\t")[0] for line in lines[1:]]
        self._labels, self._labels_path = lines, labels_path

    def add_rows(self, raw_words: list[bytes], values: np.ndarray) -> None:
        if len(labels := self._labels[self.row_count : self.row_count + len(values)]) < len(values):
            raise self._make_mismatch_error("more")
        super().add_rows(labels, values)

    def build_data(self) -> VectorData:
        if self.rows_remaining and self.row_count < len(self._labels):
            raise self._make_mismatch_error(str(self.row_count))
        return super().build_data()

    def _make_mismatch_error(self, rows: str) -> FormatError:
        return FormatError(
            f"{self._labels_path} has {len(self._labels)} labels, but {self.name} has {rows} "
            "rows: export the two files again"
        )
