"""The convolutions on a GPU: torch's own, with one group for each seed."""

import torch
import torch.nn.functional as F
from torch import Tensor

from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.stem import Mode, Vectors
from qsweep.rl.observations import storage


class StockConvolutions(Vectors):
    trainable = True

    def __init__(self, architecture: Architecture, tensors: dict[str, Tensor], gradients: dict[str, Tensor]) -> None:
        self.architecture, self.storage = architecture, storage(architecture.config)
        self.gradients = {name: view for name, view in gradients.items() if name.startswith("conv")}
        self.tensors = {name: view.detach().requires_grad_(name in self.gradients) for name, view in tensors.items()}

    def _blocks(self, inputs: Tensor) -> Tensor:
        """(seeds, batch, window * pixels) to (batch, seeds * channels, side, side), as `Architecture` describes."""
        x = inputs.unflatten(2, (-1, *self.architecture.shape)).transpose(0, 1) * self.storage.unit
        if self.storage.subtracts:
            x = x.diff(dim=2)
        block = self.architecture.block
        whole = self.architecture.convolutions[0].side * block
        return F.pixel_unshuffle(x.flatten(1, 2)[..., :whole, :whole], block)

    def _normalise(self, x: Tensor, name: str, mode: Mode) -> Tensor:
        running = self.tensors[f"{name}.running"]
        mean, variance = statistics = running.transpose(0, 1).flatten(1).clone()
        gain, shift = self.tensors[f"{name}.norm"].transpose(0, 1).flatten(1)
        x = F.batch_norm(x, mean, variance, gain, shift, training=mode is not Mode.ACT)
        if mode is Mode.LEARN:
            running.data.copy_(statistics.unflatten(1, (len(running), -1)).transpose(0, 1))
        return x

    def forward(self, inputs: Tensor, mode: Mode) -> Tensor:
        seeds, config = len(inputs), self.architecture.config
        with torch.set_grad_enabled(mode is Mode.LEARN):
            x = self._blocks(inputs)
            for i, conv in enumerate(self.architecture.convolutions):
                weight = (
                    self.tensors[f"conv{i}.weight"].transpose(1, 3).reshape(-1, conv.inputs, conv.kernel, conv.kernel)
                )
                x = F.conv2d(x, weight, self.tensors[f"conv{i}.bias"].flatten(), conv.stride, groups=seeds)
                if config.batch_norm:
                    x = self._normalise(x, f"conv{i}", mode)
                x = F.leaky_relu(x, config.leak)
            if self.architecture.pool > 1:
                x = F.max_pool2d(x, self.architecture.pool)
            features = x.unflatten(1, (seeds, -1)).permute(1, 0, 3, 4, 2).flatten(2)
        if mode is Mode.LEARN:
            self.kept = features
        return features.detach()

    def backward(self, gradient: Tensor) -> None:
        results = torch.autograd.grad(self.kept, [self.tensors[name] for name in self.gradients], gradient)
        del self.kept
        for view, result in zip(self.gradients.values(), results, strict=True):
            view.copy_(result)
