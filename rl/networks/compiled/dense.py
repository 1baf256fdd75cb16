"""Small dense layers and the head on a CPU: one compiled call for a whole pass of every seed."""

from itertools import pairwise

import numpy as np
from numba import njit

from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.compiled.kernels import NORM_EPSILON
from qsweep.rl.networks.compiled.product import multiply, room_for
from qsweep.rl.networks.compiled.stem import Mode

_compiled = njit(cache=True, no_cfunc_wrapper=True, error_model="numpy")
_summing = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", fastmath={"reassoc", "contract"})
# The BLAS rounds otherwise, so the limit under the paper's recipe stays where that recipe's results were made.
_MOST_WEIGHTS = {"paper": 100_000, "modern": 300_000}


def fits_cache(architecture: Architecture) -> bool:
    """A larger layer outgrows a core's cache. A BLAS can then be twice as fast, and its call no longer counts."""
    most = _MOST_WEIGHTS[architecture.config.recipe]
    return all(inputs * outputs <= most for inputs, outputs in pairwise(architecture.widths))


class CompiledLayers:
    def __init__(self, architecture: Architecture, weights: np.ndarray, gradients: np.ndarray | None) -> None:
        self.weights, self.gradients, self.leak = weights, gradients, architecture.config.slope
        slices, widths = architecture.slices, architecture.widths
        # For each layer: where its weight and bias start, its weight's shape, the outputs before it, its own, and
        # where its layer norm starts, or 0.
        layers = []
        for i, name in enumerate(architecture.dense):
            weight, bias = slices[f"{name}.weight"], slices[f"{name}.bias"]
            norm = slices[f"{name}.norm"].start if f"{name}.norm" in slices else 0
            layers.append((weight.start, bias.start, *weight.shape, sum(widths[1 : i + 1]), widths[i + 1], norm))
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
    weight, bias, rows, columns, _, width, _ = layer
    return row[weight : weight + rows * columns].reshape(rows, columns), row[bias : bias + width]


@njit
def _output(outputs: np.ndarray, layer: np.ndarray, batch: int) -> np.ndarray:
    before, width = layer[4], layer[5]
    return outputs[batch * before : batch * (before + width)].reshape(batch, width)


@njit
def _norm(row: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """The gain and the shift of a layer norm."""
    width, start = layer[5], layer[6]
    return row[start : start + 2 * width].reshape(2, width)


@_summing
def _standardise(z: np.ndarray, bias: np.ndarray, row: int) -> tuple[np.float32, np.float32]:
    """The mean of `z[row] + bias`, and the reciprocal of its deviation."""
    total = squares = np.float32(0)
    for j in range(len(bias)):
        total += z[row, j] + bias[j]
    mean = total / np.float32(len(bias))
    for j in range(len(bias)):
        offset = z[row, j] + bias[j] - mean
        squares += offset * offset
    return mean, np.float32(1) / np.sqrt(squares / np.float32(len(bias)) + np.float32(NORM_EPSILON))


@_summing
def _normalise(z: np.ndarray, bias: np.ndarray, norm: np.ndarray, slope: np.float32, y: np.ndarray) -> None:
    """y = leaky_relu(layer_norm(z + bias))"""
    for row in range(len(z)):
        mean, scale = _standardise(z, bias, row)
        for j in range(len(bias)):
            u = (z[row, j] + bias[j] - mean) * scale * norm[0, j] + norm[1, j]
            y[row, j] = u if u > 0 else u * slope


@_summing
def _norm_gradient(
    g: np.ndarray, z: np.ndarray, bias: np.ndarray, norm: np.ndarray, bias_gradient: np.ndarray, gradient: np.ndarray
) -> None:
    """Turn `g` from the gradient of `layer_norm(z + bias)`, whose sum is in `bias_gradient`, into that of `z`."""
    for j in range(len(bias)):
        gradient[0, j], gradient[1, j], bias_gradient[j] = 0, bias_gradient[j], 0
    for row in range(len(z)):
        mean, scale = _standardise(z, bias, row)
        total = along = np.float32(0)
        for j in range(len(bias)):
            standard = (z[row, j] + bias[j] - mean) * scale
            gradient[0, j] += g[row, j] * standard
            total += g[row, j] * norm[0, j]
            along += g[row, j] * norm[0, j] * standard
        total, along = total / np.float32(len(bias)), along / np.float32(len(bias))
        for j in range(len(bias)):
            d = (g[row, j] * norm[0, j] - total - (z[row, j] + bias[j] - mean) * scale * along) * scale
            g[row, j] = d
            bias_gradient[j] += d


@_compiled
def _forward(
    weights: np.ndarray, layers: np.ndarray, leak: float, inputs: np.ndarray, keep: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The head's outputs (seeds, outputs, batch), and with `keep` every layer's, in a row for each seed.

    With layer norm, the second half of that row holds each layer's product, from before the norm.
    """
    seeds, batch, _ = inputs.shape
    q = np.empty((seeds, layers[-1, 5], batch), np.float32)
    size = batch * (layers[-1, 4] + layers[-1, 5])
    outputs = np.empty((seeds if keep else 1, 2 * size if layers[0, 6] else size), np.float32)
    room = room_for(batch)
    for seed in range(seeds):
        x = inputs[seed]
        for i in range(len(layers)):
            head = i == len(layers) - 1
            weight, bias = _parts(weights[seed], layers[i])
            y = _output(outputs[seed if keep else 0], layers[i], batch)
            product = _output(outputs[seed if keep else 0, size:], layers[i], batch) if layers[i, 6] else y
            multiply(x, np.bool_(False), weight, head, product, room)
            slope = np.float32(1 if head else leak)
            if layers[i, 6]:
                _normalise(product, bias, _norm(weights[seed], layers[i]), slope, y)
            else:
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
            weight, bias = _parts(weights[seed], layers[i])
            if layers[i, 6]:
                product = _output(outputs[seed, outputs.shape[1] // 2 :], layers[i], batch)
                norm, norm_gradient = _norm(weights[seed], layers[i]), _norm(gradients[seed], layers[i])
                _norm_gradient(g, product, bias, norm, bias_gradient, norm_gradient)
            multiply(g if head else x, np.bool_(True), x if head else g, np.bool_(False), weight_gradient, room)
            if i or to_inputs:
                below = _output(changes, layers[i - 1], batch) if i else result[seed]
                multiply(g, np.bool_(False), weight, not head, below, room)
                g = below
    return result
