"""Observations and rewards brought to a size that suits a network, by each seed's running statistics.

Replay holds both as the game gave them. They are scaled as they are read, so old and new ones are always scaled alike.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from qsweep.rl.native.pointers import Pointer, at
from qsweep.rl.native.simd import load_part, splat, store_part, where_above
from qsweep.rl.native.structs import Doubles3, Floats3, Ints1, Struct, compiled, inner
from qsweep.rl.replay.batches import SHORT_ROW, States
from qsweep.rl.replay.ring import IDLE

CLIP = 10.0  # a scaled observation is at most this many standard deviations from the mean
_REWARD_RANGE = 100  # the largest scaled reward is at most this


class Scaling(NamedTuple):
    """What a saved policy needs of one seed's scaling, as plain values."""

    dtype: str = "float32"  # of the game's observations
    terms: list[list[float]] | None = None  # of its `ObservationScaler`, if it has one
    reward: float = 1.0  # what one unit of its Q-values is worth


@register_jitable
def flag_factor(flags: float, lit: float) -> float:
    """What brings the mean square of `flags` numbers to 1, if `lit` of them are 1 on average and the rest are 0."""
    return min(math.sqrt(flags / max(lit, 1.0)), CLIP)


@inner
def _observe(moments: np.ndarray, terms: np.ndarray, row: Pointer, width: int) -> None:
    """Merge a row into its channels' count, mean and sum of squared deviations (Chan et al., 1979)."""
    count, mean, squares, graded = moments[0], moments[1], moments[2], moments[3]
    flags = lit = 0.0
    for c in range(len(count)):
        shift = spread = 0.0
        for j in range(c * width, (c + 1) * width):
            value = np.float64(row[j])
            shift += value - mean[c]
            spread += (value - mean[c]) * (value - mean[c])
            if value != 0 and value != 1:
                graded[c] = 1
        count[c] += width
        mean[c] += shift / count[c]
        squares[c] += spread - shift * shift / count[c]
        if graded[c]:
            deviation = math.sqrt(max(squares[c], 0.0) / count[c])
            terms[0, c] = mean[c]
            terms[1, c] = 1 / deviation if deviation > 1e-7 * abs(mean[c]) + 1e-30 else 0
        else:
            flags, lit = flags + width, lit + mean[c] * width
    factor = flag_factor(flags, lit)
    for c in range(len(count)):
        if not graded[c]:
            terms[1, c] = factor


@inner
def _scale(rows: np.ndarray, slots: np.ndarray, terms: np.ndarray, clip: np.float32, out: np.ndarray) -> None:
    count, (seeds, length, size), channels = slots.shape[1] * slots.shape[2], rows.shape, terms.shape[2]
    width = size // channels
    for seed in range(seeds):
        chosen, shifts, factors = at(slots, seed * count), at(terms[seed], 0), at(terms[seed], channels)
        for i in range(count):
            source, target = at(rows, (seed * length + chosen[i]) * size), at(out[seed], i * size)
            for c in range(channels):
                shift, factor = shifts[c], factors[c]
                for j in range(c * width, (c + 1) * width):
                    target[j] = min(max((np.float32(source[j]) - shift) * factor, -clip), clip)


@inner
def _scale_vectors(rows: np.ndarray, slots: np.ndarray, terms: np.ndarray, clip: np.float32, out: np.ndarray) -> None:
    """`_scale`, for floats of which each is a channel."""
    count, (seeds, length, size) = slots.shape[1] * slots.shape[2], rows.shape
    for seed in range(seeds):
        chosen, own = at(slots, seed * count), at(terms[seed], 0)
        # What is stored past the end of a row is overwritten, since the start of the next row comes later.
        for j in range((size - 1) // len(SHORT_ROW) * len(SHORT_ROW), -1, -len(SHORT_ROW)):
            source, target, left = at(rows, seed * length * size + j), at(out[seed], j), size - j
            shift, factor = load_part(at(own, j), left, SHORT_ROW), load_part(at(own, size + j), left, SHORT_ROW)
            for i in range(count):
                x = (load_part(at(source, chosen[i] * size), left, SHORT_ROW) - shift) * factor
                x = where_above(x, clip, clip, x)
                x = where_above(splat(-clip, SHORT_ROW), x, -clip, x)
                store_part(at(target, i * size), (count - i) * size - j, x)


class ObservationScaler(Struct):
    """A network's input is `clip((observation - shift) * factor)`, with one shift and factor for each channel.

    Each number of a vector is a channel. If the scaler `adapts`, they standardise every channel that has shown a value
    other than 0 and 1. The rest are flags, such as a one-hot code, and a rare one would become very large. So they
    share one factor, which brings their mean square to 1, and zero stays zero.
    """

    adapts: bool
    clip: float
    terms: Floats3  # (seeds, 2, channels): shift, factor
    moments: Doubles3  # (seeds, 4, channels): count, mean, squared deviations, whether it is not a flag

    def __init__(self, seeds: int, channels: int, adapts: bool, factor: float = 1.0) -> None:
        self.adapts, self.clip = adapts, CLIP if adapts else np.inf
        self.terms, self.moments = np.zeros((seeds, 2, channels), np.float32), np.zeros((seeds, 4, channels))
        self.terms[:, 1] = factor

    @compiled
    def observe(self, actions: Ints1, states: States) -> None:
        """Count the newest row of the one state of each seed whose action is not `IDLE`."""
        floats, channels = states.floats, self.terms.shape[2]
        for seed in range(len(actions) if self.adapts else 0):
            if actions[seed] != IDLE:
                moments, terms, slot = self.moments[seed], self.terms[seed], states.slots[seed, 0, -1]
                if floats.size:
                    _observe(moments, terms, at(floats[seed, slot], 0), floats.shape[2] // channels)
                else:
                    _observe(moments, terms, at(states.bytes[seed, slot], 0), states.bytes.shape[2] // channels)

    @staticmethod
    def room_for(states: States) -> States:
        if states.classes:
            return States(states.rows, states.slots, states.classes)
        seeds, batch, window = states.slots.shape
        return States.in_order(seeds, batch, window, states.rows.shape[2])

    @compiled
    def scale(self, states: States, room: States) -> None:
        """`room` is what `room_for` gave for `states`."""
        if states.classes:
            room.level = self.terms[0, 1, 0]
        elif states.floats.size and states.floats.shape[2] == self.terms.shape[2]:
            _scale_vectors(states.floats, states.slots, self.terms, np.float32(self.clip), room.floats)
        elif states.floats.size:
            _scale(states.floats, states.slots, self.terms, np.float32(self.clip), room.floats)
        else:
            _scale(states.bytes, states.slots, self.terms, np.float32(self.clip), room.floats)

    def __call__(self, states: States) -> States:
        self.scale(states, room := self.room_for(states))
        return room

    def state(self) -> dict[str, Any]:
        return {"terms": self.terms, "moments": self.moments}

    def restore(self, state: dict[str, Any]) -> None:
        self.terms[...], self.moments[...] = state["terms"], state["moments"]


@register_jitable
def reward_scale(total: float, count: float, largest: float) -> float:
    """What a seed's rewards are divided by: the mean size of the `count` that were not zero.

    The floor keeps a rare prize among tiny penalties within reach.
    """
    return max(total / count, largest / _REWARD_RANGE) if count else 1.0
