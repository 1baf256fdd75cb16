"""The matrix product and the transposition of the dense layers on a CPU, and the tile of every product.

At these sizes a BLAS loses much of its rate to being called and to packing its operands. This packs neither. Each sum
runs in one order, so no result depends on the size of a tile, or on where its operands lie in memory.

A matrix is a pointer to its first float, and the steps from there to the next row and column. Nothing checks bounds.
"""

from typing import Any

from llvmlite import ir
from llvmlite.binding import get_host_cpu_features
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from qsweep.rl.native.pointers import Pointer, at
from qsweep.rl.native.structs import inner

_AVX512 = "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features().flatten())
BLOCK = 16 if _AVX512 else 8  # floats in a register
_WIDTH = 2 * BLOCK
_HEIGHT = 8 if _AVX512 else 6  # a tile's sums then take half of the 32 registers, or 12 of the 16
# Tiles, as tuples of that many rows and columns: a length is part of a tuple's type, so it is known when compiling.
_TALL, _SHORT, _ONE = (0,) * _HEIGHT, (0,) * 4, (0,)
_HALF, _NARROW, _WIDE = (0,) * BLOCK, (0,) * _WIDTH, (0,) * (2 * _WIDTH)
_FLOAT, _INT = ir.FloatType(), cgutils.int32_t


@inner
def multiply(
    a: Pointer,
    down: int,
    along: int,
    b: Pointer,
    b_down: int,
    out: Pointer,
    out_down: int,
    rows: int,
    depth: int,
    columns: int,
    adding: bool,
) -> None:
    """`out = a @ b`, or `out += a @ b`. Up to 31 floats past a row of `b` are read, and have no effect."""
    column = 0
    while column < columns:
        row, right, left = 0, at(b, column), columns - column
        while row < rows:
            operands = at(a, row * down), down, along, right, b_down, at(out, row * out_down + column), out_down
            if rows == 1 and left >= len(_WIDE):
                height, width = tile(*operands, 1, depth, len(_WIDE), adding, _ONE, _WIDE)
            elif rows - row < _HEIGHT:
                height, width = tile(*operands, rows - row, depth, left, adding, _SHORT, _NARROW)
            elif left <= BLOCK:
                height, width = tile(*operands, _HEIGHT, depth, left, adding, _TALL, _HALF)
            else:
                height, width = tile(*operands, _HEIGHT, depth, left, adding, _TALL, _NARROW)
            row += height
        column += width


@inner
def transpose(source: Pointer, down: int, rows: int, columns: int, out: Pointer, out_down: int) -> None:
    """Both sizes of `out` must be rounded up to a multiple of `BLOCK`, since whole blocks are written."""
    for row in range(0, rows, BLOCK):
        for column in range(0, columns, BLOCK):
            target = at(out, column * out_down + row)
            _turn_block(at(source, row * down + column), down, rows - row, columns - column, target, out_down)


class _Vectors:
    """Emits operations on vectors of `width` floats, of which only the first `columns` lie in memory."""

    def __init__(self, builder: Any, width: int, columns: Any) -> None:
        self.builder, self.width, self.kind = builder, width, ir.VectorType(_FLOAT, width)
        self.zero = ir.Constant(self.kind, None)
        self.whole = builder.icmp_signed(">=", columns, columns.type(width))
        lanes = ir.Constant(ir.VectorType(_INT, width), list(range(width)))
        self.mask = builder.icmp_signed("<", lanes, self.splat(builder.trunc(columns, _INT)))

    def splat(self, value: Any) -> Any:
        first = self.builder.insert_element(ir.Constant(ir.VectorType(value.type, self.width), None), value, _INT(0))
        return self.shuffle(first, first, [0] * self.width)

    def shuffle(self, left: Any, right: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INT, self.width), lanes))

    def row(self, first: Any, row: Any, down: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(first, [_offset(self.builder, row, down)]), self.kind.as_pointer())

    def load_part(self, pointer: Any) -> Any:
        return self._call("masked.load", ".p0", self.kind, pointer, _INT(4), self.mask, self.zero)

    def store_part(self, vector: Any, pointer: Any) -> None:
        self._call("masked.store", ".p0", ir.VoidType(), vector, pointer, _INT(4), self.mask)

    def multiply_add(self, left: Any, right: Any, total: Any) -> Any:
        return self._call("fmuladd", "", self.kind, left, right, total)

    def _call(self, name: str, suffix: str, returned: Any, *arguments: Any) -> Any:
        form = ir.FunctionType(returned, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, form, f"llvm.{name}.v{self.width}f32{suffix}")
        return self.builder.call(function, arguments)


