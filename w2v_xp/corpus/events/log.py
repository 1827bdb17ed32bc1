"""An event log as a corpus: the items of each user, basket or session are a sentence."""

import functools
import logging
from collections.abc import Iterable, Iterator
from numbers import Integral

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v_xp.config import ITEM_DEFAULTS, OptionValue
from w2v_xp.corpus.events import sessions
from w2v_xp.corpus.events.groups import GROUP_DIGEST, GROUP_SEPARATOR, GroupBatch, build_group_batch
from w2v_xp.corpus.events.sorting import EventSorter, open_event_sorter
from w2v_xp.corpus.events.times import Duration, TimeParser, parse_session_gap
from w2v_xp.corpus.events.values import (
    TEXT,
    InvalidValueError,
    fits_int64,
    format_ids,
    has_integer_ids,
    normalize_array,
)
from w2v_xp.corpus.readers.text import TextCorpus
from w2v_xp.corpus.readers.token_chunks import TokenChunk, iterate_sentences
from w2v_xp.errors import CorpusError, OptionError
from w2v_xp.io.tables.frames import DataFrame, is_data_frame
from w2v_xp.io.tables.reader import TableBatch, read_table, to_array
from w2v_xp.io.tables.schema import ColumnKey
from w2v_xp.system.files import DEFAULT_ENCODING, PathLike
from w2v_xp.vocabulary.keys import Key

CHUNK_EVENTS = 2**19

logger = logging.getLogger("w2v_xp")


