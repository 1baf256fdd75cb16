"""The layers of the built-in network that torch does not have as they are needed."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class NoisyLinear(nn.Linear):
    """Fortunato et al. (2018), with factorised Gaussian noise, drawn anew at each pass in training mode."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.weight_sigma = nn.Parameter(torch.zeros_like(self.weight))
        self.bias_sigma = nn.Parameter(torch.zeros_like(self.bias))

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)
        noise = torch.randn(self.in_features + self.out_features, device=x.device)
        inward, outward = (noise.sign() * noise.abs().sqrt()).split([self.in_features, self.out_features])
        # The weight's noise is the outer product of the two, which need never be formed.
        return super().forward(x) + F.linear(x * inward, self.weight_sigma, self.bias_sigma) * outward


class BatchNorm(nn.BatchNorm2d):
    """Batch norm that scales the next states by the statistics of the states.

    Scaled by their own, they would be valued by another function than the one that learns, and Q-values would grow
    without bound. So in training mode, a pass that does not learn reuses the statistics that were last measured.
    """

    measured: tuple[Tensor, Tensor] | None = None  # variance, mean

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)
        learns = torch.is_grad_enabled() and self.weight.requires_grad
        if learns or self.measured is None:
            self.measured = torch.var_mean(x.detach(), (0, 2, 3), correction=0)
        variance, mean = self.measured
        return super().forward(x) if learns else F.batch_norm(x, mean, variance, self.weight, self.bias)


class Convolution(nn.Conv2d):
    """On a GPU, a product of image patches: those of cuDNN's kernels that repeat exactly are several times slower."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, normalised: bool) -> None:
        super().__init__(inputs, outputs, kernel, stride)
        self.normalised = normalised

    def forward(self, x: Tensor) -> Tensor:
        bias = cast(Tensor, self.bias)
        if self.normalised and self.training:
            # Batch norm cancels the bias, so its gradient is zero. Summed by autograd, it would be rounding error.
            bias = bias.detach() + 0 * bias
        convolve = convolve_patches if x.is_cuda else F.conv2d
        return convolve(x, self.weight, bias, self.stride[0])


def convolve_patches(x: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor:
    """`conv2d`, as a product for each image, so that the weight's gradient is many short sums and fills the card."""
    kernel = weight.shape[2]
    patches = x.unfold(2, kernel, stride).unfold(3, kernel, stride).permute(0, 2, 3, 4, 5, 1).flatten(3)
    y = torch.bmm(patches.flatten(1, 2), weight.permute(2, 3, 1, 0).flatten(0, 2).expand(len(x), -1, -1)) + bias
    return y.unflatten(1, patches.shape[1:3]).permute(0, 3, 1, 2)


class Blocks(nn.Module):
    """Each square block of pixels becomes one position, with all its pixels as channels. A ragged edge is dropped."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        height, width = (side - side % self.size for side in x.shape[2:])
        return F.pixel_unshuffle(x[:, :, :height, :width], self.size)
