"""The convolutions on a CPU, which compute only where an image differs from the batch's background."""

import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from torch import Tensor

from qsweep.rl.config import Config
from qsweep.rl.native.simd import lanes_for
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.compiled import maps, passes
from qsweep.rl.networks.compiled.dense import fits_cache
from qsweep.rl.networks.compiled.kernels import NORM_EPSILON
from qsweep.rl.networks.compiled.stem import Mode
from qsweep.rl.replay.batches import States


class Images(NamedTuple):
    """One seed's batch."""

    blocks: np.ndarray
    steps: Sequence[passes.Step]
    batch: int


def _layer(
    tensors: dict[str, Tensor], gradients: dict[str, Tensor], name: str, taps: int, seed: int, leak: float
) -> passes.Layer:
    """One seed's views of a layer's tensors, in the shapes that the kernels take."""
    outputs = tensors[f"{name}.weight"].shape[-1]

    def array(source: dict[str, Tensor], part: str, otherwise: list[float], *shape: int) -> np.ndarray:
        if (tensor := source.get(f"{name}.{part}")) is None:
            return np.repeat(np.array(otherwise, np.float32), outputs).reshape(*shape, outputs)
        return tensor[seed].numpy().reshape(*shape, outputs)

    running = array(tensors, "running", [0, 1 - NORM_EPSILON], 2)
    return passes.Layer(
        weight=array(tensors, "weight", [], taps, -1),
        bias=array(tensors, "bias", [], 1),
        norm=array(tensors, "norm", [1, 0], 2),
        running=running,
        measured=running.copy(),
        weight_gradient=array(gradients, "weight", [], taps, -1),
        bias_gradient=array(gradients, "bias", [], -1),
        norm_gradient=array(gradients, "norm", [], -1),
        normalises=f"{name}.norm" in tensors,
        leak=float(leak),
    )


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
        self.reaches, self.features = passes.typed_list(tuple(reaches.values())), self.rest.widths[0]
        self.planned: tuple[bytes, bytes] | None = None
        self.lanes = lanes_for(math.gcd(*(tensors[f"{name}.weight"].shape[-1] for name in reaches)))
        self.seeds = [
            passes.typed_list(
                tuple(
                    _layer(tensors, gradients, name, len(reach.inputs), seed, config.slope)
                    for name, reach in reaches.items()
                )
            )
            for seed in range(len(tensors["head.bias"]))
        ]
        y, x, dy, dx = np.indices((height // size, width // size, size, size))
        self.windows = ((y * size + dy) * width + x * size + dx).reshape(-1, size * size).astype(np.uint32)

    def read(self, states: States) -> list[Images]:
        return [self._cut(states.rows[seed], states.slots[seed]) for seed in range(len(states.slots))]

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
        blocks, places, starts = maps.cut_blocks(
            images, plus, bases, minus, background, self.width, held.unit, self.block
        )
        # Dense images, such as the Mini models', have the same layout every time.
        if (layout := (places.tobytes(), starts.tobytes())) != self.planned:
            self.planned, self.steps = layout, passes.plan(places, starts, self.reaches)
        return Images(blocks, self.steps, len(slots))

    def forward(self, inputs: list[Images], mode: Mode) -> np.ndarray:
        pooled = np.empty((len(inputs), inputs[0].batch, self.features), np.float32)
        kept = [
            passes.forward(self.seeds[seed], blocks, steps, int(mode), self.windows, pooled[seed], self.lanes)
            for seed, (blocks, steps, _) in enumerate(inputs)
        ]
        if mode is Mode.LEARN:
            self.kept = inputs, kept, pooled
        return pooled

    def backward(self, gradient: np.ndarray) -> None:
        for layers, g, images, kept, pooled in zip(self.seeds, gradient, *self.kept, strict=True):
            passes.backward(layers, kept, images.steps, g, self.windows, pooled, self.lanes)
        del self.kept
