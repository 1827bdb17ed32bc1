"""Loading fastText's model files, under gensim's names."""

import os
from typing import NamedTuple

import numpy as np

from w2v_xp.backend import DeviceLike
from w2v_xp.errors import FormatError
from w2v_xp.io.decompression import open_decompressed
from w2v_xp.io.fasttext.reader import MAGIC, SUPERVISED, FastTextReader
from w2v_xp.io.magic_bytes import describe_other_format
from w2v_xp.io.vectors.data import ReadOptions
from w2v_xp.system.files import PathLike
from w2v_xp.vectors.keyed_vectors import FastTextKeyedVectors
from w2v_xp.vectors.serialization import build_vectors, read_file


def load_facebook_vectors(
    path: PathLike, encoding: str = "utf-8", *, mmap: bool = False, device: DeviceLike = None
) -> FastTextKeyedVectors:
    """Read the word vectors and n-grams of fastText's `.bin`, as `KeyedVectors.load` does too.

    Args:
        path: A file or URL, which may be compressed. In a zip, the `.bin` file is read.
        encoding: The encoding of the words.
        mmap: Memory-map an uncompressed file, and compute each word's vector on first use.
        device: Where to put the vectors; the default device if None.

    Raises:
        FormatError: The file is quantised, truncated, corrupt, or older than version 11.
    """
    options = ReadOptions(encoding=encoding, mmap=mmap, member_suffix=".bin")
    return build_vectors(FastTextKeyedVectors, *read_file(path, options, device))


class FacebookModel(NamedTuple):
    """What further training needs from a `.bin`."""

    wv: FastTextKeyedVectors  # with the counts
    options: dict[str, float]  # under gensim's names
    outputs: np.ndarray | None  # None for hierarchical softmax, whose tree differs from ours
    tokens: int  # in the corpus


def read_facebook(
    path: PathLike, encoding: str = "utf-8", device: DeviceLike = None
) -> FacebookModel:
    """Read a complete unsupervised model."""
    name = os.fspath(path)
    with open_decompressed(path, member_suffix=".bin") as (stream, file_bytes):
        head = stream.read(4096)
        if not head.startswith(MAGIC) and (description := describe_other_format(head)):
            raise FormatError(f"{name} is {description}")
        reader = FastTextReader(name, head, stream, file_bytes)
        if reader.header.model == SUPERVISED:
            raise FormatError(
                f"{name} is a supervised fastText model, which cannot be trained here: read its "
                "word vectors with load_facebook_vectors"
            )
        data, outputs = reader.read_vectors(ReadOptions(encoding=encoding)), reader.read_outputs()
    wv = build_vectors(FastTextKeyedVectors, data, device, name)
    options = reader.header.to_options()
    is_usable = not options["hs"] and len(outputs) == len(wv)
    return FacebookModel(wv, options, outputs if is_usable else None, reader.header.tokens)
