"""The part of a network that reads states out of replay and turns them into vectors."""

from enum import IntEnum
from typing import Any, Protocol

import numpy as np

from qsweep.rl.replay.batches import States


class Mode(IntEnum):
    """What a forward pass is for, and so which statistics batch norm uses."""

    ACT = 0  # the running ones
    MEASURE = 1  # the batch's
    LEARN = 2  # the batch's, which the running ones follow; `backward` may come later
    VALUE = 3  # those of the last batch that was measured or learnt


class Stem(Protocol):
    trainable: bool

    def read(self, states: States) -> Any:
        """The host's share of the work, which any network of this architecture can then take as input."""

    def forward(self, inputs: Any, mode: Mode) -> np.ndarray:
        """(seeds, batch, features)"""

    def backward(self, gradient: np.ndarray) -> None: ...


class Vectors:
    """For an MLP: a state is its observations, end to end."""

    trainable = False

    def read(self, states: States) -> np.ndarray:
        return states.gather()

    def forward(self, inputs: np.ndarray, mode: Mode) -> np.ndarray:
        return inputs

    def backward(self, gradient: np.ndarray) -> None:
        pass
