"""Running array work, which releases the GIL, on several threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def count_usable_cores(limit: int | None = None) -> int:
    """Count the cores that the affinity mask and any container quota allow, up to `limit`."""
    import loky

    core_count: int = loky.cpu_count()
    return min(core_count, limit or core_count)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """`map` on threads, in order. Unlike `Executor.map`, it prefetches only a few items."""
    thread_count = count_usable_cores(workers)
    return _map_in_pool(function, items, thread_count) if thread_count > 1 else map(function, items)


def map_in_background[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """`map` for calls that must be sequential, on one thread other than the caller's."""
    has_idle_core = count_usable_cores(workers) > 2
    return _map_in_pool(function, items, 1) if has_idle_core else map(function, items)


def _map_in_pool[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Iterator[Result]:
    """`items` is iterated on the caller's thread, since a source may be bound to it.

    Results are yielded as soon as they are ready, so idle threads retain no memory.
    """
    with ThreadPoolExecutor(thread_count) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            while pending and (len(pending) > 2 * thread_count or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
