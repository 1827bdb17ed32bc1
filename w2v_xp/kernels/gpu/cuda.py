"""All CUDA calls of the GPU backend, behind a protocol that tests and simulations implement."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from w2v_xp.backend import Array
from w2v_xp.backend.array_ops import get_address
from w2v_xp.errors import DeviceError
from w2v_xp.kernels.gpu.plan import get_resident_warps
from w2v_xp.kernels.shared.layout import Variant
from w2v_xp.system import nvidia

_sources: dict[tuple[Callable[..., None], Variant], str] = {}  # CUDA C++; translating is slow


class Kernel(NamedTuple):
    start: Callable[..., None]  # asynchronous; takes the number of warps, then the arguments
    capacity: int  # the number of warps that can be resident on the GPU


class Launcher(Protocol):
    """Compiles and runs kernels, on a GPU or a simulation of one."""

    multiprocessors: int

    def compile(self, entry: Callable[..., None], variant: Variant, *examples: object) -> Kernel:
        """Compile a kernel of `gpu.entry`, for arguments with the types of `examples`."""

    def upload(self, buffer: Array, ids: np.ndarray) -> None:
        """Copy `ids` into `buffer`, without waiting for the running kernel."""


def get_struct_layout(value: Any) -> np.dtype:
    """Return the layout of the C++ struct for a named tuple of arrays and scalars."""
    if isinstance(value, tuple):
        return np.dtype([("", get_struct_layout(field)) for field in value], align=True)
    return np.dtype("u8, i8", align=True) if value.ndim else value.dtype


def to_struct(value: object, layout: np.dtype) -> np.ndarray:
    return np.array([_get_field_values(value)], layout)


def _get_field_values(value: Any) -> object:
    if isinstance(value, tuple):
        return tuple(map(_get_field_values, value))
    return (get_address(value), value.size) if value.ndim else value


class CudaLauncher:
    """Runs the kernel on the current GPU."""

    def __init__(self) -> None:
        import cupy

        self._cupy = cupy
        self._copy_stream = cupy.cuda.Stream(non_blocking=True)
        self.multiprocessors: int = cupy.cuda.Device().attributes["MultiProcessorCount"]

    def compile(self, entry: Callable[..., None], variant: Variant, *examples: object) -> Kernel:
        from w2v_xp.kernels.gpu import ops as gpu_ops

        if (source := _sources.get((entry, variant))) is None:
            source = _sources[entry, variant] = gpu_ops.translate(entry, variant, *examples)
        kernel = self._cupy.RawKernel(source, entry.__name__, gpu_ops.OPTIONS)
        try:
            kernel.compile()  # CuPy caches the result on disk
        except (self._cupy.cuda.compiler.CompileException, RuntimeError, OSError) as error:
            raise DeviceError(
                f"the GPU kernel does not compile ({str(error).strip()[:300]}): NVRTC and "
                f"CUDA's headers come with {nvidia.describe_cuda_extra()}"
            ) from error
        self._cupy.cuda.Device().synchronize()  # the copy stream waits for no earlier work
        try:
            resident = self._cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
                kernel.kernel.ptr, gpu_ops.LANES, 0
            )
        except RuntimeError:  # an overestimate is safe: extra warps wait, and damping increases
            resident = get_resident_warps(variant)
        layouts = list(map(get_struct_layout, examples))

        def start(warps: int, *arguments: object) -> None:
            kernel((warps,), (gpu_ops.LANES,), tuple(map(to_struct, arguments, layouts)))

        return Kernel(start, resident * self.multiprocessors)

    def upload(self, buffer: Array, ids: np.ndarray) -> None:
        buffer.set(ids, stream=self._copy_stream)
        self._copy_stream.synchronize()
