"""`range`, `min` and `max` for the shared source, as C would write them.

Numba's own `range` keeps two counters and allows any step, which hides from LLVM how long a loop
is and that its index is not negative. That made a third of the innermost loop's instructions.
"""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.compiler import StateDict
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.imputils import RefType, _IternextResult, iternext_impl
from numba.core.ir import Assign, Global
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model

from w2v_xp.kernels.cpu.vector_type import INT64, Lowering, make_lowering


class Counter(types.SimpleIteratorType):
    """The address of three integers: the next value, the end and the step."""


counter = Counter("counter", types.int64)
register_model(Counter)(models.OpaqueModel)
lower_builtin("getiter", Counter)(lambda context, builder, signature, args: args[0])


def _get_field_pointers(builder: ir.IRBuilder, address: ir.Value) -> list[ir.Value]:
    first = builder.bitcast(address, INT64.as_pointer())
    return [builder.gep(first, [INT64(i)]) for i in (0, 1, 2)]


@intrinsic
def make_range(typing: object, *bounds: types.Type) -> Lowering:
    """`range` with a positive step, for one `for` loop."""

    def emit(builder: ir.IRBuilder, packed: ir.Value) -> ir.Value:
        specified = cgutils.unpack_tuple(builder, packed, len(bounds))
        values = [INT64(0)] * (len(specified) == 1) + specified + [INT64(1)] * (len(specified) < 3)
        memory = cgutils.alloca_once(builder, ir.ArrayType(INT64, 3))
        for value, field in zip(values, _get_field_pointers(builder, memory), strict=True):
            builder.store(value, field)
        return builder.bitcast(memory, cgutils.voidptr_t)

    return make_lowering(counter(types.StarArgTuple.from_types([types.int64] * len(bounds))), emit)


@lower_builtin("iternext", Counter)
@iternext_impl(RefType.UNTRACKED)
def _advance(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    args: Sequence[ir.Value],
    result: _IternextResult,
) -> None:
    fields = _get_field_pointers(builder, args[0])
    value, stop, step = map(builder.load, fields)
    result.set_valid(builder.icmp_signed("<", value, stop))
    result.yield_(value)
    builder.store(builder.add(value, step, flags=["nsw"]), fields[0])


def _make_selector(comparison: str) -> Callable[..., int]:
    def select(typing: object, x: types.Type, y: types.Type) -> Lowering | None:
        def emit(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
            return builder.select(builder.icmp_signed(comparison, x, y), x, y)

        are_integers = isinstance(x, types.Integer) and isinstance(y, types.Integer)
        return make_lowering(types.int64(types.int64, types.int64), emit) if are_integers else None

    return intrinsic(select)


REPLACEMENTS = {"range": make_range, "min": _make_selector("<"), "max": _make_selector(">")}


@register_pass(mutates_CFG=False, analysis_only=False)
class ReplaceBuiltins(FunctionPass):
    """Replaces references to the builtins with REPLACEMENTS, which accept only integers."""

    _name = "replace_builtins"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: StateDict) -> bool:
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(Assign):
                if isinstance(name := statement.value, Global) and name.name in REPLACEMENTS:
                    name.name, name.value = f"simple_{name.name}", REPLACEMENTS[name.name]
        return False  # the change does not invalidate any analysis
