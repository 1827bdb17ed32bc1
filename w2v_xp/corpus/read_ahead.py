"""Scanning a corpus on a background thread, while the caller starts a GPU."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

from w2v_xp.corpus.corpus import Scan, scan_corpus
from w2v_xp.corpus.generated import GeneratedSource
from w2v_xp.corpus.readers.sources import Source, get_source_signature

# The signature of the source that is being read ahead, and its scan.
_pending: ContextVar[tuple[object, Future[Scan]] | None] = ContextVar("read_ahead", default=None)


@contextmanager
def read_ahead(source: Source, workers: int | None) -> Iterator[None]:
    """Start scanning `source`, for `take_scan` to return inside the `with` block.

    Only files are read ahead, because a failure in the block must not consume a stream.
    """
    signature = get_source_signature(source)
    if signature is None or isinstance(source, GeneratedSource) or _pending.get():
        yield
        return
    is_cancelled = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        scan = pool.submit(scan_corpus, source, workers, should_stop=is_cancelled.is_set)
        token = _pending.set((signature, scan))
        try:
            yield
        finally:
            is_cancelled.set()
            _pending.reset(token)


def take_scan(signature: object) -> Scan | None:
    """Wait for the scan of the source that has `signature`; None if none was started."""
    if not (pending := _pending.get()) or pending[0] != signature:
        return None
    _pending.set(None)
    return pending[1].result()
