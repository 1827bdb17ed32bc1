"""The files that gensim 0.13 to 4.4 saves: a pickle, and NumPy files for its large arrays."""

import contextlib
import io
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, cast

import numpy as np

from w2v_xp.backend.array_ops import is_all_finite, suppress_overflow_warnings
from w2v_xp.errors import FormatError, W2VError
from w2v_xp.io.decompression import open_decompressed
from w2v_xp.io.gensim import safe_pickle
from w2v_xp.io.gensim.safe_pickle import Node, get_type_name, is_pickle, to_array, to_bytes
from w2v_xp.io.streams import File, is_path, open_reader
from w2v_xp.system.files import READ_ERRORS, PathLike
from w2v_xp.system.terminal import escape_unprintable

type Scalar = str | int | float | None

MAX_EXPANSION = 100  # of a compressed pickle, and of the text in one; real ones stay under 10
MAX_NPZ_EXPANSION = 1100  # an array may be all zeros
BLOCK_BYTES = 2**20
OLD_NAMES = {  # of attributes, in earlier versions of gensim
    "index_to_key": ("index2word",),
    "vectors": ("syn0",),
    "vectors_lockf": ("syn0_lockf",),
    "vectors_ngrams": ("syn0_ngrams", "syn0_all"),
    "epochs": ("iter",),
    "connector_words": ("common_terms",),
}
_ARRAY_ERRORS = (
    *(ValueError, TypeError, SyntaxError, tokenize.TokenError, OverflowError),  # from the header
    *(zipfile.BadZipFile, KeyError, RuntimeError),  # from the archive
)


class ObjectRepr(str):
    """The text for a value that is not a scalar: a tuple's repr, or a type such as "<UUID>"."""

    __repr__ = str.__str__


def detect_pickle(file: File, mapped: bool = False) -> "PickleFile | PathLike | bytes":
    """Parse `file` if it is a pickle. Otherwise return its path, or an open file's bytes."""
    source: PathLike | bytes
    if is_path(file):
        source = file
    else:
        with open_reader(file) as raw:
            source = raw.read()
    with open_decompressed(io.BytesIO(source) if isinstance(source, bytes) else source) as (
        stream,
        _,
    ):
        head = stream.read(1024)
    return PickleFile(source, mapped) if is_pickle(head) else source


