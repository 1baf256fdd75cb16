"""Layers in torch's own operations: all of them on a GPU, and large dense ones on a CPU.

Convolutions are products of image patches, differentiated by autograd. cuDNN is not used, because those of its kernels
that repeat exactly are several times slower on layers this small.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from qsweep.rl import native
from qsweep.rl.native import Array
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.stem import Mode, Vectors
from qsweep.rl.replay.formats import row_format


def _patches(x: Tensor, kernel: int, stride: int) -> Tensor:
    """(seeds, batch, y, x, channels) to (seeds, batch, y, x, taps, channels)."""
    return x.unfold(2, kernel, stride).unfold(3, kernel, stride).movedim(4, -1).flatten(4, 5)


class StockConvolutions(Vectors):
    trainable = True

    def __init__(self, architecture: Architecture, tensors: dict[str, Tensor], gradients: dict[str, Tensor]) -> None:
        self.architecture, self.format = architecture, row_format(architecture.config)
        self.gradients = {name: view for name, view in gradients.items() if name.startswith("conv")}
        self.tensors = {name: view.detach().requires_grad_(name in self.gradients) for name, view in tensors.items()}
        self.measured: dict[str, Tensor] = {}

    def _blocks(self, inputs: Tensor) -> Tensor:
        """(seeds, batch, window * pixels) to (seeds, batch, y, x, channels), as `Architecture` describes."""
        x = inputs.unflatten(2, (-1, *self.architecture.shape)) * self.format.unit
        if self.format.subtracts:
            x = x.diff(dim=2)
        block = self.architecture.block
        return x.unfold(3, block, block).unfold(4, block, block).movedim(2, 4).flatten(4)

    def _normalise(self, x: Tensor, name: str, mode: Mode) -> Tensor:
        running = self.tensors[f"{name}.running"]
        statistics = self.measured[name] if mode is Mode.VALUE else running.transpose(0, 1).flatten(1).clone()
        gain, shift = self.tensors[f"{name}.norm"].transpose(0, 1).flatten(1)
        columns = x.movedim(0, 3)  # a seed's channels count as channels of their own
        rows, measures = columns.reshape(-1, len(gain)), mode in (Mode.MEASURE, Mode.LEARN)
        y = F.batch_norm(rows, statistics[0], statistics[1], gain, shift, training=measures)
        if measures:
            self.measured[name] = torch.stack(torch.var_mean(rows.detach(), 0, correction=0)[::-1])
        if mode is Mode.LEARN:
            running.data.copy_(statistics.unflatten(1, (len(running), -1)).transpose(0, 1))
        return y.view(columns.shape).movedim(3, 0)

    def forward(self, inputs: Tensor, mode: Mode) -> Tensor:
        config, pool = self.architecture.config, self.architecture.pool
        with torch.set_grad_enabled(mode is Mode.LEARN):
            x = self._blocks(inputs)
            for i, conv in enumerate(self.architecture.convolutions):
                patches = _patches(x, conv.kernel, conv.stride).flatten(4).flatten(2, 3)
                # A product for each image, so that the weight's gradient is many short sums and fills the card.
                x = patches @ self.tensors[f"conv{i}.weight"].flatten(1, 2)[:, None]
                x = (x + self.tensors[f"conv{i}.bias"][:, None, None]).unflatten(2, (conv.output_side, -1))
                if config.batch_norm:
                    x = self._normalise(x, f"conv{i}", mode)
                x = F.leaky_relu(x, config.leak)
            features = (_patches(x, pool, pool).max(4)[0] if pool > 1 else x).flatten(2)
        if mode is Mode.LEARN:
            self.kept = features
        return features.detach()

    def backward(self, gradient: Tensor) -> None:
        results = torch.autograd.grad(self.kept, [self.tensors[name] for name in self.gradients], gradient)
        del self.kept
        for view, result in zip(self.gradients.values(), results, strict=True):
            view.copy_(result)


class StockLayers:
    """The dense layers and the head. Their gradients are written in place, which spares autograd's copies."""

    def __init__(self, architecture: Architecture, tensors: dict[str, Tensor], gradients: dict[str, Tensor]) -> None:
        names, self.leak = architecture.dense, architecture.config.leak
        *self.hidden, self.head = ((tensors[f"{name}.weight"], tensors[f"{name}.bias"]) for name in names)
        self.slopes = [(gradients[f"{name}.weight"], gradients[f"{name}.bias"]) for name in names if gradients]

    def forward(self, x: Array, mode: Mode) -> Array:
        activations = [x := torch.as_tensor(x)]
        for weight, bias in self.hidden:
            x = F.leaky_relu_(torch.baddbmm(bias, x, weight), self.leak)
            activations.append(x)
        if mode is Mode.LEARN:
            self.activations = activations
        weight, bias = self.head
        return native.view(torch.baddbmm(bias, weight, x.mT))

    def backward(self, g: Array, to_inputs: bool) -> Array:
        g = torch.as_tensor(g)
        weight_slope, bias_slope = self.slopes[-1]
        torch.bmm(g, self.activations[-1], out=weight_slope)
        torch.sum(g, 2, keepdim=True, out=bias_slope)
        g = torch.bmm(g.mT, self.head[0])
        for i in reversed(range(len(self.hidden))):
            weight_slope, bias_slope = self.slopes[i]
            torch.ops.aten.leaky_relu_backward.grad_input(g, self.activations[i + 1], self.leak, True, grad_input=g)
            torch.bmm(self.activations[i].mT, g, out=weight_slope)
            torch.sum(g, 1, keepdim=True, out=bias_slope)
            if i or to_inputs:
                g = torch.bmm(g, self.hidden[i][0].mT)
        return native.view(g)
