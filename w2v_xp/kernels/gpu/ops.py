"""`target.Ops` for a warp, as `cupyx.jit` sees them, and the translation to CUDA C++.

This is the only module that uses CuPy's private names. The C++ bodies are in `warp.cuh`.
"""

import functools
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from types import MethodType
from typing import Any

import numpy as np
from cupyx import jit
from cupyx.jit import _compile, _cuda_types as ctypes, _internal_types as nodes

from w2v_xp.kernels.gpu import entry as gpu_entry
from w2v_xp.kernels.gpu.plan import (
    IN_WORKSPACE,
    get_resident_warps,
    get_shared_bytes,
    get_shared_offsets,
)
from w2v_xp.kernels.shared.binding import bind_source
from w2v_xp.kernels.shared.layout import Variant, get_scratch_sizes

LANES = 32
BLOCK = 128
CACHED_COLUMNS = REGISTER_COLUMNS = 3 * BLOCK  # of a tile, in registers
GATHERED_BLOCKS = 4
PREFETCHES = False  # other warps hide the latency
OVERWRITES = False

OPTIONS = ("--std=c++17", "-DCUPY_JIT_MODE", "-DCUB_DISABLE_BF16_SUPPORT", "--prec-div=false")
# Loops that disable unrolling, or that are divided among lanes, have few iterations.
ROLLED_LOOP = re.compile(rf"for \((?=.*__step = {LANES}\D|.*\n.*\n */\* rolled)")
# Loops over a row index registers, which requires constant indices.
UNROLLED_LOOP = re.compile(rf"for \((?=.*__step = ({BLOCK}|{REGISTER_COLUMNS});)")

INT, LONG, FLOAT = (ctypes.Scalar(dtype) for dtype in (np.int32, np.int64, np.float32))


class OpaqueType(ctypes.TypeBase):
    """A C++ type that is opaque to the shared source."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other)

    def __hash__(self) -> int:
        return hash(self.name)


class ArrayType(OpaqueType, ctypes.ArrayBase):
    def __init__(self, name: str, element: ctypes.TypeBase) -> None:
        OpaqueType.__init__(self, name)
        ctypes.ArrayBase.__init__(self, element, 1)


class StructType(OpaqueType):
    """A named tuple, whose fields the shared source reads as attributes."""

    def __init__(self, name: str, fields: dict[str, ctypes.TypeBase]) -> None:
        super().__init__(name)
        self.fields = fields
        self.constants: dict[str, object] = {}  # compile-time values that replace some fields

    def __getattr__(self, field: str) -> MethodType:
        if field not in vars(self).get("fields", ()):
            raise AttributeError(field)
        if field in self.constants:
            return MethodType(lambda *_: nodes.Constant(self.constants[field]), self)
        return MethodType(
            lambda _, owner: nodes.Data(f"{owner.code}.{field}", self.fields[field]), self
        )

    def get_definitions(self) -> list[str]:
        inner = [
            d
            for ctype in self.fields.values()
            if isinstance(ctype, StructType)
            for d in ctype.get_definitions()
        ]
        members = "".join(f"  {ctype} {field};\n" for field, ctype in self.fields.items())
        return [*dict.fromkeys(inner), f"struct {self.name} {{\n{members}}};"]


def _make_span_type(dtype: type | np.dtype) -> ArrayType:
    return ArrayType(f"ops::Span<{ctypes.Scalar(dtype)}>", ctypes.Scalar(dtype))


def _infer_type(value: Any) -> ctypes.TypeBase:
    if isinstance(value, tuple):
        fields = {name: _infer_type(getattr(value, name)) for name in value._fields}  # type: ignore[attr-defined]
        return StructType(type(value).__name__, fields)
    return _make_span_type(value.dtype) if value.ndim else ctypes.Scalar(value.dtype)


class Primitive(nodes.BuiltinFunc):
    """An operation that expands to the C++ expression `template`."""

    def __init__(self, template: str, result: ctypes.TypeBase = ctypes.void) -> None:
        self.template, self.result = template, result

    def call(self, env: _compile.Environment, *args: object) -> nodes.Data:
        code = self.template.format(*(nodes.Data.init(arg, env).code for arg in args))
        return nodes.Data(code, self.result)


class Registers(nodes.BuiltinFunc):
    def __init__(self, element: ctypes.TypeBase) -> None:
        self.element = element

    def call_const(self, env: _compile.Environment, count: int) -> nodes.Data:
        ctype = ArrayType(f"ops::Registers<{self.element}, {count}>", self.element)
        return nodes.Data(f"{ctype}{{}}", ctype)


FLOAT4 = OpaqueType("float4")

get_lane_index = Primitive("ops::get_lane_index()", INT)
sync = Primitive("ops::sync()")
append_if = Primitive("ops::append_if({}, {}, {}, {})", INT)
fetch_and_increment = Primitive("ops::fetch_and_increment({})", INT)
select = Primitive("({} ? {} : {})", INT)
disable_unrolling = Primitive("/* rolled */")
prefetch = prefetch_element = Primitive("")  # see PREFETCHES
get_address = Primitive("(long long){}.data", LONG)
get_row_address = Primitive("ops::get_row_address({}.weights, {})", LONG)
load_row = Primitive("ops::load_row({}, {})", FLOAT4)
load_addresses = Primitive("ops::load_addresses({}, {})", _make_span_type(np.int64))
load_tile = Primitive("ops::load_tile({}, {})", OpaqueType("ops::TileRows"))
start_copies = Primitive("ops::start_copies({}, {}, {})")
load_copied_block = Primitive("ops::load({0}, {1}, {3})", FLOAT4)
finish_copies = Primitive("ops::finish_copies()")
get_tile_block = Primitive("{}.blocks[{}][{} % REGISTER_COLUMNS / 128]", FLOAT4)
store_row = Primitive("ops::store_row({}, {}, {})")
add_to_row = Primitive("ops::add_to_row({}, {}, {})")
load = Primitive("ops::load({}, {}, {})", FLOAT4)
store = Primitive("ops::store({}, {}, {}, {})")
load_slots = Primitive("ops::load_slots({}, {}, {})", FLOAT)
store_slots = Primitive("ops::store_slots({}, {}, {})")
allocate_blocks, allocate_products = Registers(FLOAT4), Registers(FLOAT)
add = Primitive("ops::fma(1.0f, {}, {})", FLOAT4)
fma = accumulate = Primitive("ops::fma({}, {}, {})", FLOAT4)
scale = Primitive("ops::scale({}, {})", FLOAT4)
add_products = Primitive("ops::add_products({}, {}, {})", FLOAT)
sum_each = Primitive("ops::sum_each({})", FLOAT)
make_zero_slots = Primitive("0.0f", FLOAT)
get_slot = Primitive("__shfl_sync(ops::ALL_LANES, {}, {})", FLOAT)
any_above = Primitive("ops::any_above({}, {}, {})", ctypes.bool_)
maximum = Primitive("fmaxf({}, {})", FLOAT)
sum_slots = Primitive("ops::sum_slots({}, {})", FLOAT)
copysign = Primitive("copysignf({}, {})", FLOAT)
exp = Primitive("__expf({})", FLOAT)
log1p = Primitive("__logf(1.0f + {})", FLOAT)


def _define_scratch(variant: Variant) -> tuple[StructType, str]:
    """Return the type of a warp's `Scratch`, and the C++ function that creates it."""
    sizes = get_scratch_sizes(variant, 0, 0)
    ctype = StructType(
        "Scratch", {name: _make_span_type(dtype) for name, (_, dtype) in sizes.items()}
    )
    offsets = get_shared_offsets(variant)
    lines = [f"__shared__ __align__(16) char memory[{get_shared_bytes(variant)}];"]
    lines += ["char* shared = ops::pin_to_register(memory);"]
    for name, (length, dtype) in sizes.items():
        if name in IN_WORKSPACE:
            lines += [f"long long {name}_size = launch.{name}.size / gridDim.x;"]
            lines += [f"s.{name} = {{launch.{name}.data + blockIdx.x * {name}_size, {name}_size}};"]
        elif name in offsets:
            start = f"({ctypes.Scalar(dtype)}*)(shared + {offsets[name].start})"
            lines += [f"s.{name} = {{{start}, {length}}};"]
    body = "\n  ".join(["Scratch s{};", *lines, "return s;"])
    return ctype, f"PRIMITIVE Scratch get_warp_scratch(Launch launch) {{\n  {body}\n}}"


