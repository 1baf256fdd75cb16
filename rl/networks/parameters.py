"""Named views of flat rows of parameters, and their initial values."""

import math

import numpy as np
import torch
from torch import Tensor

from qsweep.rl.networks.architecture import Architecture


def views(architecture: Architecture, rows: Tensor) -> dict[str, Tensor]:
    """Each tensor of `rows` (networks, size) as (networks, *shape). Rows of gradients hold no statistics."""
    return {
        name: rows[:, start : start + math.prod(shape)].unflatten(1, shape)
        for name, (start, shape) in architecture.slices.items()
        if start < rows.shape[1]
    }


def initial(architecture: Architecture, random: np.random.Generator) -> Tensor:
    """One network's row."""
    row = torch.zeros(1, architecture.size)
    for name, view in views(architecture, row).items():
        values, fan_in = view.numpy()[0], architecture.fan_in[name.partition(".")[0]]
        if name.endswith(".norm"):
            values[0] = 1
        elif name.endswith(".running"):
            values[1] = 1
        elif name.endswith("_sigma"):  # Fortunato et al. (2018), for factorised noise
            values[:] = 0.5 / math.sqrt(fan_in)
        elif architecture.config.init == "sprague":
            values[:] = 0.1 if name.endswith(".bias") else random.normal(0, 0.01, values.shape)
        else:
            values[:] = random.uniform(-1, 1, values.shape) / math.sqrt(fan_in)
    return row[0]


def rows_of(architecture: Architecture, tensors: dict[str, Tensor]) -> Tensor:
    """The reverse of `views`, for a network or for twins."""
    rows = torch.zeros(1 + architecture.config.twins, architecture.size)
    for name, view in views(architecture, rows).items():
        view.copy_(tensors[name])
    return rows
