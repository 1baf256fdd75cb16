"""Each seed's networks: the values that it acts on, and one update from a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qsweep.rl import td
from qsweep.rl.graphs import on_device
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.network import Network
from qsweep.rl.networks.parameters import initial
from qsweep.rl.networks.stem import Mode
from qsweep.rl.optimizer import Optimizer
from qsweep.rl.replay import Batch, States


class Values:
    """The mean Q-values of `weights` (networks, seeds, size), for batches of one size."""

    def __init__(self, architecture: Architecture, weights: Tensor) -> None:
        self.networks = [Network(architecture, rows) for rows in weights]
        self.compute = on_device(self._mean, weights)

    def _mean(self, inputs: Any) -> Tensor:
        q = self.networks[0](inputs, Mode.ACT)
        return q.lerp_(self.networks[1](inputs, Mode.ACT), 0.5) if len(self.networks) > 1 else q

    def __call__(self, states: States) -> np.ndarray:
        """(seeds, actions, batch)"""
        return self.compute(self.networks[0].stem.read(states)).numpy(force=True)


class Agent:
    """`weights[0]` learns. `weights[1]`, if there is one, is its twin or its target network."""

    def __init__(self, architecture: Architecture, randoms: Sequence[np.random.Generator]) -> None:
        self.config = config = architecture.config
        networks = [torch.stack([initial(architecture, random) for random in randoms]) for _ in range(1 + config.twins)]
        self.weights = torch.stack(networks * 2 if config.target_update else networks).to(config.device)
        self.acting = self.weights[: len(networks)]
        gradients = self.weights.new_zeros(len(randoms), architecture.trainable)
        self.online = Network(architecture, self.weights[0], gradients)
        self.other = Network(architecture, self.weights[1]) if len(self.weights) > 1 else None
        self.optimizer = Optimizer(config, self.weights[0], gradients, len(networks))
        self.learning = [0] * len(randoms)  # which of its twins each seed has in `weights[0]`
        self.losses = self.weights.new_zeros(len(randoms), 1, config.batch_size)  # summed over updates
        self.update = on_device(self._update, self.weights)

    def learn(self, batch: Batch, lr: float, coins: np.ndarray) -> Tensor:
        """One update, of the twin that each seed's coin (uniform in 0..1) picks. Returns the TD errors."""
        if self.config.twins:
            for seed, twin in enumerate((coins < 0.5).tolist()):
                if twin != self.learning[seed]:
                    self.weights[:, seed] = self.weights[:, seed].flip(0)
                    self.learning[seed] = int(twin)
        read = self.online.stem.read
        plan = self.optimizer.plan(lr, self.learning)
        actions, returns = torch.from_numpy(batch.actions), torch.from_numpy(batch.returns)
        return self.update(read(batch.states), read(batch.next_states), actions, returns, plan)

    def _update(self, states: Any, next_states: Any, actions: Tensor, returns: Tensor, plan: Tensor) -> Tensor:
        rewards, discounts, importance = returns.unbind()
        valuing = (self.other or self.online)(next_states, Mode.VALUE)
        choosing = self.online(next_states, Mode.VALUE) if self.config.kind.double else None
        q = self.online(states, Mode.LEARN)
        errors = q.gather(1, actions).sub_(td.target(rewards, discounts, choosing, valuing))
        losses, slopes = td.LOSSES[self.config.loss](errors)
        self.losses.addcmul_(losses, importance)
        self.online.backward(q.zero_().scatter_(1, actions, slopes.mul_(importance).div_(self.config.batch_size)))
        self.optimizer.step(plan)
        return errors

    def copy_to_target(self) -> None:
        self.weights[1] = self.weights[0]

    def take_loss(self, updates: int) -> np.ndarray:
        """Each seed's mean loss over the `updates` since the last call; NaN if a weight is not finite."""
        loss = self.losses.numpy(force=True).mean((1, 2), dtype=float) / updates
        self.losses.zero_()
        return np.where(self.weights.isfinite().all(2).all(0).numpy(force=True), loss, np.nan)

    def _tensors(self) -> dict[str, Tensor]:
        return {"weights": self.weights, "moments": self.optimizer.moments, "losses": self.losses}

    def state(self) -> dict[str, Any]:
        arrays = {name: tensor.numpy(force=True) for name, tensor in self._tensors().items()}
        return arrays | {"counts": self.optimizer.counts, "learning": self.learning}

    def restore(self, state: dict[str, Any]) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.from_numpy(state[name]))
        self.optimizer.counts, self.learning = state["counts"], state["learning"]
