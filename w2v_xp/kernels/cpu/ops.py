"""`target.Ops` for one CPU thread, which is a thread group with one lane."""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic
from numpy import float32

from w2v_xp.backend import Array
from w2v_xp.kernels.cpu.numba_internals import get_address, inlined
from w2v_xp.kernels.cpu.vector_type import (
    INT32,
    INT64,
    Lowering,
    VectorType,
    broadcast,
    call_llvm,
    make_lowering,
    shuffle,
)
from w2v_xp.kernels.shared.layout import SLOTS, Block, Row, Slots, Table, TileRows

FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 1
BLOCK = 16 if "+avx512f" in FEATURES.split(",") else 8  # a register; two on Arm
IS_AVX2 = BLOCK == 8 and "+avx2" in FEATURES.split(",")
CACHED_COLUMNS = 384  # columns of a tile that fit in the L1 cache
REGISTER_COLUMNS = 0
GATHERED_BLOCKS = 1  # out-of-order execution overlaps the loads
PREFETCHES = True
OVERWRITES = True

block, slots = VectorType(BLOCK), VectorType(SLOTS)


# The thread group


@inlined
def get_lane_index() -> int:
    return 0


@inlined
def sync() -> None:
    """A single lane needs no barrier."""


@inlined
def append_if(array: Array, count: int, value: int, condition: bool) -> int:
    array[count] = value  # a branch here would be mispredicted for every third word
    return count + condition


@intrinsic
def fetch_and_increment(typing: object, queue: types.Type) -> Lowering:

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        counter = context.make_array(queue)(context, builder, args[0]).data
        return builder.atomic_rmw("add", counter, ir.IntType(64)(1), "monotonic")

    return types.int64(queue), emit


# Hints


@intrinsic
def select(
    typing: object, condition: types.Type, if_true: types.Type, if_false: types.Type
) -> Lowering:

    def emit(builder: ir.IRBuilder, *args: ir.Value) -> ir.Value:
        result = builder.select(*args)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return make_lowering(if_true(types.boolean, if_true, if_true), emit)


@intrinsic
def disable_unrolling(typing: object) -> Lowering:

    def emit(builder: ir.IRBuilder) -> None:
        instruction = builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        instruction.attributes.add("readnone")
        instruction.attributes.add("convergent")  # LLVM will not copy it under a new condition

    return make_lowering(types.void(), emit)


def _make_prefetcher(for_writing: bool) -> Callable[..., None]:
    def emit(builder: ir.IRBuilder, row: ir.Value, column: ir.Value) -> None:
        high_locality, is_data = INT32(3), INT32(1)
        pointer = _get_pointer(builder, row, column, ir.IntType(8))
        flags = INT32(int(for_writing)), high_locality, is_data
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *flags)

    def prefetch(typing: object, row: types.Type, column: types.Type) -> Lowering:
        return make_lowering(types.void(types.int64, types.int64), emit)

    return intrinsic(prefetch)


prefetch, _prefetch_for_reading = _make_prefetcher(True), _make_prefetcher(False)


@inlined
def prefetch_element(array: Array, index: int) -> None:
    """A prefetch for writing would evict the element from the other cores' caches."""
    _prefetch_for_reading(get_address(array), index)


# Memory


def _get_pointer(
    builder: ir.IRBuilder, address: ir.Value, floats: ir.Value, to: ir.Type
) -> ir.Value:
    base = builder.inttoptr(address, ir.FloatType().as_pointer())
    return builder.bitcast(builder.gep(base, [floats]), to.as_pointer())


def _make_loader(vector: VectorType) -> Callable[..., Block]:
    def load(typing: object, address: types.Type, floats: types.Type) -> Lowering:
        return make_lowering(
            vector(types.int64, types.int64),
            lambda builder, base, i: builder.load(
                _get_pointer(builder, base, i, vector.llvm), align=4
            ),
        )

    return intrinsic(load)


@intrinsic
def _store(typing: object, address: types.Type, floats: types.Type, vector: types.Type) -> Lowering:
    def emit(builder: ir.IRBuilder, address: ir.Value, floats: ir.Value, value: ir.Value) -> None:
        builder.store(value, _get_pointer(builder, address, floats, value.type), align=4)

    return make_lowering(types.void(types.int64, types.int64, vector), emit)


