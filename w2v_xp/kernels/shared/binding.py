"""Copies the shared source into a namespace with one target's operations and constants."""

import math
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from w2v_xp.kernels.shared import chunk_loop, rows, sampling, step, subword_sync
from w2v_xp.kernels.shared.layout import MAX_STRIP, RUNTIME_STRIP, Variant

SHARED_MODULES = (sampling, rows, step, chunk_loop, subword_sync)


def bind_source(
    wrap: Callable[[FunctionType], object], ops: ModuleType, variant: Variant, entry: ModuleType
) -> dict[str, Any]:
    """Return a namespace with the functions of the shared modules and of `entry`.

    Each function is passed through `wrap`. Its globals are the other wrapped functions, and values
    for the names that `target` declares.
    """
    modules = (*SHARED_MODULES, entry)
    namespace = _merge_globals(modules)
    namespace.update({name.upper(): value for name, value in variant._asdict().items()})
    blocks = math.ceil(variant.sizes.columns / ops.BLOCK) if variant.fixed else RUNTIME_STRIP
    strip = math.ceil(blocks / math.ceil(blocks / MAX_STRIP))
    namespace.update(ops=ops, BLOCKS=blocks, STRIP=strip)
    fits = variant.sizes.max_tiles == 1 and variant.sizes.columns <= ops.REGISTER_COLUMNS
    namespace.update(TILE_IN_REGISTERS=fits, GATHERED=strip * max(1, ops.GATHERED_BLOCKS // strip))
    for module in modules:
        for name, value in vars(module).items():
            if isinstance(value, FunctionType) and value.__module__ == module.__name__:
                namespace[name] = wrap(FunctionType(value.__code__, namespace))
    return namespace


def _merge_globals(modules: tuple[ModuleType, ...]) -> dict[str, object]:
    """Return the globals of all `modules`. Raises `NameError` if a name has two values."""
    namespace: dict[str, object] = {}
    for module in modules:
        for name, value in vars(module).items():
            if namespace.setdefault(name, value) is not value and not name.startswith("__"):
                raise NameError(f"{module.__name__}.{name} clashes with the shared kernel source")
    return namespace
