"""Projection of frames as they are seen. Few pixels change between two frames, so only those are multiplied."""

import numpy as np

from qsweep.pca.basis import Basis
from qsweep.rl.native.pointers import at, copy
from qsweep.rl.native.simd import load, store
from qsweep.rl.native.structs import Bytes2, Floats1, Floats2, Ints1, Struct, compiled
from qsweep.rl.replay.ring import IDLE

_BLOCK = 32  # components summed at once, in registers
_LANES = (0,) * _BLOCK


class Projector(Struct):
    """Writes `basis.project((frames - previous) / 255) * scales` into `out`; without `previous`, of `frames / 255`.

    `frames` and `previous` are (n, height, width) uint8 and C-contiguous; `out` is (n, k) float32.
    """

    _count: int
    _usual: Bytes2
    _table: Floats2  # (blocks * pixels, _BLOCK)
    _at_zero: Floats2  # (blocks, _BLOCK): the codes of no change from the previous frame
    _at_usual: Floats2  # and from the usual one
    _where: Ints1  # the pixels that changed
    _change: Floats1
    _sums: Floats2

    def __init__(self, basis: Basis, scales: np.ndarray) -> None:
        self._count, pixels = basis.components.shape
        if pixels % 8:
            raise ValueError(f"a frame must have a multiple of 8 pixels, not {pixels}")
        # A lone frame is taken as a change from the mean frame, which equals it wherever nothing ever moves.
        self._usual = np.rint(basis.mean * 255).clip(0, 255).astype(np.uint8).reshape(1, pixels)
        blocks = -(-self._count // _BLOCK)
        self._table = _aligned_zeros(blocks * pixels)
        self._at_zero, self._at_usual = np.zeros((2, blocks, _BLOCK), np.float32)
        for block in range(blocks):  # one at a time, since the allocator would keep the room of whole copies
            part = slice(block * _BLOCK, (block + 1) * _BLOCK)
            scaled = (basis.components[part] * scales[part, None]).astype(np.float32)
            self._table[block * pixels : (block + 1) * pixels, : len(scaled)] = scaled.T / np.float32(255)
            self._at_zero[block, : len(scaled)] = -np.einsum("kp,p->k", scaled, basis.mean, dtype=np.float64)
            self._at_usual[block, : len(scaled)] = np.einsum("kp,p->k", scaled, self._usual.ravel() / 255 - basis.mean)
        self._where, self._change = np.empty(pixels + 1, np.int64), np.empty(pixels + 1, np.float32)
        self._sums = np.empty_like(self._at_zero)

    def __call__(self, frames: np.ndarray, previous: np.ndarray | None, out: np.ndarray) -> None:
        now = frames.reshape(n := len(frames), -1)
        before = now[:0] if previous is None else previous.reshape(n, -1)
        if {now.shape[1], before.shape[1]} != {self._usual.size} or out.shape != (n, self._count):
            raise ValueError(f"frames {frames.shape} and codes {out.shape} do not fit the basis")
        self.project(now, before, np.zeros(n, np.int64), codes := np.empty(out.shape, np.float32))
        out[...] = codes

    @compiled
    def project(self, frames: Bytes2, previous: Bytes2, actions: Ints1, out: Floats2) -> None:
        """The frames whose action is not `IDLE`, into the start of their rows of `out`. `previous` may be empty."""
        pixels, table, origin = frames.shape[1], self._table, self._at_zero if previous.size else self._at_usual
        where, change = at(self._where, 0), at(self._change, 0)
        if pixels != self._usual.size:
            raise ValueError("the frames do not fit the basis")
        for i in range(len(frames)):
            if actions[i] == IDLE:
                continue
            now, before = frames[i].view(np.int64), (previous[i] if previous.size else self._usual[0]).view(np.int64)
            changed = 0
            for word in range(pixels // 8):
                new, old = now[word], before[word]
                if new != old:
                    for byte in range(8):
                        difference = (new >> 8 * byte & 255) - (old >> 8 * byte & 255)
                        where[changed], change[changed] = word * 8 + byte, difference
                        changed += difference != 0
            for block in range(len(origin)):
                total = load(origin, block, 0, _LANES)
                for j in range(changed):
                    total += load(table, block * pixels + where[j], 0, _LANES) * change[j]
                store(self._sums, block, 0, total)
            copy(at(self._sums, 0), at(out, i * out.shape[1]), self._count)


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
