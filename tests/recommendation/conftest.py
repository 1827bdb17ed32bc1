import numpy as np
import pyarrow as pa
import pytest

from w2v_xp import EventLog


@pytest.fixture(scope="session")
def histories():
    """Each user has 4 of the 10 items of one cluster. Item `i` is in cluster `i // 10`."""
    random = np.random.default_rng(0)
    return [(user % 12 * 10 + random.permutation(10)[:4]).tolist() for user in range(600)]


@pytest.fixture(scope="session")
def build_log():
    """Return a function that makes a log of histories. An event's time is its index in one."""
    pytest.importorskip("duckdb")

    def build_event_log(histories, **keywords):
        rows = [
            {"user": user, "item": item, "time": time}
            for user, history in enumerate(histories)
            for time, item in enumerate(history)
        ]
        keywords = {"group_by": "user", "order_by": "time"} | keywords
        return EventLog(pa.Table.from_pylist(rows), "item", **keywords)

    return build_event_log
