"""Small dense layers and the head on a CPU.

A batch goes through them a panel of 32 states at a time, which stays in the first-level cache. A panel has a row for
each unit and a column for each state. So a product reads the weights one by one where they lie, and neither they nor
a layer norm need anything transposed. Only the weights' gradients do.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import torch

from qsweep.rl.native.pointers import Pointer, at, clear, copy
from qsweep.rl.native.simd import Lanes, load, splat, square_root, store, where_above
from qsweep.rl.native.structs import (
    Floats1,
    Floats2,
    Floats3,
    Ints2,
    MaybeNone,
    Struct,
    callback,
    compiled,
    inlined,
    inner,
)
from qsweep.rl.networks.architecture import Architecture, aligned
from qsweep.rl.networks.compiled.kernels import NORM_EPSILON
from qsweep.rl.networks.compiled.product import multiply, transpose
from qsweep.rl.networks.compiled.stem import Mode

PANEL = 32
_PANEL, _SINGLE = (0,) * PANEL, (0,)
# The BLAS rounds otherwise, so the limit under the paper's recipe stays where that recipe's results were made.
_MOST_WEIGHTS = {"paper": 100_000, "modern": 300_000}
# A layer is a row of integers: where its parameters start in a network's row, with 0 for no norm; its sizes; and the
# rows of a panel at which its inputs, its outputs and its norm's standardised values start. Their scale follows those.
_WEIGHT, _BIAS, _NORM, _INPUTS, _OUTPUTS, _X, _Y, _STANDARD = range(8)


def fits_cache(architecture: Architecture) -> bool:
    """A larger layer outgrows a core's cache. A BLAS can then be twice as fast, and its call no longer counts."""
    most = _MOST_WEIGHTS[architecture.config.recipe]
    widths = input_size(architecture), *architecture.widths[1:]
    return all(inputs * outputs <= most for inputs, outputs in pairwise(widths))


def input_size(architecture: Architecture) -> int:
    """One-hot codes come as the places of their ones. Each picks a row of the first weight, so there is no product."""
    return architecture.row_format.one_hot * architecture.row_format.window or architecture.widths[0]


def _zeros(*shape: int) -> np.ndarray:
    """Floats that start on a cache line."""
    return torch.zeros(shape).numpy()


