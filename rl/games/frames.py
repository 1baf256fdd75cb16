"""A game's picture to a small grey frame."""

import numpy as np
from PIL import Image


def as_rgb(picture: np.ndarray) -> np.ndarray:
    """(height, width, 3) bytes, from grey, RGB or RGBA. Floats run from 0 to 1, unless some are above 1."""
    if picture.ndim in (2, 3) and picture.size and picture.dtype.kind in "biuf":
        if picture.dtype.kind in "bf":
            picture = np.rint(picture * (255.0 if picture.max() <= 1 else 1.0)).clip(0, 255)
        picture = np.atleast_3d(picture.astype(np.uint8, copy=False))
        if picture.shape[2] in (1, 3, 4):
            return picture.repeat(3, axis=2) if picture.shape[2] == 1 else picture[..., :3]
    raise ValueError(f"{picture.dtype} {picture.shape}, which is not a picture of (height, width, 3)")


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
