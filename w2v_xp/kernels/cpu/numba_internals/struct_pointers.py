"""Named tuples of arrays, passed by pointer.

Numba would pass `KernelArgs` as a hundred separate arguments, and unpack an array's shape and
strides for each index. LLVM removes all that again, but generating and removing it takes seconds.
"""

import operator
from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)

from w2v_xp.kernels.cpu.vector_type import INT64, Lowering


class StructPointer(types.Type):
    """A pointer to a named tuple, whose fields are read like the tuple's."""

    def __init__(self, record: types.BaseNamedTuple) -> None:
        self.record = record
        self.fields = dict(zip(record.fields, map(_get_pointer_type, record.types), strict=True))
        super().__init__(name=f"&{record.instance_class.__name__}")

    @property
    def key(self) -> types.Type:
        return self.record


class ArrayView(types.Type):
    """A pointer to a flat array's address and length. Indices must not be negative."""

    def __init__(self, item: types.Type) -> None:
        self.item = item
        super().__init__(name=f"view({item})")


register_model(StructPointer)(models.OpaqueModel)
register_model(ArrayView)(models.OpaqueModel)


def _get_pointer_type(value_type: types.Type) -> types.Type:
    if isinstance(value_type, types.Array):
        return ArrayView(value_type.dtype)
    return StructPointer(value_type) if isinstance(value_type, types.BaseNamedTuple) else value_type


def _get_field_pointer(
    builder: ir.IRBuilder, address: ir.Value, index: int, value_type: ir.Type
) -> ir.Value:
    """Return a pointer to field `index`. Every field of a struct or view takes 8 bytes."""
    return builder.bitcast(builder.gep(address, [INT64(8 * index)]), value_type.as_pointer())


def _store_struct(
    context: BaseContext, builder: ir.IRBuilder, value_type: types.Type, value: ir.Value
) -> ir.Value:
    if isinstance(value_type, types.Array):
        array = context.make_array(value_type)(context, builder, value)
        fields = [array.data, array.nitems]
    elif isinstance(value_type, types.BaseNamedTuple):
        items = zip(value_type, cgutils.unpack_tuple(builder, value), strict=True)
        fields = [_store_struct(context, builder, *item) for item in items]
    else:
        return value
    memory = cgutils.alloca_once(builder, ir.ArrayType(INT64, len(fields)))
    address = builder.bitcast(memory, cgutils.voidptr_t)
    for index, field in enumerate(fields):
        builder.store(field, _get_field_pointer(builder, address, index, field.type))
    return address


@intrinsic
def to_struct_pointer(typing: object, record: types.Type) -> Lowering:
    """Return a `StructPointer` to `record`, valid until the calling function returns."""
    return StructPointer(record)(record), lambda c, builder, _, args: _store_struct(
        c, builder, record, args[0]
    )


@intrinsic
def get_address(typing: object, array: types.Type) -> Lowering:
    """Return the address of the first element of an array or an `ArrayView`."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        view = _store_struct(context, builder, array, args[0])
        return builder.ptrtoint(
            builder.load(_get_field_pointer(builder, view, 0, cgutils.voidptr_t)), INT64
        )

    return types.int64(array), emit


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = StructPointer

    def generic_resolve(self, owner: StructPointer, name: str) -> types.Type | None:
        return owner.fields.get(name)


@lower_getattr_generic(StructPointer)
def _load_field(
    context: BaseContext, builder: ir.IRBuilder, owner: StructPointer, start: ir.Value, name: str
) -> ir.Value:
    value_type = context.get_value_type(owner.fields[name])
    return builder.load(
        _get_field_pointer(builder, start, list(owner.fields).index(name), value_type)
    )


def _register_typer(function: Callable[..., object], typer: Callable[..., object]) -> None:
    type_callable(function)(lambda context: typer)


_register_typer(len, lambda view: types.int64 if isinstance(view, ArrayView) else None)
_register_typer(
    operator.getitem, lambda view, i: view.item if isinstance(view, ArrayView) else None
)
_register_typer(
    operator.setitem, lambda view, i, x: types.none if isinstance(view, ArrayView) else None
)


@lower_builtin(len, ArrayView)
def _load_length(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    return builder.load(_get_field_pointer(builder, args[0], 1, INT64))


def _get_item_pointer(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    view, index = signature.args[:2]
    index = context.cast(builder, args[1], index, types.int64)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(
            context, builder, index, _load_length(context, builder, signature, args)
        )
    value_type = context.get_data_type(view.item).as_pointer()
    return builder.gep(
        builder.load(_get_field_pointer(builder, args[0], 0, value_type)), [index], inbounds=True
    )


@lower_builtin(operator.getitem, ArrayView, types.Integer)
def _load_item(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    return builder.load(_get_item_pointer(context, builder, signature, args))


@lower_builtin(operator.setitem, ArrayView, types.Integer, types.Number)
def _store_item(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    value = context.cast(builder, args[2], signature.args[2], signature.args[0].item)
    builder.store(value, _get_item_pointer(context, builder, signature, args))
    return context.get_dummy_value()
