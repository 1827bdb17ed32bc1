"""The plain data that vector readers return and writers take, and the options for reading."""

import codecs
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from w2v_xp.backend import Array
from w2v_xp.backend.array_ops import is_all_finite, suppress_overflow_warnings
from w2v_xp.config import check_positive_int
from w2v_xp.errors import FormatError, OptionError
from w2v_xp.system.files import check_encoding
from w2v_xp.vocabulary.keys import Key
from w2v_xp.vocabulary.subwords import NgramTable

type AttributeValue = str | int | float
type Attributes = dict[str, dict[Key, AttributeValue]]
type JsonObject = Any  # validated by the package that uses it
type KeyFilter = Container[Key] | Callable[[Any], bool]
# Writes the specified rows of a lazily computed matrix, and returns whether all are now written.
type RowFiller = Callable[[np.ndarray, slice | np.ndarray], bool]


class VectorFields(Protocol):
    """What a file stores. Both `VectorData` and `KeyedVectors` have these fields."""

    index_to_key: list[Key]
    vectors: Array
    counts: np.ndarray | None
    vectors_lockf: np.ndarray
    ngrams: NgramTable | None
    reading: JsonObject | None
    attributes: Attributes


@dataclass
class VectorData:
    """The content of a vector file."""

    index_to_key: list[Key]
    vectors: Array
    counts: np.ndarray | None = None
    vectors_lockf: np.ndarray = field(default_factory=lambda: np.ones(1, np.float32))
    ngrams: NgramTable | None = None
    reading: JsonObject | None = None
    attributes: Attributes = field(default_factory=dict)
    fill_rows: RowFiller | None = None  # set while `vectors` is incomplete
    key_to_index: dict[Key, int] | None = None  # if the reader has already built it
    mapped_file_id: object = None  # the `get_file_id` of the file, if it is memory-mapped


@dataclass
class ReadOptions:
    """The arguments of `KeyedVectors.load` and its variants."""

    limit: int | None = None
    words: KeyFilter | None = None
    dtype: DTypeLike | None = None
    encoding: str = "utf-8"
    unicode_errors: str = "backslashreplace"
    binary: bool = False  # if true, `binary` and `no_header` override format detection
    no_header: bool = False
    mmap: bool = False
    member: str | None = None
    member_suffix: str = ""  # selects a zip's member if `member` is None

    def __post_init__(self) -> None:
        self.limit = None if self.limit is None else check_positive_int("limit", self.limit)
        self.encoding = check_encoding(self.encoding).removesuffix("-sig")
        try:
            codecs.lookup_error(self.unicode_errors)
            if self.dtype is not None and np.dtype(self.dtype).kind != "f":
                raise TypeError(f"dtype must be a floating-point type, got {self.dtype}")
        except (LookupError, TypeError) as error:
            raise OptionError(str(error)) from None
        if isinstance(self.words, str):
            raise OptionError("words must be a collection of words or a function, not one string")
        if isinstance(self.words, Iterable):
            self.words = set(self.words)

    def select_rows(self, keys: list[Key]) -> tuple[list[Key], slice | np.ndarray]:
        """Apply `limit` and `words`. Returns the remaining keys and the index of their rows."""
        keys = keys if self.limit is None else keys[: self.limit]
        if self.words is None:
            return keys, slice(len(keys))
        predicate = self.words if callable(self.words) else self.words.__contains__
        rows = np.flatnonzero([bool(predicate(key)) for key in keys])
        return [keys[row] for row in rows.tolist()], rows

    def cast_values(self, values: np.ndarray, file_name: str) -> np.ndarray:
        """Convert `values` to `dtype`, rejecting any that overflow."""
        with suppress_overflow_warnings():
            result = values.astype(self.dtype or values.dtype, copy=False)
        if result.itemsize < values.itemsize and not is_all_finite(result):
            raise FormatError(f"{file_name} has values that overflow {result.dtype}: omit dtype")
        return result
