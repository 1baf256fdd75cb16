"""C51 (Bellemare et al., 2017): each action's return as a distribution over fixed atoms. `c51.yaml` sweeps it."""

import math

import torch
from torch import nn

from qsweep.rl.agents.losses import squared


class Net(nn.Module):
    def __init__(self, shape, actions, params):
        super().__init__()
        atoms, limit = params.get("atoms", 51), params.get("limit", 100)
        self.register_buffer("support", torch.linspace(-limit, limit, atoms))
        self.layers = nn.Sequential(
            *(nn.Flatten(), nn.Linear(math.prod(shape), 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU()),
            *(nn.Linear(64, actions * atoms), nn.Unflatten(1, (actions, atoms))),
        )

    def log_probabilities(self, states):
        """(batch, actions, atoms)"""
        return self.layers(states).log_softmax(2)

    def forward(self, states):
        return self.log_probabilities(states).exp() @ self.support


def loss(batch, online, target, params):
    """The cross-entropy from the target's distribution, moved by the reward and projected back onto the atoms."""
    if not isinstance(online, Net):  # the baseline: the built-in network has no atoms, and keeps its usual loss
        return squared(batch, online, target, params)
    support, rows = online.support, torch.arange(len(batch.actions), device=batch.actions.device)
    with torch.no_grad():
        best = online(batch.next_states).masked_fill(~batch.next_masks, -math.inf).argmax(1)
        following = target.log_probabilities(batch.next_states)[rows, best].exp()
        moved = (batch.rewards[:, None] + batch.discounts[:, None] * support).clamp(support[0], support[-1])
        # Each moved atom gives its probability to its two neighbours, in proportion to how near they are.
        shares = (1 - (moved[:, :, None] - support).abs() / (support[1] - support[0])).clamp(min=0)
        projected = (following[:, None] @ shares)[:, 0]
    predicted = online.log_probabilities(batch.states)[rows, batch.actions]
    batch.log(entropy=-(predicted.exp() * predicted).sum(1))
    return -(projected * predicted).sum(1)
