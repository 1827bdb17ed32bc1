"""Each kernel variant compiles for real GPUs, with no driver."""

import re

import pytest

cupy = pytest.importorskip("cupy", reason="NVRTC comes with CuPy: run nox -s gpu-offline")

from cuda.pathfinder import find_nvidia_header_directory  # noqa: E402
from cupy_backends.cuda.libs import nvrtc  # noqa: E402
from launchers import TranslatingLauncher  # noqa: E402
from reference import make_random_model, make_small_corpus  # noqa: E402

from w2v_xp import DeviceError  # noqa: E402
from w2v_xp.config import Options  # noqa: E402
from w2v_xp.kernels.gpu import ops as gpu_ops, plan  # noqa: E402
from w2v_xp.kernels.gpu.backend import GpuBackend  # noqa: E402

OBJECTIVES = {"negative": {}, "hs": {"hs": True, "negative": 0}, "both": {"hs": True}}


def compile_kernel(arch, **keywords):
    """Return the PTX and the assembler's report."""
    corpus, launcher = make_small_corpus(), TranslatingLauncher()
    GpuBackend(make_random_model(corpus, **keywords), corpus, Options(), 0.05, launcher)
    cupy_include = f"{cupy.__path__[0]}/_core/include"
    directories = (
        cupy_include,
        f"{cupy_include}/cupy/_cccl/libcudacxx",
        find_nvidia_header_directory("cudart"),
    )
    # What RawKernel adds, except that it would ask the driver for the architecture.
    added = [*(f"-I{directory}" for directory in directories), "-ftz=true", "-default-device"]
    program = nvrtc.createProgram(launcher.source, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*gpu_ops.OPTIONS, *added, f"-arch={arch}", "-Xptxas=-v"])
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    assert nvrtc.getCUBIN(program).startswith(b"\x7fELF")
    report = nvrtc.getProgramLog(program)
    assert (
        0
        <= plan.get_shared_bytes(launcher.variant) - int(re.search(r"(\d+) bytes smem", report)[1])
        < 999
    )
    return nvrtc.getPTX(program).decode(), report


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90"])
@pytest.mark.parametrize("size", [100, 300])
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("sg", [0, 1])
def test_no_spills_and_no_float64(arch, size, objective, sg):
    ptx, report = compile_kernel(arch, sg=sg, size=size, **OBJECTIVES[objective])
    print(re.search(r"Used .*", report)[0])
    assert "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report
    assert "ptxas warning" not in report
    if arch == "sm_90" and size == 100:  # a quarter of a multiprocessor has 16,384 registers
        assert int(re.search(r"Used (\d+) reg", report)[1]) <= (80 if sg else 64)
    assert ".f64" not in ptx
    assert ".local" not in ptx
    assert ("global.add.v4.f32" in ptx) == (arch == "sm_90")


@pytest.mark.parametrize(
    "keywords", [{"size": 1, "negative": 1}, {"size": 2000, "negative": 1000, "hs": True}]
)
def test_extreme_variants_fit_shared_memory(keywords):
    _, report = compile_kernel("sm_75", sg=1, **keywords)
    assert int(re.search(r"(\d+) bytes smem", report)[1]) <= 48 * 1024


def test_a_step_too_large_for_shared_memory_names_the_options():
    with pytest.raises(DeviceError, match=r"shared memory.*reduce vector_size or negative"):
        compile_kernel("sm_90", sg=1, size=10_000, negative=1000, hs=True)
