"""The Q-values of states, for compiled code and for Python."""

from collections.abc import Callable

import numpy as np

from qsweep.rl.native.structs import Floats3, Struct, callback
from qsweep.rl.replay.batches import States

Values = Callable[[States], np.ndarray]  # Q-values (seeds, actions, batch)


class ValueWriter(Struct):
    """`Values`, in the form that compiled code can call."""

    def __init__(self, values: Values) -> None:
        self._values = values

    @callback
    def write(self, states: States, q: Floats3) -> None:
        q[...] = self._values(states)


def writer_of(values: Values) -> ValueWriter:
    return values if isinstance(values, ValueWriter) else ValueWriter(values)
