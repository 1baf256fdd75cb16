"""The shape of a configuration's network, and where each tensor lies in one flat row of parameters.

Checkpoints and policies hold a built-in network as that row, whichever path trained it.
"""

import math
from typing import NamedTuple

from qsweep.rl.config import Config
from qsweep.rl.replay.formats import RowFormat

MINI_KERNEL = 4
_ALIGNMENT = 16  # floats: a cache line, so that BLAS rounds alike wherever a seed's row lies


def aligned(size: int) -> int:
    """The room that a tensor of `size` floats takes in a row."""
    return math.ceil(size / _ALIGNMENT) * _ALIGNMENT


class Convolution(NamedTuple):
    height: int  # of its input
    width: int
    inputs: int
    outputs: int
    kernel: int
    stride: int

    @property
    def output_size(self) -> tuple[int, int]:
        return (self.height - self.kernel) // self.stride + 1, (self.width - self.kernel) // self.stride + 1

    @property
    def output_places(self) -> int:
        return math.prod(self.output_size)


class Slice(NamedTuple):
    start: int
    shape: tuple[int, ...]


class Architecture:
    """`shape` is that of one observation in replay: a vector, a grey image, or (channels, height, width).

    `state_shape` is that of a network's input, in which the observations of a history follow each other along the
    first axis. A user's network has no layers here.

    The first convolution sees an image as square blocks of pixels, each a position with
    `channels * block * block` channels: an 8x8 kernel at stride 4 is a 2x2 kernel on 4x4 blocks.
    """

    def __init__(self, config: Config, shape: tuple[int, ...], actions: int, row_format: RowFormat) -> None:
        self.config, self.shape, self.actions, self.row_format = config, shape, actions, row_format
        first, *rest = (1, *shape) if len(shape) == 2 else shape
        self.state_shape = (config.history * first, *rest)
        self.convolutions: list[Convolution] = []
        self.block = self.pool = 1
        self.widths: tuple[int, ...] = ()  # of the dense layers' input, and of each one's output
        self.dense: list[str] = []
        self.slices: dict[str, Slice] = {}
        self.fan_in: dict[str, int] = {}  # of each layer
        self.size = self.trainable = 0
        if config.network is None:
            self._plan()

    def _plan(self) -> None:
        config = self.config
        features = self._plan_convolutions() if config.kind.convolves else math.prod(self.state_shape)
        hidden = config.head_layers if config.kind.convolves else config.layers
        self.widths = (features, *hidden, (self.actions + config.dueling) * (config.quantiles or 1))
        self.dense = [*(f"dense{i}" for i in range(len(hidden))), "head"]
        for i, conv in enumerate(self.convolutions):
            self._add_layer(f"conv{i}", (conv.kernel**2, conv.inputs, conv.outputs), (conv.outputs,))
            if config.batch_norm:
                self._add(f"conv{i}.norm", (2, conv.outputs))  # gain, shift
        for name, inputs, outputs in zip(self.dense[:-1], self.widths[:-2], hidden, strict=True):
            self._add_layer(name, (inputs, outputs), (1, outputs), config.noisy)
            if config.layer_norm:
                self._add(f"{name}.norm", (2, outputs))
        # Transposed, because BLAS is five times slower when a product's rows are as short as the list of actions.
        self._add_layer("head", (self.widths[-1], self.widths[-2]), (self.widths[-1], 1), config.noisy)
        self.trainable = self.size
        if config.batch_norm:
            for i, conv in enumerate(self.convolutions):
                self._add(f"conv{i}.running", (2, conv.outputs))  # mean, variance

    def _plan_convolutions(self) -> int:
        config, (inputs, height, width) = self.config, self.state_shape
        if config.kind.input == "mini":
            layers = [(outputs, MINI_KERNEL, 1) for outputs in config.channels]
        else:
            layers, self.pool = config.convolutions(height, width), config.pool
        for outputs, kernel, stride in layers:
            block = 1
            if not self.convolutions:
                block = self.block = math.gcd(kernel, stride)
            sizes = height // block, width // block, inputs * block**2, outputs, kernel // block, stride // block
            self.convolutions.append(conv := Convolution(*sizes))
            (height, width), inputs = conv.output_size, outputs
        return (height // self.pool) * (width // self.pool) * inputs

    def _add_layer(self, name: str, weight: tuple[int, ...], bias: tuple[int, ...], noisy: bool = False) -> None:
        self.fan_in[name] = math.prod(weight) // math.prod(bias)
        for suffix in ("", "_sigma")[: 1 + noisy]:
            self._add(f"{name}.weight{suffix}", weight)
            self._add(f"{name}.bias{suffix}", bias)

    def _add(self, name: str, shape: tuple[int, ...]) -> None:
        self.slices[name] = Slice(self.size, shape)
        self.size += aligned(math.prod(shape))
