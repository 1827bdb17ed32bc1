"""The native file format's container: safetensors, with versioned JSON metadata."""

import io
import json
import os
import pkgutil
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from w2v_xp.backend import Array, to_cpu
from w2v_xp.backend.array_ops import is_all_finite, suppress_overflow_warnings
from w2v_xp.errors import FormatError, OptionError
from w2v_xp.io.decompression import open_decompressed
from w2v_xp.io.magic_bytes import describe_other_format
from w2v_xp.io.quantization import Int8Rows, encode_int8
from w2v_xp.io.streams import File, get_file_name, is_path, open_writer
from w2v_xp.system.files import PathLike, is_compressed, stage_output

VERSION = 3  # A file is written as the lowest version that can store it, for older releases.
STORAGE_KEYWORDS = "separately", "sep_limit", "ignore", "pickle_protocol"
DTYPES = {
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
    "I64": "<i8",
    "I32": "<i4",
    "I8": "i1",
    "U8": "u1",
    "BOOL": "?",
}


def is_safetensors(head: bytes) -> bool:
    return head[8:9] == b"{" and head[4:8] == bytes(4)


def encode_json(value: object) -> np.ndarray:
    """Encode `value` as a tensor: safetensors has no strings, and limits its header's size."""
    return np.frombuffer(json.dumps(value, default=int, separators=(",", ":")).encode(), np.uint8)


def build_matrix_tensors(name: str, matrix: Array, as_int8: bool) -> dict[str, Array]:
    """Return the tensors from which `NativeFile.read_matrix` reads `matrix`."""
    if not as_int8 or not is_all_finite(matrix):  # writing rejects NaN and infinity
        return {name: matrix}
    with suppress_overflow_warnings():  # a float64 too large for float32 gives an infinite scale
        codes, scales = encode_int8(to_cpu(matrix))
    return {name: codes, f"{name}_scales": scales}


def check_compression_suffix(path: PathLike) -> None:
    """Reject a compression that could be written but not read."""
    if Path(path).suffix.lower() == ".lz4":
        raise FormatError(f"cannot save {path} as .lz4: use .zst, .gz, .bz2 or .xz, or none")


def check_storage_keywords(keywords: Iterable[str]) -> None:
    """Accept the keywords with which gensim splits a pickle into files. They have no effect."""
    for name in set(keywords).difference(STORAGE_KEYWORDS):
        raise OptionError(f"save has no option {name!r}: it takes a path or an open file")


