"""Parsing the times of an event log, and its session gap."""

import datetime
import math
import re
from contextlib import suppress
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v_xp.corpus.events.values import (
    ROUNDED_HINT,
    TEXT,
    InvalidValueError,
    convert_values,
    reject_values,
)
from w2v_xp.errors import CorpusError, OptionError

UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
MIN_UNIX_SECONDS = 1e8  # 1973
MAX_UNIX_SECONDS = 1e11  # the year 5138; as milliseconds, 1973
# The years 1989 to 2096 as Unix times: a lower and an upper bound for each unit.
UNIX_TIME_BOUNDS = np.outer([*TICKS_PER_SECOND.values()], [6e8, 4e9]).ravel()
DAY_NUMBERS = (10_000, 60_000)  # 1927 to 2064 in a spreadsheet; from 1997 as days since 1970
# 202403, 20240301 or 2024030109. With minutes too, it exceeds MAX_UNIX_SECONDS.
CALENDAR_NUMBER = r"^(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])([01]\d|2[0-3])?)?$"
ROUNDED_TIME = r"^[1-9]([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)$"  # 12 digits or more, from a spreadsheet
DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?")
TIME_ZONE = re.compile(r"[T ]\d.*(Z|z|UTC|[-+]\d\d(:?\d\d)?)$")
# Unambiguous variants of ISO 8601: 2024/3/1 9:00 +0100, or ... UTC.
ISO_REPLACEMENTS = [
    (r"^(\d{4})[-/](\d\d?)[-/]", r"\1-\2-"),
    (r"^(\d{4})-(\d)-", r"\1-0\2-"),
    (r"^(.{8})(\d)($|[T ])", r"\10\2\3"),
    (r"^(.{10}[T ])(\d):", r"\10\2:"),
    (r" ?(UTC|z)$", "Z"),
    (r" (Z|[-+][\d:]+)$", r"\1"),
]
FORMAT_HINT = "specify --time-format (time_format=), such as"
PLAIN_GAP_HINT = "specify the session gap as a plain number in the unit of the times"

type TimeType = Literal["a number", "a date with a time zone", "a date without a time zone"]
type Duration = str | float | datetime.timedelta
type Instant = str | float | datetime.date | np.datetime64


class SessionGap(NamedTuple):
    """The longest pause within a session."""

    size: float
    is_seconds: bool  # otherwise `size` is in the unit of the time column


def parse_session_gap(gap: Duration) -> SessionGap:
    """Parse "30m", a `timedelta` or a number."""
    if isinstance(gap, np.timedelta64):
        gap = gap.astype("timedelta64[us]").item()
    size, is_seconds = math.nan, False
    if isinstance(gap, datetime.timedelta):
        size, is_seconds = gap.total_seconds(), True
    elif isinstance(gap, Real):
        size = float(gap)
    elif match := re.fullmatch(r"(\d+\.?\d*) ?([a-z]*)", str(gap).strip()):
        size, is_seconds = float(match[1]) * UNIT_SECONDS.get(match[2], math.nan), bool(match[2])
    if not 0 <= size < math.inf:
        raise OptionError(
            f"session_gap must be a duration such as 90s, 30m, 12h or 7d, or a number in the unit "
            f"of the times, got {gap!r}"
        )
    return SessionGap(size, is_seconds)


def parse_instant(name: str, instant: Instant) -> float:
    """Return a number as it is, and a date in Unix seconds. One without a time zone is in UTC."""
    try:
        integers, fractions = TimeParser(None, None).parse_times(pa.array([str(instant)], TEXT))
    except InvalidValueError:
        raise OptionError(
            f"{name} must be an ISO date such as 2024-03-01 or 2024-03-01T14:30, or a number in "
            f"the unit of the times, got {instant!r}"
        ) from None
    return float(integers[0] + fractions[0])


