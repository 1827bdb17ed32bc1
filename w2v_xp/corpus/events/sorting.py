"""Sorting events by group and time in DuckDB, which spills to disk if necessary.

DuckDB receives only arrays under fixed names, so no user's column name or path enters a query.
"""

import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

from w2v_xp.errors import import_extra
from w2v_xp.system.threads import count_usable_cores

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SORT_MEMORY = "800MB"
MAX_SORT_THREADS = 4  # each needs its own memory

# A group is identified by its MD5 digest, as two halves, which also shuffles the groups. Unlike
# hash(), MD5 is the same in all DuckDB versions. Sorting by item last makes the order total.
CREATE = """CREATE TABLE events (
    group_high UBIGINT, group_low UBIGINT, time BIGINT, fraction DOUBLE, item VARCHAR,
    group_key VARCHAR)"""
INSERT = """INSERT INTO events
    SELECT digest >> 64, digest & 18446744073709551615::UHUGEINT, time, fraction, item, {}
    FROM (SELECT md5_number(group_key) AS digest, * FROM batch)"""
COUNT = """SELECT group_high, count(*) AS size FROM events
    GROUP BY group_high HAVING size > {:d} ORDER BY size DESC LIMIT {:d}"""
SORT = """SELECT * {} FROM events WHERE group_high BETWEEN {:d} AND {:d}
    ORDER BY group_high, group_low, time, fraction, item"""


class EventSorter:
    """Calls DuckDB on a worker thread: on the main thread it would swallow SIGINT and SIGTERM."""

    def __init__(
        self, database: "DuckDBPyConnection", executor: ThreadPoolExecutor, keep_group_keys: bool
    ) -> None:
        self._database, self._executor, self._keep_group_keys = database, executor, keep_group_keys
        self._pending = executor.submit(database.execute, CREATE)
        self.event_count = 0

    def add_events(self, batch: pa.Table) -> None:
        """Insert a table with the columns group_key, time, fraction and item, asynchronously."""

        def insert_batch() -> "DuckDBPyConnection":
            query = INSERT.format("group_key" if self._keep_group_keys else "NULL")
            return self._database.register("batch", batch.__arrow_c_stream__()).execute(query)

        self._pending.result()
        self._pending = self._executor.submit(insert_batch)
        self.event_count += len(batch)

    def find_largest_groups(self, larger_than: int, limit: int) -> pa.Table:
        """The `group_high` and `size` of at most `limit` groups, largest first."""
        self._pending.result()
        return self._executor.submit(
            lambda: self._database.sql(COUNT.format(larger_than, limit)).to_arrow_table()
        ).result()

    def read_sorted(self, batch_rows: int, shard: tuple[int, int]) -> Iterator[pa.RecordBatch]:
        """The events of shard `shard[0]` of `shard[1]`, by group, time and item."""
        index, count = shard
        bounds = [2**64 * index // count, 2**64 * (index + 1) // count - 1]

        def read_batches() -> Iterator[pa.RecordBatch]:
            query = SORT.format("" if self._keep_group_keys else "EXCLUDE (group_key)", *bounds)
            yield from self._database.sql(query).to_arrow_reader(batch_rows)

        self._pending.result()
        batches = read_batches()
        while (batch := self._executor.submit(next, batches, None).result()) is not None:
            yield batch


@contextmanager
def open_event_sorter(workers: int | None, keep_group_keys: bool = False) -> Iterator[EventSorter]:
    """A sorter whose spill files are deleted on exit. By default it stores only groups' digests."""
    duckdb = import_extra("duckdb", "events")
    with tempfile.TemporaryDirectory(prefix="w2v-xp-") as directory:
        config = {
            "memory_limit": SORT_MEMORY,
            "threads": min(count_usable_cores(workers), MAX_SORT_THREADS),
            "temp_directory": os.path.join(directory, "spill"),
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
        with duckdb.connect(config=config) as database, ThreadPoolExecutor(1) as executor:
            try:
                executor.submit(database.execute, "SET enable_progress_bar = false").result()
                yield EventSorter(database, executor, keep_group_keys)
            except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
                raise OSError(
                    f"cannot sort the events in {directory} ({str(error).splitlines()[0]}): "
                    "set TMPDIR to a directory with 100 free bytes per event"
                ) from None
            finally:
                database.interrupt()