def _prepare_content(
    name: PathLike, tensors: dict[str, Array], metadata: Mapping[str, object]
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    arrays = {
        tensor_name: np.ascontiguousarray(to_cpu(t))
        for tensor_name, t in tensors.items()
        if t is not None
    }
    for tensor_name, array in arrays.items():
        if array.dtype.kind == "f" and not is_all_finite(array):
            raise FormatError(f"not saving {name}: tensor {tensor_name!r} has NaN or infinity")
    has_int8 = any(array.dtype == np.int8 for array in arrays.values())
    version = 3 if has_int8 else 2 if "ngram_vectors" in arrays else 1
    # One entry, because safetensors writes several in a random order.
    return arrays, {"w2v_xp": json.dumps({"version": version, **metadata})}


def write_tensors(file: File, tensors: dict[str, Array], metadata: Mapping[str, object]) -> None:
    """Write the tensors that are not None, and `metadata` as JSON in the header.

    `file` is an open stream, or a path that is compressed according to its suffix.
    A "version" in `metadata` overrides the format version that the tensors imply.
    """
    arrays, header = _prepare_content(get_file_name(file), tensors, metadata)

    def save_as(path: PathLike) -> None:
        try:
            safetensors.numpy.save_file(arrays, path, header)
        except SafetensorError as error:
            raise OSError(None, str(error)) from None

    if is_path(file):
        check_compression_suffix(file)
        if not is_compressed(file):
            with stage_output(file) as temporary:
                save_as(temporary)
            return
    # The library cannot stream, and serializing to bytes would triple the model's memory.
    with open_writer(file) as stream, tempfile.TemporaryDirectory() as directory:
        save_as(staged := Path(directory, "plain"))
        with staged.open("rb") as written:
            shutil.copyfileobj(written, stream)


def to_bytes(tensors: dict[str, Array], metadata: Mapping[str, object]) -> bytes:
    """Return the content that `write_tensors` would write."""
    return safetensors.numpy.save(*_prepare_content("a copy", tensors, metadata))


class PublicName(NamedTuple):
    """A function for `__reduce__` to return, such as "w2v_xp:KeyedVectors.from_bytes".

    Pickle names a class by the module that defines it. With this it stores the public name
    instead, so the pickle still loads after that module has moved.
    """

    name: str

    def __call__(self, *arguments: object) -> object:
        return pkgutil.resolve_name(self.name)(*arguments)

    def __reduce__(self) -> tuple[Callable[[str], object], tuple[str]]:
        return pkgutil.resolve_name, (self.name,)


class NativeFile:
    """A validated file, or its bytes, whose tensors are read or mapped on demand.

    All of them come from the file that was opened, even if its path is replaced later.
    It is closed by `close`, at the end of a `with` block, or when it is garbage-collected.
    An open or compressed file is first copied to a temporary one; `head` is what has been read of
    an open one.
    """

    def __init__(self, source: File | bytes, name: str | None = None, head: bytes = b"") -> None:
        self.name = name or ("the data" if isinstance(source, bytes) else get_file_name(source))
        self._exit_stack = ExitStack()
        self._finalizer = weakref.finalize(self, self._exit_stack.close)
        self._read_rows: Callable[[str, int | None], np.ndarray]
        try:
            self._open_source(self._get_uncompressed_source(source, head))
            self._read_header()
        except SafetensorError as error:
            self.close()
            raise self.make_corrupt_error(error) from None
        except FormatError:
            self.close()
            raise

    def _get_uncompressed_source(self, source: File | bytes, head: bytes) -> PathLike | bytes:
        if isinstance(source, bytes) and is_safetensors(source):
            return source
        with ExitStack() as stack:
            stream: Any = io.BytesIO(source) if isinstance(source, bytes) else source
            if not head:
                stream, file_bytes = stack.enter_context(open_decompressed(stream))
                if file_bytes and is_path(source):
                    return source
                self._check_magic_bytes(head := stream.read(16))
            directory = tempfile.mkdtemp()
            self._exit_stack.callback(shutil.rmtree, directory, ignore_errors=True)
            with open(copy := os.path.join(directory, "plain"), "wb") as file:
                file.write(head)
                shutil.copyfileobj(stream, file)
        return copy

    def _open_source(self, source: PathLike | bytes) -> None:
        if isinstance(source, bytes):
            self._set_file(io.BytesIO(source))
            tensors = dict(safetensors.deserialize(source))
            self._read_rows = lambda name, rows: _to_array(tensors[name])[:rows]
            return
        path = os.path.expanduser(source)
        while True:
            self._set_file(open(path, "rb"))  # noqa: SIM115
            handle = safe_open(path, "np")
            # The library takes only a path and cannot map, so both must have opened the same file.
            if os.path.samestat(os.fstat(self._file.fileno()), os.stat(path)):
                break
            self._file.close()
        self._read_rows = lambda name, rows: (
            handle.get_tensor(name) if rows is None else handle.get_slice(name)[:rows]
        )

    def _set_file(self, file: IO[bytes]) -> None:
        self._file = self._exit_stack.enter_context(file)
        self._check_magic_bytes(head := file.read(16))
        self._data_start = 8 + int.from_bytes(head[:8], "little")

    def _check_magic_bytes(self, head: bytes) -> None:
        if not is_safetensors(head):
            other = "not a file that save() wrote: read vector files with KeyedVectors.load"
            raise FormatError(f"{self.name} is {describe_other_format(head) or other}")

    def _read_header(self) -> None:
        """The library has validated it, but exposes neither offsets nor the metadata of bytes."""
        self._file.seek(8)
        self._tensors = self._parse_json(self._file.read(self._data_start - 8))
        entries = self._tensors.pop("__metadata__", None) or {}
        if "w2v_xp" not in entries:
            raise FormatError(f"{self.name} is another program's safetensors file: it has no keys")
        self.metadata: dict[str, Any] = self._parse_json(entries["w2v_xp"])
        version = self.metadata.get("version") if isinstance(self.metadata, dict) else None
        if not isinstance(version, int) or version < 1:
            raise self.make_corrupt_error("it has no format version")
        if version > VERSION:
            raise FormatError(
                f"{self.name} has format version {version}, and this w2v_xp reads "
                f"up to {VERSION}: upgrade it"
            )

    def close(self) -> None:
        """Tensors that were read or mapped stay usable."""
        vars(self).pop("_read_rows", None)  # it holds the library's handle
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def make_corrupt_error(self, cause: object) -> FormatError:
        """Return the error to raise when the content is invalid."""
        return FormatError(f"{self.name} is truncated or corrupt ({cause}): copy it again")

    def get_shape(self, name: str) -> tuple[int, ...]:
        """Return a tensor's shape without reading the tensor."""
        if name not in self and "classifier" in self.metadata and name == "vectors":
            raise FormatError(
                f"{self.name} is a classifier: read it with w2v_xp.fasttext.load_model, or pass "
                "it to w2v-xp predict"
            )
        if name not in self:
            raise FormatError(
                f"{self.name} has no tensor {name!r}: it is another type of w2v_xp file"
            )
        entry = self._tensors[name]
        if entry["dtype"] not in DTYPES or not entry["shape"]:
            raise self.make_corrupt_error(
                f"tensor {name!r} is {entry['dtype']} of shape {entry['shape']}"
            )
        return tuple(entry["shape"])

    def read_tensor(self, name: str, rows: int | None = None, mapped: bool = False) -> np.ndarray:
        """Read the first `rows` of a tensor. Changes to a mapped one never reach the file."""
        length, *rest = self.get_shape(name)
        shape: tuple[int, ...] = (length if rows is None else min(rows, length), *rest)
        entry = self._tensors[name]
        if not all(shape):
            return np.zeros(shape, DTYPES[entry["dtype"]])
        if mapped and not isinstance(self._file, io.BytesIO):
            offset = self._data_start + entry["data_offsets"][0]
            return np.asarray(np.memmap(self._file, DTYPES[entry["dtype"]], "c", offset, shape))
        return self._read_rows(name, rows if shape[0] < length else None)

    def read_checked(self, name: str, kind: str, *shape: int, mapped: bool = False) -> np.ndarray:
        """Read a tensor of this NumPy `kind` and `shape`, which is finite unless it is mapped."""
        values = self.read_matrix(name, mapped=mapped)
        if (values.shape, values.dtype.kind) != (shape, kind) or not (
            mapped or is_all_finite(values)
        ):
            raise self.make_corrupt_error(f"tensor {name!r} must be finite, with shape {shape}")
        return values

    def read_matrix(self, name: str, rows: int | None = None, mapped: bool = False) -> np.ndarray:
        """`read_tensor`, but an int8 matrix is decoded to float32 in memory."""
        values = self.read_tensor(name, rows, mapped)
        if values.dtype != np.int8 or values.ndim != 2:
            return values
        if f"{name}_scales" not in self:
            raise self.make_corrupt_error(f"the int8 tensor {name!r} has no scales")
        scales = self.read_checked(f"{name}_scales", "f", self.get_shape(name)[0])
        with suppress_overflow_warnings():
            return Int8Rows(values, scales[:rows].astype(np.float32)).decode()

    def read_json(self, name: str) -> Any:
        """Read a tensor that `encode_json` wrote."""
        return self._parse_json(self.read_tensor(name).tobytes())

    def _parse_json(self, text: str | bytes) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise self.make_corrupt_error(error) from None


def _to_array(tensor: dict[str, Any]) -> np.ndarray:
    return np.frombuffer(tensor["data"], DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
