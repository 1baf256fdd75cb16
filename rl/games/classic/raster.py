"""Shapes to small grey frames, as pygame and then Pillow's bicubic filter would give them, touching only what moves.

Shapes are painted at full size on a canvas that holds the background. The canvas is cut into strips 8 pixels wide, and
each strip remembers which rows were painted. Only those are filtered, as a change to the background's filtered image,
and then wiped. Like Pillow, we filter along rows, round to bytes, and filter along columns.
"""

from typing import Any

import numpy as np

from qsweep.jit import njit
from qsweep.rl.games.classic import physics
from qsweep.rl.native import pointers
from qsweep.rl.native.simd import floor, load, splat, store, where_above
from qsweep.rl.native.structs import Bytes2, Bytes3, Doubles1, Floats2, Ints1, Ints2, Struct, compiled

SIDE = 80
_EIGHT = (0,) * 8
_STRIDE = SIDE + 8  # of a filtered row: a strip's eight outputs may start at the last column
# Nothing here allocates, so reference counting is off: it would cost more than a pixel does.
_LEAN: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_inner = njit(forceinline=True, **_LEAN | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True})


def _distances(size: int) -> np.ndarray:
    """(SIDE, size) from each output pixel to each source pixel, in output pixels."""
    return np.abs((np.arange(size) + 0.5) * SIDE / size - (np.arange(SIDE)[:, None] + 0.5))


def _bicubic(size: int) -> np.ndarray:
    """(SIDE, size) weights of Keys' kernel (a = -0.5), widened to the reduction, in Pillow's 22 bits."""
    distance = _distances(size)
    near, far = (1.5 * distance - 2.5) * distance**2 + 1, ((distance - 5) * distance + 8) * distance * -0.5 + 2
    weights = np.where(distance < 1, near, np.where(distance < 2, far, 0))
    return np.rint(weights / weights.sum(axis=1, keepdims=True) * 2**22) / 2**22


