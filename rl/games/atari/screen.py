"""An Atari screen to an 84x84 frame."""

from functools import cache

import numpy as np

from qsweep.jit import njit

SIDE = 84
_CROPPED_BELOW = 8  # rows, as in Sprague's code


class Resizer:
    """`2013`: bilinear to a width of 84 with the shape kept, then cropped. `2015`: squashed, averaging by area."""

    def __init__(self, protocol: str, height: int, width: int) -> None:
        if protocol == "2013":
            tall = max(round(height * SIDE / width), SIDE + _CROPPED_BELOW)
            down, across = _bilinear(height, tall)[:-_CROPPED_BELOW][-SIDE:], _bilinear(width, SIDE)
        else:
            down, across = _area(height), _area(width)
        self._filters = (*_taps(down), *_taps(across))

    def __call__(self, screen: np.ndarray, frame: np.ndarray) -> None:
        _resize(screen, *self._filters, frame)


resizer = cache(Resizer)


def _bilinear(size: int, to: int) -> np.ndarray:
    centres = ((np.arange(to) + 0.5) * size / to - 0.5).clip(0, size - 1)
    return (1 - np.abs(np.arange(size) - centres[:, None])).clip(0)


def _area(size: int) -> np.ndarray:
    edges = (np.linspace(0, size, SIDE + 1)[:, None] - np.arange(size)).clip(0, 1)
    return np.diff(edges, axis=0) * SIDE / size


def _taps(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's few weights that are not zero, and where they are."""
    used = weights > 1e-9
    where = np.argsort(~used, axis=1, kind="stable")[:, : used.sum(axis=1).max()]
    return where.astype(np.uint64), np.take_along_axis(weights, where, axis=1).astype(np.float32)


@njit(cache=True)
def _resize(
    screen: np.ndarray, rows: np.ndarray, down: np.ndarray, columns: np.ndarray, across: np.ndarray, frame: np.ndarray
) -> None:
    # Both passes run along contiguous memory, so that they vectorise; between them the image is turned.
    width = screen.shape[1]
    line = np.empty(max(width, SIDE), np.float32)
    turned = np.empty((width, SIDE), np.float32)
    for y in range(SIDE):
        line[:] = 0
        for tap in range(rows.shape[1]):
            row, weight = rows[y, tap], down[y, tap]
            for x in range(width):
                line[x] += weight * np.float32(screen[row, x])
        for x in range(width):
            turned[x, y] = line[x]
    for x in range(SIDE):
        line[:] = 0.5
        for tap in range(columns.shape[1]):
            column, weight = columns[x, tap], across[x, tap]
            for y in range(SIDE):
                line[y] += weight * turned[column, y]
        for y in range(SIDE):
            frame[y, x] = np.uint8(line[y])
