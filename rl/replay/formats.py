"""How each model's observations are held in replay."""

from typing import NamedTuple

import numpy as np

from qsweep.pca.mini import mini_side
from qsweep.rl.config import Config


class RowFormat(NamedTuple):
    """Rows as a network reads them."""

    dtype: str
    unit: float  # what one step of a stored value is worth
    subtracts: bool  # replay holds frames, and a state is the differences between them
    centred: bool  # most of a state is zero
    window: int  # rows of replay in one state
    one_hot: int = 0  # an observation is this many one-hot codes, and replay holds only the places of their ones


def row_format(config: Config, one_hot: int = 0) -> RowFormat:
    differences = config.observation == "pixels"
    if config.observation == "image":  # a scaler turns what replay holds into floats
        return RowFormat("float32", 1.0, False, False, config.history)
    if config.kind.input == "image":
        return RowFormat("uint8", 1 / 255, differences, differences, config.history + differences)
    if config.kind.input == "rebuilt":
        return RowFormat("int8", 1 / 127, False, differences, config.history)
    return RowFormat("float32", 1.0, False, True, config.history, one_hot)


def stored_dtype(config: Config, observed: np.dtype) -> np.dtype:
    return observed if config.observation == config.kind.input == "image" else np.dtype(row_format(config).dtype)


def stored_shape(config: Config, observed: tuple[int, ...], components: int) -> tuple[int, ...]:
    if config.kind.input == "components":
        return (components,)
    if config.kind.input == "mini":
        return (mini_side(components, len(config.channels)),) * 2
    return observed