class PickleFile:
    """A parsed pickle. Its content is untrusted, so each value is validated as it is converted."""

    def __init__(self, source: File | bytes, mapped: bool = False, head: bytes = b"") -> None:
        """`head` is the bytes that were already read from a stream."""
        self.mapped, self.name = mapped, "the stream"
        self.path: str | None = None
        if isinstance(source, str | os.PathLike):
            self.name, self.path = os.fspath(source), os.path.expanduser(source)
            size = os.path.getsize(self.path) if os.path.isfile(self.path) else math.inf
            data = self._decompress(self.path, size)
        elif isinstance(source, bytes):
            data = self._decompress(io.BytesIO(source), len(source))
        else:
            data = head + source.read()
        with self.wrap_errors():
            if not safe_pickle.MAGIC.match(data):  # joblib's zlib stream
                limit = MAX_EXPANSION * len(data) + BLOCK_BYTES
                data = zlib.decompressobj().decompress(data, limit + 1)
                self._check_size(len(data), limit)
            self._root = safe_pickle.parse_pickle(data)
        self._text_budget = MAX_EXPANSION * len(data) + BLOCK_BYTES

    def _decompress(self, file: File, compressed_size: float) -> bytes | memoryview:
        with open_decompressed(file) as (stream, uncompressed_size):
            if uncompressed_size:  # NumPy allocates huge pages, so this is faster than `read`
                content = np.empty(uncompressed_size, np.uint8).data
                return content[: cast(io.BufferedReader, stream).readinto(content)].toreadonly()
            buffer = io.BytesIO()
            while buffer.write(stream.read(BLOCK_BYTES)):
                self._check_size(buffer.tell(), MAX_EXPANSION * compressed_size + BLOCK_BYTES)
        return buffer.getvalue()

    def _check_size(self, size: int, limit: float) -> None:
        if size > limit:
            raise FormatError(
                f"{self.name} decompresses to over {MAX_EXPANSION} times its size, which no "
                "model does: if you trust it, decompress it first"
            )

    @contextlib.contextmanager
    def wrap_errors(self) -> Iterator[None]:
        """Report a failed validation as a corrupt file."""
        try:
            yield
        except FormatError:
            raise
        except (ValueError, RecursionError, zlib.error) as error:
            cause = str(error).rpartition(":")[0] if isinstance(error, W2VError) else ""
            cause = escape_unprintable(cause or error)
            message = f"{self.name} is truncated or corrupt ({cause}): copy it again"
            raise FormatError(message) from None

    def get_root(self, expected: str, *required_names: str) -> "PickledObject":
        """Return the saved object, if it has one of the attributes `required_names`."""
        hint = "open it with the class or the program that saved it"
        if isinstance(self._root, Node) and isinstance(self._root.state, Node):
            root = PickledObject(self, self._root, self.path)
            if any(name in root for name in required_names):
                return root
            if "index_to_key" in root:
                hint = "read it with KeyedVectors.load"
        raise FormatError(
            f"{self.name} is a pickle of a {escape_unprintable(get_type_name(self._root))}, not "
            f"{expected} that gensim saved: {hint}"
        )

    def to_scalar(self, value: object) -> Scalar:
        """Convert a number or a string, also NumPy's or Python 2's, or else describe `value`."""
        if isinstance(value, int) and value.bit_length() < 1000:
            return value
        scalar: Scalar
        match value:
            case str() | float() | None:
                scalar = value
            case Node("scalar"):
                scalar = to_array(value).item()
            case memoryview() | Node("encode" | "bytes"):
                scalar = str(to_bytes(value), "utf-8", "backslashreplace")
            case tuple():
                scalar = ObjectRepr(tuple(map(self.to_scalar, value)))
            case _:
                scalar = ObjectRepr(f"<{get_type_name(value)}>")
        if isinstance(scalar, str):
            self._text_budget -= len(scalar)  # a pickle can repeat a long string in two bytes
            if self._text_budget < 0:
                raise ValueError("it repeats long strings")
        return scalar


def iterate_items(value: object) -> Iterator[tuple[object, object]]:
    """Iterate over the keys and values of a pickled dict."""
    if not isinstance(value, Node) or len(value.items) % 2:
        raise ValueError(f"expected a dict, got {get_type_name(value)}")
    return zip(value.items[::2], value.items[1::2], strict=True)


def to_list(value: object) -> list[object]:
    """Convert a pickled list, tuple, set or array."""
    match value:
        case list(items) | tuple(items) | Node("set" | "frozenset", (list(items),)):
            return list(items)
        case Node("_reconstruct", _, (*_, list(items))):  # an array of objects
            return list(items)
        case Node("_reconstruct" | "_frombuffer"):
            return list(to_array(value).ravel().tolist())
    raise ValueError(f"expected a list, got {get_type_name(value)}")


