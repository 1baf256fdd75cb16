"""The matrix product of the dense layers on a CPU.

At these sizes a BLAS loses much of its rate to being called and to packing both operands. This packs only one.
Each sum runs in one order, so no result depends on where its operands lie in memory.
"""

import numpy as np
from llvmlite.binding import get_host_cpu_features
from numba import njit

from qsweep.pca.simd import load, splat, store

# Four rows of two registers each are the eight sums in flight that keep both of a core's multipliers busy.
_WIDTH = 32 if get_host_cpu_features().get("avx512f") else 16
_LANES = (0,) * _WIDTH
_DEPTH = 4096 // _WIDTH  # rows of a panel, which then fills half of the first-level cache

_lean = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", fastmath={"contract"}, _nrt=False)


@njit
def room_for(rows: int) -> np.ndarray:
    """Working space for products of up to this many rows: a panel of one operand, then a panel of sums."""
    return np.empty((_DEPTH + rows + 3, _WIDTH), np.float32)


@_lean
def multiply(a: np.ndarray, flip_a: bool, b: np.ndarray, flip_b: bool, out: np.ndarray, room: np.ndarray) -> None:
    """out = a @ b, with each operand transposed if it is flipped."""
    rows, columns = out.shape
    depth = b.shape[1] if flip_b else b.shape[0]
    if rows == 1 and not (flip_a or flip_b):
        _multiply_row(a[0], b, out[0])
        return
    down, along = (1, a.shape[1]) if flip_a else (a.shape[1], 1)
    for column in range(0, columns, _WIDTH):
        width = min(_WIDTH, columns - column)
        for start in range(0, depth, _DEPTH):
            count = min(_DEPTH, depth - start)
            _pack(b, flip_b, start, count, column, width, room)
            _multiply_panel(a, start * along, down, along, rows, count, start > 0, room)
        for row in range(rows):
            if width == _WIDTH:
                store(out, row, column, load(room, _DEPTH + row, 0, _LANES))
            else:
                for j in range(width):
                    out[row, np.uint64(column + j)] = room[np.uint64(_DEPTH + row), j]


@_lean
def _pack(b: np.ndarray, flipped: bool, start: int, count: int, column: int, width: int, room: np.ndarray) -> None:
    whole = width == _WIDTH and not flipped
    for k in range(count):
        store(room, k, 0, load(b, start + k, column, _LANES) if whole else splat(0, _LANES))
    if not whole:
        for j in range(width):
            for k in range(count):
                across, deep = np.uint64(column + j), np.uint64(start + k)
                room[k, j] = b[across, deep] if flipped else b[deep, across]


@_lean
def _multiply_panel(
    a: np.ndarray, first: int, down: int, along: int, rows: int, count: int, adding: bool, room: np.ndarray
) -> None:
    """Row i of the left operand is `a.flat[first + i * down :: along]`. A short last group repeats its last row."""
    for i in range(0, rows, 4):
        r0, r1 = first + i * down, first + min(i + 1, rows - 1) * down
        r2, r3 = first + min(i + 2, rows - 1) * down, first + min(i + 3, rows - 1) * down
        at = _DEPTH + i
        s0 = s1 = s2 = s3 = splat(0, _LANES)
        if adding:
            s0, s1 = load(room, at, 0, _LANES), load(room, at + 1, 0, _LANES)
            s2, s3 = load(room, at + 2, 0, _LANES), load(room, at + 3, 0, _LANES)
        for k in range(count):
            w, step = load(room, k, 0, _LANES), k * along
            s0 += w * a[0, np.uint64(r0 + step)]
            s1 += w * a[0, np.uint64(r1 + step)]
            s2 += w * a[0, np.uint64(r2 + step)]
            s3 += w * a[0, np.uint64(r3 + step)]
        store(room, at, 0, s0)
        store(room, at + 1, 0, s1)
        store(room, at + 2, 0, s2)
        store(room, at + 3, 0, s3)


@_lean
def _multiply_row(x: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """One row reads each weight once, so packing would not pay."""
    for j in range(len(out)):
        out[j] = 0
    for k in range(0, len(x) - 3, 4):
        x0, x1, x2, x3 = x[k], x[k + 1], x[k + 2], x[k + 3]
        b0, b1, b2, b3 = b[k], b[k + 1], b[k + 2], b[k + 3]
        for j in range(len(out)):
            out[j] = out[j] + x0 * b0[j] + x1 * b1[j] + x2 * b2[j] + x3 * b3[j]
    for k in range(len(x) // 4 * 4, len(x)):
        for j in range(len(out)):
            out[j] += x[k] * b[k, j]
