"""The fast path: the common networks and losses on a CPU, for all seeds at once, with no autograd.

`autograd.py` is the definition, and tests hold this to it. Q-values here are (seeds, actions, batch).
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from qsweep.rl.agents.stack import StackedAgent
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.compiled.network import MeanValues, Network
from qsweep.rl.networks.compiled.stem import Mode
from qsweep.rl.networks.parameters import initial, views
from qsweep.rl.replay.ring import Batch


def _huber(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    slope = errors.clip(-1, 1)
    return (errors - slope / 2) * slope, slope


def _squared(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return errors * errors, errors + errors


_LOSSES = {"Huber": _huber, "MSE": _squared}  # each gives the loss and its slope


def _pick(q: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The value (seeds, 1, batch) of the one action that the mask `chosen` marks for each state."""
    return (q * chosen).sum(1, keepdims=True)


class CompiledAgent(StackedAgent):
    def __init__(self, architecture: Architecture, randoms: Sequence[np.random.Generator]) -> None:
        self.architecture, config = architecture, architecture.config
        networks = [torch.stack([initial(architecture, random) for random in randoms]) for _ in range(1 + config.twins)]
        super().__init__(
            config, torch.stack(networks * 2 if config.target_update else networks), architecture.trainable
        )
        self.online = Network(architecture, self.weights[0], self.gradients)
        self.other = Network(architecture, self.weights[1]) if len(self.weights) > 1 else None
        self.values = self.explore = MeanValues(architecture, self.acting)
        self._losses, self._actions = self.losses.numpy(), np.arange(architecture.actions)[:, None]

    def learn(self, batch: Batch, lr: float, coins: np.ndarray) -> np.ndarray:
        config, online = self.config, self.online
        self._choose_twins(coins)
        states, next_states = online.stem.read(batch.states), online.stem.read(batch.next_states)
        rewards, discounts, importance = batch.returns[0], batch.returns[1], batch.returns[2]
        taken = self._actions == batch.actions
        q = _pick(online(states, Mode.LEARN), taken)
        if self.other and config.batch_norm:
            self.other.stem.forward(states, Mode.MEASURE)
        valuing = (self.other or online)(next_states, Mode.VALUE)
        choosing = online(next_states, Mode.VALUE) if config.kind.double else valuing
        if batch.next_masks is not None:
            choosing = np.where(batch.next_masks, choosing, -np.inf)
        errors = q - (rewards + discounts * _pick(valuing, self._actions == choosing.argmax(1, keepdims=True)))
        losses, slopes = _LOSSES[config.loss](errors)
        self._losses += losses * importance
        online.backward(taken * (slopes * importance / config.batch_size))
        self.optimizer.step(lr, self.learning)
        return errors

    def take_scalars(self) -> dict[str, np.ndarray]:
        return {}

    def policy_tensors(self, seed: int) -> dict[str, Tensor]:
        return {name: view.clone() for name, view in views(self.architecture, self.acting[:, seed]).items()}
