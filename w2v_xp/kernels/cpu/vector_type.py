"""Short float32 vectors as a Numba type, with arithmetic operators.

Plain Numba loops leave the choice of registers to the auto-vectoriser and run at under half the
speed. LLVM splits these vectors to fit whatever unit the machine has: AVX-512, AVX2 or NEON.
"""

import operator
from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import lower_builtin, models, register_model, type_callable

INT32, INT64 = ir.IntType(32), ir.IntType(64)

type Lowering = tuple[Signature, Callable[..., object]]  # what an intrinsic returns


class VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(ir.FloatType(), lanes)
        super().__init__(name=f"float32x{lanes}")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


def shuffle(builder: ir.IRBuilder, x: ir.Value, y: ir.Value, lanes: Sequence[int]) -> ir.Value:
    """Select `lanes` from the concatenation of `x` and `y`."""
    return builder.shuffle_vector(x, y, ir.VectorType(INT32, len(lanes))(list(lanes)))


def broadcast(builder: ir.IRBuilder, value: ir.Value, vector: VectorType) -> ir.Value:
    """Repeat a scalar in every lane; a vector is returned unchanged."""
    if value.type == vector.llvm:
        return value
    first = builder.insert_element(vector.llvm(None), value, INT32(0))
    return shuffle(builder, first, first, [0] * vector.lanes)


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def make_lowering(signature: Signature, emit: Callable[..., object]) -> Lowering:
    """Return an intrinsic's result, given a function of the builder and the LLVM arguments."""
    return signature, lambda context, builder, signature, args: emit(builder, *args)


def _define_operator(function: Callable[..., object], emit: Callable[..., ir.Value]) -> None:
    """Define the binary `function` lane by lane, on two vectors or a vector and a float32."""

    def result_type(x: types.Type, y: types.Type) -> types.Type | None:
        vectors = {x, y} - {types.float32}
        vector = vectors.pop() if len(vectors) == 1 else None
        return vector if isinstance(vector, VectorType) else None

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return emit(builder, *(broadcast(builder, arg, signature.return_type) for arg in args))

    type_callable(function)(lambda context: result_type)
    for pair in (VectorType, VectorType), (VectorType, types.float32), (types.float32, VectorType):
        lower_builtin(function, *pair)(lower)


# "contract" fuses a * b + c. The other fast-math flags stay off, so that NaN reaches the loss.
_define_operator(operator.add, lambda builder, x, y: builder.fadd(x, y, flags=["contract"]))
_define_operator(operator.sub, lambda builder, x, y: builder.fsub(x, y, flags=["contract"]))
_define_operator(operator.mul, lambda builder, x, y: builder.fmul(x, y, flags=["contract"]))
_define_operator(operator.truediv, lambda builder, x, y: builder.fdiv(x, y))