class CompiledLayers(Struct):
    """Its compiled methods work on the seeds from `first` up to `last`."""

    weights: Floats2
    gradients: Floats2 | MaybeNone
    leak: float
    _layers: Ints2
    _one_hot: int  # codes in an observation
    _classes: int  # and its length
    _level: float  # of their ones, in the last pass
    _height: int  # of a panel
    _kept: Floats2  # the panels of the last pass that was kept, one below the other
    _panel: Floats2  # of any other pass, or the gradients of one that was kept
    _single: Floats2  # a panel of one column
    _turned: Floats2  # a layer's part of a panel, transposed
    _ones: Floats1

    def __init__(self, architecture: Architecture, weights: np.ndarray, gradients: np.ndarray | None) -> None:
        self.weights, self.gradients, self.leak = weights, gradients, architecture.config.slope
        slices, self.widths = architecture.slices, architecture.widths
        layers, x, height = [], 0, aligned(input_size(architecture))
        for name, (inputs, outputs) in zip(architecture.dense, pairwise(self.widths), strict=True):
            norm, standard = slices[f"{name}.norm"].start if f"{name}.norm" in slices else 0, height + aligned(outputs)
            parameters = slices[f"{name}.weight"].start, slices[f"{name}.bias"].start, norm
            layers.append((*parameters, inputs, outputs, x, height, standard))
            x, height = height, standard + (outputs + 1 if norm else 0)
        self._layers, self._height = np.array(layers), height
        self._one_hot, self._classes = architecture.row_format.one_hot, architecture.shape[0]
        self._kept, self._panel, self._single = _zeros(0, PANEL), _zeros(height, PANEL), _zeros(height + PANEL, 1)
        # An odd number of cache lines in a row spreads a column over the cache's sets.
        self._turned, self._ones = (
            _zeros(PANEL + 1, aligned(max(input_size(architecture), *self.widths[1:])) | 16),
            np.ones(PANEL, np.float32),
        )

    def forward(self, x: np.ndarray, mode: Mode) -> np.ndarray:
        outputs = np.empty((len(x), self.widths[-1], x.shape[1]), np.float32)
        self.apply(x, 1.0, mode is Mode.LEARN, outputs, 0, len(x))
        return outputs

    def backward(self, g: np.ndarray, to_inputs: bool) -> np.ndarray:
        result = np.empty((len(g), g.shape[2] if to_inputs else 0, self.widths[0]), np.float32)
        self.differentiate(g, result, 0, len(g))
        return result

    @callback
    def _make_room(self, rows: int) -> None:
        self._kept = _zeros(rows, PANEL)

    @compiled
    def apply(self, x: Floats3, level: float, keep: bool, outputs: Floats3, first: int, last: int) -> None:
        """From `x` (seeds, batch, features) to the head's `outputs` (seeds, outputs, batch)."""
        _, batch, features = x.shape
        rows = (last - first) * -(-batch // PANEL) * self._height
        if keep and len(self._kept) < rows:
            self._make_room(rows)
        layers, leak, top, head = self._layers, np.float32(self.leak), 0, self._layers[-1, _Y]
        self._level, looks_up = level, self._one_hot > 0
        for seed in range(first, last):
            weights = at(self.weights, seed * self.weights.shape[1])
            for start in range(0, batch, PANEL):
                source, count = at(x, (seed * batch + start) * features), min(PANEL, batch - start)
                if batch == 1 and not keep:
                    panel = self._single
                    copy(source, at(panel, 0), features)
                    if looks_up:
                        self._look_up(panel, count, seed)
                    _forward(layers, weights, leak, looks_up, panel, count, _SINGLE)
                else:
                    panel = self._kept[top:] if keep else self._panel
                    transpose(source, features, count, features, at(panel, 0), _whole(PANEL))
                    if looks_up:
                        self._look_up(panel, count, seed)
                    _forward(layers, weights, leak, looks_up, panel, count, _PANEL)
                    top += self._height
                for j in range(outputs.shape[1]):
                    copy(_row(panel, head + j), at(outputs, (seed * outputs.shape[1] + j) * batch + start), count)

    @compiled
    def differentiate(self, slopes: Floats3, result: Floats3, first: int, last: int) -> None:
        """Fill `gradients` from `slopes`, the gradient of the outputs of the last pass that was kept.

        Unless it is empty, `result` (seeds, batch, features) gets the gradient of that pass's inputs.
        """
        _, outputs, batch = slopes.shape
        layers, leak, top, head = self._layers, np.float32(self.leak), 0, self._layers[-1, _Y]
        g, turned, down, features = self._panel, at(self._turned, 0), self._turned.shape[1], result.shape[2]
        one, panel = _whole(1), _whole(PANEL)
        for seed in range(first, last):
            weights = at(self.weights, seed * self.weights.shape[1])
            gradients = at(self.gradients, seed * self.gradients.shape[1])
            for start in range(0, batch, PANEL):
                kept, count, adding = self._kept[top:], min(PANEL, batch - start), start > 0
                top += self._height
                for j in range(outputs):
                    copy(at(slopes, (seed * outputs + j) * batch + start), _row(g, head + j), count)
                for i in range(len(layers) - 1, -1, -1):
                    weight, bias, norm, inputs, width, x, y, standard = _unpack(layers, i)
                    hidden, matrix = i < len(layers) - 1, at(gradients, weight)
                    if hidden:
                        _activation_gradient(g, kept, y, width, leak)
                    if norm:
                        self._sum_states(y, width, count, seed, norm + width, adding)
                        _norm_gradient(g, kept, y, standard, width, at(weights, norm))
                        self._sum_states(standard, width, count, seed, norm, adding)
                    self._sum_states(y, width, count, seed, bias, adding)
                    if self._one_hot and not i:
                        self._look_up_gradient(kept, count, seed, adding)
                    elif hidden:
                        multiply(_row(kept, x), panel, one, turned, down, matrix, width, inputs, count, width, adding)
                    else:  # the head's weight is transposed
                        transpose(_row(kept, x), panel, inputs, count, turned, down)
                        multiply(_row(g, y), panel, one, turned, down, matrix, inputs, width, count, inputs, adding)
                    if i or result.size:
                        across, along = (width, one) if hidden else (one, inputs)
                        _apply_weights(at(weights, weight), across, along, g, count, y, x, inputs, width)
                if result.size:
                    transpose(at(g, 0), panel, features, count, turned, down)
                    for state in range(count):
                        copy(at(turned, state * down), at(result, (seed * batch + start + state) * features), features)

    @compiled
    def _sum_states(self, row: int, width: int, count: int, seed: int, place: int, adding: bool) -> None:
        """Sum `width` rows of the panel over its first `count` states, into `gradients`. They are left in `_turned`."""
        turned, down, one = at(self._turned, 0), self._turned.shape[1], _whole(1)
        out = at(self.gradients, seed * self.gradients.shape[1] + place)
        transpose(_row(self._panel, row), _whole(PANEL), width, count, turned, down)
        multiply(at(self._ones, 0), one, one, turned, down, out, width, one, count, width, adding)

    @compiled
    def _look_up(self, panel: Floats2, count: int, seed: int) -> None:
        """The first layer's product, for a panel whose first rows hold the places of ones."""
        turned, down, one = at(self._turned, 0), self._turned.shape[1], _whole(1)
        weight, _, _, inputs, width, _, y, _ = _unpack(self._layers, _whole(0))
        matrix = at(self.weights, seed * self.weights.shape[1] + weight)
        across, along = (width, one) if len(self._layers) > 1 else (one, inputs)  # the head's weight is transposed
        for state in range(count):
            out = at(turned, state * down) if panel.shape[1] > 1 else _row(panel, y)
            clear(out, width)
            for j in range(inputs // self._classes * self._one_hot):
                place = j // self._one_hot * self._classes + int(panel[j, state])
                _add_scaled(at(matrix, place * across), along, np.float32(self._level), out, one, width)
        if panel.shape[1] > 1:
            transpose(turned, down, count, width, _row(panel, y), _whole(PANEL))

    @compiled
    def _look_up_gradient(self, kept: Floats2, count: int, seed: int, adding: bool) -> None:
        """Of the first weight, from that of the layer's outputs in `_turned`."""
        turned, down, one = at(self._turned, 0), self._turned.shape[1], _whole(1)
        weight, _, _, inputs, width, _, _, _ = _unpack(self._layers, _whole(0))
        matrix = at(self.gradients, seed * self.gradients.shape[1] + weight)
        across, along = (width, one) if len(self._layers) > 1 else (one, inputs)
        if not adding:
            clear(matrix, inputs * width)
        for state in range(count):
            for j in range(inputs // self._classes * self._one_hot):
                target = at(matrix, (j // self._one_hot * self._classes + int(kept[j, state])) * across)
                _add_scaled(at(turned, state * down), one, np.float32(self._level), target, along, width)


_whole = np.int64  # numba would compile a function again for each literal that it is given


@inner
def _row(panel: np.ndarray, row: int) -> Pointer:
    return at(panel, row * panel.shape[1])


@inner
def _unpack(layers: np.ndarray, i: int) -> Any:
    layer = at(layers, i * layers.shape[1])
    sizes = layer[_INPUTS], layer[_OUTPUTS]
    return layer[_WEIGHT], layer[_BIAS], layer[_NORM], *sizes, layer[_X], layer[_Y], layer[_STANDARD]


@inner
def _apply_weights(
    weight: Pointer,
    down: int,
    along: int,
    panel: np.ndarray,
    count: int,
    source: int,
    target: int,
    rows: int,
    depth: int,
) -> None:
    """The panel's rows from `target` on are `weight` (rows, depth) times those from `source` on, in `count` columns."""
    n = panel.shape[1]
    multiply(weight, down, along, _row(panel, source), n, _row(panel, target), n, rows, depth, count, np.bool_(False))


@inlined
def _add_scaled(source: Pointer, step: int, scale: np.float32, target: Pointer, target_step: int, count: int) -> None:
    if step == target_step == 1:  # this loop runs in vectors
        for i in range(count):
            target[i] += scale * source[i]
    else:
        for i in range(count):
            target[i * target_step] += scale * source[i * step]


@inner
def _forward(
    layers: np.ndarray, weights: Pointer, leak: np.float32, looked_up: bool, panel: np.ndarray, count: int, lanes: Lanes
) -> None:
    one = _whole(1)
    for i in range(len(layers)):
        weight, bias, norm, inputs, width, x, y, standard = _unpack(layers, i)
        hidden, matrix, biases = i < len(layers) - 1, at(weights, weight), at(weights, bias)
        if looked_up and not i:
            pass
        elif hidden and len(lanes) == 1:  # one state would leave a register empty, so the outputs lie along it
            multiply(
                _row(panel, x), one, one, matrix, width, _row(panel, y), width, one, inputs, width, np.bool_(False)
            )
        else:
            down, along = (one, width) if hidden else (inputs, one)
            _apply_weights(matrix, down, along, panel, count, x, y, width, inputs)
        if not norm:
            slope = leak if hidden else np.float32(1)
            for j in range(width):
                z = load(panel, y + j, 0, lanes) + biases[j]
                store(panel, y + j, 0, where_above(z, 0, z, z * slope))
            continue
        total = squares = splat(0, lanes)
        for j in range(width):
            total += load(panel, y + j, 0, lanes) + biases[j]
        mean = total / width
        for j in range(width):
            offset = load(panel, y + j, 0, lanes) + biases[j] - mean
            store(panel, y + j, 0, offset)
            squares += offset * offset
        scale, gains = splat(1, lanes) / square_root(squares / width + NORM_EPSILON), at(weights, norm)
        store(panel, standard + width, 0, scale)
        for j in range(width):
            standardised = load(panel, y + j, 0, lanes) * scale
            store(panel, standard + j, 0, standardised)
            z = standardised * gains[j] + gains[width + j]
            store(panel, y + j, 0, where_above(z, 0, z, z * leak))


@inner
def _activation_gradient(g: np.ndarray, kept: np.ndarray, y: int, width: int, leak: np.float32) -> None:
    for row in range(y, y + width):
        # A choice between the old value and a new one would compile to a masked store, which is slow with AMD's AVX2.
        store(g, row, 0, load(g, row, 0, _PANEL) * where_above(load(kept, row, 0, _PANEL), 0, 1, leak))


@inner
def _norm_gradient(g: np.ndarray, kept: np.ndarray, y: int, standard: int, width: int, gains: Pointer) -> None:
    """From the gradient of a layer norm's outputs to that of its inputs. The rows at `standard` get the gains'."""
    total = along = splat(0, _PANEL)
    for j in range(width):
        slope = load(g, y + j, 0, _PANEL)
        product = slope * load(kept, standard + j, 0, _PANEL)
        store(g, standard + j, 0, product)
        total, along = total + slope * gains[j], along + product * gains[j]
    total, along, scale = total / width, along / width, load(kept, standard + width, 0, _PANEL)
    for j in range(width):
        slope = load(g, y + j, 0, _PANEL) * gains[j] - total - load(kept, standard + j, 0, _PANEL) * along
        store(g, y + j, 0, slope * scale)
