"""The built-in network in plain torch. This is its definition, to which tests hold the compiled form."""

import torch
from torch import Tensor, nn

from qsweep.rl.agents.settings import ACTIVATIONS
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.layers import BatchNorm, Blocks, Convolution, NoisyLinear
from qsweep.rl.networks.parameters import views


class QNetwork(nn.Module):
    """Convolutions if the model has them, dense layers, and a head. Its weights come from `tensors_in` a row."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        config, widths = architecture.config, architecture.widths
        self.dueling, self.actions = config.dueling, architecture.actions
        linear = NoisyLinear if config.noisy else nn.Linear

        def activation() -> nn.Module:
            kind = getattr(nn, ACTIVATIONS[config.activation])
            return kind(config.leak) if kind is nn.LeakyReLU else kind()

        self.convolutions = nn.Sequential()
        if architecture.block > 1:
            self.convolutions.add_module("blocks", Blocks(architecture.block))
        for i, conv in enumerate(architecture.convolutions):
            layer = Convolution(conv.inputs, conv.outputs, conv.kernel, conv.stride, config.batch_norm)
            self.convolutions.add_module(f"conv{i}", layer)
            if config.batch_norm:
                self.convolutions.add_module(f"norm{i}", BatchNorm(conv.outputs))
            self.convolutions.add_module(f"activation{i}", activation())
        if architecture.pool > 1:
            self.convolutions.add_module("pool", nn.MaxPool2d(architecture.pool))

        self.dense = nn.Sequential()
        for i in range(len(widths) - 2):
            self.dense.add_module(f"dense{i}", linear(widths[i], widths[i + 1]))
            if config.layer_norm:
                self.dense.add_module(f"norm{i}", nn.LayerNorm(widths[i + 1]))
            self.dense.add_module(f"activation{i}", activation())
        self.head = linear(widths[-2], widths[-1])

    def forward(self, states: Tensor) -> Tensor:
        """Q-values (batch, actions)."""
        return self.quantiles(states).mean(2)

    def quantiles(self, states: Tensor) -> Tensor:
        """(batch, actions, quantiles). A network that learns no distribution has one, which is the Q-value."""
        if self.convolutions:
            states = self.convolutions(states).permute(0, 2, 3, 1).flatten(1)
        outputs = self.head(self.dense(states)).unflatten(1, (self.actions + self.dueling, -1))
        if not self.dueling:
            return outputs
        advantages, value = outputs[:, :-1], outputs[:, -1:]  # Wang et al. (2016)
        return value + advantages - advantages.mean(1, keepdim=True)

    def measure(self, states: Tensor) -> None:
        """Take batch norm's statistics from `states`, for the passes that do not learn."""
        for layer in self.convolutions:
            if isinstance(layer, BatchNorm):
                layer.measured = None
        with torch.no_grad():
            self.convolutions(states)


def tensors_in(architecture: Architecture, row: Tensor) -> dict[str, Tensor]:
    """Each tensor of a `QNetwork`, by its name there, as a view of a flat row."""
    found: dict[str, Tensor] = {}
    for name, (view,) in views(architecture, row[None]).items():
        layer, _, part = name.partition(".")
        kind = layer.rstrip("0123456789")
        parent, index = {"conv": "convolutions.", "dense": "dense.", "head": ""}[kind], layer.removeprefix(kind)
        if part in ("norm", "running"):
            first, second = ("weight", "bias") if part == "norm" else ("running_mean", "running_var")
            found |= {f"{parent}norm{index}.{first}": view[0], f"{parent}norm{index}.{second}": view[1]}
            continue
        if part.startswith("bias"):
            view = view.view(-1)
        elif kind == "conv":
            view = view.unflatten(0, (architecture.convolutions[int(index)].kernel, -1)).permute(3, 2, 0, 1)
        elif kind == "dense":
            view = view.T
        found[f"{parent}{layer}.{part}"] = view
    return found
