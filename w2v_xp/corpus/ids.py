"""A corpus as one stream of int32 word ids on disk, with BREAK after each sentence."""

import tempfile
import weakref
import zlib
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from w2v_xp.system.threads import map_in_background, map_in_threads
from w2v_xp.vocabulary.keys import DROPPED as DROPPED

BREAK = -1
BLOCK = 2**20  # ids processed at a time


class IdBlock(NamedTuple):
    """Consecutive ids, prepared for `IdFile.append_block` on any thread."""

    ids: np.ndarray  # without DROPPED ids, and without a BREAK directly after another
    sentence_lengths: np.ndarray  # the first and the last sentence may continue in other blocks

    @classmethod
    def from_ids(cls, ids: np.ndarray) -> "IdBlock":
        if ids.min(initial=0) == DROPPED:
            ids = ids[ids != DROPPED]
        breaks = np.flatnonzero(ids == BREAK)
        lengths = np.diff(breaks, prepend=-1, append=len(ids)) - 1
        if len(empty := np.flatnonzero(lengths[1:-1] == 0) + 1):
            ids, lengths = np.delete(ids, breaks[empty]), np.delete(lengths, empty)
        return cls(np.ascontiguousarray(ids, np.int32), lengths)


class IdFile:
    """An anonymous temporary file of ids. Empty sentences are omitted."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._file.close)
        self.length = 0
        self.sentences = 0
        self.longest = 0
        self._open_length = 0  # of the sentence that has no BREAK yet

    @property
    def checksum(self) -> int:
        """The CRC-32 of all ids."""
        return zlib.crc32(self.map_to_array())

    def append(self, ids: np.ndarray) -> None:
        """Add `ids`, except DROPPED ones. A sentence may continue in the next call."""
        self.append_block(IdBlock.from_ids(ids))

    def append_block(self, block: IdBlock) -> None:
        ids, lengths = block.ids, block.sentence_lengths.copy()
        lengths[0] += self._open_length
        if len(lengths) > 1 and not lengths[0]:
            ids, lengths = ids[1:], lengths[1:]
        self._open_length = int(lengths[-1])
        self.longest = max(self.longest, int(lengths[:-1].max(initial=0)))
        self.sentences += len(lengths) - 1
        data = ids.view(np.uint8)
        try:
            while len(data):
                data = data[self._file.write(data.data) :]
        except OSError as error:
            raise OSError(
                error.errno,
                f"cannot write the corpus's ids to {tempfile.gettempdir()} ({error.strerror}): "
                "set TMPDIR to a directory with 8 bytes free for each token",
            ) from None
        self.length += len(ids)

    def iterate_blocks(self, size: int | None = None) -> Iterator[np.ndarray]:
        """Yield read-only views of `size` ids each."""
        ids, size = self.map_to_array(), size or BLOCK
        return (ids[start : start + size] for start in range(0, self.length, size))

    def remap_ids(self, new_ids: np.ndarray, workers: int | None = None) -> "IdFile":
        """Return a copy in which id `i` is `new_ids[i]`, which may be DROPPED."""
        table, result = np.append(new_ids, BREAK).astype(np.int32), IdFile()
        blocks = map_in_threads(
            lambda ids: IdBlock.from_ids(table.take(ids)), self.iterate_blocks(), workers
        )
        deque(map_in_background(result.append_block, blocks, workers), maxlen=0)
        return result

    def map_to_array(self) -> np.ndarray:
        """Return all ids as a read-only, memory-mapped array."""
        if not self.length:
            return np.frombuffer(b"", np.int32)
        return np.asarray(np.memmap(self._file, np.int32, "r"))
