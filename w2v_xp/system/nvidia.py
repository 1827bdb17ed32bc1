"""Querying the machine's NVIDIA driver and GPUs without CuPy.

It imports only the standard library, so that nox can run it before anything is installed.
"""

import re
import subprocess

CUDA13_MIN_CAPABILITY = 75  # CUDA 13 dropped the GPUs before Turing, such as the V100

# Set where no other code in the process uses a GPU, as in a command. See `activate_gpu`.
sole_user = False


def _run_nvidia_smi(*options: str) -> str:
    try:
        process = subprocess.run(
            ["nvidia-smi", *options], capture_output=True, errors="replace", timeout=30, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return process.stdout


def detect_cuda_extra() -> str | None:
    """Return the extra that supports the driver and every GPU, or None if there is no driver.

    A driver older than CUDA 12 also gets "cuda12", the minimum version to update it to.
    """
    if not (driver := re.search(r"CUDA (?:UMD )?Version *: *(\d+)", _run_nvidia_smi())):
        return None
    output = _run_nvidia_smi("--query-gpu=compute_cap", "--format=csv,noheader")
    capabilities = re.findall(r"(\d+)\.(\d)", output)
    has_old_gpu = any(int(major + minor) < CUDA13_MIN_CAPABILITY for major, minor in capabilities)
    return "cuda12" if has_old_gpu or int(driver[1]) < 13 else "cuda13"


def describe_cuda_extra() -> str:
    """Return the extra to install, as a phrase for an error message."""
    if extra := detect_cuda_extra():
        return f"the {extra!r} extra, which matches this machine's driver and GPUs"
    return (
        "the 'cuda13' extra (or 'cuda12', for a CUDA 12 driver "
        f"or a GPU below sm_{CUDA13_MIN_CAPABILITY})"
    )
