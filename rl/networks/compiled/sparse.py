"""The convolutions on a CPU, which compute only where an image differs from the batch's background."""

from copy import copy
from typing import NamedTuple

import numpy as np
from torch import Tensor

from qsweep.rl.config import Config
from qsweep.rl.native.simd import lanes_for
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.compiled import kernels, maps
from qsweep.rl.networks.compiled.dense import fits_cache
from qsweep.rl.networks.compiled.stem import Mode
from qsweep.rl.replay.batches import States


class Images(NamedTuple):
    """One seed's batch: its blocks, and the links and output layout of each layer."""

    blocks: np.ndarray
    plan: list[tuple[maps.Links, maps.Layout]]


class _Layer:
    """One seed's convolution or dense layer, batch norm and leaky ReLU."""

    def __init__(
        self, tensors: dict[str, np.ndarray], gradients: dict[str, np.ndarray], leak: float, last: bool
    ) -> None:
        self.weight, self.bias = tensors["weight"], tensors["bias"]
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
        weight, bias, norm = self.gradients["weight"], self.gradients["bias"], self.gradients.get("norm")
        kernels.activation_gradient(g, z, layout, statistics, self.norm, self.leak, norm, self.lanes)
        kernels.weight_gradient(g, x, links, layout, weight, bias, self.lanes)
        return g if inputs is None else kernels.input_gradient(g, links, inputs, self.weight, self.input_lanes)


def _arrays(tensors: dict[str, Tensor], layer: str, taps: int, seed: int) -> dict[str, np.ndarray]:
    """A layer's tensors in the shapes that the kernels take."""
    shapes = {"weight": (taps, -1), "bias": (1,), "norm": (2,), "running": (2,)}
    found = {part: tensors[name][seed].numpy() for part in shapes if (name := f"{layer}.{part}") in tensors}
    return {part: array.reshape(*shapes[part], array.shape[-1]) for part, array in found.items()}


def _keeps_rounding(config: Config) -> bool:
    """Under the paper's recipe sums keep the order in which its results were made, except on Atari."""
    return config.recipe == "paper" and not config.is_atari


def _takes_dense_layer(architecture: Architecture) -> bool:
    """A large first dense layer is most of the work, and it too can skip what equals the background."""
    config = architecture.config
    is_convolution = bool(config.head_layers) and architecture.pool == 1 and not config.layer_norm
    return is_convolution and not fits_cache(architecture) and not _keeps_rounding(config)


class SparseConvolutions:
    """It may also compute the first dense layer. `rest` is the architecture of the dense layers that it leaves."""

    trainable = True

    def __init__(self, architecture: Architecture, tensors: dict[str, Tensor], gradients: dict[str, Tensor]) -> None:
        config, convolutions = architecture.config, architecture.convolutions
        self.format, self.width, self.block = architecture.row_format, architecture.shape[-1], (0,) * architecture.block
        self.channels = architecture.state_shape[0] // config.history  # of one observation
        self.votes = not _keeps_rounding(config)
        self.voted = np.tile(np.arange(self.channels), config.history)  # one image stands for a whole history
        reaches = {f"conv{i}": maps.reach(conv) for i, conv in enumerate(convolutions)}
        (height, width), size = convolutions[-1].output_size, architecture.pool
        self.rest = copy(architecture)
        if _takes_dense_layer(architecture):
            reaches[architecture.dense[0]], height, width = maps.dense_reach(height * width), 1, 1
            self.rest.dense, self.rest.widths = architecture.dense[1:], architecture.widths[1:]
        self.reaches, self.features, last = list(reaches.values()), self.rest.widths[0], next(reversed(reaches))
        self.planned: tuple[bytes, bytes] | None = None
        self.plan: list[tuple[maps.Links, maps.Layout]] = []
        self.seeds = [
            [
                _Layer(
                    _arrays(tensors, name, reach.taps, seed),
                    _arrays(gradients, name, reach.taps, seed),
                    config.slope,
                    name == last,
                )
                for name, reach in reaches.items()
            ]
            for seed in range(len(tensors["head.bias"]))
        ]
        y, x, dy, dx = np.indices((height // size, width // size, size, size))
        self.windows = ((y * size + dy) * width + x * size + dx).reshape(-1, size * size).astype(np.uint32)

    def read(self, states: States) -> list[Images]:
        return [self._cut(images, slots) for images, slots in zip(states.rows, states.slots, strict=True)]

    def _cut(self, images: np.ndarray, slots: np.ndarray) -> Images:
        held, channels = self.format, self.channels
        if channels > 1:  # each channel is a row of its own
            images = images.reshape(len(images) * channels, -1)
            slots = (slots[:, :, None] * channels + np.arange(channels)).reshape(len(slots), -1)
        plus = slots[:, channels:].copy() if held.subtracts else slots
        bases = images
        if held.subtracts or (held.centred and len(slots) > 1):  # differences are mostly like replay's blank last row
            background = np.full(plus.shape[1], len(images) - 1)
        elif self.votes and len(slots) > 2:  # against one state, every other would also differ where its sprites are
            bases, background = maps.vote(images, slots, channels), self.voted
        else:
            background = plus[0]
        minus = slots[:, :-channels].copy() if held.subtracts else background[None].repeat(len(plus), axis=0)
        blocks, layout = maps.cut_blocks(images, plus, bases, minus, background, self.width, held.unit, self.block)
        return Images(blocks, self._plan(layout))

    def _plan(self, layout: maps.Layout) -> list[tuple[maps.Links, maps.Layout]]:
        """Dense images, such as the Mini models', have the same layout every time."""
        if (key := (layout.places.tobytes(), layout.starts.tobytes())) != self.planned:
            self.planned, self.plan = key, []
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