store_row = _store
load_row, _load_slots = _make_loader(block), _make_loader(slots)


@inlined
def get_row_address(table: Table, offset: int) -> Row:
    hot, shared = get_address(table.hot_rows), get_address(table.weights)
    return select(offset < len(table.hot_rows), hot, shared) + 4 * offset


@intrinsic
def _load_addresses(typing: object, address: types.Type) -> Lowering:
    pointer_type = ir.ArrayType(INT64, SLOTS).as_pointer()
    return make_lowering(
        types.UniTuple(types.int64, SLOTS)(types.int64),
        lambda builder, address: builder.load(builder.inttoptr(address, pointer_type)),
    )


@inlined
def load_addresses(addresses: Array, first: int) -> Sequence[Row]:
    """Load the addresses into registers."""
    return _load_addresses(get_address(addresses) + 8 * first)


@inlined
def load_tile(addresses: Sequence[Row], start: int) -> TileRows:
    """The rows stay in the L1 cache, so only their addresses are needed."""
    return addresses


@inlined
def get_tile_block(tile_rows: TileRows, k: int, column: int) -> Block:
    return load_row(tile_rows[k], column)


@inlined
def add_to_row(row: Row, column: int, delta: Block) -> None:
    """No lock: threads rarely update a shared row at once, and a lost update is harmless."""
    _store(row, column, load_row(row, column) + delta)


@inlined
def load(scratch: Array, row_start: int, column: int) -> Block:
    return load_row(get_address(scratch), row_start + column)


@inlined
def store(scratch: Array, row_start: int, column: int, value: Block) -> None:
    _store(get_address(scratch), row_start + column, value)


@inlined
def start_copies(scratch: Array, addresses: Array, count: int) -> None:
    """Do nothing: a copy is cheapest when its block is already in a register."""


finish_copies = sync


@inlined
def load_copied_block(scratch: Array, row_start: int, row: Row, column: int) -> Block:
    value = load_row(row, column)
    store(scratch, row_start, column, value)
    return value


@inlined
def load_slots(scratch: Array, offset: int, count: int) -> Slots:
    return _load_slots(get_address(scratch), offset)


@inlined
def store_slots(scratch: Array, offset: int, value: Slots) -> None:
    _store(get_address(scratch), offset, value)


@intrinsic(prefer_literal=True)
def allocate_blocks(typing: object, count: types.Type) -> Lowering | None:

    def emit(builder: ir.IRBuilder, _: ir.Value) -> ir.Value:
        memory = cgutils.alloca_once(builder, ir.ArrayType(block.llvm, count.literal_value))
        builder.store(
            memory.type.pointee([block.llvm([-0.0] * BLOCK)] * count.literal_value), memory
        )  # -0 + x is x
        return cgutils.gep_inbounds(builder, memory, 0, 0)

    return (
        make_lowering(types.CPointer(block)(count), emit)
        if isinstance(count, types.Literal)
        else None
    )


allocate_products = allocate_blocks


# Blocks


@inlined
def add(x: Block, y: Block) -> Block:
    return x + y


@inlined
def fma(x: Block | float32, y: Block, total: Block) -> Block:
    return x * y + total


add_products = fma


def _make_opaque(builder: ir.IRBuilder, value: ir.Value, *kept_alive: ir.Value) -> ir.Value:
    """Pass `value` through an empty instruction that LLVM cannot optimize. Only for AVX2."""
    if not IS_AVX2:
        return value
    function_type = ir.FunctionType(block.llvm, [block.llvm] * (1 + len(kept_alive)))
    registers = "=x,0" + ",x" * len(kept_alive)
    return builder.asm(function_type, "", registers, [value, *kept_alive], side_effect=False)


@intrinsic
def accumulate(typing: object, x: types.Type, y: types.Type, total: types.Type) -> Lowering:
    """LLVM would put the result in the register of `x`, and copy it in every iteration."""

    def emit(builder: ir.IRBuilder, x: ir.Value, y: ir.Value, total: ir.Value) -> ir.Value:
        x, fused = broadcast(builder, x, block), ["contract"]
        return _make_opaque(
            builder, builder.fadd(builder.fmul(x, y, flags=fused), total, flags=fused), x
        )

    return make_lowering(block(types.float32, block, block), emit)


