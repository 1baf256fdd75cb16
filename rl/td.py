"""The temporal-difference target and loss of every model. Q-values are (seeds, actions, batch)."""

import torch
from torch import Tensor


def target(rewards: Tensor, discounts: Tensor, choosing: Tensor | None, valuing: Tensor) -> Tensor:
    """r + discount * Q_valuing(s', argmax Q_choosing(s', .)), as (seeds, 1, batch).

    Without `choosing` one network does both (Mnih et al., 2013); with it this is double learning (van Hasselt, 2010).
    """
    best = valuing.amax(1, keepdim=True) if choosing is None else valuing.gather(1, choosing.max(1, keepdim=True)[1])
    return torch.addcmul(rewards, discounts, best)


def huber(errors: Tensor) -> tuple[Tensor, Tensor]:
    """The loss and its slope: quadratic within ±1, linear outside."""
    slope = errors.clamp(-1, 1)
    return torch.add(errors, slope, alpha=-0.5).mul_(slope), slope


def squared(errors: Tensor) -> tuple[Tensor, Tensor]:
    return errors * errors, errors + errors


LOSSES = {"Huber": huber, "MSE": squared}
