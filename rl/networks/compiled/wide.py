"""Dense layers too large for a core's cache, where torch's BLAS is faster than our own product."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.compiled.stem import Mode


class WideLayers:
    """The dense layers and the head of every seed as stacked products, differentiated by autograd.

    Autograd stops at each product. A weight's gradient is then written in place, which spares a tenth of the time.
    """

    def __init__(self, architecture: Architecture, tensors: dict[str, Tensor], gradients: dict[str, Tensor]) -> None:
        self.hidden, self.leak = architecture.dense[:-1], architecture.config.slope
        self.tensors, self.gradients = tensors, gradients
        # The small tensors, whose gradients autograd gives whole.
        self.leaves = {
            name: view.detach().requires_grad_()
            for name, view in tensors.items()
            if name.startswith("head") or (name.partition(".")[0] in self.hidden and not name.endswith("weight"))
        }
        self.learning = tensors | self.leaves

    def forward(self, features: np.ndarray, mode: Mode) -> np.ndarray:
        learns = mode is Mode.LEARN
        tensors, x = self.learning if learns else self.tensors, torch.from_numpy(features).requires_grad_(learns)
        inputs, products = [x], []
        for name in self.hidden:
            products.append(x := torch.baddbmm(tensors[f"{name}.bias"], x, tensors[f"{name}.weight"]))
            if (norm := tensors.get(f"{name}.norm")) is not None:
                x = torch.addcmul(norm[:, 1:], F.layer_norm(x, x.shape[2:]), norm[:, :1])
            inputs.append(x := F.leaky_relu(x, self.leak))
        outputs = torch.baddbmm(tensors["head.bias"], tensors["head.weight"], x.mT)
        if learns:
            self.kept = inputs, products, outputs
        return outputs.numpy(force=True)

    def backward(self, g: np.ndarray, to_inputs: bool) -> np.ndarray:
        inputs, products, outputs = self.kept
        del self.kept
        wanted = [*products, *self.leaves.values(), *inputs[:to_inputs]]
        slopes = iter(torch.autograd.grad(outputs, wanted, torch.from_numpy(g)))
        for name, x in zip(self.hidden, inputs, strict=False):
            torch.bmm(x.detach().mT, next(slopes), out=self.gradients[f"{name}.weight"])
        for name in self.leaves:
            self.gradients[name].copy_(next(slopes))
        return next(slopes).contiguous().numpy() if to_inputs else g
