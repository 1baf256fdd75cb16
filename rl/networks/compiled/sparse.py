"""The convolutions on a CPU, which compute only where an image differs from the batch's background."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from qsweep.rl.native.simd import lanes_for
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.compiled import kernels, maps
from qsweep.rl.networks.compiled.stem import Mode
from qsweep.rl.replay.batches import States


class Images(NamedTuple):
    """One seed's batch: its blocks, and the links and output layout of each convolution."""

    blocks: np.ndarray
    plan: list[tuple[maps.Links, maps.Layout]]


class _Layer:
    """One seed's convolution, batch norm and leaky ReLU."""

    def __init__(
        self, tensors: dict[str, np.ndarray], gradients: dict[str, np.ndarray], leak: float, last: bool
    ) -> None:
        self.weight, self.bias = tensors["weight"], tensors["bias"][None]
        self.gradients, self.leak, self.last = gradients, leak, last
        _, inputs, outputs = self.weight.shape
        self.input_lanes, self.lanes = lanes_for(inputs), lanes_for(outputs)
        self.normalises = "norm" in tensors
        identity = np.repeat(np.array([[1], [0], [0], [1 - kernels.NORM_EPSILON]], np.float32), outputs, axis=1)
        self.norm, self.running = tensors.get("norm", identity[:2]), tensors.get("running", identity[2:])
        self.measured = self.running

    def forward(self, x: np.ndarray, links: maps.Links, layout: maps.Layout, mode: Mode) -> np.ndarray:
        z = kernels.convolve(x, links, layout, self.weight, self.bias, self.lanes)
        if self.normalises and mode in (Mode.MEASURE, Mode.LEARN):
            self.measured = kernels.moments(z, layout, self.running, mode is Mode.LEARN, self.lanes)
        statistics = self.running if mode is Mode.ACT else self.measured
        if mode is Mode.LEARN:
            self.kept = x, z, statistics, links, layout
        return kernels.activate(z, layout, statistics, self.norm, self.leak, not self.last, self.lanes)

    def backward(self, g: np.ndarray, inputs: maps.Layout | None) -> np.ndarray:
        x, z, statistics, links, layout = self.kept
        del self.kept
        weight, bias = self.gradients["weight"], self.gradients["bias"][None]
        weight.fill(0)
        bias.fill(0)
        norm = self.gradients.get("norm")
        kernels.activation_gradient(g, z, layout, statistics, self.norm, self.leak, norm, self.lanes)
        kernels.weight_gradient(g, x, links, layout, weight, bias, self.lanes)
        return g if inputs is None else kernels.input_gradient(g, links, inputs, self.weight, self.input_lanes)


def _arrays(tensors: dict[str, Tensor], layer: int, seed: int) -> dict[str, np.ndarray]:
    prefix = f"conv{layer}."
    return {name.removeprefix(prefix): view[seed].numpy() for name, view in tensors.items() if name.startswith(prefix)}


class SparseConvolutions:
    trainable = True

    def __init__(self, architecture: Architecture, tensors: dict[str, Tensor], gradients: dict[str, Tensor]) -> None:
        config, convolutions = architecture.config, architecture.convolutions
        self.format, self.width, self.block = architecture.row_format, architecture.shape[-1], (0,) * architecture.block
        self.channels = architecture.state_shape[0] // config.history  # of one observation
        self.reaches = [maps.reach(conv) for conv in convolutions]
        self.planned: maps.Layout | None = None
        self.plan: list[tuple[maps.Links, maps.Layout]] = []
        self.features = architecture.widths[0]
        self.seeds = [
            [
                _Layer(_arrays(tensors, i, seed), _arrays(gradients, i, seed), config.slope, i == len(convolutions) - 1)
                for i in range(len(convolutions))
            ]
            for seed in range(len(tensors["head.bias"]))
        ]
        (height, width), size = convolutions[-1].output_size, architecture.pool
        y, x, dy, dx = np.indices((height // size, width // size, size, size))
        self.windows = ((y * size + dy) * width + x * size + dx).reshape(-1, size * size).astype(np.uint32)

    def read(self, states: States) -> list[Images]:
        return [self._cut(images, slots) for images, slots in zip(states.rows, states.slots, strict=True)]

    def _cut(self, images: np.ndarray, slots: np.ndarray) -> Images:
        held, channels = self.format, self.channels
        if channels > 1:  # each channel is a row of its own
            images = images.reshape(len(images) * channels, -1)
            slots = (slots[:, :, None] * channels + np.arange(channels)).reshape(len(slots), -1)
        plus, minus = (slots[:, channels:], slots[:, :-channels]) if held.subtracts else (slots, np.empty_like(slots))
        # Frames are mostly like any other frame, and differences are mostly like replay's blank last row.
        blank = held.subtracts or (held.centred and len(slots) > 1)
        background = np.full(plus.shape[1], len(images) - 1) if blank else plus[0]
        if not held.subtracts:
            minus[:] = background
        blocks, layout = maps.cut_blocks(
            images, plus.copy(), minus.copy(), background, self.width, held.unit, self.block
        )
        return Images(blocks, self._plan(layout))

    def _plan(self, layout: maps.Layout) -> list[tuple[maps.Links, maps.Layout]]:
        """Dense images, such as the Mini models', have the same layout every time."""
        if not (
            self.planned
            and len(layout.places) == len(self.planned.places)
            and all(map(np.array_equal, layout, self.planned))
        ):
            self.planned, self.plan = layout, []
            for reach in self.reaches:
                links, layout = maps.link(layout, reach)
                self.plan.append((links, layout))
        return self.plan

    def forward(self, inputs: list[Images], mode: Mode) -> np.ndarray:
        batch = len(inputs[0].plan[0][1].starts) - 1
        pooled = np.empty((len(inputs), batch, self.features), np.float32)
        outputs = []
        for layers, (x, plan), out in zip(self.seeds, inputs, pooled, strict=True):
            for layer, (links, layout) in zip(layers, plan, strict=True):
                x = layer.forward(x, links, layout, mode)
            kernels.pool(x, layout, self.windows, out, layer.lanes)
            outputs.append(x)
        if mode is Mode.LEARN:
            self.kept = inputs, outputs, pooled
        return pooled

    def backward(self, gradient: np.ndarray) -> None:
        for layers, g, images, y, pooled in zip(self.seeds, gradient, *self.kept, strict=True):
            layouts = [layout for _, layout in images.plan]
            g = kernels.pool_gradient(g, y, layouts[-1], self.windows, pooled, layers[-1].lanes)
            for i in reversed(range(len(layers))):
                g = layers[i].backward(g, layouts[i - 1] if i else None)
        del self.kept
