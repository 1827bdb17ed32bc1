"""Runs a kernel that CuPy generated, by calling its NumPy equivalent on the same memory."""

import ctypes
import functools
import re

import numpy as np

from . import operations

DTYPES = {
    "bool": np.bool_,
    "signed char": np.int8,
    "short": np.int16,
    "int": np.int32,
    "long long": np.int64,
    "unsigned char": np.uint8,
    "unsigned short": np.uint16,
    "unsigned int": np.uint32,
    "unsigned long long": np.uint64,
    "float16": np.float16,
    "float": np.float32,
    "double": np.float64,
}


def read_argument(c_type, address):
    """Return a view of a `CArray`, the size of a `CIndexer`, or a scalar (cupy/carray.cuh)."""
    if c_type.startswith("CIndexer"):
        return ctypes.c_ssize_t.from_address(address).value
    if match := re.match(r"CArray<([\w ]+), (\d+)", c_type):
        ndim = int(match[2])
        data, _size, *layout = (ctypes.c_ssize_t * (2 + 2 * ndim)).from_address(address)
        return operations.view_memory(data, DTYPES[match[1]], layout[:ndim], layout[ndim:])
    return operations.view_memory(address, DTYPES[c_type], ())[()]


class InterpretedKernel:
    """An elementwise or reduction kernel, identified by its name."""

    def __init__(self, name, parameters, source):
        self.name, self.source = name, source
        declarations = (text.removeprefix("const ").rsplit(" ", 1) for text in parameters)
        self.parameters = {
            identifier.removeprefix("_raw_").rstrip("_"): c_type
            for c_type, identifier in declarations
        }

    @functools.cached_property
    def operation(self):
        """The function of `operations` that takes this kernel's arguments by name."""
        # A ufunc's name ends with its types, as in cupy_add__float32_float_float32.
        name, is_ufunc, _ = self.name.removeprefix("cupy_").partition("__")
        if "_in_ind" in self.parameters:
            if reduction := operations.REDUCTIONS.get(name):
                return functools.partial(operations.apply_reduction, reduction)
        elif is_ufunc and (ufunc := operations.UFUNCS.get(name)):
            c_types = re.findall(r"typedef ([\w ]+) in\d_type;", self.source)
            return functools.partial(operations.apply_ufunc, ufunc, [DTYPES[t] for t in c_types])
        # The kernels of cumprod have the names of those of cumsum.
        elif name in operations.KERNELS and "x *= " not in self.source:
            return operations.KERNELS[name]
        raise NotImplementedError(
            f"no NumPy equivalent of CuPy's kernel {self.name}({', '.join(self.parameters)}): "
            f"add one to {operations.__file__}"
        )

    def run(self, _grid, _block, addresses):
        """Run the kernel on the arguments at `addresses`, and return its element count."""
        values = map(read_argument, self.parameters.values(), addresses)
        arguments = dict(zip(self.parameters, values, strict=True))
        element_count = arguments.pop("_in_ind" if "_in_ind" in arguments else "_ind")
        with np.errstate(all="ignore"):
            self.operation(**arguments)
        return element_count
