"""Finding the GPUs that CuPy can use, and making one of them current."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

from w2v_xp.errors import DeviceError
from w2v_xp.system import nvidia

_used_indices: set[int] = set()  # the GPUs that have been current


def count_gpus() -> int:
    """Count the GPUs that CuPy sees.

    Raises:
        DeviceError: If there is none. The message gives the reason.
    """
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(
            f"no GPU: CuPy cannot be imported ({_summarize(error)}). "
            f"Install {nvidia.describe_cuda_extra()}, or use device 'cpu'"
        ) from error
    try:
        return int(cupy.cuda.runtime.getDeviceCount())
    except RuntimeError as error:
        raise DeviceError(
            f"no GPU: CUDA finds no usable driver or device ({_summarize(error)}). "
            "Check nvidia-smi, CUDA_VISIBLE_DEVICES and that CuPy is that of "
            f"{nvidia.describe_cuda_extra()}, or use device 'cpu'"
        ) from error


def _summarize(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]


@contextmanager
def activate_gpu(index: int) -> Iterator[None]:
    """Make GPU `index` current in this thread, for a `with` block.

    Every thread starts on GPU 0, and selecting a GPU allocates memory on it, or fails if another
    process has exclusive use of it. So unlike CuPy's context manager, this restores the previous
    GPU only if that one is in use.
    """
    from cupy.cuda import driver, runtime

    if (previous := runtime.getDevice()) == index and index in _used_indices:
        yield
        return
    should_restore = previous in _used_indices or (not nvidia.sole_user and driver.ctxGetCurrent())
    runtime.setDevice(index)
    _used_indices.add(index)
    try:
        yield
    finally:
        if should_restore:
            runtime.setDevice(previous)


def _make_compile_error(index: int, error: Exception) -> DeviceError:
    return DeviceError(
        f"CuPy cannot compile for gpu:{index} ({_summarize(error)}). NVRTC and CUDA's headers come "
        f"with {nvidia.describe_cuda_extra()}: install it, or use device 'cpu'"
    )


def check_compiler(index: int) -> None:
    """Raise `DeviceError` unless NVRTC supports GPU `index`. This does not select the GPU."""
    import cupy

    try:
        min_architecture = min(cupy.cuda.nvrtc.getSupportedArchs())
    except (RuntimeError, ImportError, OSError) as error:
        raise _make_compile_error(index, error) from error
    properties = cupy.cuda.runtime.getDeviceProperties(index)
    if (architecture := 10 * properties["major"] + properties["minor"]) < min_architecture:
        raise DeviceError(
            f"gpu:{index} is too old for this CuPy (it is sm_{architecture}, and NVRTC starts at "
            f"sm_{min_architecture}). Uninstall CuPy and install the 'cuda12' extra, "
            "or use device 'cpu'"
        )


@functools.cache
def check_usable(index: int) -> None:
    """Run a first kernel on a GPU, since CuPy looks for its compiler only when it needs it.

    Raises:
        DeviceError: If the GPU is unavailable, or kernels cannot be compiled for it.
    """
    import cupy

    check_compiler(index)
    try:
        with activate_gpu(index):
            cupy.arange(1).get()
    except (cupy.cuda.runtime.CUDARuntimeError, MemoryError) as error:
        raise DeviceError(
            f"gpu:{index} cannot be used ({_summarize(error)}). Check its status with nvidia-smi, "
            "or use another device"
        ) from error
    except (cupy.cuda.compiler.CompileException, RuntimeError, OSError) as error:
        raise _make_compile_error(index, error) from error
