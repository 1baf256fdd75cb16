"""What a loss is given, and the temporal-difference targets of every model. Q-values are (batch, actions)."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from qsweep.rl.config import Config

LOG_POLICY_FLOOR = -1.0  # Munchausen's l0


@dataclass
class Transitions:
    """One seed's batch."""

    states: Tensor  # (batch, *shape)
    actions: Tensor  # (batch,)
    rewards: Tensor  # (batch,) the discounted sum over n steps
    discounts: Tensor  # (batch,) of the next state's value; 0 if it is terminal
    next_states: Tensor
    masks: Tensor  # (batch, actions) bool: the legal actions
    next_masks: Tensor
    config: Config
    errors: Tensor | None = None  # the last `td_errors`
    logged: dict[str, Tensor] = field(default_factory=dict)

    def log(self, **numbers: Any) -> None:
        """Record numbers, or the means of tensors, under their names."""
        for name, value in numbers.items():
            self.logged[name] = torch.as_tensor(value, device=self.states.device).detach().float().mean()

    def td_errors(self, online: Any, target: Any) -> Tensor:
        """Q(s, a) less its target (batch,). With `quantiles`: each quantile less each target's (batch, n, n)."""
        if self.config.quantiles:
            taken = _of_actions(online.quantiles(self.states), self.actions)
            self.errors = taken[:, :, None] - self._targets(online, target)[:, None]
        else:
            self.errors = _of_actions(online(self.states), self.actions) - self._targets(online, target)
        return self.errors

    @torch.no_grad()
    def _targets(self, online: Any, target: Any) -> Tensor:
        config, rewards, discounts = self.config, self.rewards, self.discounts
        values = target.quantiles(self.next_states) if config.quantiles else target(self.next_states)
        q = values.mean(2) if config.quantiles else values
        if config.munchausen:
            temperature = config.munchausen_temperature
            bonus = _of_actions(scaled_log_policy(target(self.states), self.masks, temperature), self.actions)
            rewards = rewards + config.munchausen_alpha * bonus.clamp(LOG_POLICY_FLOOR, 0)
            following = soft_value(values, q, self.next_masks, temperature)
        else:
            following = greedy_value(values, online(self.next_states) if config.kind.double else q, self.next_masks)
        if config.quantiles:
            rewards, discounts = rewards[:, None], discounts[:, None]
        return torch.addcmul(rewards, discounts, following)


def _of_actions(values: Tensor, actions: Tensor) -> Tensor:
    """Each state's row of `values` (batch, actions, ...) for its own action."""
    index = actions.view(-1, *[1] * (values.ndim - 1)).expand(-1, 1, *values.shape[2:])
    return values.gather(1, index).squeeze(1)


def greedy_value(values: Tensor, choosing: Tensor, masks: Tensor) -> Tensor:
    """Of the legal action that `choosing` rates best.

    One network may both choose and value (Mnih et al., 2013). With two, this is double learning (van Hasselt, 2010).
    """
    return _of_actions(values, choosing.where(masks, -torch.inf).max(1).indices)


def scaled_log_policy(q: Tensor, masks: Tensor, temperature: float) -> Tensor:
    """The temperature times log softmax(q / temperature), over the legal actions."""
    return temperature * (q.where(masks, -torch.inf) / temperature).log_softmax(1)


def soft_value(values: Tensor, q: Tensor, masks: Tensor, temperature: float) -> Tensor:
    """The softmax policy's mean of `values`, plus its entropy times the temperature (Vieillard et al., 2020)."""
    log_policy = scaled_log_policy(q, masks, temperature)
    shape = (*q.shape, *[1] * (values.ndim - 2))
    return ((log_policy / temperature).exp().view(shape) * (values - log_policy.where(masks, 0).view(shape))).sum(1)