class EventLog:
    """A table with a row for each event, as a corpus. Needs the `events` extra.

    The table may be larger than memory. Iterating gives each group's items as a list. The groups
    are shuffled, as are events with equal or no times, independently of the order of the rows.

    Args:
        events: A data frame of pandas, Polars, Arrow or Hugging Face; or the paths of CSV, JSON
            Lines or Parquet files or directories, as for `TextCorpus`.
        column: The items. A column is a name, or a number from 1. Integers stay integers; in a CSV
            file only if all are written canonically, so that `007` stays `007`.
        group_by: The column, or columns, whose value identifies a sentence: a user, or a basket.
        order_by: The times, as numbers, timestamps or ISO text. Without it a group is unordered.
        session_gap: A longer pause starts a new sentence: "90s", "30m", "12h", "7d" or a
            `timedelta`, for which numbers count as seconds; or a number in the times' own unit.
        time_format: The `strptime` format of the times, such as "%m/%d/%Y %H:%M".
        header: Whether a CSV file has a header row. If not, the columns must be numbers.
        skip_missing_group: Skip events with no value in `group_by`, instead of raising an error.
        max_group_events: Keep only this many last events of each group; 0 keeps all. By default
            only outliers, such as a crawler, are limited. Skipped events are logged as a warning.
        encoding: Of the files.

    Raises:
        OptionError: If an argument is invalid, or needs `order_by`.
        CorpusError: While reading, if a value is missing or ambiguous. It names the row.

    Example:
        >>> import pyarrow as pa
        >>> log = pa.table({"user": [1, 1, 1], "item": [30, 10, 20], "time": [9000, 0, 60]})
        >>> list(EventLog(log, "item", group_by="user", order_by="time", session_gap="30m"))
        [[10, 20], [30]]
    """

    def __init__(
        self,
        events: DataFrame | PathLike | Iterable[PathLike],
        column: ColumnKey,
        *,
        group_by: ColumnKey | Iterable[ColumnKey],
        order_by: ColumnKey | None = None,
        session_gap: Duration | None = None,
        time_format: str | None = None,
        header: bool = True,
        skip_missing_group: bool = False,
        max_group_events: int | None = None,
        encoding: str = DEFAULT_ENCODING,
    ) -> None:
        self._frames = [events] if is_data_frame(events) else []
        self._files = TextCorpus(
            [] if self._frames else events, encoding=encoding, column=str(column)
        )
        self.column, self.order_by = column, order_by
        self.group_by = [group_by] if isinstance(group_by, str | int) else list(group_by)
        self._gap = None if session_gap is None else parse_session_gap(session_gap)
        self.time_format, self.header = time_format, header
        self.skip_missing_group, self.max_group_events = skip_missing_group, max_group_events
        if not self.group_by or column in self.group_by:
            raise OptionError("group_by must be a column such as the user or basket, not the item")
        if (self._gap or time_format) and order_by is None:
            raise OptionError(
                "a session gap or time format needs times: use --order-by (order_by=)"
            )
        if time_format and "%f" in time_format:
            raise OptionError("time_format does not support %f: write such times in ISO form")
        limit = 0 if max_group_events is None else max_group_events
        if not isinstance(limit, Integral) or limit < 0:
            raise OptionError(f"max_group_events must be an integer >= 0 or None, got {limit!r}")

    def __iter__(self) -> Iterator[list[Key]]:
        """The items of each group or session."""
        return iterate_sentences(self.iterate_chunks())

    def list_files(self) -> list[str]:
        """The files that are read; none for a data frame."""
        return self._files.list_files()

    def is_stream(self) -> bool:
        """Whether any file is a pipe or standard input, which can be read only once."""
        return self._files.is_stream()

    def get_signature(self) -> object:
        """Equal for two logs that give the same corpus; None if that is unknown."""
        files = None if self._frames else self._files.get_signature()
        columns = self.column, self.group_by, self.order_by, self.header, self.time_format
        return files and (files, columns, self._gap, self.skip_missing_group, self.max_group_events)

    def iterate_chunks(
        self, workers: int | None = None, shard: tuple[int, int] = (0, 1)
    ) -> Iterator[TokenChunk]:
        """The groups of shard `shard[0]` of `shard[1]`, sorted on `workers` threads."""
        if shard[1] > 1 and self.is_stream():
            raise CorpusError("several processes cannot read one pipe: save it as a file first")
        with open_event_sorter(workers) as sorter:
            has_integer_items = self._load_events(sorter)[0]
            batches = self._read_sorted(sorter, self.max_group_events, shard)
            gap = self._gap.size if self._gap else None
            yield from sessions.split_sessions(batches, gap, has_integer_items)

    def iterate_groups(
        self, workers: int | None = None, limit_outliers: bool = True
    ) -> Iterator[GroupBatch]:
        """Batches of complete groups, with their values in `group_by` and their times.

        Args:
            workers: The maximum number of threads.
            limit_outliers: Whether the default of `max_group_events` applies.
        """
        limit = self.max_group_events if limit_outliers else self.max_group_events or 0
        with open_event_sorter(workers, keep_group_keys=True) as sorter:
            are_integers = self._load_events(sorter, 1 + len(self.group_by))
            for batch in sessions.align_batches(self._read_sorted(sorter, limit), GROUP_DIGEST):
                yield build_group_batch(batch, self._gap.size if self._gap else None, are_integers)

    def get_default_options(self) -> dict[str, OptionValue]:
        """The defaults for items, which replace those for text."""
        return dict(ITEM_DEFAULTS)

    def _read_sorted(
        self, sorter: EventSorter, max_group_events: int | None, shard: tuple[int, int] = (0, 1)
    ) -> Iterator[pa.RecordBatch]:
        oversized_groups, limit = self._find_oversized_groups(sorter, max_group_events)
        batches = sessions.shuffle_ties(sorter.read_sorted(CHUNK_EVENTS, shard))
        return sessions.limit_groups(batches, oversized_groups, limit)

    def _load_events(self, sorter: EventSorter, id_column_count: int = 1) -> list[bool]:
        """Add all events to `sorter`. Returns whether the items, then the groups, are integers."""
        names = [self.column, *self.group_by, *([] if self.order_by is None else [self.order_by])]
        time_parser = TimeParser(self._gap, self.time_format)
        are_integers, skipped_count = [True] * id_column_count, 0
        for source in [*self._frames, *self.list_files()]:
            for batch in read_table(
                source, names, header=self.header, encoding=self._files.encoding
            ):
                arrays = [normalize_array(to_array(column)) for column in batch.columns]
                mask = np.ones(len(arrays[0]), bool)
                if not batch.is_typed:  # spreadsheets leave empty rows
                    mask &= np.asarray(functools.reduce(pc.or_, map(pc.is_valid, arrays)))
                for groups in arrays[1 : 1 + len(self.group_by)] if self.skip_missing_group else ():
                    is_skipped = mask & np.asarray(groups.is_null())
                    skipped_count += int(is_skipped.sum())
                    mask &= ~is_skipped
                if mask.any():
                    arrays = arrays if mask.all() else [array.filter(mask) for array in arrays]
                    events, ids = self._parse_events(batch, names, arrays, mask, time_parser)
                    for index in range(id_column_count):
                        are_integers[index] &= has_integer_ids(
                            arrays[index], ids[index], batch.is_typed
                        ) and (not index or fits_int64(ids[index]))
                    sorter.add_events(events)
        time_parser.check_units()
        if skipped_count:
            logger.warning(f"skipped {skipped_count:,} events with no value in {self.group_by}")
        return are_integers

    def _parse_events(
        self,
        batch: TableBatch,
        names: list[ColumnKey],
        arrays: list[pa.Array],
        mask: np.ndarray,
        time_parser: TimeParser,
    ) -> tuple[pa.Table, list[pa.Array]]:
        """The table for `EventSorter` and each column of ids, for the rows of `batch` in `mask`."""
        ids = []
        times, fractions = np.zeros(len(arrays[0]), np.int64), np.zeros(len(arrays[0]))
        for index, (name, values) in enumerate(zip(names, arrays, strict=True)):
            try:
                if values.null_count:
                    is_group = 0 < index <= len(self.group_by)
                    hint = ", or use --skip-missing-group (skip_missing_group=True)" * is_group
                    first_null = pc.index(values.is_null(), True).as_py()
                    raise InvalidValueError(
                        first_null, f"has no value: fill in or drop the row{hint}"
                    )
                if index <= len(self.group_by):
                    ids.append(format_ids(values, batch.is_typed))
                else:
                    times, fractions = time_parser.parse_times(values)
            except InvalidValueError as error:
                row = batch.first_row + np.flatnonzero(mask)[error.index]
                raise CorpusError(
                    f"{batch.source_name}, row {row}: column {name!r} {error.message}"
                ) from None
        group_keys = pc.binary_join_element_wise(*ids[1:], pa.scalar(GROUP_SEPARATOR, TEXT))
        columns = {"group_key": group_keys, "time": times, "fraction": fractions, "item": ids[0]}
        return pa.table(columns), ids

    def _find_oversized_groups(
        self, sorter: EventSorter, max_group_events: int | None
    ) -> tuple[pa.Table, int]:
        """The groups that have more events than the limit, and that limit."""
        if max_group_events is None:
            groups = sorter.find_largest_groups(0, sessions.MIN_GROUP_COUNT)
            limit = sessions.compute_group_limit(groups["size"].to_pylist(), sorter.event_count)
            groups = groups.filter(pc.greater(groups["size"], limit))
        else:
            limit = int(max_group_events) or sorter.event_count
            groups = sorter.find_largest_groups(limit, sorter.event_count)
        if len(sizes := groups["size"].to_numpy()):
            logger.warning(
                f"kept only the last {limit:,} events of {len(sizes):,} group(s) of "
                f"{self.group_by} with up to {sizes[0]:,}, which skips {(sizes - limit).sum():,} "
                f"of {sorter.event_count:,} events; --max-group-events 0 (max_group_events=0) "
                "keeps all"
            )
        return groups, limit
