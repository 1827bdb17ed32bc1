"""Checks on the arrays that enter a layer."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import array_api_compat as compat

from w2v_xp.backend import CPU, Array, Device, activate_array_device, find_device
from w2v_xp.errors import ArrayError

MAX_PENDING_ARRAYS = 64  # more id arrays than this are reduced to their minimum and maximum


class PendingChecks:
    """Range checks on device arrays, deferred until the host has to synchronize anyway."""

    def __init__(self) -> None:
        self._ids: dict[tuple[Device, int, int], list[Array]] = {}

    def add_ids(self, ids: Array, lowest: int, limit: int) -> None:
        """Record int64 `ids`, which must lie in [lowest, limit). This seldom launches a kernel."""
        xp = (device := find_device(ids)).xp
        arrays = self._ids.setdefault((device, lowest, limit), [])
        arrays.append(xp.reshape(ids, (-1,)))
        if len(arrays) > MAX_PENDING_ARRAYS:
            merged = xp.concat(arrays)
            arrays[:] = [xp.stack([xp.min(merged), xp.max(merged)])]

    def flush(self) -> None:
        """Synchronize, and raise `ArrayError` if an id is out of range."""
        recorded, self._ids = self._ids, {}
        for (device, lowest, limit), arrays in recorded.items():
            with device.activate():
                _check_range(device.xp.concat(arrays), lowest, limit)


_pending: ContextVar[PendingChecks | None] = ContextVar("w2v_xp_checks", default=None)


@contextmanager
def defer_checks() -> Iterator[PendingChecks]:
    """Within the block, checks on a GPU's arrays wait for `flush` or for the block's end."""
    pending = PendingChecks()
    token = _pending.set(pending)
    try:
        yield pending
    finally:
        _pending.reset(token)
    pending.flush()


def as_array(values: Array) -> Array:
    """Lists become NumPy arrays; arrays stay where they are."""
    return values if compat.is_array_api_obj(values) else CPU.put(values)


def require_on_device(values: Array, device: Device) -> Array:
    """Lists become arrays on `device`; arrays must be there already."""
    if not compat.is_array_api_obj(values):
        return device.put(values)
    find_device(values, expected=device)
    return values


def check_shape(array: Array, name: str, *allowed: tuple[int | str, ...]) -> None:
    """Require one of the `allowed` shapes, in which a string stands for any length."""
    for shape in allowed:
        lengths = zip(shape, array.shape, strict=False)
        if len(shape) == array.ndim and all(isinstance(a, str) or a == b for a, b in lengths):
            return
    expected = " or ".join(str(shape).replace("'", "") for shape in allowed)
    raise ArrayError(f"{name} must have shape {expected}, not {tuple(array.shape)}")


@activate_array_device
def check_ids(ids: Array, limit: int, lowest: int = 0) -> None:
    """Require integers in [lowest, limit): NumPy wraps negative ids, and CuPy wraps all."""
    device = find_device(ids)
    if not device.xp.isdtype(ids.dtype, "integral"):
        raise ArrayError(f"ids must be integers, not {ids.dtype}")
    wide = device.xp.astype(ids, device.xp.int64, copy=False)
    if 0 in ids.shape:
        return
    if device != CPU and (pending := _pending.get()):
        pending.add_ids(wide, lowest, limit)
    else:
        _check_range(wide, lowest, limit)


def _check_range(ids: Array, lowest: int, limit: int) -> None:
    xp = find_device(ids).xp
    for extreme in int(xp.min(ids)), int(xp.max(ids)):
        if not lowest <= extreme < limit:
            raise ArrayError(
                f"id {extreme} is out of range for a vocabulary of {limit}: "
                f"ids run from 0 to {limit - 1}"
            )
