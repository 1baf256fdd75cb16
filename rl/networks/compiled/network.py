"""One Q-network for each seed, computed together."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.compiled.dense import CompiledLayers, fits_cache
from qsweep.rl.networks.compiled.sparse import SparseConvolutions
from qsweep.rl.networks.compiled.stem import Mode, Stem, Vectors
from qsweep.rl.networks.compiled.wide import WideLayers
from qsweep.rl.networks.parameters import views
from qsweep.rl.replay.ring import States


class Network:
    """A stem, dense layers and a head on `weights` (seeds, size). `backward` fills `gradients` (seeds, trainable)."""

    def __init__(self, architecture: Architecture, weights: Tensor, gradients: Tensor | None = None) -> None:
        tensors = views(architecture, weights)
        slopes = {} if gradients is None else views(architecture, gradients)
        self.stem: Stem = SparseConvolutions(architecture, tensors, slopes) if architecture.convolutions else Vectors()
        self.layers: WideLayers | CompiledLayers = (
            CompiledLayers(architecture, weights.numpy(), None if gradients is None else gradients.numpy())
            if fits_cache(architecture)
            else WideLayers(architecture, tensors, slopes)
        )
        self.dueling: np.ndarray | None = None
        if architecture.config.dueling:  # advantages less their mean, plus the last output
            actions = architecture.actions
            self.dueling = torch.cat([torch.eye(actions) - 1 / actions, torch.ones(actions, 1)], 1).numpy()

    def __call__(self, inputs: Any, mode: Mode) -> np.ndarray:
        """Q-values (seeds, actions, batch) of what `stem.read` returned."""
        q = self.layers.forward(self.stem.forward(inputs, mode), mode)
        return q if self.dueling is None else self.dueling @ q

    def backward(self, g: np.ndarray) -> None:
        """From the gradient of the last `Mode.LEARN` pass's Q-values."""
        self.stem.backward(self.layers.backward(g if self.dueling is None else self.dueling.T @ g, self.stem.trainable))


class MeanValues:
    """The mean Q-values (seeds, actions, batch) of one network or of twins. `weights` is (networks, seeds, size)."""

    def __init__(self, architecture: Architecture, weights: Tensor) -> None:
        self.networks = [Network(architecture, rows) for rows in weights]

    def __call__(self, states: States) -> np.ndarray:
        inputs = self.networks[0].stem.read(states)
        q = self.networks[0](inputs, Mode.ACT)
        return (q + self.networks[1](inputs, Mode.ACT)) / 2 if len(self.networks) > 1 else q
