"""RMSProp in its three forms and Adam, as one rule that runs on floats under numba and on tensors on a GPU."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable
from torch import Tensor

from qsweep.jit import njit
from qsweep.rl.agents.graphs import Graphed
from qsweep.rl.config import Config
from qsweep.rl.native.pointers import Pointer, at
from qsweep.rl.native.structs import Doubles1, Floats2, Floats3, Ints1, Struct, compiled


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
    root = _root(spread + rule.inside if rule.inside else spread)
    scale = root + rule.outside if rule.outside else root
    return weight - lr * (mean if rule.momentum else g) / scale, mean, square


@njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", fastmath={"reassoc"})
def _clip_norm(g: Pointer, size: int, most: float) -> None:
    """Scale a gradient down to a norm of `most`, as `torch.nn.utils.clip_grad_norm_` does."""
    squares = 0.0
    for i in range(size):
        squares += np.float64(g[i]) * g[i]
    scale = np.float32(most / (np.sqrt(squares) + 1e-6))
    if scale < 1:
        for i in range(size):
            g[i] *= scale


class Optimizer(Struct):
    """Steps `weights` (seeds, size) along `gradients`, with separate moments for each of a seed's `networks`."""

    counts: Ints1  # of steps, for each row of moments
    most_norm: float
    _rule: Doubles1
    _plan: Floats2
    _weights: Floats2  # the tensors, on a CPU
    _gradients: Floats2
    _moments: Floats3

    def __init__(self, config: Config, weights: Tensor, gradients: Tensor, networks: int) -> None:
        self.rule, self.weights, self.gradients = rule(config), weights, gradients
        self.moments = gradients.new_zeros(2, networks * len(gradients), gradients.shape[1])
        self.counts, self.most_norm = np.zeros(networks * len(gradients), np.int64), config.max_grad_norm
        self._rule, self._plan = np.array(self.rule), np.zeros((len(gradients), 3), np.float32)
        if not weights.is_cuda:
            self._weights, self._gradients, self._moments = weights.numpy(), gradients.numpy(), self.moments.numpy()

    @cached_property
    def graphed(self) -> Graphed:
        return Graphed(self.step_tensors, self.weights.device)

    def step(self, lr: float, networks: Sequence[int] | np.ndarray) -> None:
        """`networks` says which of its twins each seed has in `weights`."""
        if self.weights.is_cuda:
            self.graphed(self.plan(lr, networks))
        else:
            self.step_seeds(lr, np.asarray(networks), 0, len(networks))

    def plan(self, lr: float, networks: Sequence[int] | np.ndarray) -> np.ndarray:
        """For each seed: the rate and the mean square's factor after Adam's corrections, and its row of moments."""
        self._plan_seeds(lr, np.asarray(networks), 0, len(networks))
        return self._plan.copy()

    @compiled
    def _plan_seeds(self, lr: float, networks: Ints1, first: int, last: int) -> None:
        mean_rate, square_rate, momentum, plan = self._rule[0], self._rule[1], self._rule[2], self._plan
        for seed in range(first, last):
            row = networks[seed] * len(networks) + seed
            self.counts[row] += 1
            count = float(self.counts[row])
            plan[seed, 0] = lr / (1 - (1 - mean_rate) ** count) if momentum else lr
            plan[seed, 1] = 1 / (1 - (1 - square_rate) ** count) if momentum else 1.0
            plan[seed, 2] = row

    @compiled
    def step_seeds(self, lr: float, networks: Ints1, first: int, last: int) -> None:
        """`step` on a CPU, for the seeds from `first` up to `last`."""
        self._plan_seeds(lr, networks, first, last)
        f: Any = np.float32
        r, size = self._rule, self._gradients.shape[1]
        rule = Rule(f(r[0]), f(r[1]), f(r[2]), f(r[3]), f(r[4]), f(r[5]), f(r[6]), f(r[7]))
        for seed in range(first, last):
            rate, boost, row = self._plan[seed, 0], self._plan[seed, 1], int(self._plan[seed, 2])
            weight, g = at(self._weights[seed], 0), at(self._gradients[seed], 0)
            mean, square = at(self._moments[0, row], 0), at(self._moments[1, row], 0)
            if self.most_norm:
                _clip_norm(g, size, self.most_norm)
            if rule.mean_rate:
                for i in range(size):
                    weight[i], mean[i], square[i] = _step(weight[i], g[i], mean[i], square[i], rate, boost, rule)
            else:  # the mean stays out of the cache
                for i in range(size):
                    weight[i], _, square[i] = _step(weight[i], g[i], f(0), square[i], rate, boost, rule)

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
