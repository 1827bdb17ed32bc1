"""A simulated GPU on which all warps read the same weights before any of them writes.

It runs the shared kernel source under Numba, in two passes. First each warp of a wave iterates over
its chunk and only records its steps. Then the warps execute those steps in lockstep, adding to a
shadow copy of the weights, which replaces them after every warp has taken one step.
"""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING

import numba
import numpy as np
from numba.core.dispatcher import Dispatcher
from numpy import float32

from w2v_xp.backend import Array
from w2v_xp.backend.array_ops import allocate_aligned
from w2v_xp.kernels.cpu import ops
from w2v_xp.kernels.cpu.compiler import FLAGS
from w2v_xp.kernels.cpu.numba_internals import inlined
from w2v_xp.kernels.gpu.cuda import Kernel
from w2v_xp.kernels.gpu.entry import Launch
from w2v_xp.kernels.gpu.plan import get_resident_warps, get_shared_bytes
from w2v_xp.kernels.shared.binding import bind_source
from w2v_xp.kernels.shared.chunk_loop import train_chunk
from w2v_xp.kernels.shared.layout import KernelArgs, Scratch, Slots, Variant, get_scratch_sizes
from w2v_xp.kernels.shared.rows import get_context_word, get_row, list_output_rows
from w2v_xp.kernels.shared.sampling import compute_chunk_key, sample_negatives
from w2v_xp.kernels.shared.step import train_step

if TYPE_CHECKING:
    from w2v_xp.kernels.shared.target import NS, TILE

SHARED_MEMORY, RESERVED_BY_BLOCK = 228 * 1024, 1024  # bytes on a multiprocessor


def record_step(
    args: KernelArgs,
    scratch: Scratch,
    first: int,
    count: int,
    centre: int,
    tiles: int,
    learning_rate: float,
) -> Slots:
    """Replaces `train_step`, and records into `scratch.hidden`: a count, then the steps."""
    records = scratch.hidden
    offset = 1 + 4 * int(records[0])
    records[offset], records[offset + 1], records[offset + 2], records[offset + 3] = (
        first,
        count,
        centre,
        learning_rate,
    )
    records[0] += 1
    return ops.make_zero_slots()


def replace_warp_arrays(
    scratch: Scratch, tokens: Array, negatives: Array, hidden: Array
) -> Scratch:
    return Scratch(
        tokens,
        negatives,
        scratch.prefetch_rows,
        scratch.prefetch_nodes,
        hidden,
        scratch.context_rows,
        scratch.context_damping,
        scratch.output_rows,
        scratch.output_damping,
        scratch.signs,
        scratch.errors,
    )


def record_wave(
    args: KernelArgs,
    scratch: Scratch,
    tokens: Array,
    records: Array,
    indices: Array,
    work_index: int,
) -> None:
    for warp in range(len(indices)):
        records[warp, 0] = 0
        train_chunk(
            args,
            replace_warp_arrays(scratch, tokens[warp], scratch.negatives, records[warp]),
            indices[warp],
            work_index + warp,
        )


def execute_wave(
    args: KernelArgs,
    scratch: Scratch,
    tokens: Array,
    negatives: Array,
    records: Array,
    indices: Array,
    sampled_counts: Array,
    touched: Array,
    shadow: int,
) -> None:
    step, rows = -1, 1
    while rows:
        step += 1
        rows = 0
        for warp, index in enumerate(indices):
            if step >= records[warp, 0]:
                continue
            warp_scratch, record = (
                replace_warp_arrays(scratch, tokens[warp], negatives[warp], scratch.hidden),
                records[warp, 1 + 4 * step :],
            )
            first, count, centre = int(record[0]), int(record[1]), int(record[2])
            key = compute_chunk_key(args.stream, args.start + index * args.chunk_size)
            if NS:
                sampled_counts[warp] = sample_negatives(
                    args, warp_scratch, key, step, sampled_counts[warp]
                )
            tiles = list_output_rows(args, warp_scratch, warp_scratch.tokens[centre], step)
            loss = train_step(args, warp_scratch, first, count, centre, tiles, float32(record[3]))
            args.losses[index] += ops.sum_slots(loss, TILE)
            for k in range(tiles * TILE):
                touched[rows + k] = warp_scratch.output_rows[k]
            rows += tiles * TILE
            for c in range(count):
                touched[rows + c] = get_row(
                    args, args.inputs, get_context_word(warp_scratch, first + c, centre)
                )
            rows += count
        for row in touched[:rows]:
            for column in range(0, args.sizes.width, ops.BLOCK):
                ops.store_row(row, column, ops.load_row(row + shadow, column))


