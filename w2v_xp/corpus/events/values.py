"""Validating the columns of an event log, and normalizing its ids to strings."""

import uuid
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
MAX_EXACT_INTEGERS = {16: 2**11, 32: 2**24, 64: 2**53}  # by a float's bit width
INTEGER_ID = r"^(0|-?[1-9][0-9]*)$"  # 007 is not one
# A float too large to be trusted as an id: 1.23457E+12, 1.6777216e+07, 9007199254740992.0.
ROUNDED_ID = (
    r"^-?([1-9]([.,]\d+[eE]\+?(0?[7-9]|[1-9]\d)|[eE]\+(1[1-9]|[2-9]\d))"
    r"|(9(00[7-9]|0[1-9]\d|[1-9]\d\d)\d{12}|\d{17,})\.0)$"
)
ROUNDED_HINT = "export the log again, with that column as integers or text"


class InvalidValueError(Exception):
    """A value's index in its array, and a message that continues "column 'name' ..."."""

    def __init__(self, index: int, message: str) -> None:
        self.index, self.message = index, message


def normalize_array(values: pa.Array) -> pa.Array:
    """Decode a dictionary, cast strings to `TEXT`, and set NaN and empty strings to null."""
    if pa.types.is_dictionary(values.type):
        return normalize_array(values.dictionary).take(values.indices)
    if pa.types.is_floating(values.type):
        return pc.if_else(pc.is_nan(values), None, values)
    if values.type in (pa.string(), TEXT, pa.string_view(), pa.null()):
        values = values.cast(TEXT)
        return pc.if_else(pc.equal(pc.binary_length(values), 0), None, values)
    return values


def reject_values(values: pa.Array, is_invalid: pa.Array, reason: str) -> None:
    """Raise `InvalidValueError` for the first of `values` where `is_invalid` is true."""
    if (index := pc.index(is_invalid, True).as_py()) >= 0:
        raise InvalidValueError(index, f"holds {values[index]}, {reason}")


def convert_values(
    values: pa.Array, convert: Callable[[pa.Array], pa.Array], expected: str
) -> pa.Array:
    """Apply `convert`. If it fails, bisect for the first invalid value, which Arrow omits."""
    try:
        return convert(values)
    except pa.ArrowException:
        low, high = 0, len(values)
    while high - low > 1:
        try:
            convert(values[low : (middle := (low + high) // 2)])
            low = middle
        except pa.ArrowException:
            high = middle
    raise InvalidValueError(low, f"holds {str(values[low])[:60]!r}, which is not {expected}")


def format_ids(values: pa.Array, is_typed: bool) -> pa.Array:
    """Ids as strings. 7.0 becomes 7, since pandas writes floats where a column has nulls."""
    if values.type == TEXT:
        if not pc.all(pc.ascii_is_decimal(values)).as_py():
            is_rounded = pc.match_substring_regex(values, ROUNDED_ID)
            reject_values(values, is_rounded, f"a number that may be rounded: {ROUNDED_HINT}")
            if not is_typed:
                return _strip_zero_fractions(values)
        return values
    if pa.types.is_decimal(values.type):
        # Arrow formats a zero of a large scale as 0E-10.
        ids = pc.replace_substring_regex(values.cast(TEXT), r"^0E-\d+$", "0")
        return _strip_zero_fractions(ids)
    if getattr(values.type, "extension_name", "") == "arrow.uuid":
        return pa.array(map(str, values.to_pylist()), TEXT)
    if pa.types.is_floating(values.type):
        limit = MAX_EXACT_INTEGERS[values.type.bit_width]
        is_rounded = pc.greater_equal(pc.abs(values.cast(pa.float64())), float(limit))
        reason = f"but its floats are rounded from {limit:,} on: {ROUNDED_HINT}"
        reject_values(values, is_rounded, reason)
        values = convert_values(values, lambda part: part.cast(pa.int64()), "an integer")
    elif values.type in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(16)):
        encoded = values.cast(pa.large_binary()).dictionary_encode()
        strings = map(_format_binary_id, encoded.dictionary.to_pylist())
        return pa.array(strings, TEXT).take(encoded.indices)
    return convert_values(values, lambda part: part.cast(TEXT), "text or an integer")


def _strip_zero_fractions(ids: pa.Array) -> pa.Array:
    """12.00 becomes 12, except among codes such as 250.01, where 250.00 and 250.0 may differ."""
    if not pc.any(pc.match_substring(ids, ".0")).as_py():
        return ids
    has_codes = pc.any(pc.match_substring_regex(ids, r"^\d+\.\d*[1-9]\d*$")).as_py()
    return pc.replace_substring_regex(ids, rf"^(-?\d+)\.0{'' if has_codes else '+'}$", r"\1")


def has_integer_ids(values: pa.Array, ids: pa.Array, is_typed: bool) -> bool:
    """Whether `values`, which `format_ids` turned into `ids`, are all integers."""
    if not is_typed or pa.types.is_decimal(values.type):
        return pc.all(pc.match_substring_regex(ids, INTEGER_ID)).as_py()
    return pa.types.is_integer(values.type) or pa.types.is_floating(values.type)


def fits_int64(ids: pa.Array) -> bool:
    try:
        ids.cast(pa.int64())
    except pa.ArrowInvalid:
        return False
    return True


def _format_binary_id(data: bytes) -> str:
    """Text if it is printable UTF-8, as old Parquet writers store it; else a UUID, or hex."""
    text = data.decode(errors="surrogateescape")
    if text.isprintable():
        return text
    return str(uuid.UUID(bytes=data)) if len(data) == 16 else data.hex()
