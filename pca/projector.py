"""Projection of frames as they are seen. Few pixels change between two frames, so only those are multiplied."""

import numpy as np
from numba import njit

from qsweep.pca.basis import Basis
from qsweep.pca.simd import load, store

_BLOCK = 32  # components summed at once, in registers
_LANES = (0,) * _BLOCK


class Projector:
    """Writes `basis.project((frames - previous) / 255) * scales` into `out`; without `previous`, of `frames / 255`.

    `frames` and `previous` are (n, height, width) uint8 and C-contiguous; `out` is (n, k) float32.
    """

    def __init__(self, basis: Basis, scales: np.ndarray) -> None:
        self._count, pixels = basis.components.shape
        if pixels % 8:
            raise ValueError(f"a frame must have a multiple of 8 pixels, not {pixels}")
        # A lone frame is taken as a change from the mean frame, which equals it wherever nothing ever moves.
        self._usual = np.rint(basis.mean * 255).clip(0, 255).astype(np.uint8).reshape(1, *basis.shape)
        blocks = -(-self._count // _BLOCK)
        self._table = _aligned_zeros(blocks * pixels)
        self._at_zero, self._at_usual = np.zeros((2, blocks, _BLOCK), np.float32)
        for block in range(blocks):  # one at a time, since the allocator would keep the room of whole copies
            part = slice(block * _BLOCK, (block + 1) * _BLOCK)
            scaled = (basis.components[part] * scales[part, None]).astype(np.float32)
            self._table[block * pixels : (block + 1) * pixels, : len(scaled)] = scaled.T / np.float32(255)
            self._at_zero[block, : len(scaled)] = -np.einsum("kp,p->k", scaled, basis.mean, dtype=np.float64)
            self._at_usual[block, : len(scaled)] = np.einsum("kp,p->k", scaled, self._usual.ravel() / 255 - basis.mean)
        self._room = (
            np.empty(pixels + 1, np.uint32),
            np.empty(pixels + 1, np.float32),
            np.empty((1, _BLOCK), np.float32),
        )

    def __call__(self, frames: np.ndarray, previous: np.ndarray | None, out: np.ndarray) -> None:
        before, origin = (self._usual, self._at_usual) if previous is None else (previous, self._at_zero)
        if not _project(frames, before, self._table, origin, self._count, *self._room, out):
            raise ValueError(f"frames {frames.shape}, {before.shape} and codes {out.shape} do not fit the basis")


class DenseProjector:
    """As `Projector`, for images of any shape and type, of which any part may change."""

    def __init__(self, basis: Basis, scales: np.ndarray) -> None:
        self._mean, self._matrix = basis.mean, (basis.components * scales[:, None]).astype(np.float32)

    def __call__(self, frames: np.ndarray, previous: np.ndarray | None, out: np.ndarray) -> None:
        # One image at a time: one product of all of them would round differently for each number of seeds.
        for i, frame in enumerate(frames):
            image = frame.astype(np.float32) if previous is None else frame.astype(np.float32) - previous[i]
            out[i] = self._matrix @ (image.ravel() / 255 - self._mean)


def _aligned_zeros(rows: int) -> np.ndarray:
    """Rows that start on a cache line, so that a pixel's block takes two lines and not three."""
    room = np.zeros(rows * _BLOCK + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: rows * _BLOCK].reshape(rows, _BLOCK)


@njit(cache=True)
def _project(
    frames: np.ndarray,
    previous: np.ndarray,  # one for each frame, or one for all
    table: np.ndarray,  # (blocks * pixels, _BLOCK)
    origin: np.ndarray,  # (blocks, _BLOCK), the codes of no change
    count: int,
    where: np.ndarray,
    change: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> bool:
    n, pixels = len(frames), len(table) // len(origin)
    shared = len(previous) == 1
    if frames.size != n * pixels or previous.size != (1 if shared else n) * pixels or out.shape != (n, count):
        return False
    words, old_words = frames.reshape(-1).view(np.int64), previous.reshape(-1).view(np.int64)
    for i in range(n):
        now, before = words[i * pixels // 8 :], old_words[0 if shared else i * pixels // 8 :]
        changed = np.uint64(0)
        for word in range(pixels // 8):
            new, old = now[word], before[word]
            if new != old:
                for byte in range(8):
                    difference = (new >> 8 * byte & 255) - (old >> 8 * byte & 255)
                    where[changed], change[changed] = word * 8 + byte, difference
                    changed += np.uint64(difference != 0)
        for block in range(len(origin)):
            total = load(origin, block, 0, _LANES)
            for j in range(changed):
                total += load(table, block * pixels + where[j], 0, _LANES) * change[j]
            store(sums, 0, 0, total)
            for lane in range(min(_BLOCK, count - block * _BLOCK)):
                out[i, block * _BLOCK + lane] = sums[0, lane]
    return True
