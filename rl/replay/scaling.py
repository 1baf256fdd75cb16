"""Observations and rewards brought to a size that suits a network, by each seed's running statistics.

Replay holds both as the game gave them. They are scaled as they are read, so old and new ones are always scaled alike.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from qsweep.rl.replay.ring import IDLE, States

CLIP = 10.0  # a scaled observation is at most this many standard deviations from the mean
_REWARD_RANGE = 100  # the largest scaled reward is at most this


class Scaling(NamedTuple):
    """What a saved policy needs of one seed's scaling, as plain values."""

    dtype: str = "float32"  # of the game's observations
    terms: list[list[float]] | None = None  # of its `ObservationScaler`, if it has one
    reward: float = 1.0  # what one unit of its Q-values is worth


@njit(cache=True)
def _observe(moments: np.ndarray, terms: np.ndarray, actions: np.ndarray, rows: np.ndarray) -> None:
    """Merge each row into its channels' count, mean and sum of squared deviations (Chan et al., 1979)."""
    channels = terms.shape[2]
    width = rows.shape[1] // channels
    for seed in range(len(rows)):
        if actions[seed] == IDLE:
            continue
        count, mean, squares, graded = moments[seed, 0], moments[seed, 1], moments[seed, 2], moments[seed, 3]
        flags = lit = 0.0
        for c in range(channels):
            shift = spread = 0.0
            for j in range(c * width, (c + 1) * width):
                value = np.float64(rows[seed, j])
                shift += value - mean[c]
                spread += (value - mean[c]) ** 2
                if value != 0 and value != 1:
                    graded[c] = 1
            count[c] += width
            mean[c] += shift / count[c]
            squares[c] += spread - shift * shift / count[c]
            if graded[c]:
                deviation = math.sqrt(max(squares[c], 0.0) / count[c])
                terms[seed, 0, c] = mean[c]
                terms[seed, 1, c] = 1 / deviation if deviation > 1e-7 * abs(mean[c]) + 1e-30 else 0
            else:
                flags, lit = flags + width, lit + mean[c] * width
        factor = min(math.sqrt(flags / max(lit, 1.0)), CLIP)
        for c in range(channels):
            if not graded[c]:
                terms[seed, 1, c] = factor


@njit(cache=True)
def _scale(rows: np.ndarray, slots: np.ndarray, terms: np.ndarray, clip: np.float32) -> np.ndarray:
    seeds, batch, window = slots.shape
    size, channels = rows.shape[2], terms.shape[2]
    width = size // channels
    out = np.empty((seeds, batch * window + 1, size), np.float32)
    for seed in range(seeds):
        shifts, factors = terms[seed, 0], terms[seed, 1]
        for i in range(batch):
            for w in range(window):
                source, target = rows[seed, slots[seed, i, w]], out[seed, i * window + w]
                if width == 1:
                    for j in range(size):
                        target[j] = min(max((np.float32(source[j]) - shifts[j]) * factors[j], -clip), clip)
                    continue
                for c in range(channels):
                    shift, factor = shifts[c], factors[c]
                    plane, scaled = source[c * width : (c + 1) * width], target[c * width : (c + 1) * width]
                    for j in range(width):
                        scaled[j] = min(max((np.float32(plane[j]) - shift) * factor, -clip), clip)
        for j in range(size):
            out[seed, batch * window, j] = 0
    return out


class ObservationScaler:
    """A network's input is `clip((observation - shift) * factor)`, with one shift and factor for each channel.

    Each number of a vector is a channel. If the scaler `adapts`, they standardise every channel that has shown a value
    other than 0 and 1. The rest are flags, such as a one-hot code, and a rare one would become very large. So they
    share one factor, which brings their mean square to 1, and zero stays zero.
    """

    def __init__(self, seeds: int, channels: int, adapts: bool, factor: float = 1.0) -> None:
        self.adapts, self.clip = adapts, np.float32(CLIP if adapts else np.inf)
        self.terms = np.zeros((seeds, 2, channels), np.float32)  # shift, factor
        self.terms[:, 1] = factor
        self.moments = np.zeros((seeds, 4, channels))  # count, mean, squared deviations, whether it is not a flag
        self._in_order: dict[tuple[int, ...], np.ndarray] = {}

    def observe(self, actions: np.ndarray, rows: np.ndarray) -> None:
        """Count the rows (seeds, size) of the seeds whose action is not `IDLE`."""
        if self.adapts:
            _observe(self.moments, self.terms, actions, rows)

    def __call__(self, states: States) -> States:
        shape = states.slots.shape
        if (slots := self._in_order.get(shape)) is None:
            slots = self._in_order[shape] = np.tile(np.arange(shape[1] * shape[2]).reshape(shape[1:]), (shape[0], 1, 1))
        return States(_scale(states.rows, states.slots, self.terms, self.clip), slots)

    def state(self) -> dict[str, Any]:
        return {"terms": self.terms, "moments": self.moments}

    def restore(self, state: dict[str, Any]) -> None:
        self.terms[...], self.moments[...] = state["terms"], state["moments"]


@njit(cache=True)
def reward_scales(sizes: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """What each seed's rewards are divided by: the mean size of those that were not zero.

    `sizes` is (seeds, 2): their sum and their count. The floor keeps a rare prize among tiny penalties within reach.
    """
    scales = np.ones(len(sizes))
    for seed in range(len(sizes)):
        if sizes[seed, 1]:
            scales[seed] = max(sizes[seed, 0] / sizes[seed, 1], largest[seed] / _REWARD_RANGE)
    return scales
