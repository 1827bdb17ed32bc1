"""Deferring signals until training reaches a point that it can resume from."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

HANGUP_SIGNALS = (signal.SIGHUP,) if hasattr(signal, "SIGHUP") else ()  # Windows has none
TERMINATION_SIGNALS = (signal.SIGTERM, *HANGUP_SIGNALS)


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Yield a list of the signals received. The first is raised again when the block ends.

    A second Ctrl-C or SIGTERM is not deferred, so a user can always exit. A second SIGHUP is:
    a closing terminal and its shell each send one.
    """
    deferred: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield deferred  # signals go to the main thread only
        return
    handlers = {
        number: handler
        for number in (signal.SIGINT, *TERMINATION_SIGNALS)
        if (handler := signal.getsignal(number)) not in (signal.SIG_IGN, None)
    }

    def restore_handlers(excluded: tuple[int, ...] = ()) -> None:
        for number, handler in handlers.items():
            if number not in excluded:
                signal.signal(number, handler)

    def record_signal(number: int, frame: object) -> None:
        deferred.append(number)
        restore_handlers(excluded=HANGUP_SIGNALS)

    for number in handlers:
        signal.signal(number, record_signal)
    try:
        yield deferred
    finally:
        restore_handlers()
    if deferred:
        signal.raise_signal(deferred[0])
