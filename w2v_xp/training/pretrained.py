"""Starting a model from vectors that were trained elsewhere."""

import functools
import logging
import os
import zlib
from typing import Protocol, runtime_checkable

import numpy as np

from w2v_xp.backend import to_cpu
from w2v_xp.errors import OptionError
from w2v_xp.system.files import PathLike
from w2v_xp.training.state import ModelState
from w2v_xp.vectors.keyed_vectors import KeyedVectors
from w2v_xp.vocabulary.keys import Key

logger = logging.getLogger("w2v_xp")


@runtime_checkable
class ForeignVectors(Protocol):
    """Such as gensim's `KeyedVectors`."""

    index_to_key: list[Key]
    vectors: np.ndarray


type Vectors = PathLike | KeyedVectors | ForeignVectors


def to_keyed_vectors(vectors: KeyedVectors | ForeignVectors) -> KeyedVectors:
    """Return gensim's vectors as ours, with their counts and without a copy."""
    if isinstance(vectors, KeyedVectors):
        return vectors
    if not isinstance(vectors, ForeignVectors):
        raise OptionError(
            f"expected KeyedVectors, not a {type(vectors).__name__}: for a model, give its .wv"
        )
    keys = [key for key in vectors.index_to_key if key is not None]  # gensim's unused last rows
    counts = getattr(vectors, "expandos", {}).get("count")
    counts = None if counts is None else counts[: len(keys)]
    return KeyedVectors.from_arrays(keys, vectors.vectors[: len(keys)], counts)


class Pretrained:
    """Vectors, or a file of them of which only the rows that a model needs are read."""

    def __init__(self, source: Vectors) -> None:
        self.source = source if isinstance(source, str | os.PathLike) else to_keyed_vectors(source)

    @functools.cached_property
    def vector_size(self) -> int:
        if isinstance(self.source, KeyedVectors):
            return self.source.vector_size
        return KeyedVectors.load(self.source, limit=1, device="cpu").vector_size

    def check_vector_size(self, size: int) -> None:
        if size != self.vector_size:
            raise OptionError(
                f"the pretrained vectors have {self.vector_size} dimensions, and the model's "
                f"vector_size is {size}: omit it for a new model, or use other vectors"
            )

    def copy_into(self, state: ModelState, must_match: bool) -> None:
        """Give each key its pretrained vector, unless it started from the same vectors before."""
        wv, (rows, vectors) = state.wv, self._find_matches(state.get_vocabulary().keys)
        if must_match and not len(rows):
            raise OptionError(
                "the pretrained vectors have no word of the corpus: check the case of each"
            )
        is_new = ~np.isin(rows, state.pretrained_rows) | (
            not _was_initialized_from(state, rows, vectors)
        )
        state.pretrained_rows, state.pretrained_checksum = rows, zlib.crc32(vectors.ravel().data)
        with wv.device.activate():
            state.set_pretrained_vectors(rows[is_new], vectors[is_new])
        fraction = len(rows) / len(wv)
        logger.info(f"pretrained vectors cover {len(rows):,} of {len(wv):,} words ({fraction:.0%})")

    def check_origin_of(self, saved: ModelState) -> None:
        """Reject resuming a run that did not start from these vectors."""
        size = saved.trained_on["keys"] if saved.trained_on else None
        rows, vectors = self._find_matches(saved.get_vocabulary(size).keys)
        has_more_rows = len(rows) > len(saved.pretrained_rows)
        # Without a checksum the file may be of an update, which took new words' vectors only.
        has_others = saved.pretrained_checksum is not None and has_more_rows
        if has_others or not _was_initialized_from(saved, rows, vectors):
            raise OptionError(
                "the checkpoint did not start from these pretrained vectors: resume with those "
                "that it had, if any, or delete the checkpoint"
            )

    def _find_matches(self, keys: list[Key]) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted rows of the `keys` that have a pretrained vector, and those vectors."""
        # Text formats turn integer keys into strings, so keys are matched as strings.
        rows, source = {str(key): row for row, key in enumerate(keys)}, self.source
        if not isinstance(source, KeyedVectors):
            source = KeyedVectors.load(source, words=lambda key: str(key) in rows, device="cpu")
        matches = {rows[str(key)]: key for key in source if str(key) in rows}
        order = sorted(matches)
        vectors = to_cpu(source[[matches[row] for row in order]])
        return np.array(order, np.int64), np.ascontiguousarray(vectors, np.float32)


def _was_initialized_from(state: ModelState, rows: np.ndarray, vectors: np.ndarray) -> bool:
    """Whether the model's pretrained rows all started from `vectors`, which are those of `rows`."""
    is_old = np.isin(rows, state.pretrained_rows)
    has_all = bool(np.isin(state.pretrained_rows, rows).all())
    return has_all and state.pretrained_checksum in (None, zlib.crc32(vectors[is_old].ravel().data))
