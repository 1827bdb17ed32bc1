"""Divides files and rows among processes, so that each reads only its own shard."""

import io
import os
import re
from collections.abc import Sized
from itertools import islice
from typing import IO, Any, NamedTuple

from w2v_xp.errors import CorpusError
from w2v_xp.system.files import is_compressed

LINE_SEARCH_BYTES = 2**22  # exceeds the size of the longest allowed token


class FileRange(NamedTuple):
    """A complete file, or bytes `start` to `stop` of an uncompressed one."""

    path: str
    start: int = 0
    stop: int | None = None


class ByteRange(io.RawIOBase):
    """A stream of the bytes in `file_range`."""

    def __init__(self, file: IO[bytes], file_range: FileRange) -> None:
        self._file, self._remaining = file, (file_range.stop or 0) - file_range.start
        file.seek(file_range.start)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(min(len(buffer), self._remaining))
        buffer[: len(data)] = data
        self._remaining -= len(data)
        return len(data)


def get_file_shard(
    files: list[str], rank: int, rank_count: int, *, divisible: bool
) -> list[FileRange]:
    """Return shard `rank` of `files`. The shards, in rank order, concatenate to the files."""
    if rank_count == 1:
        return [FileRange(file) for file in files]
    for file in files:
        if not os.path.isfile(file):
            raise CorpusError(f"several processes cannot share {file}: save it as a regular file")
    sizes = [os.path.getsize(file) for file in files]
    start, stop = (sum(sizes) * edge // rank_count for edge in (rank, rank + 1))
    file_ranges = []
    for file, size in zip(files, sizes, strict=True):
        if divisible and not is_compressed(file):
            first, last = _find_boundary(file, size, start), _find_boundary(file, size, stop)
            file_ranges += [FileRange(file, first, last)] if first < last else []
        elif start <= size // 2 < stop:
            file_ranges.append(FileRange(file))
        start, stop = start - size, stop - size
    return file_ranges


def get_row_shard(source: Any, rank: int, rank_count: int) -> Any:
    """Return shard `rank` of the rows of `source`, which must have a length."""
    if rank_count == 1:
        return source
    if not isinstance(source, Sized):
        raise CorpusError("several processes cannot share a stream: pass a file, list or array")
    start, stop = (len(source) * edge // rank_count for edge in (rank, rank + 1))
    rows: Any = source
    return rows[start:stop] if hasattr(rows, "take") else islice(rows, start, stop)


def _find_boundary(file: str, size: int, offset: int) -> int:
    """Return the offset after the next line end from `offset`; in a very long line, a space."""
    if not 0 < offset < size:
        return min(max(offset, 0), size)
    with open(file, "rb") as stream:
        stream.seek(offset)
        data = stream.read(LINE_SEARCH_BYTES)
    match = re.search(rb"[\r\n]", data)
    if not match and len(data) == LINE_SEARCH_BYTES:
        match = re.search(rb"\s|\xe3\x80\x80", data)
    return offset + (match.end() if match else len(data))
