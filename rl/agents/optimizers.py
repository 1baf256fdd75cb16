"""RMSProp in its three forms and Adam, as one rule that runs on floats under numba and on tensors on a GPU."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit
from numba.extending import overload, register_jitable
from torch import Tensor

from qsweep.rl.agents.graphs import Graphed
from qsweep.rl.config import Config


class Rule(NamedTuple):
    """The step is `(g, or with momentum its mean) / (sqrt(mean square - centred * mean^2 + inside) + outside)`."""

    mean_rate: float = 0.0
    square_rate: float = 0.0
    momentum: float = 0.0
    centred: float = 0.0
    inside: float = 0.0
    outside: float = 0.0
    clip: float = np.inf
    weight_decay: float = 0.0


def rule(config: Config) -> Rule:
    rate = 1 - config.rms_decay
    rules = {
        "RMSProp": Rule(square_rate=rate, outside=1e-8),
        "RMSProp-Sprague": Rule(square_rate=rate, inside=1e-6),
        "RMSProp-2015": Rule(mean_rate=rate, square_rate=rate, centred=1.0, inside=0.01),
        "Adam": Rule(mean_rate=0.1, square_rate=0.001, momentum=1.0, outside=config.adam_eps),
    }
    return rules[config.optimizer]._replace(clip=config.grad_clip or np.inf, weight_decay=config.weight_decay)


def _clamp(x: Any, limit: Any) -> Any:
    return x.clamp(-limit, limit)


def _root(x: Any) -> Any:
    return x.sqrt()


@overload(_clamp, strict=False)
def _clamp_float(x: Any, limit: Any) -> Callable:
    return lambda x, limit: limit if x > limit else -limit if x < -limit else x  # a NaN stays a NaN


@overload(_root, strict=False)
def _root_float(x: Any) -> Callable:
    return lambda x: np.sqrt(x)


@register_jitable(error_model="numpy")
def _step(weight: Any, g: Any, mean: Any, square: Any, lr: Any, boost: Any, rule: Rule) -> tuple[Any, Any, Any]:
    # Each term that is skipped is a kernel less on a GPU.
    if rule.clip < np.inf:
        g = _clamp(g, rule.clip)
    if rule.weight_decay:
        g = g + rule.weight_decay * weight
    if rule.mean_rate:
        mean = mean + rule.mean_rate * (g - mean)
    square = square + rule.square_rate * (g * g - square)
    spread = square * boost if rule.momentum else square - mean * mean if rule.centred else square
    scale = _root(spread + rule.inside) if rule.inside else _root(spread) + rule.outside
    return weight - lr * (mean if rule.momentum else g) / scale, mean, square


@njit(cache=True, error_model="numpy")
def _step_rows(
    weights: np.ndarray, gradients: np.ndarray, moments: np.ndarray, r: np.ndarray, plan: np.ndarray
) -> None:
    rule = Rule(r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7])
    for seed in range(len(weights)):
        lr, boost, row = plan[seed]
        weight, g, mean, square = weights[seed], gradients[seed], moments[0, int(row)], moments[1, int(row)]
        if rule.mean_rate:
            for i in range(len(g)):
                weight[i], mean[i], square[i] = _step(weight[i], g[i], mean[i], square[i], lr, boost, rule)
        else:  # the mean stays out of the cache
            for i in range(len(g)):
                weight[i], _, square[i] = _step(weight[i], g[i], np.float32(0), square[i], lr, boost, rule)


@njit(cache=True, error_model="numpy", fastmath={"reassoc"})
def _clip_rows(gradients: np.ndarray, most: float) -> None:
    """Scale each row down to a norm of `most`, as `torch.nn.utils.clip_grad_norm_` does."""
    for seed in range(len(gradients)):
        g, squares = gradients[seed], 0.0
        for i in range(len(g)):
            squares += np.float64(g[i]) * g[i]
        scale = np.float32(most / (np.sqrt(squares) + 1e-6))
        if scale < 1:
            for i in range(len(g)):
                g[i] *= scale


class Optimizer:
    """Steps `weights` (seeds, size) along `gradients`, with separate moments for each of a seed's `networks`."""

    def __init__(self, config: Config, weights: Tensor, gradients: Tensor, networks: int) -> None:
        self.rule, self.weights, self.gradients = rule(config), weights, gradients
        self.moments = gradients.new_zeros(2, networks * len(gradients), gradients.shape[1])
        self.counts = [0] * (networks * len(gradients))
        tensors = weights, gradients, self.moments, torch.tensor(self.rule)
        self.arrays = [] if weights.is_cuda else [tensor.numpy() for tensor in tensors]
        self.most_norm = config.max_grad_norm
        self.graphed = Graphed(self.step_tensors, weights.device)

    def plan(self, lr: float, networks: list[int]) -> np.ndarray:
        """For each seed: the rate and the mean square's factor after Adam's corrections, and its row of moments."""
        plan, rule = [], self.rule
        for seed, network in enumerate(networks):
            row = network * len(networks) + seed
            count = self.counts[row] = self.counts[row] + 1
            if rule.momentum:
                plan.append((lr / (1 - (1 - rule.mean_rate) ** count), 1 / (1 - (1 - rule.square_rate) ** count), row))
            else:
                plan.append((lr, 1.0, row))
        return np.array(plan, np.float32)

    def step(self, lr: float, networks: list[int]) -> None:
        """`networks` says which of its twins each seed has in `weights`."""
        if not self.arrays:
            self.graphed(self.plan(lr, networks))
            return
        if self.most_norm:
            _clip_rows(self.arrays[1], self.most_norm)
        _step_rows(*self.arrays, self.plan(lr, networks))

    def step_tensors(self, plan: Tensor) -> None:
        """The same step in torch's operations, for a GPU."""
        if self.most_norm:
            self.gradients *= (self.most_norm / (self.gradients.norm(dim=1, keepdim=True) + 1e-6)).clamp(max=1)
        weights, twins = self.weights[:, : self.gradients.shape[1]], len(self.counts) > len(plan)
        rows = plan[:, 2].long() if twins else slice(None)
        mean, square = self.moments[:, rows]
        weights[:], mean, square = _step(weights, self.gradients, mean, square, plan[:, :1], plan[:, 1:2], self.rule)
        self.moments[1, rows] = square
        if self.rule.mean_rate:
            self.moments[0, rows] = mean