@functools.cache
def _compile_kernels(variant: Variant, shadow: int) -> tuple[Dispatcher, ...]:
    this_module, add_to_row = sys.modules[__name__], ops.add_to_row
    recording = bind_source(inlined, ops, variant, this_module)
    recording["train_step"] = recording["record_step"]
    deferring = ModuleType("deferring_ops")
    vars(deferring).update(vars(ops), OVERWRITES=False)
    deferring.add_to_row = inlined(
        lambda row, column, change: add_to_row(row + shadow, column, change)
    )
    executing = bind_source(inlined, deferring, variant, this_module)
    return tuple(
        numba.njit(f.py_func, **FLAGS)
        for f in (recording["record_wave"], executing["execute_wave"])
    )


class LockstepLauncher:
    """A `cuda.Launcher` whose multiprocessors have as many resident warps as an H100's."""

    def __init__(self, multiprocessors: int) -> None:
        self.multiprocessors = multiprocessors

    def upload(self, buffer: Array, ids: Array) -> None:
        buffer[...] = ids

    def compile(self, entry: Callable[..., None], variant: Variant, *examples: object) -> Kernel:
        self.variant = variant
        by_memory = SHARED_MEMORY // (get_shared_bytes(variant) + RESERVED_BY_BLOCK)
        return Kernel(self.run, self.multiprocessors * min(get_resident_warps(variant), by_memory))

    def run(self, warps: int, args: KernelArgs, launch: Launch) -> None:
        variant, tables = (
            self.variant,
            {name: getattr(args, name) for name in ("inputs", "outputs", "tree")},
        )
        size = len(args.inputs.weights)
        memory = allocate_aligned(6 * size, np.float32).reshape(2, 3, size)  # weights, then shadows
        for i, (name, table) in enumerate(tables.items()):
            memory[:, i, : len(table.weights)] = table.weights
            args = args._replace(**{name: table._replace(weights=memory[0, i])})
        record, execute = _compile_kernels(variant, memory[0].nbytes)
        scratch = Scratch(
            **{name: allocate_aligned(*s) for name, s in get_scratch_sizes(variant, 0, 0).items()}
        )
        tokens, negatives = launch.tokens.reshape(warps, -1), launch.negatives.reshape(warps, -1)
        contexts = 2 * min(int(args.stream.window), tokens.shape[1])
        records = np.zeros(
            (warps, 1 + 4 * int(args.chunk_size) * -(-contexts // variant.sizes.max_batch)),
            np.float32,
        )
        touched = np.zeros(warps * (variant.sizes.max_tiles * variant.tile + contexts), np.int64)
        order = np.arange(launch.chunk_count, dtype=np.int64) * launch.stride % launch.chunk_count
        for work_index in range(0, len(order), warps):
            indices = order[work_index : work_index + warps]
            record(args, scratch, tokens, records, indices, work_index)
            execute(
                args,
                scratch,
                tokens,
                negatives,
                records,
                indices,
                np.zeros(warps, np.int64),
                touched,
                memory[0].nbytes,
            )
        for i, table in enumerate(tables.values()):
            table.weights[...] = memory[0, i, : len(table.weights)]
