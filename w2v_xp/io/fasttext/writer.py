"""Writing fastText's model file, `.bin`, a block at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from w2v_xp.backend import CPU, Array, to_cpu
from w2v_xp.backend.array_ops import is_all_finite, suppress_overflow_warnings
from w2v_xp.errors import FormatError
from w2v_xp.io.fasttext import reader as layout
from w2v_xp.io.vectors.data import VectorFields
from w2v_xp.io.vectors.writer import (
    BLOCK_VALUES,
    FASTTEXT,
    argsort_descending,
    encode_keys,
    fetch_rows,
)
from w2v_xp.system.files import PathLike, open_output
from w2v_xp.vocabulary.subwords import NgramTable

# fastText's defaults, for vectors whose training options are unknown.
DEFAULT_OPTIONS = {"window": 5, "epochs": 5, "min_count": 5, "negative": 5, "sample": 1e-4, "sg": 1}


def write_facebook(
    path: PathLike, data: VectorFields, options: Mapping[str, Any], outputs: Array | None
) -> None:
    """Write a file from which fastText computes `data`'s vectors, for unknown words too.

    Args:
        path: The file, compressed if its suffix says so.
        data: The vectors, with n-grams or without. The most frequent words are written first.
        options: The training options, under gensim's names. Sizes come from `data`.
        outputs: The output vectors of negative sampling, in the order of `data`; zeros if None, and
            for keys past their end. A model with hierarchical softmax alone gets zeros too:
            fastText breaks ties between counts differently, so its tree differs from ours.
    """
    names, matrix = encode_keys(data.index_to_key, FASTTEXT), data.vectors
    if raw := data.attributes.get(layout.RAW_BYTES):
        pairs = zip(data.index_to_key, names, strict=True)
        names = [bytes.fromhex(str(raw.get(key) or name.hex())) for key, name in pairs]
    size = matrix.shape[1]
    counts = np.arange(len(names), 0, -1) if data.counts is None else np.maximum(data.counts, 1)
    order = argsort_descending(counts)
    table = (
        data.ngrams.to(CPU) if data.ngrams and data.ngrams.bucket and data.ngrams.max_n else None
    )
    header = _build_header(
        {**DEFAULT_OPTIONS, **options}, size, len(names), int(counts.sum()), table
    )
    step = max(1, BLOCK_VALUES // max(1, size))
    blocks = [order[first : first + step] for first in range(0, len(order), step)]
    if outputs is None or header.loss == layout.HIERARCHICAL_SOFTMAX:
        outputs = np.zeros((0, size), np.float32)
    outputs = to_cpu(outputs)

    with open_output(path) as stream, suppress_overflow_warnings():

        def write_rows(values: np.ndarray) -> None:
            if not is_all_finite(values := np.ascontiguousarray(values, "<f4")):
                raise FormatError(f"not saving {path}: its vectors would have NaN or infinity")
            stream.write(values.tobytes())

        stream.write(layout.HEADER.pack(*header))
        for rows in blocks:
            block_names = [names[row] for row in rows.tolist()]
            stream.write(layout.encode_entries(block_names, counts[rows].astype(np.int64)))
        stream.write(layout.MATRIX_HEADER.pack(False, len(names) + header.bucket, size))
        for rows in blocks:
            vectors = fetch_rows(matrix, rows)
            write_rows(
                table.compute_word_rows([names[i] for i in rows.tolist()], vectors)
                if table
                else vectors
            )
        if table:
            for first in range(0, table.bucket, step):
                write_rows(table.to_dense(first, min(table.bucket, first + step)))
        stream.write(layout.MATRIX_HEADER.pack(False, len(names), size))
        for rows in blocks:
            values, has_output = np.zeros((len(rows), size), np.float32), rows < len(outputs)
            values[has_output] = outputs[rows[has_output]]
            write_rows(values)


def _build_header(
    options: Mapping[str, Any], size: int, words: int, tokens: int, table: NgramTable | None
) -> layout.Header:
    has_negatives = options["negative"] or not options.get("hs")
    return layout.Header(
        layout.MAGIC,
        version=12,
        vector_size=size,
        **{name: min(options[name], 2**31 - 1) for name in DEFAULT_OPTIONS.keys() - {"sg"}},
        word_ngrams=1,
        loss=layout.NEGATIVE_SAMPLING if has_negatives else layout.HIERARCHICAL_SOFTMAX,
        model=layout.SKIP_GRAM if options["sg"] else layout.CBOW,
        bucket=table.bucket if table else 0,
        min_n=table.min_n if table else 0,
        max_n=table.max_n if table else 0,
        lr_update_rate=100,
        entries=words,
        words=words,
        labels=0,
        tokens=tokens,
        pruned_buckets=-1,
    )
