"""The one interface through which the learner uses its networks, and the choice of what computes them."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from qsweep.rl.agents.autograd import TorchAgent
from qsweep.rl.agents.compiled import CompiledAgent
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.replay.ring import Batch, States

Values = Callable[[States], np.ndarray]  # Q-values (seeds, actions, batch)


class Agent(Protocol):
    """The networks of every seed. Nothing that one seed does depends on the others."""

    weights: Tensor
    """(networks, seeds, size). The first network learns; a second is its twin or its target network."""
    acting: Tensor
    """Those of `weights` whose mean Q-values choose the actions."""

    def values(self, states: States) -> np.ndarray:
        """Q-values (seeds, actions, batch), as a test or a saved policy sees them. Training is left as it was."""

    def explore(self, states: States) -> np.ndarray:
        """The Q-values that training acts on. They differ from `values` only where a network draws noise."""

    def learn(self, batch: Batch, lr: float, coins: np.ndarray) -> np.ndarray:
        """One update, of the twin that each seed's coin (uniform in 0..1) picks.

        Returns each transition's error (seeds, 1, batch), whose size is its priority.
        """

    def update_target(self) -> None:
        """Move the target network the share `tau` of the way to the one that learns."""

    def take_loss(self, updates: int) -> np.ndarray:
        """Each seed's mean loss over the `updates` since the last call; NaN if a weight is not finite."""

    def take_scalars(self) -> dict[str, np.ndarray]:
        """Each seed's mean, since the last call, of each number that the loss logged; NaN where it logged none."""

    def policy_tensors(self, seed: int) -> dict[str, Tensor]:
        """The networks that a seed acts with, by name: each tensor is (networks, ...), and on the CPU."""

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any]) -> None: ...


def make_agent(architecture: Architecture, randoms: Sequence[np.random.Generator]) -> Agent:
    """An agent with one seed for each of `randoms`, from which its weights and its noise are drawn."""
    return (TorchAgent if architecture.config.needs_torch else CompiledAgent)(architecture, randoms)
