"""The shape of a configuration's network, and where each tensor lies in one flat row of parameters."""

import math
from typing import NamedTuple

from qsweep.rl.config import Config

MINI_KERNEL = 4
_ALIGNMENT = 16  # floats: a cache line, so that BLAS rounds alike wherever a seed's row lies


class Convolution(NamedTuple):
    side: int  # of its input
    inputs: int
    outputs: int
    kernel: int
    stride: int

    @property
    def output_side(self) -> int:
        return (self.side - self.kernel) // self.stride + 1


class Slice(NamedTuple):
    start: int
    shape: tuple[int, ...]


class Architecture:
    """`shape` is that of one observation in replay: a vector, or a square image.

    The first convolution sees an image as square blocks of pixels, each a position with
    `history * block * block` channels: an 8x8 kernel at stride 4 is a 2x2 kernel on 4x4 blocks.
    """

    def __init__(self, config: Config, shape: tuple[int, ...], actions: int) -> None:
        self.config, self.shape, self.actions = config, shape, actions
        self.convolutions: list[Convolution] = []
        self.block = self.pool = 1
        features = self._plan_convolutions() if config.kind.convolves else config.history * shape[0]
        hidden = config.head_layers if config.kind.convolves else config.layers
        self.widths = (features, *hidden, actions + config.dueling)
        self.dense = [*(f"dense{i}" for i in range(len(hidden))), "head"]

        self.slices: dict[str, Slice] = {}
        self.fan_in: dict[str, int] = {}  # of the tensors that start at random
        self.size = 0
        for i, conv in enumerate(self.convolutions):
            self._add_layer(f"conv{i}", (conv.kernel**2, conv.inputs, conv.outputs), (conv.outputs,), conv.outputs)
            if config.batch_norm:
                self._add(f"conv{i}.norm", (2, conv.outputs))  # gain, shift
        for name, inputs, outputs in zip(self.dense[:-1], self.widths[:-2], hidden, strict=True):
            self._add_layer(name, (inputs, outputs), (1, outputs), outputs)
        # Transposed, because BLAS is five times slower when a product's rows are as short as the list of actions.
        self._add_layer("head", (self.widths[-1], self.widths[-2]), (self.widths[-1], 1), self.widths[-1])
        self.trainable = self.size
        if config.batch_norm:
            for i, conv in enumerate(self.convolutions):
                self._add(f"conv{i}.running", (2, conv.outputs))  # mean, variance

    def _plan_convolutions(self) -> int:
        config = self.config
        if config.kind.input == "mini":
            windows = [(MINI_KERNEL, 1)] * len(config.channels)
        else:
            windows, self.pool = list(zip(config.kernels, config.strides, strict=True)), config.pool
        self.block = math.gcd(*windows[0])
        windows[0] = (windows[0][0] // self.block, windows[0][1] // self.block)
        side, inputs = self.shape[0] // self.block, config.history * self.block**2
        for outputs, window in zip(config.channels, windows, strict=True):
            self.convolutions.append(Convolution(side, inputs, outputs, *window))
            side, inputs = self.convolutions[-1].output_side, outputs
        return (side // self.pool) ** 2 * inputs

    def _add_layer(self, name: str, weight: tuple[int, ...], bias: tuple[int, ...], outputs: int) -> None:
        for part, shape in ((f"{name}.weight", weight), (f"{name}.bias", bias)):
            self._add(part, shape)
            self.fan_in[part] = math.prod(weight) // outputs

    def _add(self, name: str, shape: tuple[int, ...]) -> None:
        self.slices[name] = Slice(self.size, shape)
        self.size += math.ceil(math.prod(shape) / _ALIGNMENT) * _ALIGNMENT
