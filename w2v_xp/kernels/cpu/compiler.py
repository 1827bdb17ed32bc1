"""Compiles the shared source with Numba, once for each variant, and caches it on disk."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import numba
from llvmlite import binding as llvm
from numba.core import event
from numba.core.dispatcher import Dispatcher

from w2v_xp.kernels.cpu import entry as cpu_entry, ops as cpu_ops
from w2v_xp.kernels.cpu.numba_internals import KernelPipeline, attach_cache, inlined
from w2v_xp.kernels.shared.binding import bind_source
from w2v_xp.kernels.shared.layout import Sizes, Variant
from w2v_xp.system.progress import report_status

# No reference counts, no exceptions and no GIL: plain threads run the kernel side by side.
FLAGS = {"nogil": True, "_nrt": False, "error_model": "numpy"}
RUNTIME_SIZES = Sizes._make(0 for _ in Sizes._fields)


@functools.cache
def _hash_sources() -> str:
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def jit_with_cache(function: Callable[..., object], *constants: object) -> Dispatcher:
    """Return `function` as a kernel that compiles, or loads from the cache, on its first call."""
    # Numba's cache key includes the function's name, but neither globals nor other files.
    identity = repr(
        (
            constants,
            _hash_sources(),
            llvm.get_host_cpu_name(),
            cpu_ops.BLOCK,
            numba.config.BOUNDSCHECK,
        )
    )
    digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
    function.__qualname__ = f"{function.__name__}_{digest}"
    dispatcher = numba.njit(function, no_cfunc_wrapper=True, pipeline_class=KernelPipeline, **FLAGS)
    attach_cache(dispatcher)
    return dispatcher


def compile_lazily(function: Callable[..., object]) -> Callable[[], Dispatcher]:
    """Replace `function` with one that returns its kernel, so that importing it costs nothing."""
    return functools.cache(functools.partial(jit_with_cache, function))


def get_kernel(name: str, variant: Variant) -> Dispatcher:
    """Return the function `name` of `entry`, compiled for `variant`."""
    return _build_kernel(name, variant if variant.fixed else variant._replace(sizes=RUNTIME_SIZES))


@functools.cache
def _build_kernel(name: str, variant: Variant) -> Dispatcher:
    return jit_with_cache(bind_source(inlined, cpu_ops, variant, cpu_entry)[name].py_func, variant)


class _CompileListener(event.Listener):
    has_reported = False

    def on_start(self, _: event.Event) -> None:
        if not self.has_reported:
            report_status("compiling the kernel (a few seconds, only once)")
        self.has_reported = True

    def on_end(self, _: event.Event) -> None:
        pass


def report_compilation() -> AbstractContextManager[object]:
    """Return a context manager that logs one line if a kernel is compiled in its block."""
    return event.install_listener("numba:compile", _CompileListener())
