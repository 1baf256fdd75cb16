"""States and transitions, as replay hands them to a network."""

from typing import Self

import numpy as np

from qsweep.rl.native.pointers import at, copy, prefetch
from qsweep.rl.native.simd import load_part, store_part
from qsweep.rl.native.structs import Bools3, Bytes3, Floats3, Floats4, Ints3, MaybeNone, Struct, compiled

SHORT_ROW = (0,) * 8  # the lanes in which a row of a few floats is handled at once
_AHEAD, _MOST_AHEAD = 8, 2048  # a row is fetched from memory this many rows before its turn, up to this many bytes


class States(Struct):
    """`rows` is (seeds, slots, size), and its last row is blank.

    With `classes`, an observation is that many zeros, but for `level` at each of the places that its row lists.
    """

    slots: Ints3  # (seeds, batch, window), oldest first; before its start, an episode repeats its first slot
    floats: Floats3 | MaybeNone  # `rows`, if it holds floats
    bytes: Bytes3  # `rows` as bytes
    classes: int
    level: float

    def __init__(self, rows: np.ndarray, slots: np.ndarray, classes: int = 0) -> None:
        self.rows, self.slots, self.classes, self.level = rows, slots, classes, 1.0
        self.floats, self.bytes = rows if rows.dtype == np.float32 else None, rows.view(np.uint8)

    @classmethod
    def in_order(cls, seeds: int, batch: int, window: int, size: int) -> Self:
        """Blank states of floats, each with rows of its own."""
        slots = np.tile(np.arange(batch * window).reshape(batch, window), (seeds, 1, 1))
        return cls(np.zeros((seeds, batch * window + 1, size), np.float32), slots)

    def gather(self) -> np.ndarray:
        """(seeds, batch, window * size), with one-hot codes written out."""
        seeds, batch, window = self.slots.shape
        out = np.empty((seeds, batch, window * self.rows.shape[2]), self.rows.dtype)
        self.gather_into(out.view(np.uint8), 0, seeds)
        if not self.classes:
            return out
        codes = np.zeros((seeds, batch, window, self.classes), np.float32)
        np.put_along_axis(codes, out.reshape(seeds, batch, window, -1).astype(int), self.level, 3)
        return codes.reshape(seeds, batch, -1)

    @compiled
    def gather_into(self, out: Bytes3, first: int, last: int) -> None:
        """The rows as they are, for the seeds from `first` up to `last`."""
        rows, slots = self.bytes, self.slots
        count, (_, length, size) = slots.shape[1] * slots.shape[2], rows.shape
        for seed in range(first, last):
            chosen, held, target = at(slots, seed * count), at(rows, seed * length * size), at(out, seed * count * size)
            if self.floats.size and size <= 4 * len(SHORT_ROW):  # a call of memcpy would take longer than the copy
                for i in range(count):
                    row = load_part(at(held, chosen[i] * size), size // 4, SHORT_ROW)
                    store_part(at(target, i * size), (count - i) * size // 4, row)  # later rows overwrite the excess
                continue
            for i in range(count):
                ahead = at(held, chosen[min(i + _AHEAD, count - 1)] * size)
                for line in range(0, min(size, _MOST_AHEAD), 64):
                    prefetch(at(ahead, line))
                copy(at(held, chosen[i] * size), at(target, i * size), size)


class Batch(Struct):
    states: States
    next_states: States
    actions: Ints3  # (seeds, 1, batch)
    returns: Floats4  # (3, seeds, 1, batch): summed rewards, the discount of the next state's value, weights
    masks: Bools3 | MaybeNone  # (seeds, actions, batch): the legal actions, if the game has masks
    next_masks: Bools3 | MaybeNone

    def __init__(
        self,
        states: States,
        next_states: States,
        actions: np.ndarray,
        returns: np.ndarray,
        masks: np.ndarray | None = None,
        next_masks: np.ndarray | None = None,
    ) -> None:
        self.states, self.next_states, self.actions, self.returns = states, next_states, actions, returns
        self.masks, self.next_masks = masks, next_masks

    def of(self, states: States, next_states: States) -> Batch:
        """The same transitions, with their states in another form."""
        return Batch(states, next_states, self.actions, self.returns, self.masks, self.next_masks)
