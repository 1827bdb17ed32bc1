"""The operations and constants that a target (the CPU or the GPU) provides to the shared source.

These names are only declared. `binding.bind_source` gives each kernel its own values: a target's
`ops`, and the constants of a `layout.Variant`. The source reads sizes from its arguments, where a
target that knows them substitutes constants.
"""

from collections.abc import Sequence
from typing import Protocol

from numpy import float32

from w2v_xp.backend import Array
from w2v_xp.kernels.shared.layout import Block, Int, Row, Sizes, Slots, Table, TileRows


class Ops(Protocol):
    """The source is written for a *thread group*, whose lanes execute each step together: one CPU
    thread, or the 32 threads of a warp. There are two types of short vector:

    - a *block* contains `BLOCK` consecutive floats of one row;
    - *slots* contain one float for each of `SLOTS` output words, and support arithmetic operators.
    """

    LANES: int
    BLOCK: int
    CACHED_COLUMNS: int  # columns of a tile that stay cached while all hidden rows are scored
    REGISTER_COLUMNS: int  # columns of a tile that fit in registers from scoring to update
    GATHERED_BLOCKS: int  # blocks of several rows that are loaded before the first is used
    PREFETCHES: bool
    OVERWRITES: bool  # whether contention is so low that a row's new value may simply be stored

    def get_lane_index(self) -> Int:
        """Return this lane's index within its thread group."""

    def sync(self) -> None:
        """Wait until every lane's writes so far are visible to the others."""

    def append_if(self, array: Array, count: Int, value: Int, condition: bool) -> Int:
        """Append `value` for each lane whose `condition` is true, in order. Returns the count."""

    def fetch_and_increment(self, queue: Array) -> Int:
        """Increment `queue[0]` atomically, and return its previous value."""

    def select(self, condition: bool, if_true: Int, if_false: Int) -> Int:
        """Return `if_true if condition else if_false`, without an unpredictable branch."""

    def disable_unrolling(self) -> None:
        """Prevent unrolling of the enclosing loop, which would add branches on its length."""

    def prefetch(self, row: Row, column: Int) -> None:
        """Start fetching a block that will soon be written."""

    def prefetch_element(self, array: Array, index: Int) -> None:
        """Start fetching an element of a read-only array of 4-byte values, if it has one there."""

    def get_address(self, array: Array) -> Row:
        """Return the address of the array's first byte."""

    def get_row_address(self, table: Table, offset: Int) -> Row:
        """Return the row that starts `offset` floats into `table`, or its thread-local copy."""

    def load_row(self, row: Row, column: Int) -> Block:
        """Load a block of weights."""

    def add_to_row(self, row: Row, column: Int, delta: Block) -> None:
        """Add to a block of weights, which other thread groups may be updating too."""

    def store_row(self, row: Row, column: Int, value: Block) -> None:
        """Overwrite a block of weights, including any concurrent update by another group."""

    def load_addresses(self, addresses: Array, first: Int) -> Sequence[Row]:
        """Return a tile's slice of an array of addresses, starting at `first`."""

    def load_tile(self, addresses: Sequence[Row], start: Int) -> TileRows:
        """Load CACHED_COLUMNS of a tile's rows, from column `start`, for `get_tile_block`."""

    def get_tile_block(self, tile_rows: TileRows, k: Int, column: Int) -> Block:
        """Return a block of the tile's row `k`."""

    def start_copies(self, scratch: Array, addresses: Array, count: Int) -> None:
        """Start copying rows into `scratch`, if the target can copy asynchronously."""

    def finish_copies(self) -> None:
        """Wait for the copies that `start_copies` started."""

    def load_copied_block(self, scratch: Array, row_start: Int, row: Row, column: Int) -> Block:
        """Load a block of one of those rows, copying it now if that was not done earlier."""

    def load(self, scratch: Array, row_start: Int, column: Int) -> Block:
        """Load a block of the thread group's own memory."""

    def store(self, scratch: Array, row_start: Int, column: Int, value: Block) -> None:
        """Store a block in the thread group's own memory."""

    def load_slots(self, scratch: Array, offset: Int, count: Int) -> Slots:
        """Load slots from `scratch[offset:]`. Those past `count` are undefined."""

    def store_slots(self, scratch: Array, offset: Int, value: Slots) -> None:
        """Store slots at `scratch[offset:]`."""

    def allocate_blocks(self, count: int) -> list[Block]:
        """Return a local array of zero blocks. Constant loops over it unroll into registers."""

    def add(self, x: Block, y: Block) -> Block:
        """x + y"""

    def fma(self, x: float32, y: Block, total: Block) -> Block:
        """x * y + total"""

    def accumulate(self, x: float32, y: Block, total: Block) -> Block:
        """`fma`, for a `total` that should stay in one register throughout a loop."""

    def scale(self, factor: float32, x: Block) -> Block:
        """factor * x"""

    def allocate_products(self, count: int) -> list[Block]:
        """Return a local array of partial dot products, for `add_products` and `sum_each`."""

    def add_products(self, x: Block, y: Block, total: Block) -> Block:
        """Add one more block to a partial dot product."""

    def sum_each(self, products: list[Block]) -> Slots:
        """Return slots in which slot k is the complete dot product k."""

    def make_zero_slots(self) -> Slots:
        """Return slots of zeros."""

    def get_slot(self, x: Slots, k: Int) -> float32:
        """Return the value of slot `k`."""

    def sum_slots(self, x: Slots, count: Int) -> float32:
        """Return the sum of the first `count` slots."""

    def any_above(self, x: Slots, limit: float32, count: Int) -> bool:
        """Return whether any of the first `count` slots exceeds `limit`."""

    def maximum(self, x: Slots, floor: float32) -> Slots:
        """Return the maximum of each slot and `floor`."""

    def copysign(self, magnitude: Slots, sign: Slots | float32) -> Slots:
        """Return the absolute value of `magnitude` with the sign of `sign`."""

    def exp(self, x: Slots) -> Slots:
        """e**x for x <= 0, to within 1e-5."""

    def log1p(self, x: Slots) -> Slots:
        """log(1 + x) for 0 <= x <= 1, to within 1e-4."""


ops: Ops

CBOW: bool
NS: bool
HS: bool
DAMPED_INPUTS: bool
DAMPED_OUTPUTS: bool
TILE: int
FIXED: bool
SIZES: Sizes
BLOCKS: int  # blocks in a row; only if FIXED
STRIP: int  # blocks in a strip of a row
GATHERED: int  # blocks that are loaded together: whole strips, one of each row
TILE_IN_REGISTERS: bool  # whether a step loads its output rows once, into registers
