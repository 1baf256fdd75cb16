"""Small dense layers and the head on a CPU: one compiled call for a whole pass of every seed."""

from itertools import pairwise

import numpy as np
from numba import njit

from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.product import multiply, room_for
from qsweep.rl.networks.stem import Mode

_compiled = njit(cache=True, no_cfunc_wrapper=True, error_model="numpy")
_MOST_WEIGHTS = 100_000


def fits_cache(architecture: Architecture) -> bool:
    """A larger layer outgrows a core's cache. A BLAS is then up to twice as fast, and its call no longer counts."""
    return all(inputs * outputs <= _MOST_WEIGHTS for inputs, outputs in pairwise(architecture.widths))


class CompiledLayers:
    def __init__(self, architecture: Architecture, weights: np.ndarray, gradients: np.ndarray | None) -> None:
        self.weights, self.gradients, self.leak = weights, gradients, architecture.config.leak
        slices, widths = architecture.slices, architecture.widths
        # For each layer: where its weight and bias start, its weight's shape, the outputs before it, and its own.
        layers = []
        for i, name in enumerate(architecture.dense):
            weight, bias = slices[f"{name}.weight"], slices[f"{name}.bias"]
            layers.append((weight.start, bias.start, *weight.shape, sum(widths[1 : i + 1]), widths[i + 1]))
        self.layers = np.array(layers)

    def forward(self, x: np.ndarray, mode: Mode) -> np.ndarray:
        q, outputs = _forward(self.weights, self.layers, self.leak, x, mode is Mode.LEARN)
        if mode is Mode.LEARN:
            self.kept = x, outputs
        return q

    def backward(self, g: np.ndarray, to_inputs: bool) -> np.ndarray:
        return _backward(self.weights, self.layers, self.leak, *self.kept, g, self.gradients, to_inputs)


@njit
def _parts(row: np.ndarray, layer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weight, bias, rows, columns, _, width = layer
    return row[weight : weight + rows * columns].reshape(rows, columns), row[bias : bias + width]


@njit
def _output(outputs: np.ndarray, layer: np.ndarray, batch: int) -> np.ndarray:
    before, width = layer[4], layer[5]
    return outputs[batch * before : batch * (before + width)].reshape(batch, width)


@_compiled
def _forward(
    weights: np.ndarray, layers: np.ndarray, leak: float, inputs: np.ndarray, keep: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The head's outputs (seeds, outputs, batch), and with `keep` every layer's, in a row for each seed."""
    seeds, batch, _ = inputs.shape
    q = np.empty((seeds, layers[-1, 5], batch), np.float32)
    outputs = np.empty((seeds if keep else 1, batch * (layers[-1, 4] + layers[-1, 5])), np.float32)
    room = room_for(batch)
    for seed in range(seeds):
        x = inputs[seed]
        for i in range(len(layers)):
            head = i == len(layers) - 1
            weight, bias = _parts(weights[seed], layers[i])
            y = _output(outputs[seed if keep else 0], layers[i], batch)
            multiply(x, np.bool_(False), weight, head, y, room)
            slope = np.float32(1 if head else leak)
            for row in range(batch):
                for j in range(len(bias)):
                    z = y[row, j] + bias[j]
                    y[row, j] = z if z > 0 else z * slope
            x = y
        for j in range(q.shape[1]):
            for row in range(batch):
                q[seed, j, row] = x[row, j]
    return q, outputs


@_compiled
def _backward(
    weights: np.ndarray,
    layers: np.ndarray,
    leak: float,
    inputs: np.ndarray,
    outputs: np.ndarray,
    slopes: np.ndarray,
    gradients: np.ndarray,
    to_inputs: bool,
) -> np.ndarray:
    """Fill `gradients` from `slopes`, the gradient of the head's outputs. Returns that of the inputs, if asked to."""
    seeds, batch, features = inputs.shape
    result = np.empty((seeds, batch if to_inputs else 0, features), np.float32)
    room, changes = room_for(max(batch, layers[:, 2].max())), np.empty(outputs.shape[1], np.float32)
    for seed in range(seeds):
        g = _output(changes, layers[-1], batch)
        for j in range(g.shape[1]):
            for row in range(batch):
                g[row, j] = slopes[seed, j, row]
        for i in range(len(layers) - 1, -1, -1):
            head = i == len(layers) - 1  # its weight is transposed
            weight_gradient, bias_gradient = _parts(gradients[seed], layers[i])
            x = _output(outputs[seed], layers[i - 1], batch) if i else inputs[seed]
            y, slope = _output(outputs[seed], layers[i], batch), np.float32(1 if head else leak)
            for j in range(len(bias_gradient)):
                bias_gradient[j] = 0
            for row in range(batch):
                for j in range(len(bias_gradient)):
                    d = g[row, j] * (np.float32(1) if y[row, j] > 0 else slope)
                    g[row, j] = d
                    bias_gradient[j] += d
            multiply(g if head else x, np.bool_(True), x if head else g, np.bool_(False), weight_gradient, room)
            if i or to_inputs:
                below = _output(changes, layers[i - 1], batch) if i else result[seed]
                multiply(g, np.bool_(False), _parts(weights[seed], layers[i])[0], not head, below, room)
                g = below
    return result
