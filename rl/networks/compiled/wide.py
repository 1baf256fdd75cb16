"""Dense layers too large for a core's cache, where torch's BLAS is faster than our own product."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.compiled.stem import Mode


class WideLayers:
    """The dense layers and the head of every seed as stacked products, differentiated by autograd."""

    def __init__(self, architecture: Architecture, tensors: dict[str, Tensor], gradients: dict[str, Tensor]) -> None:
        self.hidden, self.leak = architecture.dense[:-1], architecture.config.slope
        self.tensors = {name: view for name, view in tensors.items() if not name.startswith("conv")}
        self.gradients = [gradients[name] for name in self.tensors if gradients]
        self.leaves = {name: view.detach().requires_grad_() for name, view in self.tensors.items()}

    def _outputs(self, x: Tensor, tensors: dict[str, Tensor]) -> Tensor:
        for name in self.hidden:
            x = torch.baddbmm(tensors[f"{name}.bias"], x, tensors[f"{name}.weight"])
            if (norm := tensors.get(f"{name}.norm")) is not None:
                x = torch.addcmul(norm[:, 1:], F.layer_norm(x, x.shape[2:]), norm[:, :1])
            x = F.leaky_relu_(x, self.leak)
        return torch.baddbmm(tensors["head.bias"], tensors["head.weight"], x.mT)

    def forward(self, x: np.ndarray, mode: Mode) -> np.ndarray:
        if mode is not Mode.LEARN:
            return self._outputs(torch.from_numpy(x), self.tensors).numpy()
        inputs = torch.from_numpy(x).requires_grad_()
        self.kept = inputs, self._outputs(inputs, self.leaves)
        return self.kept[1].numpy(force=True)

    def backward(self, g: np.ndarray, to_inputs: bool) -> np.ndarray:
        inputs, outputs = self.kept
        del self.kept
        results = torch.autograd.grad(outputs, [*self.leaves.values(), *[inputs] * to_inputs], torch.from_numpy(g))
        for view, result in zip(self.gradients, results, strict=False):
            view.copy_(result)
        return results[-1].contiguous().numpy() if to_inputs else g
