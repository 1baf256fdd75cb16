"""The one interface through which the learner uses its networks, with what both ways of computing them share."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from qsweep.rl.agents.optimizers import Optimizer
from qsweep.rl.config import Config
from qsweep.rl.native.structs import Doubles1, Floats3, Ints1, Struct, callback, compiled
from qsweep.rl.networks.values import Values
from qsweep.rl.replay.batches import Batch


class Agent(Struct):
    """The networks of every seed. Nothing that one seed does depends on the others.

    `weights` is (networks, seeds, size). The first network learns; a second is its twin or its target network. The
    first `trainable` floats of a row learn, and the rest are statistics. `acting` holds the networks whose mean
    Q-values choose the actions.
    """

    values: Values
    """As a test or a saved policy sees them. Training is left as it was."""
    explore: Values
    """What training acts on. They differ from `values` only where a network draws noise."""
    optimizer: Optimizer
    learning: Ints1  # which of its twins each seed has in `weights[0]`
    trainable: int
    twins: bool
    tau: float

    def __init__(self, config: Config, weights: Tensor, trainable: int) -> None:
        self.config, self.weights, self.trainable = config, weights, trainable
        self.twins, self.tau, seeds = config.twins, config.tau, weights.shape[1]
        self.acting = weights[: 1 + config.twins]
        self.gradients = weights.new_zeros(seeds, trainable)
        self.optimizer = Optimizer(config, weights[0], self.gradients, len(self.acting))
        self.learning = np.zeros(seeds, np.int64)
        self.losses = weights.new_zeros(seeds, 1, config.batch_size)  # summed over updates
        # On a CPU, torch's dispatch would cost more than the arithmetic.
        self._rows: Any = weights if weights.is_cuda else weights.numpy()
        self._loss_rows: Any = self.losses if weights.is_cuda else self.losses.numpy()

    def learn(self, batch: Batch, lr: float, coins: np.ndarray) -> np.ndarray:
        """One update, of the twin that each seed's coin (uniform in 0..1) picks.

        Returns each transition's error (seeds, 1, batch), whose size is its priority. A subclass overrides this
        method or `update`.
        """
        self.update(batch, lr, coins, errors := np.empty(batch.actions.shape, np.float32))
        return errors

    @callback
    def update(self, batch: Batch, lr: float, coins: Doubles1, errors: Floats3) -> None:
        """`learn`, in the form that compiled code can call."""
        errors[...] = self.learn(batch, lr, coins)

    def take_scalars(self) -> dict[str, np.ndarray]:
        """Each seed's mean, since the last call, of each number that the loss logged; NaN where it logged none."""
        return {}

    def policy_tensors(self, seed: int) -> dict[str, Tensor]:
        """The networks that a seed acts with, by name: each tensor is (networks, ...), and on the CPU."""
        raise NotImplementedError

    @compiled
    def _choose_twins(self, coins: Doubles1) -> None:
        """Put the twin that each seed's coin picks first."""
        for seed in range(len(coins) if self.twins else 0):
            if (coins[seed] < 0.5) != self.learning[seed]:
                self._swap_twins(seed)
                self.learning[seed] = 1 - self.learning[seed]

    @callback
    def _swap_twins(self, seed: int) -> None:
        self._rows[:, seed] = self._rows[[1, 0], seed]

    @callback
    def update_target(self) -> None:
        """Move the target network the share `tau` of the way to the one that learns."""
        online, target = self._rows
        if self.tau == 1:
            target[:] = online
        else:  # running statistics are averages already, and are copied
            end = self.trainable
            target[:, :end] += self.tau * (online[:, :end] - target[:, :end])
            target[:, end:] = online[:, end:]

    def take_loss(self, updates: int) -> np.ndarray:
        """Each seed's mean loss over the `updates` since the last call; NaN if a weight is not finite."""
        loss = self.losses.numpy(force=True).sum((1, 2), dtype=float) / self.config.batch_size / updates
        self._loss_rows[...] = 0
        finite = self.weights.isfinite() if self.weights.is_cuda else np.isfinite(self._rows)
        return np.where(finite.all((0, 2)).tolist(), loss, np.nan)

    def _tensors(self) -> dict[str, Tensor]:
        return {"weights": self.weights, "moments": self.optimizer.moments, "losses": self.losses}

    def state(self) -> dict[str, Any]:
        arrays = {name: tensor.numpy(force=True) for name, tensor in self._tensors().items()}
        return arrays | {"counts": self.optimizer.counts.tolist(), "learning": self.learning.tolist()}

    def restore(self, state: dict[str, Any]) -> None:
        if state["losses"].shape[2] != self.losses.shape[2]:  # population-based training may change the batch size
            state = state | {"losses": state["losses"].mean(2, keepdims=True)}
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.from_numpy(state[name]))
        self.optimizer.counts[:], self.learning[:] = state["counts"], state["learning"]
