"""Runs a kernel of this project on the CPU, by compiling its CUDA source with emulator.h."""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
from pathlib import Path

EMULATOR_HEADER = Path(__file__).parents[1] / "emulator.h"
HEADERS = Path(__file__).with_name("fast_context.h"), EMULATOR_HEADER
CACHE_DIRECTORY = Path(__file__).with_name("__pycache__")
COMPILE_COMMAND = "g++ -std=c++17 -O1 -fno-strict-aliasing -fno-gnu-unique -shared -fPIC -DARCH=900"
WARP_SIZE = 32
LAUNCH_FUNCTION = """
extern "C" int launch(void** addresses, int warp_count) {{
  return run_warps([=] {{ {name}({arguments}); }}, warp_count, 0);
}}
"""


@functools.cache
def compile_library(source):
    """Compile and load C++ `source`. The library is cached on disk under a hash of its inputs."""
    digest = hashlib.sha256((COMPILE_COMMAND + source).encode()).hexdigest()
    path = CACHE_DIRECTORY / f"{digest[:32]}.so"
    if not path.exists():
        CACHE_DIRECTORY.mkdir(exist_ok=True)
        temporary_path = path.with_suffix(f".{os.getpid()}")
        command = [*COMPILE_COMMAND.split(), "-o", temporary_path, "-xc++", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        temporary_path.replace(path)
    return ctypes.PyDLL(path)  # holds the GIL, since the emulator's state is global


class EmulatedKernel:
    """A kernel with one warp in each block, whose parameters are passed by value."""

    def __init__(self, name, parameters, source):
        self.name, self.parameters, self.source = name, parameters, source

    @functools.cached_property
    def library(self):
        c_types = (text.rsplit(" ", 1)[0] for text in self.parameters)
        arguments = ", ".join(f"*({c_type}*)addresses[{i}]" for i, c_type in enumerate(c_types))
        return compile_library(
            "".join(header.read_text("utf-8") for header in HEADERS)
            + re.sub(r"#include .*", "", self.source)
            + LAUNCH_FUNCTION.format(name=self.name, arguments=arguments)
        )

    def run(self, grid, block, addresses):
        """Run the kernel on the arguments at `addresses`, and return 0 as its element count."""
        if block != (WARP_SIZE, 1, 1) or grid[1:] != (1, 1):
            raise NotImplementedError(
                f"cannot emulate {self.name} with {grid=} and {block=}: "
                f"expected a 1-D grid of blocks of {WARP_SIZE} threads"
            )
        if fault := self.library.launch(addresses, grid[0]):
            raise RuntimeError(f"{self.name} stopped with Fault {fault} of {EMULATOR_HEADER}")
        return 0