class TimeParser:
    """Parses times into an integer part and a fraction, so that no precision is lost.

    Dates become seconds. All times must have the `TimeType` of the first.
    """

    def __init__(self, gap: SessionGap | None, time_format: str | None) -> None:
        self._gap, self._time_format = gap, time_format
        self._time_type: TimeType | None = None
        self._min_number, self._max_number = math.inf, -math.inf
        self._are_calendar_numbers = True
        self._range_counts = np.zeros(len(UNIX_TIME_BOUNDS) + 1, np.int64)

    def parse_times(self, values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """The int64 and float64 parts of each time in a batch."""
        if self._time_format and not pa.types.is_temporal(values.type):
            values = convert_values(
                values,
                lambda part: pc.strptime(part.cast(TEXT), self._time_format, "s"),
                f"a time in the format {self._time_format!r}",
            )
        time_type = _infer_time_type(values)
        self._time_type = self._time_type or time_type
        if time_type != self._time_type:
            raise InvalidValueError(
                0, f"holds {time_type}, but its first row {self._time_type}: use one type of time"
            )
        if time_type == "a number":
            integers, fractions = _parse_numbers(values)
            self._record_numbers(integers, integers + fractions)
            return integers, fractions
        if self._gap and not self._gap.is_seconds:
            raise OptionError("the times are dates, so the session gap needs a unit, as in 30m")
        timestamps = _parse_timestamps(values, time_type)
        ticks_per_second = TICKS_PER_SECOND[timestamps.type.unit]
        seconds, ticks = np.divmod(timestamps.cast(pa.int64()).to_numpy(), ticks_per_second)
        return seconds, ticks / ticks_per_second

    def check_units(self) -> None:
        """After the last batch, check that numbers have one unit, and are seconds if need be."""
        low, high = self._min_number, self._max_number
        units = [
            unit for unit, n in zip(TICKS_PER_SECOND, self._range_counts[1::2], strict=True) if n
        ]
        if len(units) > 1 and not self._range_counts[2::2].any():
            raise CorpusError(
                f"the times, from {low:.0f} to {high:.0f}, mix Unix times in "
                f"{' and '.join(units)}: convert them to one unit"
            )
        if not (self._gap and self._gap.is_seconds and low < high):
            return
        if self._are_calendar_numbers:
            raise OptionError(
                f"the times, such as {low:.0f}, look like dates, not seconds: "
                f"{FORMAT_HINT} {'%Y%m%d%H'[: len(str(int(low))) - 2]!r}, or {PLAIN_GAP_HINT}"
            )
        are_day_numbers = DAY_NUMBERS[0] <= low and high <= DAY_NUMBERS[1]
        if are_day_numbers or (low <= MIN_UNIX_SECONDS and high - low < self._gap.size):
            raise OptionError(
                f"the times, from {low:.10g} to {high:.10g}, may not be seconds: {PLAIN_GAP_HINT}"
            )

    def _record_numbers(self, integers: np.ndarray, times: np.ndarray) -> None:
        self._min_number = min(self._min_number, times.min())
        self._max_number = max(self._max_number, times.max())
        ranges = UNIX_TIME_BOUNDS.searchsorted(times)
        self._range_counts += np.bincount(ranges, minlength=len(self._range_counts))
        if self._gap and self._gap.is_seconds:
            array = pa.array(integers)
            reject_values(
                array,
                pa.array(integers > MAX_UNIX_SECONDS),
                f"which is too large to be seconds: {PLAIN_GAP_HINT}, such as 1800000 for 30m in "
                f"milliseconds, or {FORMAT_HINT} '%Y%m%d%H%M'",
            )
            if self._are_calendar_numbers:
                matches = pc.match_substring_regex(array.cast(TEXT), CALENDAR_NUMBER)
                self._are_calendar_numbers = not matches.false_count


def _infer_time_type(values: pa.Array) -> TimeType:
    if values.type == TEXT:
        first = values[0].as_py()
        is_date, has_zone = bool(DATE.match(first)), bool(TIME_ZONE.search(first))
    else:
        is_date, has_zone = pa.types.is_temporal(values.type), bool(getattr(values.type, "tz", 0))
    if not is_date:
        return "a number"
    return "a date with a time zone" if has_zone else "a date without a time zone"


def _parse_numbers(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    with suppress(pa.ArrowException):
        return values.cast(pa.int64()).to_numpy(), np.zeros(len(values))
    if values.type == TEXT:
        is_rounded = pc.match_substring_regex(values, ROUNDED_TIME)
        reject_values(values, is_rounded, f"which a spreadsheet has rounded: {ROUNDED_HINT}")
    expected = (
        "a number: write all times as numbers or all as ISO dates like 2024-03-01 14:30, "
        f"or {FORMAT_HINT} '%m/%d/%Y %H:%M'"
    )
    floats = convert_values(values, lambda part: part.cast(pa.float64()), expected).to_numpy()
    reject_values(values, pa.array(~(abs(floats) < 2**62)), "which is not a valid time")
    return np.floor(floats).astype(np.int64), floats % 1


def _parse_timestamps(values: pa.Array, time_type: TimeType) -> pa.Array:
    if pa.types.is_date(values.type):
        return values.cast(pa.timestamp("s"))
    if values.type != TEXT:
        return values.cast(pa.time64("us")) if pa.types.is_time32(values.type) else values
    zone = "UTC" if time_type == "a date with a time zone" else None

    def parse_iso(text: pa.Array) -> pa.Array:
        with suppress(pa.ArrowException):
            return text.cast(pa.timestamp("ns", zone))
        for pattern, replacement in ISO_REPLACEMENTS:
            text = pc.replace_substring_regex(text, pattern, replacement, max_replacements=1)
        return text.cast(pa.timestamp("ns", zone))

    expected = (
        f"{time_type} in ISO form, such as 2024-03-01 14:30:00{'+01:00' if zone else ''}: "
        f"write all times in that form, or {FORMAT_HINT} '%Y/%m/%d %I:%M %p'"
    )
    return convert_values(values, parse_iso, expected)
