"""A classifier in fastText's format: `.bin`, or `.ftz` if its input matrix is quantized.

In a pruned file, (bucket, row) pairs follow the dictionary, and only those buckets have a row.
"""

import struct
from typing import IO

import numpy as np

from w2v_xp.errors import FormatError
from w2v_xp.io.classifiers.data import LOSSES, ClassifierData, ClassifierSettings
from w2v_xp.io.fasttext import reader as layout
from w2v_xp.io.fasttext.reader import FastTextReader, Header
from w2v_xp.io.quantization import CODE_COUNT, ProductCodes, encode_int8, split_rows

HEADER_SETTINGS = [name for name in ClassifierSettings._fields if name in Header._fields]


def read_fasttext_classifier(reader: FastTextReader) -> ClassifierData:
    """Read the rest of a supervised model. The caller validates the values."""
    header = reader.header
    if not 1 <= header.loss <= len(LOSSES):
        raise reader.make_corrupt_error(f"its loss is number {header.loss}")
    settings = {name: getattr(header, name) for name in HEADER_SETTINGS}
    settings["loss"] = LOSSES[header.loss - 1]
    if not header.bucket:
        settings |= {"word_ngrams": 1, "max_n": 0}
    entries, counts = reader.read_dictionary()
    pairs = reader.read_array("<i4", max(0, header.pruned_buckets), 2)
    codes, is_pruned = None, header.pruned_buckets >= 0
    if not (is_quantized := reader.read_flag()):
        if is_pruned:
            raise reader.make_corrupt_error("it is pruned but not quantized")
        buckets, inputs = _read_nonzero_rows(reader)
    elif is_pruned:
        buckets, inputs, codes = _read_pruned_rows(reader, pairs)
    else:
        codes = _read_codes(reader, header.words + header.bucket)
        buckets, inputs = np.arange(header.bucket, dtype=np.int32), codes.decode()
    if reader.read_flag() and is_quantized:
        outputs = _read_codes(reader, header.labels).decode()
    else:
        outputs = reader.read_array("<f4", reader.read_shape(header.labels), header.vector_size)
    return ClassifierData(
        ClassifierSettings(**settings),
        entries[: header.words],
        counts[: header.words],
        [label.decode(errors="surrogateescape") for label in entries[header.words :]],
        counts[header.words :],
        buckets,
        inputs,
        outputs,
        token_count=header.tokens,
        is_pruned=is_pruned and len(pairs) < header.bucket,
        is_quantized=is_quantized,
        product_codes=codes,
    )


def _read_nonzero_rows(reader: FastTextReader) -> tuple[np.ndarray, np.ndarray]:
    """Return the buckets and rows of a float matrix, without the zero rows of unused buckets."""
    header, size = reader.header, reader.header.vector_size
    reader.read_shape(header.words + header.bucket)
    values, buckets = bytearray(reader.read_array("<f4", header.words, size)), bytearray()
    for rows in split_rows(header.bucket, size):
        data = reader.read_bytes(4 * size * (rows.stop - rows.start))
        block = np.frombuffer(data, "<f4").reshape(-1, size)
        used = np.arange(len(block)) if block[:, 0].all() else np.flatnonzero(block.any(axis=1))
        values += (block if len(used) == len(block) else block[used]).data
        buckets += (used + rows.start).astype(np.int32).data
    return np.frombuffer(buckets, np.int32), np.frombuffer(values, "<f4").reshape(-1, size)


def _read_pruned_rows(
    reader: FastTextReader, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, ProductCodes | None]:
    """Return the buckets, rows and codes. Buckets that share the last row are unused."""
    word_count, bucket = reader.header.words, reader.header.bucket
    buckets, rows = pairs[np.argsort(pairs[:, 0], kind="stable")].T
    last_row = int(rows.max(initial=-1))
    codes = _read_codes(reader, word_count + last_row + 1)
    if len(rows) and rows.min() < 0:
        raise reader.make_corrupt_error("a bucket has a negative row index")
    has_zero_row = len(rows) == bucket > 0 and not codes.select_rows(np.array([-1])).decode().any()
    if has_zero_row:
        buckets, rows = buckets[rows < last_row], rows[rows < last_row]
    if len(rows) != last_row + 1 - has_zero_row or (np.bincount(rows) != 1).any():
        raise reader.make_corrupt_error("its buckets do not have one row each")
    codes = codes.select_rows(np.append(np.arange(word_count), word_count + rows.astype(np.int64)))
    return np.ascontiguousarray(buckets), codes.decode(), None if has_zero_row else codes


