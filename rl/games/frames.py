"""A game's picture to a small grey frame."""

import numpy as np
from PIL import Image


def grey(picture: np.ndarray) -> Image.Image:
    return Image.fromarray(picture).convert("L")


def shrink(picture: np.ndarray, side: int) -> np.ndarray:
    """Ge and Ouyang's frame: grey, and squashed to a square with a bicubic filter."""
    return np.asarray(grey(picture).resize((side, side), Image.Resampling.BICUBIC))


def as_picture(image: np.ndarray) -> np.ndarray:
    """A (channels, height, width) observation in RGB, to look at. Channels that are not colours are averaged."""
    shown = image if len(image) == 3 else image.mean(axis=0, keepdims=True).repeat(3, axis=0)
    low, high = min(float(shown.min()), 0), float(shown.max())
    return np.rint((shown.transpose(1, 2, 0) - low) * (255 / (high - low or 1))).astype(np.uint8)
