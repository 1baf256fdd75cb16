"""What both paths share: every seed's weights as rows of one tensor, with their optimizer and their summed losses."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from qsweep.rl.agents.optimizers import Optimizer
from qsweep.rl.config import Config


class StackedAgent:
    """`weights` is (networks, seeds, size). The first `trainable` floats of a row learn; the rest are statistics."""

    def __init__(self, config: Config, weights: Tensor, trainable: int) -> None:
        self.config, self.weights, self.trainable = config, weights, trainable
        seeds = weights.shape[1]
        self.acting = weights[: 1 + config.twins]
        self.gradients = weights.new_zeros(seeds, trainable)
        self.optimizer = Optimizer(config, weights[0], self.gradients, len(self.acting))
        self.learning = [0] * seeds  # which of its twins each seed has in `weights[0]`
        self.losses = weights.new_zeros(seeds, 1, config.batch_size)  # summed over updates
        # On a CPU, torch's dispatch would cost more than the arithmetic.
        self._rows: Any = weights if weights.is_cuda else weights.numpy()
        self._spare: Any = torch.empty_like(weights[0, 0]) if weights.is_cuda else np.empty_like(self._rows[0, 0])

    def _choose_twins(self, coins: np.ndarray) -> None:
        """Put the twin that each seed's coin picks first."""
        if self.config.twins:
            for seed, twin in enumerate((coins < 0.5).tolist()):
                if twin != self.learning[seed]:
                    self._swap_twins(seed)

    def _swap_twins(self, seed: int) -> None:
        self._spare[:] = self._rows[0, seed]
        self._rows[0, seed] = self._rows[1, seed]
        self._rows[1, seed] = self._spare
        self.learning[seed] = 1 - self.learning[seed]

    def update_target(self) -> None:
        online, target = self._rows
        if self.config.tau == 1:
            target[:] = online
        else:  # running statistics are averages already, and are copied
            end = self.trainable
            target[:, :end] += self.config.tau * (online[:, :end] - target[:, :end])
            target[:, end:] = online[:, end:]

    def take_loss(self, updates: int) -> np.ndarray:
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