class Backdrop:
    """What never changes in one game's picture.

    `background` is (height, width) grey with y upwards, `disc` is a square of opacities, and `mixes` is the grey level
    for each (ink, grey level under it, opacity).
    """

    def __init__(self, background: np.ndarray, disc: np.ndarray, mixes: np.ndarray) -> None:
        height, width = background.shape
        strips = -(-width // 8)
        padded = np.pad(background, ((0, 0), (0, strips * 8 - width)))
        self.strips = np.ascontiguousarray(padded.reshape(height, strips, 8).transpose(1, 0, 2))

        across = np.pad(_bicubic(width), ((0, 8), (0, strips * 8 - width))).reshape(_STRIDE, strips, 8)
        down = _bicubic(height)[:, ::-1]
        self.narrow = (padded @ across.reshape(_STRIDE, -1).T).astype(np.float32)
        narrow = np.floor(self.narrow[:, :SIDE] + 0.5).clip(0, 255)
        self.frame = np.floor(down @ narrow + 0.5).clip(0, 255).astype(np.uint8)

        # `reach` holds the first and last output column of each strip, then the first and last source row of each
        # output row, then the first and last output row of each source row.
        near = _distances(height)[:, ::-1] < 2
        self.reach = np.concatenate([_span(np.abs(across).sum(axis=2).T > 0), _span(near), _span(near.T)])
        self.across = np.array([across[self.reach[s, 0] :, s][:8].T for s in range(strips)], np.float32).reshape(-1, 8)
        self.down = np.ascontiguousarray(down, np.float32)

        # The disc as runs of (dy, first dx, last dx, opacity): a solid one for each row, and its soft edge.
        radius = len(disc) // 2
        solid = [(y, first, last, 255) for y, (first, last) in enumerate(_span(disc == 255))]
        soft = [(y, x, x, disc[y, x]) for y, x in np.argwhere((disc > 0) & (disc < 255))]
        self.disc = np.array(solid + soft, np.int64) - (radius, radius, radius, 0)
        self.width, self.mixes = width, mixes


def _span(mask: np.ndarray) -> np.ndarray:
    """The first and last true column of each row."""
    return np.stack([mask.argmax(axis=1), mask.shape[1] - 1 - mask[:, ::-1].argmax(axis=1)], axis=1)


@_inner
def _blend(canvas: np.ndarray, width: int, height: int, x: int, y: int, mix: np.ndarray, opacity: int) -> None:
    if 0 <= x < width and 0 <= y < height:
        at = np.uint64((x >> 3) * height + y)
        canvas[at, x & 7] = mix[canvas[at, x & 7], np.uint64(opacity)]


@_inner
def _fill(words: np.ndarray, width: int, height: int, left: int, right: int, y: int, grey: int) -> None:
    left, right = max(left, 0), min(right, width - 1)
    if left <= right and 0 <= y < height:
        ink, mask = grey * 0x0101010101010101, -1 << 8 * (left & 7)
        at, last = (left >> 3) * height + y, (right >> 3) * height + y
        while at < last:
            words[np.uint64(at)] ^= (words[np.uint64(at)] ^ ink) & mask
            at, mask = at + height, -1
        words[np.uint64(at)] ^= (words[np.uint64(at)] ^ ink) & mask & ~(-256 << 8 * (right & 7))


@_inner
def _mark(painted: np.ndarray, strip: int, low: int, high: int) -> None:
    painted[strip, 0], painted[strip, 1] = min(painted[strip, 0], low), max(painted[strip, 1], high)


@_inner
def _soften(canvas: np.ndarray, width: int, height: int, x0: int, y0: int, x1: int, y1: int, mix: np.ndarray) -> None:
    """Wu's antialiased line along a clockwise edge."""
    if x0 == x1 or y0 == y1 or max(x0, x1) < 0 or min(x0, x1) >= width:
        return
    rise = np.float32(y1 - y0) / np.float32(x1 - x0)
    seen0, seen1 = min(max(x0, 0), width - 1), min(max(x1, 0), width - 1)
    clipped, rising = seen0 != x0 or seen1 != x1, y1 > y0
    x0, y0 = seen0, y0 + int(np.float32(seen0 - x0) * rise)
    x1, y1 = seen1, y1 + int(np.float32(seen1 - x1) * rise)
    _blend(canvas, width, height, x0, y0, mix, np.int64(255))
    _blend(canvas, width, height, x1, y1, mix, np.int64(255))
    if not rising:
        x0, y0, x1, y1 = x1, y1, x0, y0
    dx, dy, way = abs(x1 - x0), y1 - y0, 1 if x1 > x0 else -1
    steep, length = dy > dx, max(dx, dy)
    slope = (min(dx, dy) << 16) // max(length, 1)
    # Each step has a nearer and a farther pixel. The polygon covers the inner one, unless clipping moved the line.
    outer = np.int64((rising == (way < 0)) == steep)
    for farther in range(0 if clipped else outer, 2 if clipped else outer + 1):
        for step in range(1, length):
            aside, share = (step * slope >> 16) + farther, step * slope >> 8 & 255
            x, y = (aside, step) if steep else (step, aside)
            _blend(canvas, width, height, x0 + way * x, y0 + y, mix, 255 * (share if farther else 255 - share) >> 8)


@_inner
def _polygon(
    canvas: np.ndarray,
    words: np.ndarray,
    painted: np.ndarray,
    width: int,
    height: int,
    shape: np.ndarray,
    mix: np.ndarray,
) -> None:
    grey, low, top = np.int64(mix[0, 255]), 0, shape[3]
    for corner in range(4):
        after = corner + 1 & 3
        x0, y0, x1, y1 = shape[2 + 2 * corner], shape[3 + 2 * corner], shape[2 + 2 * after], shape[3 + 2 * after]
        _soften(canvas, width, height, x0, y0, x1, y1, mix)
        low, top = corner if y0 < shape[3 + 2 * low] else low, max(top, y0)
        if x0 > x1:
            x0, y0, x1, y1 = x1, y1, x0, y0
        for strip in range(max(x0 - 1, 0) >> 3, (min(x1 + 1, width - 1) >> 3) + 1):
            a, b = y0, y1
            if x0 < x1:
                a = y0 + int((max(strip * 8 - 2, x0) - x0) * (y1 - y0) / (x1 - x0))
                b = y0 + int((min(strip * 8 + 9, x1) - x0) * (y1 - y0) / (x1 - x0))
            _mark(painted, strip, min(a, b) - 2, max(a, b) + 2)

    # Climb both sides from the lowest corner, in 16.16 fixed point.
    y, left, right = shape[3 + 2 * low], low, low
    while y < top:
        while shape[3 + 2 * (left + 1 & 3)] <= y:
            left = left + 1 & 3
        while shape[3 + 2 * (right - 1 & 3)] <= y:
            right = right - 1 & 3
        lx, ly, rx, ry = shape[2 + 2 * left], shape[3 + 2 * left], shape[2 + 2 * right], shape[3 + 2 * right]
        ldx, ldy = shape[2 + 2 * (left + 1 & 3)] - lx, shape[3 + 2 * (left + 1 & 3)] - ly
        rdx, rdy = shape[2 + 2 * (right - 1 & 3)] - rx, shape[3 + 2 * (right - 1 & 3)] - ry
        stop = min(ly + ldy, ry + rdy)
        lstep, rstep = (1 << 40) // ldy + 1, (1 << 40) // rdy + 1  # spares a division in every row
        for row in range(y, stop + (stop == top)):
            first = lx + (((row - ly) * lstep >> 24) * ldx + 32769 >> 16)
            last = rx + (((row - ry) * rstep >> 24) * rdx + 32767 >> 16)
            _fill(words, width, height, first, last, row, grey)
        y = stop


@_inner
def _four_rows(matrix: np.ndarray, row: int) -> tuple[Any, Any, Any, Any]:
    first, second = load(matrix, row, 0, _EIGHT), load(matrix, row + 1, 0, _EIGHT)
    return first, second, load(matrix, row + 2, 0, _EIGHT), load(matrix, row + 3, 0, _EIGHT)


@_inner
def _to_grey(levels: Any) -> Any:
    whole = floor(levels + 0.5)
    whole = where_above(whole, 0, whole, 0)
    return where_above(whole, 255, 255, whole)


class Painter(Struct):
    """Draws one of the games into `frames`, (n, SIDE, SIDE) bytes."""

    _game: int
    _shapes: Ints2
    _frames: Bytes2  # (n * SIDE, SIDE)
    _canvas: Bytes2  # (strips * height, 8), then the background likewise
    _canvas_words: Ints1  # the canvas, a row of a strip at a time
    _painted: Ints2  # the lowest and highest row of each strip, then of each block of 8 output columns
    _narrow: Floats2  # (height, _STRIDE) changes to the filtered rows, then the background's filtered rows
    _room: Floats2  # for one strip or block
    _width: int
    _disc: Ints2
    _mixes: Bytes3
    _across: Floats2
    _down: Floats2
    _reach: Ints2
    _empty: Bytes2

    def __init__(self, game: int, backdrop: Backdrop, frames: np.ndarray) -> None:
        b = backdrop
        strips, height, _ = b.strips.shape
        self._game, self._shapes, self._frames = game, np.zeros(physics.SHAPES, np.int64), frames.reshape(-1, SIDE)
        self._canvas = np.stack([b.strips, b.strips]).reshape(-1, 8)
        self._canvas_words = self._canvas.view(np.int64).ravel()
        self._painted = np.tile([height, -1], (strips + SIDE // 8, 1))
        self._narrow = np.concatenate([np.zeros_like(b.narrow), b.narrow])
        self._room = np.zeros((height, 8), np.float32)
        self._width, self._disc, self._mixes, self._empty = b.width, b.disc, b.mixes, b.frame
        self._across, self._down, self._reach = b.across, b.down, b.reach

    @compiled
    def paint(self, state: Doubles1, i: int) -> None:
        """Draw `state` into `frames[i]`."""
        shapes, frames, canvas, words = self._shapes, self._frames, self._canvas, self._canvas_words
        painted, narrow, room, width, disc = self._painted, self._narrow, self._room, self._width, self._disc
        mixes, across, down, reach = self._mixes, self._across, self._down, self._reach
        strips, height = len(across) // 8, down.shape[1]
        background = strips * height
        physics.show(self._game, state, shapes)
        for j in range(len(shapes)):
            mix, x, y = mixes[shapes[j, 1]], shapes[j, 2], shapes[j, 3]
            grey = np.int64(mix[0, 255])
            if shapes[j, 0] == 4:
                _polygon(canvas, words, painted, width, height, shapes[j], mix)
            elif shapes[j, 0] == 1:
                for run in range(len(disc)):
                    if disc[run, 3] == 255:
                        _fill(words, width, height, x + disc[run, 1], x + disc[run, 2], y + disc[run, 0], grey)
                    else:
                        _blend(canvas, width, height, x + disc[run, 1], y + disc[run, 0], mix, disc[run, 3])
                radius = -disc[0, 0]
                for strip in range(max(x - radius, 0) >> 3, (min(x + radius, width - 1) >> 3) + 1):
                    _mark(painted, strip, y - radius, y + radius)

        for strip in range(strips):
            low, high = max(painted[strip, 0], 0), min(painted[strip, 1], height - 1)
            painted[strip, 0], painted[strip, 1] = height, -1
            if low > high:
                continue
            for y in range(low, high + 1):
                at = strip * height + y
                store(room, y, 0, load(canvas, at, 0, _EIGHT) - load(canvas, background + at, 0, _EIGHT))
                words[np.uint64(at)] = words[np.uint64(background + at)]
            column, at = reach[strip, 0], strip * 8
            weights, others = _four_rows(across, at), _four_rows(across, at + 4)
            for y in range(low, high + 1):
                left, right = load(narrow, y, column, _EIGHT), splat(0, _EIGHT)
                for x in range(4):
                    left += weights[x] * room[np.uint64(y), x]
                    right += others[x] * room[np.uint64(y), x + 4]
                store(narrow, y, column, left + right)
            _mark(painted, strips + (column >> 3), low, high)
            _mark(painted, strips + (reach[strip, 1] >> 3), low, high)

        pointers.copy(pointers.at(self._empty, 0), pointers.at(frames, i * SIDE * SIDE), SIDE * SIDE)
        for block in range(SIDE // 8):
            low, high = painted[strips + block, 0], painted[strips + block, 1]
            painted[strips + block, 0], painted[strips + block, 1] = height, -1
            if low > high:
                continue
            first, last, column = reach[strips + SIDE + high, 0], reach[strips + SIDE + low, 1], block * 8
            for y in range(reach[strips + last, 0], reach[strips + first, 1] + 1):
                store(room, y, 0, _to_grey(load(narrow, y, column, _EIGHT) + load(narrow, height + y, column, _EIGHT)))
                store(narrow, y, column, splat(0, _EIGHT))
            for row in range(first, last + 1):
                total = splat(0, _EIGHT)
                for y in range(reach[strips + row, 0], reach[strips + row, 1] + 1):
                    total += load(room, y, 0, _EIGHT) * down[np.uint64(row), np.uint64(y)]
                store(frames, i * SIDE + row, column, _to_grey(total))
