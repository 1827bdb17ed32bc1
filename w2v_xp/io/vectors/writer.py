"""Writing vectors as word2vec text or binary, or for the Embedding Projector."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np

from w2v_xp.backend import Array, find_device, to_cpu
from w2v_xp.backend.array_ops import is_all_finite, suppress_overflow_warnings, take_rows
from w2v_xp.errors import FormatError
from w2v_xp.io.streams import File, open_writer
from w2v_xp.io.vectors.data import VectorFields
from w2v_xp.system.files import PathLike, open_output
from w2v_xp.system.threads import map_in_threads
from w2v_xp.vocabulary.keys import Key

BLOCK_VALUES = 2**18
FASTTEXT = "fastText"  # a format name, since the suffix .bin means word2vec binary
BLANK = re.compile(r"[\s\ufeff]+")
# In text, a leading or trailing space is lost, and a last word such as 2.0 is parsed as a value.
AMBIGUOUS_SPACES = re.compile(
    r"^ | \Z| 0\Z| (?!\d+\Z)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan(\(\w*\))?|inf|infinity)\Z",
    re.ASCII | re.IGNORECASE,
)

type RowEncoder = Callable[[list[bytes], np.ndarray], bytes]


def encode_keys(keys: list[Key], format_name: str) -> list[bytes]:
    """Encode `keys` for a format (a suffix or FASTTEXT). Rejects any that would not round-trip."""
    names = list(map(str, keys))
    if format_name == ".tsv":
        names = [_to_code_points(name) if BLANK.fullmatch(name) else name for name in names]
    by_format = {".tsv": "\t\n\r", FASTTEXT: "\0", ".bin": " \t\n\r\v\f"}
    separators = by_format.get(format_name, "\t\n\r\v\f")
    invalid, joined = re.compile(f"[{separators}\ud800-\udfff]|^\ufeff|^$"), "".join(names)
    if names and (not all(names) or invalid.search(joined)):
        raise _make_key_error(next(filter(invalid.search, names)))
    if format_name in {".txt", ".vec"} and " " in joined:
        for name in filter(AMBIGUOUS_SPACES.search, names):
            raise _make_key_error(name)
    if names != keys:
        for name, count in Counter(names).most_common(1):
            if count > 1:
                raise FormatError(f"two keys would both be written as {name}: save as .safetensors")
    return [name.encode() for name in names]


def _make_key_error(name: str) -> FormatError:
    hint = "replace its white space with '_'" if re.search(r"\s", name) else "rename it"
    return FormatError(f"this format cannot hold the key {name!r}: {hint}, or save as .safetensors")


def _to_code_points(blank: str) -> str:
    """The projector skips a blank line, which would shift all later labels."""
    return "".join(f"U+{ord(character):04X}" for character in blank)


def argsort_descending(values: np.ndarray) -> np.ndarray:
    """Return the indices from the highest value to the lowest. Ties keep their order."""
    return len(values) - 1 - np.argsort(values[::-1], kind="stable")[::-1]


def fetch_rows(matrix: Array, rows: np.ndarray) -> np.ndarray:
    """Copy `rows` of a matrix on any device to the host."""
    return to_cpu(take_rows(matrix, find_device(matrix).put(rows)))


def _format_numbers(values: np.ndarray, separator: str) -> list[bytes]:
    """Format each row with the fewest digits that round-trip."""
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = pa.array(values.ravel()).cast(pa.string())
    rows = pa.ListArray.from_arrays(np.arange(len(values) + 1) * values.shape[1], cells)
    return pc.binary_join(rows, separator).view(pa.binary()).to_pylist()


def _encode_text(names: list[bytes], values: np.ndarray) -> bytes:
    return b"".join(map(b"%b %b\n".__mod__, zip(names, _format_numbers(values, " "), strict=True)))


def _encode_binary(names: list[bytes], values: np.ndarray) -> bytes:
    return b"".join(map(b"%b %b\n".__mod__, zip(names, values, strict=True)))


def _encode_tsv(names: list[bytes], values: np.ndarray) -> bytes:
    return b"\n".join([*_format_numbers(values, "\t"), b""])


def _write_rows(
    stream: IO[bytes], matrix: Array, names: list[bytes], order: np.ndarray, encode: RowEncoder
) -> None:
    step, is_binary = max(1, BLOCK_VALUES // max(1, matrix.shape[1])), encode is _encode_binary

    def encode_block(start: int) -> bytes:
        values = fetch_rows(matrix, rows := order[start : start + step])
        dtype = np.dtype("<f8" if values.dtype == np.float64 and not is_binary else "<f4")
        with suppress_overflow_warnings():
            values = np.ascontiguousarray(values, dtype)
        if not is_all_finite(values):
            name = names[rows[np.isfinite(values).all(axis=1).argmin()]].decode()
            raise FormatError(f"not saving: the vector of {name!r} has NaN or infinity as {dtype}")
        return encode([names[row] for row in rows.tolist()], values)

    for block in map_in_threads(encode_block, range(0, len(order), step), 1 if is_binary else None):
        stream.write(block)


def write_word2vec(
    file: File,
    data: VectorFields,
    binary: bool,
    header: bool = True,
    counts_file: File | None = None,
    *,
    header_count: int | None = None,
    prefix: str = "",
    append: bool = False,
    sort_attribute: str | None = "count",
) -> None:
    """See `KeyedVectors.save_word2vec_format`."""
    keys, matrix, counts = data.index_to_key, data.vectors, data.counts
    order = np.arange(len(keys))
    if sort_attribute == "count" and counts is not None:
        order = argsort_descending(np.asarray(counts))
    elif sort_attribute and (values := data.attributes.get(sort_attribute)):
        order = argsort_descending(np.array([values.get(key, 0) for key in keys]))
    keys = [f"{prefix}{key}" for key in keys] if prefix else keys
    names = encode_keys(keys, ".bin" if binary else ".txt")
    if not binary:
        _check_trailing_integers(matrix, names, header)
    if counts_file is not None and counts is None:
        raise FormatError("these vectors have no counts to write: omit fvocab")
    with open_writer(file, append) as stream:
        stream.write(b"%d %d\n" % (header_count or len(names), matrix.shape[1]) if header else b"")
        _write_rows(stream, matrix, names, order, _encode_binary if binary else _encode_text)
        if counts_file is not None and counts is not None:
            with open_writer(counts_file, append) as counts_stream:
                counts_stream.writelines(b"%b %d\n" % (names[row], counts[row]) for row in order)


def _check_trailing_integers(matrix: Array, names: list[bytes], header: bool) -> None:
    """`route 66` is distinguishable from `route` and 66 only with a header and a fraction."""
    rows = [i for i, name in enumerate(names) if b" " in name and name.split()[-1].isdigit()]
    for start in range(0, len(rows), 1024):
        values = fetch_rows(matrix, block := np.array(rows[start : start + 1024]))
        with suppress_overflow_warnings():
            is_unambiguous = (values % 1 != 0).any(axis=1) & header
        if not is_unambiguous.all():
            raise _make_key_error(names[block[is_unambiguous.argmin()]].decode())


def get_labels_path(path: PathLike) -> Path:
    """Return the default path of the projector's labels: `x.metadata.tsv` for `x.tsv`."""
    return Path(path).with_suffix(f".metadata{Path(path).suffix}")


def write_projector(
    path: PathLike, data: VectorFields, labels_path: PathLike | None = None
) -> None:
    names = encode_keys(data.index_to_key, ".tsv")
    with open_output(path) as stream:
        _write_rows(stream, data.vectors, names, np.arange(len(names)), _encode_tsv)
        with open_output(labels_path or get_labels_path(path)) as labels:
            labels.write(b"\n".join([*names, b""]))
