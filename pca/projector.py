"""Projection of frames as they are seen. Few pixels change between two frames, so only those are multiplied."""

import numpy as np
from numba import njit

from qsweep.pca.basis import Basis
from qsweep.pca.lanes import add_scaled, load, load_word, store

_BLOCK = 32  # components summed at once, in four registers


class Projector:
    """Writes `basis.project((frames - previous) / 255) * scales` into `out`; without `previous`, of `frames / 255`.

    `frames` and `previous` are (n, height, width) uint8 and C-contiguous; `out` is (n, k) float32.
    """

    def __init__(self, basis: Basis, scales: np.ndarray) -> None:
        self._count, pixels = basis.components.shape
        if pixels % 8:
            raise ValueError(f"a frame must have a multiple of 8 pixels, not {pixels}")
        scaled = np.zeros((-(-self._count // _BLOCK) * _BLOCK, pixels), np.float32)
        scaled[: self._count] = basis.components * np.asarray(scales)[:, None]
        self._table = _aligned(scaled.reshape(-1, _BLOCK, pixels).transpose(0, 2, 1) / np.float32(255))
        self._at_zero = -np.einsum("kp,p->k", scaled, basis.mean, dtype=np.float64).astype(np.float32)
        # A lone frame is taken as a change from the mean frame, which equals it wherever nothing ever moves.
        self._usual = np.rint(basis.mean * 255).clip(0, 255).astype(np.uint8).reshape(1, *basis.shape)
        self._at_usual = np.einsum("kp,p->k", scaled, self._usual.ravel() / 255 - basis.mean).astype(np.float32)
        self._where = np.empty(pixels + 1, np.uint32)
        self._change = np.empty(pixels + 1 + _BLOCK, np.float32)

    def __call__(self, frames: np.ndarray, previous: np.ndarray | None, out: np.ndarray) -> None:
        before, origin = (self._usual, self._at_usual) if previous is None else (previous, self._at_zero)
        if not _project(frames, before, self._table, origin, self._count, self._where, self._change, out):
            raise ValueError(f"frames {frames.shape}, {before.shape} and codes {out.shape} do not fit the basis")


def _aligned(table: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line, so that a pixel's block takes two lines and not three."""
    room = np.empty(table.size + 16, np.float32)
    copy = room[-room.ctypes.data % 64 // 4 :][: table.size].reshape(table.shape)
    copy[...] = table
    return copy


@njit(cache=True)
def _project(
    frames: np.ndarray,
    previous: np.ndarray,  # one for each frame, or one for all
    table: np.ndarray,  # (blocks, pixels, _BLOCK)
    origin: np.ndarray,  # the codes of no change
    count: int,
    where: np.ndarray,
    change: np.ndarray,
    out: np.ndarray,
) -> bool:
    n, pixels = len(frames), table.shape[1]
    shared = len(previous) == 1
    if frames.size != n * pixels or previous.size != (1 if shared else n) * pixels or out.shape != (n, count):
        return False
    sums = pixels + 1  # the end of `change` is room for one block's sums
    for i in range(n):
        now, before = i * pixels, 0 if shared else i * pixels
        changed = np.uint64(0)
        for start in range(0, pixels, 8):
            new, old = load_word(frames, now + start), load_word(previous, before + start)
            if new != old:
                for byte in range(8):
                    difference = (new >> 8 * byte & 255) - (old >> 8 * byte & 255)
                    where[changed] = (start + byte) * _BLOCK
                    change[changed] = difference
                    changed += np.uint64(difference != 0)
        for first in range(0, count, _BLOCK):
            a, b = load(origin, first), load(origin, first + 8)
            c, d = load(origin, first + 16), load(origin, first + 24)
            for j in range(changed):
                row, factor = first * pixels + where[j], change[j]
                a = add_scaled(a, factor, load(table, row))
                b = add_scaled(b, factor, load(table, row + 8))
                c = add_scaled(c, factor, load(table, row + 16))
                d = add_scaled(d, factor, load(table, row + 24))
            store(change, sums, a)
            store(change, sums + 8, b)
            store(change, sums + 16, c)
            store(change, sums + 24, d)
            for lane in range(min(_BLOCK, count - first)):
                out[i, first + lane] = change[sums + lane]
    return True
