"""A pytest plugin that runs real CuPy on two mock GPUs in host memory.

    pytest -p gpu_offline.mock_cuda --backend cupy:1 tests/nn

CuPy's dispatch, views, type promotion, memory pool and device checks are real. CUDA is replaced,
so the mock shows nothing about speed, concurrency or CUB. It needs Linux and g++.

    runtime.py      CUDA's runtime and driver: devices, memory and modules
    cython_api.py   replaces functions that CuPy's compiled modules call
    interpreter.py  reads the arguments of CuPy's kernels, and selects their NumPy equivalents
    operations.py   those NumPy equivalents
    emulation.py    runs this project's kernels in emulator.h
    libraries.py    cuBLAS, Thrust and NVRTC
    recording.py    the calls and errors that tests inspect
"""

import atexit
import os
import sys

import pytest

from . import libraries, runtime
from .recording import recording

ERROR_EXIT_STATUS = 70


def install():
    """Replace CUDA in this process. Outside pytest, call this before CuPy is imported."""
    if "cupy" in sys.modules:
        raise RuntimeError("install() must precede `import cupy`, which binds the CUDA functions")
    os.environ["CUPY_ACCELERATORS"] = ""  # disables CUB
    runtime.install()
    libraries.install()
    atexit.register(exit_on_errors)


def exit_on_errors():
    """Fail the process if a mock function raised an exception that no test reported."""
    if recording.errors:
        print(*recording.errors, sep="\n", file=sys.stderr, flush=True)
        os._exit(ERROR_EXIT_STATUS)


def pytest_configure():
    install()


def pytest_sessionstart():
    """Raise if the mock is unusable: the `device` fixture would skip every test instead."""
    from w2v_xp import resolve_device

    resolve_device("gpu")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Fail the setup, call or teardown during which a mock function raised an exception."""
    report = yield
    if recording.errors:
        report.outcome, report.longrepr = "failed", f"mock CUDA error:\n{recording.errors[0]}"
        recording.errors.clear()
    return report