class PickledObject:
    """The attributes of one object, by their names in gensim 4.

    Args:
        file: The pickle that contains it.
        node: The object.
        path_prefix: How the names of its NumPy files start; None for a stream.
    """

    def __init__(self, file: PickleFile, node: object, path_prefix: str | None) -> None:
        if not isinstance(node, Node):
            raise ValueError(f"expected an object, got {get_type_name(node)}")
        self.file, self._path_prefix = file, path_prefix
        items = iterate_items(node.state)
        self.attributes = {str(file.to_scalar(name)): value for name, value in items}
        external_names = to_list(self.attributes.get("__numpys", []))
        self._external_names = {str(file.to_scalar(name)) for name in external_names}

    def _resolve_name(self, name: str) -> str | None:
        for saved_name in name, *OLD_NAMES.get(name, ()):
            if self.attributes.get(saved_name) is not None or saved_name in self._external_names:
                return saved_name
        return None

    def __contains__(self, name: str) -> bool:
        return self._resolve_name(name) is not None

    def get(self, name: str, default: object = None) -> object:
        return self.attributes.get(self._resolve_name(name) or name, default)

    def get_child(self, name: str) -> "PickledObject":
        path_prefix = self._path_prefix and f"{self._path_prefix}.{name}"
        return PickledObject(self.file, self.get(name), path_prefix)

    def get_scalar(self, name: str) -> Scalar:
        return self.file.to_scalar(self.get(name))

    def read_matrix(self, name: str) -> np.ndarray:
        """Read a matrix of floats. It is checked to be finite unless it is memory-mapped."""
        matrix = self.read_array(name)
        if matrix.ndim != 2 or not matrix.shape[1] or matrix.dtype.kind != "f":
            raise ValueError(f"{name} must be a matrix of floats")
        if not (isinstance(matrix.base, np.memmap) or _is_finite(matrix)):
            raise FormatError(
                f"{self.file.name} has NaN or infinity in its {name}, as after training diverges "
                "or a zero vector is normalized: apply numpy.nan_to_num in gensim and save it again"
            )
        return matrix

    def read_array(self, name: str) -> np.ndarray:
        """Read a writable array. Changes to a memory-mapped one never reach its file."""
        if (saved_name := self._resolve_name(name)) is None:
            raise ValueError(f"it has no {name}")
        is_external = saved_name in self._external_names
        array = self._read_external(saved_name) if is_external else to_array(self.get(name))
        return array.astype(array.dtype.newbyteorder("="), copy=not is_external)

    def _read_external(self, name: str) -> np.ndarray:
        if self._path_prefix is None:
            raise FormatError(f"this model's {name} are in a separate file: load it by its path")
        path, npz_path = (f"{self._path_prefix}.{name}.{suffix}" for suffix in ("npy", "npz"))
        try:
            if not os.path.isfile(path) and os.path.isfile(npz_path):
                return _read_npz(path := npz_path)
            with open(path, "rb") as file:
                _check_npy_header(file, os.path.getsize(path))
            return np.asarray(np.load(path, "c" if self.file.mapped else None, allow_pickle=False))
        except FileNotFoundError:
            raise FormatError(
                f"{self.file.name} stores its {name} in {path} (or .npz), which is missing: copy "
                "all the files whose names start with the model's into one local directory"
            ) from None
        except (*READ_ERRORS, *_ARRAY_ERRORS) as error:
            cause = escape_unprintable(error)
            raise FormatError(f"cannot read {path} ({cause}): copy it again") from None


def _is_finite(matrix: np.ndarray) -> bool:
    """A row's sum is finite only if all its elements are, and BLAS sums on all cores."""
    with suppress_overflow_warnings():
        is_blas_type = matrix.dtype.char in "fd" and matrix.size > 0
        if is_blas_type and is_all_finite(matrix @ np.ones(matrix.shape[1], matrix.dtype)):
            return True
    return is_all_finite(matrix)  # a sum may have overflowed


def _read_npz(path: str) -> np.ndarray:
    with zipfile.ZipFile(path) as archive, archive.open("val.npy") as member:
        _check_npy_header(member, MAX_NPZ_EXPANSION * os.path.getsize(path))
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _check_npy_header(stream: IO[bytes], max_bytes: int) -> None:
    """NumPy would allocate as much memory as the header declares."""
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError("expected version 1.0 of the .npy format")
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind != "f" or not 0 <= math.prod(shape) * dtype.itemsize <= max_bytes:
        raise ValueError("it does not contain the floats that its header declares")
