"""The products of a convolution's tap, which gather their rows from maps and pack nothing.

As in `product.py`, each sum runs in one order, so no result depends on the size of a tile.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from qsweep.jit import njit
from qsweep.rl.native.pointers import Pointer, at
from qsweep.rl.native.structs import inner
from qsweep.rl.networks.compiled.product import BLOCK, tile

_CHUNK = 64  # links whose rows stay in the first-level cache together
# The heights and widths of tiles, as the lengths of tuples. A tile's sums take at least 8 registers, which hides their
# latency, and at most half of 32 registers or 12 of 16. The widths are half a register, then 1, 2, 4 and 8.
_ONE, _EIGHT, _SHORT = (0,), (0,) * 8, (0,) * (4 if BLOCK == 16 else 3)
_TALL = (0,) * (8 if BLOCK == 16 else 6)
_HALF, _SINGLE, _DOUBLE, _BROAD, _LONG = ((0,) * (BLOCK * halves // 2) for halves in (1, 2, 4, 8, 16))


@njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")
def matrix(rows: int, columns: int) -> np.ndarray:
    """Room for floats that start on a cache line of 64 bytes, and past whose end a tile may read."""
    room = np.empty(rows * columns + len(_LONG), np.float32)
    start = -np.int64(room.ctypes.data) % 64 // room.itemsize
    return room[start : start + rows * columns].reshape(rows, columns)


@inner
def multiply_rows(
    x: np.ndarray, sources: Pointer, weight: Pointer, down: int, out: np.ndarray, targets: Pointer, count: int
) -> None:
    """`out[targets] += x[sources] @ weight`. The `count` targets differ, and the rows of `weight` are `down` apart."""
    depth, columns = x.shape[1], out.shape[1]
    left, result = (at(x, 0), (sources, depth), np.int64(1)), (at(out, 0), (targets, columns))
    _product(*left, weight, down, *result, count, depth, columns, np.bool_(True))


@inner
def correlate_rows(x: np.ndarray, sources: Pointer, g: np.ndarray, targets: Pointer, count: int, out: Pointer) -> None:
    """`out = x[sources].T @ g[targets]`, for a `count` of at least 1."""
    rows, columns = x.shape[1], g.shape[1]
    for start in range(0, count, _CHUNK):
        left, right = (at(x, 0), np.int64(1), (at(sources, start), rows)), (at(g, 0), (at(targets, start), columns))
        _product(*left, *right, out, columns, rows, min(_CHUNK, count - start), columns, start > 0)


def _skip(first: Pointer, down: Any, rows: int) -> Any:
    """The first float and the step of a matrix without its first `rows`."""


@overload(_skip, strict=False)
def _skip_rows(first: Any, down: Any, rows: Any) -> Callable:
    if isinstance(down, types.Integer):
        return lambda first, down, rows: (at(first, rows * down), down)
    return lambda first, down, rows: (first, (at(down[0], rows), down[1]))


@inner
def _product(
    a: Pointer,
    down: Any,
    along: Any,
    b: Pointer,
    b_down: Any,
    out: Pointer,
    out_down: Any,
    rows: int,
    depth: int,
    columns: int,
    adding: bool,
) -> None:
    """`product.multiply`, with steps that may gather and tiles that suit long, narrow maps."""
    column = 0
    while column < columns:
        right, left, row, width = at(b, column), columns - column, 0, 0
        while row < rows:
            source, step = _skip(a, down, row)
            target, out_step = _skip(at(out, column), out_down, row)
            operands = source, step, along, right, b_down, target, out_step, rows - row, depth, left, adding
            if rows == 1 and left >= len(_LONG):
                height, width = tile(*operands, _ONE, _LONG)
            elif left >= len(_BROAD):
                height, width = tile(*operands, _SHORT, _BROAD)
            elif left > len(_SINGLE):
                height, width = tile(*operands, _TALL, _DOUBLE)
            elif left > len(_HALF):
                height, width = tile(*operands, _EIGHT, _SINGLE)
            else:
                height, width = tile(*operands, _EIGHT, _HALF)
            row += height
        column += width
