"""Each seed's networks: the values that it acts on, and one update from a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qsweep.rl import native, td
from qsweep.rl.native import Array
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.network import Network
from qsweep.rl.networks.parameters import initial
from qsweep.rl.networks.stem import Mode
from qsweep.rl.optimizer import Optimizer
from qsweep.rl.replay.ring import Batch, States


class Values:
    """The mean Q-values of `weights` (networks, seeds, size), for batches of one size."""

    def __init__(self, architecture: Architecture, weights: Tensor) -> None:
        self.networks = [Network(architecture, rows) for rows in weights]
        self.compute = native.on_device(self._mean, weights)

    def _mean(self, inputs: Any) -> Array:
        q = self.networks[0](inputs, Mode.ACT)
        return (q + self.networks[1](inputs, Mode.ACT)) / 2 if len(self.networks) > 1 else q

    def __call__(self, states: States) -> np.ndarray:
        """(seeds, actions, batch)"""
        return native.to_host(self.compute(self.networks[0].stem.read(states)))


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
        self.update = native.on_device(self._update, self.weights)
        self._rows, self._spare = native.view(self.weights), native.view(torch.empty_like(self.weights[0, 0]))
        self._losses = native.view(self.losses)
        self._actions = native.view(torch.arange(architecture.actions, device=config.device)[:, None])

    def learn(self, batch: Batch, lr: float, coins: np.ndarray) -> Array:
        """One update, of the twin that each seed's coin (uniform in 0..1) picks. Returns the TD errors."""
        if self.config.twins:
            for seed, twin in enumerate((coins < 0.5).tolist()):
                if twin != self.learning[seed]:
                    self._swap_twins(seed)
        read = self.online.stem.read
        plan = self.optimizer.plan(lr, self.learning)
        return self.update(read(batch.states), read(batch.next_states), batch.actions, batch.returns, plan)

    def _swap_twins(self, seed: int) -> None:
        self._spare[:] = self._rows[0, seed]
        self._rows[0, seed] = self._rows[1, seed]
        self._rows[1, seed] = self._spare
        self.learning[seed] = 1 - self.learning[seed]

    def _update(self, states: Any, next_states: Any, actions: Array, returns: Array, plan: Array) -> Array:
        rewards, discounts, importance = returns[0], returns[1], returns[2]
        taken = self._actions == actions
        q = td.pick(self.online(states, Mode.LEARN), taken)
        # Batch norm scales the next states as it does the states. Scaled by their own statistics, they would be valued
        # by another function than the one that learns, and Q-values would grow without bound.
        if self.other and self.config.batch_norm:
            self.other.stem.forward(states, Mode.MEASURE)
        valuing = (self.other or self.online)(next_states, Mode.VALUE)
        choosing = self.online(next_states, Mode.VALUE) if self.config.kind.double else valuing
        errors = q - td.target(rewards, discounts, choosing, valuing, self._actions)
        losses, slopes = td.LOSSES[self.config.loss](errors)
        self._losses += losses * importance
        self.online.backward(taken * (slopes * importance / self.config.batch_size))
        self.optimizer.step(plan)
        return errors

    def copy_to_target(self) -> None:
        self._rows[1] = self._rows[0]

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
