"""The built-in losses. Each has the form of a user's own, and returns one value for each transition.

To add one, write its function here, and name it in `LOSSES` in `settings.py`.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qsweep.rl.agents.settings import LOSSES
from qsweep.rl.agents.targets import Transitions
from qsweep.rl.config import Config
from qsweep.rl.imports import import_attribute

Loss = Callable[[Transitions, nn.Module, nn.Module, dict[str, Any]], Tensor]


def huber(batch: Transitions, online: nn.Module, target: nn.Module, params: dict[str, Any]) -> Tensor:
    """Quadratic within ±`huber_delta`, and linear outside."""
    errors = batch.td_errors(online, target)
    return F.huber_loss(errors, torch.zeros_like(errors), reduction="none", delta=batch.config.huber_delta)


def squared(batch: Transitions, online: nn.Module, target: nn.Module, params: dict[str, Any]) -> Tensor:
    return batch.td_errors(online, target).square()


def quantile_huber(batch: Transitions, online: nn.Module, target: nn.Module, params: dict[str, Any]) -> Tensor:
    """Dabney et al. (2018), with kappa 1: the sum over the quantiles of the mean over the target's quantiles."""
    errors = batch.td_errors(online, target)
    levels = (torch.arange(count := errors.shape[1], device=errors.device)[:, None] + 0.5) / count
    losses = F.huber_loss(errors, torch.zeros_like(errors), reduction="none")
    weights = 0.5 + (0.5 - levels) * errors.detach().sign()  # `levels` if too low, and `1 - levels` if too high
    return (weights * losses).sum((1, 2)) / count


def loss_function(config: Config) -> Loss:
    if config.quantiles and config.loss in LOSSES:
        return quantile_huber
    return import_attribute(LOSSES.get(config.loss, config.loss))
