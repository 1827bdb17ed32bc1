"""`w2v-xp info`: what the package can use on this machine."""

import platform
from contextlib import suppress

import click

from w2v_xp import __version__
from w2v_xp.cli.console import print_json, print_row
from w2v_xp.cli.flags import json_flag
from w2v_xp.errors import DeviceError
from w2v_xp.system import nvidia

CUPY_PACKAGES = ("cupy", "cupy-cuda12x", "cupy-cuda13x")
PACKAGES = ("numpy", "numba", "pyarrow", "array-api-compat", *CUPY_PACKAGES, "mpi4py")


def _describe_vector_unit() -> str:
    from llvmlite import binding as llvm

    features = llvm.get_host_cpu_features()
    units = {"avx512f": "AVX-512", "avx2": "AVX2", "avx": "AVX", "neon": "NEON", "sse2": "SSE2"}
    unit = next((name for flag, name in units.items() if features.get(flag)), platform.machine())
    return f"{unit} ({llvm.get_host_cpu_name()})"


def _describe_gpus() -> dict[str, str]:
    from w2v_xp.backend.gpus import check_compiler, count_gpus

    try:
        count = count_gpus()
    except DeviceError as error:
        return {"gpu": str(error)}
    from cupy.cuda import runtime

    properties = {f"gpu:{i}": runtime.getDeviceProperties(i) for i in range(count)}
    report = {
        name: f"{gpu['name'].decode()}, sm_{gpu['major']}{gpu['minor']}, "
        f"{gpu['multiProcessorCount']} multiprocessors, {gpu['totalGlobalMem'] / 2**30:.0f} GiB"
        for name, gpu in properties.items()
    }
    for index in range(count):
        try:
            check_compiler(index)
        except DeviceError as error:
            report[f"gpu:{index}"] += f"; {error}"
    return report


@click.command("info")
@json_flag
def print_info(as_json: bool) -> None:
    """Print versions, cores, the vector unit, the GPUs and the extra that they need."""
    from importlib import metadata

    from w2v_xp.system.threads import count_usable_cores

    report: dict[str, object] = {"w2v_xp": __version__, "python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            report[package] = metadata.version(package)
    report |= {
        "cores": count_usable_cores(),
        "vector unit": _describe_vector_unit(),
        **_describe_gpus(),
    }
    if extra := nvidia.detect_cuda_extra():
        report["extra for GPUs"] = extra
    if as_json:
        print_json(report)
    else:
        for name, value in report.items():
            print_row(f"{name + ':':<18}{value}")
