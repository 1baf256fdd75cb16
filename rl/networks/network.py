"""One Q-network for each seed, computed together."""

from typing import Any

import torch
from torch import Tensor

from qsweep.rl import native
from qsweep.rl.native import Array
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.dense import CompiledLayers, fits_cache
from qsweep.rl.networks.parameters import views
from qsweep.rl.networks.sparse import SparseConvolutions
from qsweep.rl.networks.stem import Mode, Stem, Vectors
from qsweep.rl.networks.stock import StockConvolutions, StockLayers


class Network:
    """A stem, dense layers and a head on `weights` (seeds, size). `backward` fills `gradients` (seeds, trainable)."""

    def __init__(self, architecture: Architecture, weights: Tensor, gradients: Tensor | None = None) -> None:
        tensors = views(architecture, weights)
        slopes = {} if gradients is None else views(architecture, gradients)
        stock = native.is_stock(weights)
        self.stem: Stem = Vectors()
        if architecture.convolutions:
            self.stem = (StockConvolutions if stock else SparseConvolutions)(architecture, tensors, slopes)
        self.layers: StockLayers | CompiledLayers = (
            StockLayers(architecture, tensors, slopes)
            if stock or not fits_cache(architecture)
            else CompiledLayers(architecture, weights.numpy(), None if gradients is None else gradients.numpy())
        )
        self.dueling: Array | None = None
        if architecture.config.dueling:  # Wang et al. (2016): advantages less their mean, plus the last output
            actions = architecture.actions
            mixture = torch.cat([torch.eye(actions) - 1 / actions, torch.ones(actions, 1)], 1)
            self.dueling = native.view(mixture.to(weights.device))

    def __call__(self, inputs: Any, mode: Mode) -> Array:
        """Q-values (seeds, actions, batch) of what `stem.read` returned."""
        q = self.layers.forward(self.stem.forward(inputs, mode), mode)
        return q if self.dueling is None else self.dueling @ q

    def backward(self, g: Array) -> None:
        """From the gradient of the last `Mode.LEARN` pass's Q-values."""
        self.stem.backward(self.layers.backward(g if self.dueling is None else self.dueling.T @ g, self.stem.trainable))
