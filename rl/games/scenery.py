"""What stands still in the compiled games. pygame draws it once in each process."""

import os
from functools import cache

import numpy as np

from qsweep.rl.games.frames import grey
from qsweep.rl.games.physics import ACROBOT, CARTPOLE, MOUNTAIN_CAR
from qsweep.rl.games.raster import Backdrop

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
import pygame
from pygame import gfxdraw

_SIZE_AND_DISC_RADIUS = {CARTPOLE: ((600, 400), 5), ACROBOT: ((500, 500), 11), MOUNTAIN_CAR: ((600, 400), 8)}


@cache
def backdrop(game: int) -> Backdrop:
    size, radius = _SIZE_AND_DISC_RADIUS[game]
    scenery = _white(size)
    if game == MOUNTAIN_CAR:
        places = np.linspace(-1.2, 0.6, 100)
        hill = np.stack([places + 1.2, np.sin(3 * places) * 0.45 + 0.55], axis=1) * (600 / (0.6 + 1.2))
        pygame.draw.aalines(scenery, "black", False, hill.tolist())
        gfxdraw.vline(scenery, 566, 332, 382, (0, 0, 0))
        for part in (gfxdraw.aapolygon, gfxdraw.filled_polygon):
            part(scenery, [(566, 382), (566, 372), (591, 377)], (204, 204, 0))
    else:
        gfxdraw.hline(scenery, 0, size[0], 100 if game == CARTPOLE else 363, (0, 0, 0))

    disc = _white((2 * radius + 5,) * 2)
    gfxdraw.aacircle(disc, radius + 2, radius + 2, radius, (0, 0, 0))
    gfxdraw.filled_circle(disc, radius + 2, radius + 2, radius, (0, 0, 0))
    return Backdrop(_pixels(scenery), 255 - _pixels(disc)[2:-2, 2:-2])


def _white(size: tuple[int, int]) -> pygame.Surface:
    surface = pygame.Surface(size)
    surface.fill("white")
    return surface


def _pixels(surface: pygame.Surface) -> np.ndarray:
    return np.asarray(grey(pygame.surfarray.array3d(surface))).T
