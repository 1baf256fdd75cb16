"""A game's picture to a small grey frame."""

import numpy as np
from PIL import Image


def grey(picture: np.ndarray) -> Image.Image:
    return Image.fromarray(picture).convert("L")


def shrink(picture: np.ndarray, side: int) -> np.ndarray:
    """Ge and Ouyang's frame: grey, and squashed to a square with a bicubic filter."""
    return np.asarray(grey(picture).resize((side, side), Image.Resampling.BICUBIC))
