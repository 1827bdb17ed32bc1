"""The `xp` resolver: which array library, and which of its devices, a computation runs on.

A model is created on a device; everything else gets `xp` from its array arguments.
"""

import functools
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol, cast

import array_api_compat as compat
import numpy as np

from w2v_xp.backend import gpus
from w2v_xp.errors import DeviceError

type Array = Any  # an array of any library that follows the array API standard
type DType = Any
type Namespace = Any

_NUMPY_TYPES = np.ndarray | np.generic

DEVICE_VARIABLE = "W2V_XP_DEVICE"
# `put` copies larger arrays without CuPy's pinned memory, which is never freed.
PINNED_BYTES = 2**20

logger = logging.getLogger("w2v_xp")


@dataclass(frozen=True)
class Device:
    """An array namespace and one of its devices. `resolve_device` returns one.

    Attributes:
        name: "cpu" or "gpu:N".
        xp: NumPy's or CuPy's array API namespace.
        handle: What `xp` takes as `device=`.
    """

    name: str
    xp: Namespace = field(compare=False, repr=False)
    handle: Any = field(compare=False, repr=False)

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return resolve_device, (self.name,)  # modules cannot be copied

    @property
    def is_gpu(self) -> bool:
        """Whether its arrays are CuPy's."""
        return self.name.startswith("gpu")

    def activate(self) -> AbstractContextManager[None]:
        """Make this the current device for a `with` block: CuPy computes on the current one.

        Afterwards the earlier GPU is current again, unless nothing had used it.
        """
        return gpus.activate_gpu(self.handle.id) if self.is_gpu else nullcontext()

    def put(self, values: Array, dtype: DType = None) -> Array:
        """Transfer values to this device.

        Args:
            values: An array on any device, or lists of numbers.
            dtype: One of `xp`'s types; None keeps theirs.

        Returns:
            An array, which is `values` itself unless a copy is needed.
        """
        if compat.is_array_api_obj(values) and find_device(values) != self:
            values = to_cpu(values)
        with self.activate():
            if self.is_gpu and isinstance(values, np.ndarray) and values.nbytes > PINNED_BYTES:
                host = np.ascontiguousarray(values, dtype or values.dtype.newbyteorder("="))
                array = self.xp.empty(host.shape, dtype=host.dtype)
                array.set(host)
                return array
            return self.xp.asarray(values, dtype=dtype, device=self.handle)


class _HasDevice(Protocol):
    device: Device


type DeviceLike = str | Device | None

CPU = Device("cpu", compat.array_namespace(np.empty(0)), "cpu")

_scoped_default: ContextVar[Device | None] = ContextVar("w2v_xp_device", default=None)


def _get_gpu(index: int) -> Device:
    if index >= (count := gpus.count_gpus()):
        raise DeviceError(f"there is no gpu:{index}: choose from gpu:0 to gpu:{count - 1}")
    gpus.check_usable(index)
    import array_api_compat.cupy as xp

    return Device(f"gpu:{index}", xp, xp.cuda.Device(index))


def _select_automatically(rank: int) -> Device:
    try:
        device, reason = _get_gpu(rank % gpus.count_gpus()), ""
    except DeviceError as error:
        device, reason = CPU, f" ({str(error).split(' (')[0]})"
    logger.info("device 'auto' chose %s%s", device, reason)
    return device


def get_requested_device(device: DeviceLike) -> str | Device:
    """Return `device`, or else that of `use_device`, or else $W2V_XP_DEVICE, or else "cpu"."""
    if device is not None:
        return device
    return _scoped_default.get() or os.environ.get(DEVICE_VARIABLE) or "cpu"


def resolve_device(device: DeviceLike = None) -> Device:
    """Find the device that a name means on this machine.

    Args:
        device: "cpu", "gpu", "gpu:N", or "auto" for the first GPU if it works and else the CPU.
            None means the enclosing `use_device`'s, or else $W2V_XP_DEVICE, or else "cpu".

    Returns:
        The device. A GPU has been tested by running a kernel.

    Raises:
        DeviceError: The name is unknown, or the GPU cannot be used.

    Example:
        >>> resolve_device("cpu").put([1, 2]).tolist()
        [1, 2]
    """
    return resolve_rank_device(device, 0)


def resolve_rank_device(device: DeviceLike, rank: int) -> Device:
    """Like `resolve_device`, but "gpu" and "auto" assign GPUs to ranks round-robin."""
    request = get_requested_device(device)
    if isinstance(request, Device):
        return request
    name = str(request).strip().lower()
    if name == "cpu":
        return CPU
    if name == "auto":
        return _select_automatically(rank)
    if match := re.fullmatch(r"gpu(?::(\d+))?", name):
        return _get_gpu(int(match[1] or rank % gpus.count_gpus()))  # a rank may see only one GPU
    origin = f" in ${DEVICE_VARIABLE}" if device is None else ""
    raise DeviceError(f"unknown device {request!r}{origin}: use 'cpu', 'gpu', 'gpu:N' or 'auto'")