def _offset(builder: Any, count: Any, step: Any) -> Any:
    """Of `count` steps. A step that gathers is a pair, and gives `indices[count]` steps of its size."""
    if not isinstance(step.type, ir.IntType):
        indices, step = cgutils.unpack_tuple(builder, step, 2)
        count = builder.zext(builder.load(builder.gep(indices, [count])), count.type)
    return builder.mul(count, step)


def _forbid_unrolling(branch: Any) -> None:
    """Of the loop that `branch` repeats. Unrolled, a tile's loop needs more than 16 registers."""
    module = branch.module
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = loop, module.add_metadata(["llvm.loop.unroll.disable"])
    branch.set_metadata("llvm.loop", loop)


def _row_numbers(builder: Any, count: int, rows: Any) -> list[Any]:
    """0 to `count` - 1. Where there are fewer `rows`, the last one repeats."""
    last = builder.sub(rows, rows.type(1))
    return [builder.select(builder.icmp_signed("<", rows.type(i), last), rows.type(i), last) for i in range(count)]


@intrinsic
def tile(
    typing: Any,
    a: Any,
    down: Any,
    along: Any,
    b: Any,
    b_down: Any,
    out: Any,
    out_down: Any,
    rows: Any,
    depth: Any,
    columns: Any,
    adding: Any,
    height: Any,
    width: Any,
) -> Any:
    """`multiply`, for as many rows and columns as `height` and `width` are long, with every sum in a register.

    A step may also be a pair: a pointer to unsigned indices, and the step that each counts. Returns the tile's size.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, down, along, b, b_down, out, out_down, rows, depth, columns, adding, _, _ = values
        vectors, numbers = _Vectors(builder, width.count, columns), _row_numbers(builder, height.count, rows)
        sources = [builder.gep(a, [_offset(builder, row, down)]) for row in numbers]
        targets = [vectors.row(out, row, out_down) for row in numbers]
        sums = [cgutils.alloca_once_value(builder, vectors.zero) for _ in numbers]
        with builder.if_then(adding):
            for total, target in zip(sums, targets, strict=True):
                builder.store(vectors.load_part(target), total)
        with cgutils.for_range(builder, depth) as loop:
            right, step = builder.load(vectors.row(b, loop.index, b_down), align=4), _offset(builder, loop.index, along)
            for total, source in zip(sums, sources, strict=True):
                left = vectors.splat(builder.load(builder.gep(source, [step])))
                builder.store(vectors.multiply_add(left, right, builder.load(total)), total)
            last_block = builder.block
        if not _AVX512:
            _forbid_unrolling(last_block.terminator)
        with builder.if_else(vectors.whole) as (whole, part):
            with whole:
                for total, target in zip(sums, targets, strict=True):
                    builder.store(builder.load(total), target, align=4)
            with part:
                for total, target in zip(sums, targets, strict=True):
                    vectors.store_part(builder.load(total), target)
        return cgutils.pack_array(builder, [depth.type(height.count), depth.type(width.count)])

    n = types.intp
    down, along, b_down, out_down = (n if isinstance(s, types.Integer) else s for s in (down, along, b_down, out_down))
    return types.UniTuple(n, 2)(a, down, along, b, b_down, out, out_down, n, n, n, types.boolean, height, width), emit


def _turned(vectors: _Vectors, rows: list[Any], unit: int) -> list[Any]:
    """Transpose each square that the `rows` hold side by side, whose elements are `unit` floats.

    Interleaving the rows of the upper half with those of the lower, log2(rows) times, does that.
    """
    side, half = len(rows), len(rows) // 2
    places = [(i - i % (side * unit) + i % unit, i // unit % side) for i in range(BLOCK)]
    halves = [[first + (start + k // 2) * unit + k % 2 * BLOCK for first, k in places] for start in (0, half)]
    for _ in range(half.bit_length()):
        rows = [vectors.shuffle(rows[i], rows[half + i], lanes) for i in range(half) for lanes in halves]
    return rows


@intrinsic
def _turn_block(typing: Any, source: Any, down: Any, rows: Any, columns: Any, out: Any, out_down: Any) -> Any:
    """A shuffle is quick if it stays within groups of four floats, or moves them whole. So it takes those two steps."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, down, rows, columns, out, out_down = values
        vectors = _Vectors(builder, BLOCK, columns)
        block = [vectors.load_part(vectors.row(source, row, down)) for row in _row_numbers(builder, BLOCK, rows)]
        for first in range(0, BLOCK, 4):
            block[first : first + 4] = _turned(vectors, block[first : first + 4], 1)
        for first in range(4):
            block[first::4] = _turned(vectors, block[first::4], 4)
        for row, vector in enumerate(block):
            builder.store(vector, vectors.row(out, down.type(row), out_down), align=4)
        return context.get_dummy_value()

    n = types.intp
    return types.none(source, n, n, n, out, n), emit