@inlined
def scale(factor: float32, x: Block) -> Block:
    return factor * x


@intrinsic
def sum_each(typing: object, products: types.Type) -> Lowering:

    def emit(builder: ir.IRBuilder, products: ir.Value) -> ir.Value:
        def merge(x: ir.Value, y: ir.Value, distance: int) -> ir.Value:
            """Adds lanes `distance` apart: x's into the lower of the two, y's into the upper."""
            lanes = [lane + BLOCK * bool(lane & distance) for lane in range(BLOCK)]
            partners = [lane ^ distance for lane in lanes]
            # Or it is a slow horizontal add.
            blend = _make_opaque(builder, shuffle(builder, x, y, lanes))
            return builder.fadd(blend, shuffle(builder, x, y, partners))

        sums = [builder.load(builder.gep(products, [INT32(k)])) for k in range(SLOTS)]
        for first, distance in (0, 2), (4, 2), (1, 2), (5, 2), (0, 1), (4, 1), (0, 4):
            sums[first] = merge(sums[first], sums[first + distance], distance)
        if BLOCK > SLOTS:
            sums[0] = merge(sums[0], sums[0], SLOTS)
        return shuffle(builder, sums[0], sums[0], range(SLOTS))

    return make_lowering(slots(products), emit)


# Slots


@intrinsic
def make_zero_slots(typing: object) -> Lowering:
    return make_lowering(slots(), lambda builder: slots.llvm(None))


@intrinsic
def get_slot(typing: object, x: types.Type, k: types.Type) -> Lowering:
    return make_lowering(types.float32(slots, types.int32), ir.IRBuilder.extract_element)


@inlined
def sum_slots(x: Slots, count: int) -> float32:
    total = float32(0)
    for k in range(count):
        total += get_slot(x, k)
    return total


@intrinsic
def any_above(typing: object, x: types.Type, limit: types.Type, count: types.Type) -> Lowering:
    def emit(builder: ir.IRBuilder, x: ir.Value, limit: ir.Value, count: ir.Value) -> ir.Value:
        above, bits = builder.fcmp_ordered(">", x, broadcast(builder, limit, slots)), count.type
        mask = builder.sub(builder.shl(bits(1), count), bits(1))
        above_bits = builder.zext(builder.bitcast(above, ir.IntType(SLOTS)), bits)
        return builder.icmp_unsigned("!=", builder.and_(above_bits, mask), bits(0))

    return make_lowering(types.boolean(slots, types.float32, types.int32), emit)


@intrinsic
def copysign(typing: object, magnitude: types.Type, sign: types.Type) -> Lowering:
    def emit(builder: ir.IRBuilder, magnitude: ir.Value, sign: ir.Value) -> ir.Value:
        name = f"llvm.copysign.v{SLOTS}f32"
        return call_llvm(builder, name, slots.llvm, magnitude, broadcast(builder, sign, slots))

    return make_lowering(slots(slots, sign), emit)


@intrinsic
def maximum(typing: object, x: types.Type, floor: types.Type) -> Lowering:
    def emit(builder: ir.IRBuilder, x: ir.Value, floor: ir.Value) -> ir.Value:
        floor = broadcast(builder, floor, slots)
        return builder.select(builder.fcmp_ordered(">", floor, x), floor, x)

    return make_lowering(slots(slots, types.float32), emit)


@inlined
def exp(x: Slots) -> Slots:
    """e**x for x <= 0, to within 1e-5, as the 32nd power of a short series for e**(x / 32)."""
    x = maximum(x, float32(-20))
    series = float32(1 / 32**2 / 2) + x * float32(1 / 32**3 / 6)
    power = float32(1) + x * (float32(1 / 32) + x * series)
    for _ in range(5):
        power = power * power
    return power


@inlined
def log1p(x: Slots) -> Slots:
    """log(1 + x) for 0 <= x <= 1, to within 1e-4: a least-squares polynomial."""
    tail = float32(0.2231) + x * float32(-0.05743)
    return x * (float32(0.99719) + x * (float32(-0.46977) + x * tail))
