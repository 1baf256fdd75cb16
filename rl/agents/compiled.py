"""The fast path: the common networks and losses on a CPU, for all seeds at once, with no autograd.

`autograd.py` is the definition, and tests hold this to it. Q-values here are (seeds, actions, batch).
"""

from collections.abc import Sequence

import numpy as np
import torch
from numba import njit
from torch import Tensor

from qsweep.rl.agents.stack import StackedAgent
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.compiled.network import MeanValues, Network
from qsweep.rl.networks.compiled.stem import Mode
from qsweep.rl.networks.parameters import initial, views
from qsweep.rl.replay.ring import Batch


@njit(cache=True, error_model="numpy")
def _td(
    q: np.ndarray,
    valuing: np.ndarray,
    choosing: np.ndarray,
    next_masks: np.ndarray | None,
    actions: np.ndarray,
    returns: np.ndarray,
    huber: bool,
    losses: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The TD errors, and the gradient of the batch's mean loss by `q`. Each weighted loss is added to `losses`."""
    seeds, count, batch = q.shape
    errors, gradient = np.empty((seeds, 1, batch), np.float32), np.zeros(q.shape, np.float32)
    one, two = np.float32(1), np.float32(2)
    for seed in range(seeds):
        for i in range(batch):
            best, highest = 0, np.float32(-np.inf)
            for action in range(count):
                if (next_masks is None or next_masks[seed, action, i]) and choosing[seed, action, i] > highest:
                    best, highest = action, choosing[seed, action, i]
            reward, discount, importance = returns[0, seed, 0, i], returns[1, seed, 0, i], returns[2, seed, 0, i]
            taken = actions[seed, 0, i]
            error = errors[seed, 0, i] = q[seed, taken, i] - (reward + discount * valuing[seed, best, i])
            if huber:
                slope = one if error > one else -one if error < -one else error  # a NaN stays a NaN
                loss = (error - slope / two) * slope
            else:
                loss, slope = error * error, error + error
            losses[seed, 0, i] += loss * importance
            gradient[seed, taken, i] = slope * importance / np.float32(batch)
    return errors, gradient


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
        self._losses = self.losses.numpy()

    def learn(self, batch: Batch, lr: float, coins: np.ndarray) -> np.ndarray:
        config, online = self.config, self.online
        self._choose_twins(coins)
        states, next_states = online.stem.read(batch.states), online.stem.read(batch.next_states)
        q = online(states, Mode.LEARN)
        if self.other and config.batch_norm:
            self.other.stem.forward(states, Mode.MEASURE)
        valuing = (self.other or online)(next_states, Mode.VALUE)
        choosing = online(next_states, Mode.VALUE) if config.kind.double else valuing
        huber = config.loss == "Huber"
        errors, gradient = _td(
            q, valuing, choosing, batch.next_masks, batch.actions, batch.returns, huber, self._losses
        )
        online.backward(gradient)
        self.optimizer.step(lr, self.learning)
        return errors

    def take_scalars(self) -> dict[str, np.ndarray]:
        return {}

    def policy_tensors(self, seed: int) -> dict[str, Tensor]:
        return {name: view.clone() for name, view in views(self.architecture, self.acting[:, seed]).items()}
