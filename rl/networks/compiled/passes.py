"""One seed's passes through all its convolutions. Each is one call, since a call from Python costs more than a small
layer does.

Layers and plans are numba's typed lists, which Python hands back as one pointer.
"""

from typing import NamedTuple

import numpy as np
from numba.typed import List

from qsweep.jit import njit
from qsweep.rl.native.simd import Lanes
from qsweep.rl.networks.compiled import kernels
from qsweep.rl.networks.compiled.maps import Layout, Links, Reach, link
from qsweep.rl.networks.compiled.stem import Mode

_compiled = njit(cache=True, no_cfunc_wrapper=True, error_model="numpy")


class Layer(NamedTuple):
    """A convolution or dense layer, batch norm and leaky ReLU. A gradient that is not wanted is empty."""

    weight: np.ndarray  # (taps, inputs, outputs)
    bias: np.ndarray  # (1, outputs)
    norm: np.ndarray  # (2, outputs): gain and shift
    running: np.ndarray  # (2, outputs): mean and variance
    measured: np.ndarray  # those of the last batch
    weight_gradient: np.ndarray
    bias_gradient: np.ndarray
    norm_gradient: np.ndarray
    normalises: bool
    leak: float


class Step(NamedTuple):
    """How one layer acts on one batch."""

    inputs: Layout
    links: Links
    outputs: Layout


@_compiled
def typed_list[T](items: tuple[T, ...]) -> List[T]:
    """Filled from Python, a typed list would compile its methods again in each process."""
    return List(items)


@_compiled
def plan(places: np.ndarray, starts: np.ndarray, reaches: List[Reach]) -> List[Step]:
    """For images of that layout."""
    steps, inputs = List(), Layout(places, starts)
    for reach in reaches:
        links, outputs = link(inputs, reach)
        steps.append(Step(inputs, links, outputs))
        inputs = outputs
    return steps


@_compiled
def forward(
    layers: List[Layer], x: np.ndarray, steps: List[Step], mode: int, windows: np.ndarray, out: np.ndarray, lanes: Lanes
) -> List[np.ndarray] | None:
    """Fill `out` (batch, features). To learn, it returns each layer's input and product, and then the last output."""
    kept = List()
    for i, layer in enumerate(layers):
        inputs, links, layout = steps[i]
        z = kernels.convolve(x, inputs, links, layout, layer.weight, layer.bias, lanes)
        if layer.normalises and (mode == Mode.MEASURE or mode == Mode.LEARN):
            kernels.moments(z, layout, layer.measured, layer.running, mode == Mode.LEARN, lanes)
        if mode == Mode.LEARN:
            kept.append(x)
            kept.append(z)
        statistics = layer.running if mode == Mode.ACT else layer.measured
        x = kernels.activate(z, layout, statistics, layer.norm, layer.leak, i < len(layers) - 1, lanes)
    kernels.pool(x, steps[-1].outputs, windows, out, lanes)
    kept.append(x)
    return kept if mode == Mode.LEARN else None


@_compiled
def backward(
    layers: List[Layer],
    kept: List[np.ndarray],
    steps: List[Step],
    slopes: np.ndarray,
    windows: np.ndarray,
    pooled: np.ndarray,
    lanes: Lanes,
) -> None:
    """Fill the layers' gradients from `slopes`, the gradient of `pooled`. No batch may have been measured since."""
    g = kernels.pool_gradient(slopes, kept.pop(), steps[-1].outputs, windows, pooled, lanes)
    for i in range(len(layers) - 1, -1, -1):
        layer, (inputs, links, layout), z, x = layers[i], steps[i], kept.pop(), kept.pop()
        kernels.activation_gradient(g, z, layout, layer.measured, layer.norm, layer.leak, layer.norm_gradient, lanes)
        kernels.weight_gradient(g, x, links, layout, layer.weight_gradient, layer.bias_gradient, lanes)
        if i:
            g = kernels.input_gradient(g, links, inputs, layer.weight, lanes)
