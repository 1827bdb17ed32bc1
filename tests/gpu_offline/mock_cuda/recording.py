"""The record of calls to the mock, which tests inspect."""

from dataclasses import dataclass, field
from typing import NamedTuple


class KernelLaunch(NamedTuple):
    name: str
    block_count: int = 0  # 0 for cuBLAS
    element_count: int = 0  # of the input; 0 for cuBLAS and for this project's kernels


@dataclass
class Recording:
    selected_devices: set[int] = field(default_factory=set)
    launches: list[KernelLaunch] = field(default_factory=list)
    pinned_sizes: list[int] = field(default_factory=list)  # bytes in each pinned allocation
    errors: list[str] = field(default_factory=list)  # tracebacks; see `cython_api.wrap_function`


recording = Recording()
