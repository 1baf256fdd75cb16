"""One Q-network for each seed, computed together."""

from typing import Any

import torch
from torch import Tensor

from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.parameters import views
from qsweep.rl.networks.sparse import SparseConvolutions
from qsweep.rl.networks.stem import Mode, Stem, Vectors
from qsweep.rl.networks.stock import StockConvolutions

_leaky_relu_ = torch.nn.functional.leaky_relu_
_leaky_relu_backward = torch.ops.aten.leaky_relu_backward.grad_input


class Network:
    """A stem, dense layers and a head on `weights` (seeds, size). `backward` fills `gradients` (seeds, trainable).

    The dense layers are differentiated here because autograd's bookkeeping costs more than their arithmetic.
    """

    def __init__(self, architecture: Architecture, weights: Tensor, gradients: Tensor | None = None) -> None:
        tensors = views(architecture, weights)
        slopes = {} if gradients is None else views(architecture, gradients)
        self.stem: Stem = Vectors()
        if architecture.convolutions:
            convolutions = StockConvolutions if weights.is_cuda else SparseConvolutions
            self.stem = convolutions(architecture, tensors, slopes)
        names = [*(f"dense{i}" for i in range(len(architecture.widths) - 2)), "head"]
        *self.hidden, self.head = ((tensors[f"{name}.weight"], tensors[f"{name}.bias"]) for name in names)
        self.slopes = [(slopes[f"{name}.weight"], slopes[f"{name}.bias"]) for name in names if slopes]
        self.leak, self.dueling = architecture.config.leak, architecture.config.dueling

    def __call__(self, inputs: Any, mode: Mode) -> Tensor:
        """Q-values (seeds, actions, batch) of what `stem.read` returned."""
        x = self.stem.forward(inputs, mode)
        activations = [x]
        for weight, bias in self.hidden:
            x = _leaky_relu_(torch.baddbmm(bias, x, weight), self.leak)
            activations.append(x)
        if mode is Mode.LEARN:
            self.activations = activations
        weight, bias = self.head
        q = torch.baddbmm(bias, weight, x.mT)
        if self.dueling:  # Wang et al. (2016): the last output is the state's value
            return q[:, :-1] - q[:, :-1].mean(1, keepdim=True) + q[:, -1:]
        return q

    def backward(self, g: Tensor) -> None:
        """From the gradient of the last `Mode.LEARN` pass's Q-values."""
        if self.dueling:
            g = torch.cat([g - g.mean(1, keepdim=True), g.sum(1, keepdim=True)], 1)
        weight_slope, bias_slope = self.slopes[-1]
        torch.bmm(g, self.activations[-1], out=weight_slope)
        torch.sum(g, 2, keepdim=True, out=bias_slope)
        g = torch.bmm(g.mT, self.head[0])
        for i in reversed(range(len(self.hidden))):
            weight_slope, bias_slope = self.slopes[i]
            _leaky_relu_backward(g, self.activations[i + 1], self.leak, True, grad_input=g)
            torch.bmm(self.activations[i].mT, g, out=weight_slope)
            torch.sum(g, 1, keepdim=True, out=bias_slope)
            if i or self.stem.trainable:
                g = torch.bmm(g, self.hidden[i][0].mT)
        self.stem.backward(g)
