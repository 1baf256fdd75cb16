"""What stands still in the compiled games. pygame draws it once in each process."""

import os
from functools import cache

import numpy as np

from qsweep.rl.games.classic.physics import ACROBOT, CARTPOLE, MOUNTAIN_CAR
from qsweep.rl.games.classic.raster import Backdrop
from qsweep.rl.games.frames import grey

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
import pygame
from pygame import gfxdraw

# The picture's size, the disc's radius, and the colours of bodies and joints.
_LOOKS = {
    CARTPOLE: ((600, 400), 5, (202, 152, 101), (129, 132, 203)),
    ACROBOT: ((500, 500), 11, (0, 204, 204), (204, 204, 0)),
    MOUNTAIN_CAR: ((600, 400), 8, (0, 0, 0), (128, 128, 128)),
}


@cache
def backdrop(game: int) -> Backdrop:
    size, radius, body, joint = _LOOKS[game]
    background = _white(size)
    if game == MOUNTAIN_CAR:
        places = np.linspace(-1.2, 0.6, 100)
        hill = np.stack([places + 1.2, np.sin(3 * places) * 0.45 + 0.55], axis=1) * (600 / (0.6 + 1.2))
        pygame.draw.aalines(background, "black", False, hill.tolist())
        gfxdraw.vline(background, 566, 332, 382, (0, 0, 0))
        for part in (gfxdraw.aapolygon, gfxdraw.filled_polygon):
            part(background, [(566, 382), (566, 372), (591, 377)], (204, 204, 0))
    else:
        gfxdraw.hline(background, 0, size[0], 100 if game == CARTPOLE else 363, (0, 0, 0))

    disc = _white((2 * radius + 5,) * 2)
    gfxdraw.aacircle(disc, radius + 2, radius + 2, radius, (0, 0, 0))
    gfxdraw.filled_circle(disc, radius + 2, radius + 2, radius, (0, 0, 0))
    return Backdrop(_pixels(background), 255 - _pixels(disc)[2:-2, 2:-2], _mixes(np.array([(0, 0, 0), body, joint])))


def _mixes(inks: np.ndarray) -> np.ndarray:
    """The grey level for each (ink, grey level under it, opacity). Blending in grey would round differently."""
    under = np.arange(256).repeat(3).reshape(256, 1, 3)
    under[np.asarray(grey(inks[None].astype(np.uint8)))[0], 0] = inks
    mixed = under + ((inks[:, None, None] - under) * np.arange(256)[:, None] >> 8)
    mixed[:, :, 255] = inks[:, None]
    return np.array(grey(mixed.astype(np.uint8).reshape(-1, 256, 3))).reshape(-1, 256, 256)


def _white(size: tuple[int, int]) -> pygame.Surface:
    surface = pygame.Surface(size)
    surface.fill("white")
    return surface


def _pixels(surface: pygame.Surface) -> np.ndarray:
    return np.asarray(grey(pygame.surfarray.array3d(surface))).T
