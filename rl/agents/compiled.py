"""The fast path: the common networks and losses on a CPU, for all seeds at once, with no autograd.

`autograd.py` is the definition, and tests hold this to it. Q-values here are (seeds, actions, batch).
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from qsweep.rl.agents.stack import Agent
from qsweep.rl.native.pointers import at, clear, copy
from qsweep.rl.native.structs import Doubles1, Floats1, Floats3, MaybeNone, compiled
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
    _backwards: bool
    _weights: Floats3
    _losses: Floats3
    _now: Inputs
    _next: Inputs
    _choosing: Floats3
    _room: Floats1  # for two numbers of each transition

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
        self._room = np.zeros(2 * config.batch_size, np.float32)

    @compiled
    def update(self, batch: Batch, lr: float, coins: Doubles1, errors: Floats3) -> None:
        online, now, following = self.online, self._now, self._next
        self._choose_twins(coins)
        together = 1 if online.mlp else len(coins)  # one seed's numbers stay in the cache from first to last
        self._backwards = not self._backwards  # the seeds that learnt last are still in the cache, so they go first
        for done in range(0, len(coins), together):
            first = len(coins) - together - done if self._backwards else done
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
        self._find_errors(batch, errors, seed)
        q, error_at, losses = self._now.q[seed], at(errors[seed], 0), at(self._losses[seed], 0)
        importances, slopes = at(batch.returns[2, seed], 0), at(self._room, 0)
        (actions, size), delta, two = q.shape, np.float32(self.huber_delta), np.float32(2)
        for i in range(size):
            error = error_at[i]
            if self.huber_delta:
                slope = delta if error > delta else -delta if error < -delta else error  # a NaN stays a NaN
                loss = (error - slope / two) * slope
            else:
                loss, slope = error * error, error + error
            losses[i] += loss * importances[i]
            slopes[i] = slope * importances[i] / np.float32(size)
        gradient, taken = at(q, 0), at(batch.actions[seed], 0)
        clear(gradient, actions * size)
        for i in range(size):
            gradient[taken[i] * size + i] = slopes[i]

    @compiled
    def _find_errors(self, batch: Batch, errors: Floats3, seed: int) -> None:
        """The inner loops run along the batch, so that they run in vectors and guess no branches."""
        _, actions, size = self._next.q.shape
        valuing, masks = at(self._next.q[seed], 0), batch.next_masks
        choosing = at(self._choosing[seed], 0) if self.double else valuing
        highest, value, unmasked = at(self._room, 0), at(self._room, size), not masks.size
        for i in range(size):
            highest[i], value[i] = -np.inf, valuing[i]
        for row in range(0, actions * size, size):
            legal = at(masks, seed * actions * size + row)
            for i in range(size):
                rating, worth, top, kept = choosing[row + i], valuing[row + i], highest[i], value[i]
                better = (unmasked or legal[i] != 0) & (rating > top)
                highest[i], value[i] = rating if better else top, worth if better else kept
        q, taken, out = at(self._now.q[seed], 0), at(batch.actions[seed], 0), at(errors[seed], 0)
        rewards, discounts = at(batch.returns[0, seed], 0), at(batch.returns[1, seed], 0)
        for i in range(size):
            out[i] = q[taken[i] * size + i] - (rewards[i] + discounts[i] * value[i])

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