@contextmanager
def use_device(device: DeviceLike) -> Iterator[Device]:
    """Set the default device inside a `with` block, for this thread or task only.

    Args:
        device: As for `resolve_device`.

    Yields:
        The device, which is also CuPy's current one.

    Example:
        >>> with use_device("cpu") as device:
        ...     resolve_device() == device
        True
    """
    resolved = resolve_device(device)
    token = _scoped_default.set(resolved)
    try:
        with resolved.activate():
            yield resolved
    finally:
        _scoped_default.reset(token)


def activate_own_device[Method: Callable[..., object]](method: Method) -> Method:
    """Decorate a method to run with `self.device` current, whichever GPU the caller uses."""

    @functools.wraps(method)
    def wrapper(self: _HasDevice, *args: object, **keywords: object) -> object:
        with self.device.activate():
            return method(self, *args, **keywords)

    return cast(Method, wrapper)


def activate_array_device[Method: Callable[..., object]](function: Method) -> Method:
    """Decorate a function to run with the GPU of its arrays current.

    CuPy computes and allocates on the current GPU, regardless of `device=`. The arrays may be
    arguments, or attributes of arguments, such as a layer's weights.
    """

    @functools.wraps(function)
    def wrapper(*args: object, **keywords: object) -> object:
        if (
            not sys.modules.get("cupy")
            or (gpu := _find_gpu_index([*args, *keywords.values()])) is None
        ):
            return function(*args, **keywords)
        with gpus.activate_gpu(gpu):
            return function(*args, **keywords)

    return cast(Method, wrapper)


def _find_gpu_index(values: Iterable[object], depth: int = 2) -> int | None:
    """Return the GPU of the first array in `values`, searched breadth-first; None if not a GPU."""
    children: list[object] = []
    for value in values:
        if isinstance(value, sys.modules["cupy"].ndarray):
            return int(value.device.id)
        if isinstance(value, np.ndarray):
            return None
        children += value[:1] if isinstance(value, list | tuple) else _get_attributes(value)
    return _find_gpu_index(children, depth - 1) if depth else None


def _get_attributes(value: object) -> Iterable[object]:
    return getattr(value, "__dict__", {}).values()


@contextmanager
def wrap_memory_errors(device: Device) -> Iterator[None]:
    """Make `device` current, and convert a `MemoryError` in the block to a `DeviceError`."""
    try:
        with device.activate():
            yield
    except MemoryError as error:  # CuPy's OutOfMemoryError is one
        other = ", or use another device" if device.is_gpu else ""
        raise DeviceError(
            f"not enough memory on {device} ({error}): reduce vector_size or max_final_vocab, "
            f"or increase min_count{other}"
        ) from None


def find_device(*arrays: Array, expected: Device | None = None) -> Device:
    """Find the one device that all of `arrays` are on.

    Raises:
        DeviceError: They are on several, or not on the `expected` one.
    """
    if (expected is None or expected is CPU) and set(map(type, arrays)) == {np.ndarray}:
        return CPU  # the common case, which occurs dozens of times per step of the layers
    if expected is None and len(arrays) == 1:
        return _get_array_device(arrays[0])
    devices = [expected] if expected else []
    devices += [_get_array_device(array) for array in arrays]
    for other in devices[1:]:
        if other != devices[0]:
            raise DeviceError(
                f"arrays are on different devices, {devices[0]} and {other}: "
                "move one with to_cpu() or to_gpu()"
            )
    return devices[0]


def _get_array_device(array: Array) -> Device:
    if isinstance(array, _NUMPY_TYPES):
        return CPU
    if not compat.is_array_api_obj(array):
        raise TypeError(f"expected an array, got {type(array).__name__}: convert it with asarray")
    xp, handle = compat.array_namespace(array), compat.device(array)
    return Device(f"gpu:{handle.id}" if compat.is_cupy_array(array) else repr(handle), xp, handle)


def get_xp(device_or_array: DeviceLike | Array = None) -> Namespace:
    """Get the namespace in which to write code that runs on any device.

    Args:
        device_or_array: An array, or a device as for `resolve_device`.

    Returns:
        NumPy's or CuPy's array API namespace.

    Example:
        >>> xp = get_xp("cpu")
        >>> float(xp.sum(xp.ones(3)))
        3.0
    """
    if device_or_array is None or isinstance(device_or_array, str | Device):
        return resolve_device(device_or_array).xp
    return _get_array_device(device_or_array).xp


def to_cpu(array: Array) -> np.ndarray:
    """Transfer an array to the host.

    Args:
        array: On any device.

    Returns:
        A NumPy array: `array` itself if it is one.
    """
    if compat.is_cupy_array(array):
        with gpus.activate_gpu(array.device.id):
            array = array.get()
    elif compat.is_array_api_obj(array) and not compat.is_numpy_array(array):
        array = np.from_dlpack(array)
    return np.asarray(array)


def to_gpu(array: Array, device: str = "gpu") -> Array:
    """Transfer an array to a GPU.

    Args:
        array: On any device.
        device: "gpu" or "gpu:N".

    Returns:
        A CuPy array: `array` itself if it is there already.

    Raises:
        DeviceError: The GPU cannot be used.
    """
    return resolve_device(device).put(array)
