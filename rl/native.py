"""What each device computes on: numpy arrays on a CPU, where torch's dispatch would cost more than the arithmetic,
and tensors on a GPU. Code that serves both keeps to what the two have in common.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from qsweep.rl.graphs import Graphed

Array = Any  # an ndarray or a Tensor


def is_stock(tensor: Tensor) -> bool:
    """Whether torch's own kernels compute on it, or our compiled ones."""
    return tensor.is_cuda


def view(tensor: Tensor) -> Array:
    return tensor if is_stock(tensor) else tensor.numpy()


def to_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.numpy(force=True)


def on_device(function: Callable[..., Array], weights: Tensor) -> Callable[..., Array]:
    """The function, taking the host's arrays and computing where `weights` lie."""
    return Graphed(function) if is_stock(weights) else function
