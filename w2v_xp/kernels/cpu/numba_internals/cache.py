"""Numba's on-disk cache, made tolerant of corrupt files and full disks."""

from contextlib import suppress

from numba.core import caching
from numba.core.base import BaseContext
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys


class _FaultTolerantCache(caching.FunctionCache):
    """The cache only saves time, so any failure of it leads to compiling instead."""

    def load_overload(self, signature: object, context: BaseContext) -> object:
        try:
            rtsys.initialize(context)  # Numba would also load all that compiling needs, in 0.4 s
            return self._load_overload(signature, context)
        except Exception:  # a truncated or corrupt pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *entry: object) -> None:
        with suppress(Exception):  # such as a corrupt index that a full disk left unrepaired
            super().save_overload(*entry)


def attach_cache(dispatcher: Dispatcher) -> None:
    """Cache the machine code of `dispatcher`, if any cache directory is writable."""
    with suppress(RuntimeError):
        dispatcher._cache = _FaultTolerantCache(dispatcher.py_func)
