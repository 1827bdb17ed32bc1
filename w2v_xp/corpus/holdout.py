"""Holding out the last item of each sequence, to evaluate recommendations."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from w2v_xp.corpus.corpus import Scan
from w2v_xp.corpus.ids import BREAK, DROPPED, IdFile
from w2v_xp.vocabulary.keys import Vocabulary


class HeldOutTargets(NamedTuple):
    """For each sequence, the id of its last item and of the item before it.

    An item is never its own neighbour, so trailing repeats count as one: in `a b b` the query is
    `a` and the target is `b`. The target's repeats are at offsets `start:stop` in the scan's ids.
    """

    before: np.ndarray
    last: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    def take(self, indices: np.ndarray) -> "HeldOutTargets":
        """The targets at `indices`, as in `numpy.take`."""
        return HeldOutTargets(*(column[indices] for column in self))


def find_held_out_targets(scan: Scan) -> HeldOutTargets:
    """The targets of all sequences that have at least two distinct items."""
    blocks = [np.zeros((4, 0), np.int64), *_find_targets_by_block(scan.file)]
    return HeldOutTargets(*np.concatenate(blocks, axis=1))


def remove_held_out_targets(scan: Scan, targets: HeldOutTargets) -> Scan:
    """A copy of `scan` without `targets`, in its ids and in its counts."""
    file, counts, offset = IdFile(), scan.raw_vocabulary.counts.copy(), 0
    lengths = targets.stop - targets.start
    np.subtract.at(counts, targets.last, lengths)
    offsets = np.sort(
        np.repeat(targets.stop - lengths.cumsum(), lengths) + np.arange(lengths.sum())
    )
    for block in map(np.copy, scan.file.iterate_blocks()):  # the blocks are read-only
        start, stop = offsets.searchsorted([offset, offset + len(block)])
        block[offsets[start:stop] - offset] = DROPPED
        file.append(block)
        offset += len(block)
    return Scan(Vocabulary(scan.raw_vocabulary.keys, counts), file)


def _find_targets_by_block(file: IdFile) -> Iterator[np.ndarray]:
    """Run-length encode the ids. A target is the run before a BREAK, unless a BREAK precedes it."""
    runs, starts, offset = np.full(2, BREAK), np.zeros(2, np.int64), 0
    for block in file.iterate_blocks():
        changes = np.flatnonzero(np.diff(block, prepend=runs[-1]))
        runs = np.concatenate([runs[-2:], block[changes]])
        starts = np.concatenate([starts[-2:], offset + changes])
        queries = np.flatnonzero((runs[2:] == BREAK) & (runs[:-2] != BREAK))
        yield np.stack([runs[queries], runs[queries + 1], starts[queries + 1], starts[queries + 2]])
        offset += len(block)