def _read_codes(reader: FastTextReader, row_count: int) -> ProductCodes:
    has_norms = reader.read_flag()
    reader.read_shape(row_count)
    codes = reader.read_array("u1", max(0, reader.read_array("<i4", 1).item()))
    centroids, subvector_size = _read_centroids(reader, reader.header.vector_size)
    shape = row_count, -(-reader.header.vector_size // subvector_size)
    if len(codes) != shape[0] * shape[1]:
        raise reader.make_corrupt_error(f"it has {len(codes):,} codes for shape {shape}")
    result = ProductCodes(codes.reshape(shape), centroids, subvector_size)
    if not has_norms:
        return result
    norm_codes = reader.read_array("u1", row_count)
    return result._replace(norm_codes=norm_codes, norms=_read_centroids(reader, 1)[0][:, 0])


def _get_quantizer_header(size: int, subvector_size: int) -> list[int]:
    """Return the vector size, the subvector count and size, and the last subvector's size."""
    return [size, -(-size // subvector_size), subvector_size, (size - 1) % subvector_size + 1]


def _read_centroids(reader: FastTextReader, size: int) -> tuple[np.ndarray, int]:
    fields = reader.read_array("<i4", 4).tolist()
    if (step := fields[2]) < 1 or fields != _get_quantizer_header(size, step):
        raise reader.make_corrupt_error(f"its quantizer's sizes {fields} are inconsistent")
    widths = [min(step, size - first) for first in range(0, size, step)]
    return np.hstack([reader.read_array("<f4", CODE_COUNT, width) for width in widths]), step


def write_fasttext_classifier(stream: IO[bytes], data: ClassifierData, quantize: bool) -> None:
    """Write a file from which fastText makes the same predictions, a block at a time.

    With `quantize`, rows that are not quantized yet are rounded to int8.
    """
    settings, size = data.settings, data.inputs.shape[1]
    if not settings.bucket:  # fastText would divide by it
        settings = settings._replace(word_ngrams=1, max_n=0)
    quantize = quantize or data.is_quantized or data.is_pruned
    pairs, inputs = None, data.inputs
    if data.is_pruned:
        pairs = np.column_stack([data.buckets, np.arange(len(data.buckets))]).astype("<i4")
    elif quantize and len(data.buckets) < settings.bucket:
        # fastText omits an unlisted bucket from the mean, so the unused ones share a zero row.
        pairs = np.full((settings.bucket, 2), len(data.buckets), "<i4")
        pairs[:, 0], pairs[data.buckets, 1] = np.arange(len(pairs)), np.arange(len(data.buckets))
        inputs = np.concatenate([inputs, np.zeros((1, size), np.float32)])
    fields = {name: getattr(settings, name) for name in HEADER_SETTINGS}
    header = Header(
        layout.MAGIC,
        version=12,
        vector_size=size,
        **fields | {"loss": LOSSES.index(settings.loss) + 1},
        model=layout.SUPERVISED,
        lr_update_rate=100,
        sample=1e-4,
        entries=len(data.words) + len(data.labels),
        words=len(data.words),
        labels=len(data.labels),
        tokens=data.token_count,
        pruned_buckets=-1 if pairs is None else len(pairs),
    )
    stream.write(layout.HEADER.pack(*header))
    labels = [label.encode(errors="surrogateescape") for label in data.labels]
    stream.write(layout.encode_entries(data.words, data.word_counts))
    stream.write(layout.encode_entries(labels, data.label_counts, is_label=True))
    stream.write(b"" if pairs is None else pairs.tobytes())
    if quantize:
        _write_codes(stream, data.product_codes or ProductCodes.from_int8(encode_int8(inputs)))
    else:
        _write_dense_rows(stream, data)
    stream.write(layout.MATRIX_HEADER.pack(False, len(labels), size))
    stream.write(data.outputs.astype("<f4").tobytes())


def _write_dense_rows(stream: IO[bytes], data: ClassifierData) -> None:
    word_count, bucket, size = len(data.words), data.settings.bucket, data.inputs.shape[1]
    stream.write(layout.MATRIX_HEADER.pack(False, word_count + bucket, size))
    for rows in split_rows(word_count, size):
        stream.write(np.ascontiguousarray(data.inputs[rows], "<f4").data)
    buffer = None
    for rows in split_rows(bucket, size):
        buffer = np.zeros((rows.stop, size), "<f4") if buffer is None else buffer
        first, end = data.buckets.searchsorted(np.array([rows.start, rows.stop], np.int32))
        used = data.buckets[first:end] - rows.start
        buffer[used] = data.inputs[word_count + first : word_count + end]
        stream.write(buffer[: rows.stop - rows.start].data)
        buffer[used] = 0


def _write_codes(stream: IO[bytes], codes: ProductCodes) -> None:
    if codes.codes.size >= 2**31:
        raise FormatError(
            f"fastText's format holds under 2**31 codes, and this model has {codes.codes.size:,}: "
            "quantize it with a lower cutoff, or save it as .safetensors"
        )
    shape = len(codes.codes), codes.centroids.shape[1]
    stream.write(struct.pack("<2?2qi", True, codes.norms is not None, *shape, codes.codes.size))
    stream.write(codes.codes.tobytes())
    _write_centroids(stream, codes.centroids, codes.subvector_size)
    if codes.norms is not None and codes.norm_codes is not None:
        stream.write(codes.norm_codes.tobytes())
        _write_centroids(stream, codes.norms[:, None], 1)


def _write_centroids(stream: IO[bytes], centroids: np.ndarray, step: int) -> None:
    stream.write(struct.pack("<4i", *_get_quantizer_header(size := centroids.shape[1], step)))
    for first in range(0, size, step):
        stream.write(centroids[:, first : first + step].astype("<f4").tobytes())