def translate(entry: Callable[..., None], variant: Variant, *examples: object) -> str:
    """Return the CUDA source of a `gpu.entry` kernel, for arguments typed like `examples`."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # "experimental"
        wrap: Callable[[object], object] = jit.rawkernel(device=True)
        names = bind_source(wrap, sys.modules[__name__], variant, gpu_entry)
    names["get_warp_index"] = Primitive("int(blockIdx.x)", INT)
    arguments = list(map(_infer_type, examples))
    structs = [ctype for ctype in arguments if isinstance(ctype, StructType)]
    definitions = [text for ctype in structs for text in ctype.get_definitions()]
    attributes = ['extern "C"', "__global__"]
    if entry is gpu_entry.train_warp:
        scratch, scratch_code = _define_scratch(variant)
        definitions += [*scratch.get_definitions(), scratch_code]
        names["get_warp_scratch"] = Primitive("get_warp_scratch({})", scratch)
        arguments[0].constants["sizes"] = variant.sizes
        # Without a minimum block count, the assembler spills registers to fit more blocks.
        attributes += [f"__launch_bounds__({LANES}, RESIDENT({get_resident_warps(variant)}))"]
    function = names[entry.__name__]._func
    unit = _compile.transpile(function, attributes, "cuda", arguments, ctypes.void)
    # A function call would copy the hundreds of bytes of `KernelArgs` to slow local memory.
    code = unit.code.replace("\n__device__ ", "\nPRIMITIVE ")
    code = ROLLED_LOOP.sub('_Pragma("unroll 1") for (', code)
    code = UNROLLED_LOOP.sub('_Pragma("unroll") for (', code)
    sizes = variant.sizes
    constants = {
        "PRIMITIVE": "__device__ __forceinline__",
        "WIDTH": sizes.width,
        "COLUMNS": sizes.columns,
        "TILE": variant.tile,
        "REGISTER_COLUMNS": REGISTER_COLUMNS,
        "HAS_PADDING_SLOTS": int(variant.hs or sizes.max_tiles * variant.tile > 1 + sizes.negative),
    }
    return "\n".join(
        [
            *(f"#define {name} {value}" for name, value in constants.items()),
            _read_prelude(),
            *definitions,
            code,
        ]
    )


@functools.cache
def _read_prelude() -> str:
    files = (Path(__file__).with_name(name) for name in ("assembly.cuh", "warp.cuh"))
    return "".join(file.read_text("utf-8") for file in files)
