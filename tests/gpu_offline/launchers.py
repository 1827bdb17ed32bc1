"""Implementations of `cuda.Launcher` that need no GPU, for the real GPU backend to use."""

import ctypes
import re
import subprocess
from pathlib import Path
from string import Template

from w2v_xp.kernels.gpu import ops as gpu_ops
from w2v_xp.kernels.gpu.cuda import Kernel, get_struct_layout, to_struct

FAULTS = [None, "out of bounds", "misaligned", "lanes diverged"]
ENTRY = Template("""
extern "C" int get_sizes() { return sizeof($first) * 1000 + sizeof($second); }
extern "C" long count_zero_updates() { return zeros_added; }
extern "C" int launch($first* first, $second* second, int warps, int lane_mask) {
  return run_warps([=] { $entry(*first, *second); }, warps, lane_mask);
}
""")


class KernelFault(Exception):
    pass


class TranslatingLauncher:
    multiprocessors = 132

    def compile(self, entry, variant, *examples):
        self.source = gpu_ops.translate(entry, variant, *examples)
        self.variant = variant
        return Kernel(None, 16 * self.multiprocessors)

    def upload(self, buffer, ids):
        buffer[...] = ids


class EmulatedLauncher(TranslatingLauncher):
    """Runs the generated CUDA source as 32 lanes on the CPU. `mutate` may inject a fault."""

    def __init__(self, directory, lane_mask=0, arch=900, mutate=str):
        self.directory, self.lane_mask, self.arch, self.mutate = directory, lane_mask, arch, mutate

    def compile(self, entry, variant, *examples):
        kernel = super().compile(entry, variant, *examples)
        first, second = map(gpu_ops._infer_type, examples)
        source = re.sub(r"#include .*", "", self.mutate(self.source))
        source += ENTRY.substitute(entry=entry.__name__, first=first, second=second)
        header, library = Path(__file__).with_name("emulator.h"), self.directory / "kernel.so"
        flags = ["-std=c++17", "-O1", "-fno-strict-aliasing", "-fno-gnu-unique", "-shared", "-fPIC"]
        flags += [f"-DARCH={self.arch}", "-xc++", "-"]
        subprocess.run(
            ["g++", "-include", header, "-o", library, *flags], input=source, text=True, check=True
        )
        self.library = ctypes.CDLL(str(library))
        self.layouts = first, second = list(map(get_struct_layout, examples))
        assert self.library.get_sizes() == first.itemsize * 1000 + second.itemsize
        return kernel._replace(start=self.run)

    def run(self, warps, *arguments):
        structs = list(map(to_struct, arguments, self.layouts))
        pointers = [ctypes.c_void_p(struct.ctypes.data) for struct in structs]
        if fault := FAULTS[self.library.launch(*pointers, warps, self.lane_mask)]:
            raise KernelFault(fault)
