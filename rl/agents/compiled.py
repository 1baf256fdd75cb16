"""The fast path: the common networks and losses on a CPU, for all seeds at once, with no autograd.

`autograd.py` is the definition, and tests hold this to it. Q-values here are (seeds, actions, batch).
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from qsweep.rl.agents.stack import Agent
from qsweep.rl.native.pointers import at, copy
from qsweep.rl.native.structs import Doubles1, Floats3, MaybeNone, compiled
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.compiled.network import Inputs, MeanValues, Network
from qsweep.rl.networks.compiled.stem import Mode
from qsweep.rl.networks.parameters import initial, views
from qsweep.rl.replay.batches import Batch


class CompiledAgent(Agent):
    online: Network
    other: Network | MaybeNone
    double: bool
    huber_delta: float  # 0 for the squared error
    measures: bool  # the other network has batch norm
    _weights: Floats3
    _losses: Floats3
    _now: Inputs
    _next: Inputs
    _choosing: Floats3

    def __init__(self, architecture: Architecture, randoms: Sequence[np.random.Generator]) -> None:
        self.architecture, config = architecture, architecture.config
        networks = [torch.stack([initial(architecture, random) for random in randoms]) for _ in range(1 + config.twins)]
        super().__init__(
            config, torch.stack(networks * 2 if config.target_update else networks), architecture.trainable
        )
        self.online = Network(architecture, self.weights[0], self.gradients)
        self.other = Network(architecture, self.weights[1]) if len(self.weights) > 1 else None
        self.values = self.explore = MeanValues(architecture, self.acting)
        self.double, self.huber_delta = config.kind.double, config.huber_delta if config.loss == "Huber" else 0.0
        self.measures = bool(self.other and config.batch_norm and architecture.convolutions)
        self._weights, self._losses = self.weights.numpy(), self.losses.numpy()
        self._now, self._next = (Inputs(architecture, len(randoms), config.batch_size) for _ in range(2))
        self._choosing = np.zeros_like(self._next.q)

    @compiled
    def update(self, batch: Batch, lr: float, coins: Doubles1, errors: Floats3) -> None:
        online, now, following = self.online, self._now, self._next
        self._choose_twins(coins)
        together = 1 if online.mlp else len(coins)  # one seed's numbers stay in the cache from first to last
        for first in range(0, len(coins), together):
            last = first + together
            online.read(batch.states, now, first, last)
            online.read(batch.next_states, following, first, last)
            online.forward(now, Mode.LEARN, now.q, first, last)
            if self.measures:
                self.other.measure(now)
            if self.double:
                online.forward(following, Mode.VALUE, self._choosing, first, last)
            (self.other if self.other else online).forward(following, Mode.VALUE, following.q, first, last)
            for seed in range(first, last):
                self._differentiate_loss(batch, errors, seed)
            online.backward(now, now.q, first, last)
            self.optimizer.step_seeds(lr, self.learning, first, last)

    @compiled
    def _differentiate_loss(self, batch: Batch, errors: Floats3, seed: int) -> None:
        """Find the TD errors, add up their weighted losses, and replace the Q-values by the mean loss's gradient."""
        q, valuing, masks, returns = self._now.q[seed], self._next.q[seed], batch.next_masks, batch.returns
        choosing = self._choosing[seed] if self.double else valuing
        (actions, size), delta, two = q.shape, np.float32(self.huber_delta), np.float32(2)
        for i in range(size):
            best, highest = 0, np.float32(-np.inf)
            for action in range(actions):
                better = (not masks.size or masks[seed, action, i]) & (choosing[action, i] > highest)
                best, highest = action if better else best, choosing[action, i] if better else highest
            reward, discount, importance = returns[0, seed, 0, i], returns[1, seed, 0, i], returns[2, seed, 0, i]
            taken = batch.actions[seed, 0, i]
            error = errors[seed, 0, i] = q[taken, i] - (reward + discount * valuing[best, i])
            if self.huber_delta:
                slope = delta if error > delta else -delta if error < -delta else error  # a NaN stays a NaN
                loss = (error - slope / two) * slope
            else:
                loss, slope = error * error, error + error
            self._losses[seed, 0, i] += loss * importance
            for action in range(actions):
                q[action, i] = 0
            q[taken, i] = slope * importance / np.float32(size)

    @compiled
    def _swap_twins(self, seed: int) -> None:
        first, second = at(self._weights[0, seed], 0), at(self._weights[1, seed], 0)
        for i in range(self._weights.shape[2]):
            first[i], second[i] = second[i], first[i]

    @compiled
    def update_target(self) -> None:
        tau, averaged = np.float32(self.tau), self.trainable if self.tau < 1 else 0
        for seed in range(self._weights.shape[1]):
            online, target = at(self._weights[0, seed], 0), at(self._weights[1, seed], 0)
            for i in range(averaged):
                target[i] += tau * (online[i] - target[i])
            copy(at(online, averaged), at(target, averaged), self._weights.shape[2] - averaged)

    def policy_tensors(self, seed: int) -> dict[str, Tensor]:
        return {name: view.clone() for name, view in views(self.architecture, self.acting[:, seed]).items()}
