"""Convolution, batch norm, leaky ReLU and max pooling on the maps of `maps.py`, forward and backward.

Between layers a sample's row holds its difference from the background; inside a layer it holds its value.
"""

import numpy as np

from qsweep.jit import njit
from qsweep.rl.native.pointers import Pointer, at
from qsweep.rl.native.simd import Lanes, load, splat, store, where_above
from qsweep.rl.networks.compiled.gathered import correlate_rows, matrix, multiply_rows
from qsweep.rl.networks.compiled.maps import Layout, Links
from qsweep.rl.networks.compiled.product import BLOCK, transpose

NORM_EPSILON, NORM_MOMENTUM = 1e-5, 0.1  # torch's

_inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")
_outer = njit(cache=True, no_cfunc_wrapper=True, error_model="numpy")


@_inner
def _spread(x: np.ndarray, layout: Layout, sign: float, lanes: Lanes) -> None:
    """Add the background to each sample's rows, or take it away."""
    places = layout.places
    for j in range(0, x.shape[1], len(lanes)):
        for row in range(layout.starts[0], len(places)):
            store(x, row, j, load(x, row, j, lanes) + load(x, places[np.uint64(row)], j, lanes) * sign)


@_inner
def _collect(g: np.ndarray, layout: Layout, sign: float, lanes: Lanes) -> None:
    """The gradient of `_spread`."""
    places = layout.places
    for j in range(0, g.shape[1], len(lanes)):
        for row in range(layout.starts[0], len(places)):
            place = places[np.uint64(row)]
            store(g, place, j, load(g, place, j, lanes) + load(g, row, j, lanes) * sign)


@_inner
def _shares(layout: Layout) -> np.ndarray:
    """How many of the batch's places each row stands for."""
    places, starts = layout
    shares = np.empty(len(places), np.float32)
    for row in range(len(places)):
        shares[row] = len(starts) - 1 if row < starts[0] else 1
    for row in range(starts[0], len(places)):
        shares[places[np.uint64(row)]] -= 1
    return shares


@_inner
def _links_of(links: Links, tap: int, skipped: int) -> tuple[Pointer, Pointer, np.int64]:
    first = tap * links.sources.shape[1] + skipped
    return at(links.sources, first), at(links.targets, first), np.int64(links.counts[tap]) - skipped


@_inner
def _is_uniform(x: np.ndarray, rows: int) -> bool:
    """Whether the first `rows` are all the same."""
    above, below, differs = at(x, 0), at(x, x.shape[1]), False
    for i in range((rows - 1) * x.shape[1]):
        differs |= above[i] != below[i]
    return not differs


@_outer
def convolve(
    x: np.ndarray, inputs: Layout, links: Links, layout: Layout, weight: np.ndarray, bias: np.ndarray, lanes: Lanes
) -> np.ndarray:
    """Differences in, values out. weight (taps, inputs, outputs); bias (1, outputs)."""
    z = matrix(len(layout.places), bias.shape[1])
    for j in range(0, z.shape[1], len(lanes)):
        for row in range(len(z)):
            store(z, row, j, load(bias, 0, j, lanes) if row < layout.starts[0] else splat(0, lanes))
    # The background of difference images is the same at every place, so only its last place is computed.
    skipped = layout.starts[0] - 1 if _is_uniform(x, inputs.starts[0]) else 0
    for tap in range(len(weight)):
        sources, targets, count = _links_of(links, tap, skipped)
        multiply_rows(x, sources, at(weight[tap], 0), z.shape[1], z, targets, count)
    for j in range(0, z.shape[1], len(lanes)):
        for row in range(skipped):
            store(z, row, j, load(z, skipped, j, lanes))
    _spread(z, layout, 1.0, lanes)
    return z


@_outer
def weight_gradient(
    g: np.ndarray, x: np.ndarray, links: Links, layout: Layout, weight: np.ndarray, bias: np.ndarray, lanes: Lanes
) -> None:
    """Fill `weight` and `bias` with the gradients of `convolve`. `g` becomes that of the output's differences."""
    _collect(g, layout, 1.0, lanes)
    for j in range(0, g.shape[1], len(lanes)):
        total = splat(0, lanes)
        for place in range(layout.starts[0]):
            total += load(g, place, j, lanes)
        store(bias, 0, j, total)
    for tap in range(len(weight)):
        sources, targets, count = _links_of(links, tap, np.int64(0))
        correlate_rows(x, sources, g, targets, count, at(weight[tap], 0))


@_outer
def input_gradient(g: np.ndarray, links: Links, inputs: Layout, weight: np.ndarray, lanes: Lanes) -> np.ndarray:
    """The gradient of the previous layer's values, from `g` as `weight_gradient` left it."""
    taps, rows, columns = weight.shape
    out = matrix(len(inputs.places), rows)
    for j in range(0, rows, len(lanes)):
        for row in range(len(out)):
            store(out, row, j, splat(0, lanes))
    down = -(-rows // BLOCK) * BLOCK
    transposed = matrix(columns + BLOCK, down)
    for tap in range(taps):
        sources, targets, count = _links_of(links, tap, np.int64(0))
        transpose(at(weight[tap], 0), columns, rows, columns, at(transposed, 0), down)
        multiply_rows(g, targets, at(transposed, 0), down, out, sources, count)
    _collect(out, inputs, -1.0, lanes)
    return out


@_inner
def moments(
    z: np.ndarray, layout: Layout, result: np.ndarray, running: np.ndarray, remember: bool, lanes: Lanes
) -> None:
    """Fill `result` (2, channels) with the batch's mean and variance. With `remember`, `running` follows them."""
    shares = _shares(layout)
    count = layout.starts[0] * (len(layout.starts) - 1)
    for j in range(0, z.shape[1], len(lanes)):
        # Summed about a background row, which is near the mean: the variance is far smaller than the mean's square.
        origin = load(z, 0, j, lanes)
        total = squares = splat(0, lanes)
        for row in range(len(z)):
            offset = load(z, row, j, lanes) - origin
            weighted = offset * shares[row]
            total += weighted
            squares += weighted * offset
        mean = total * (1 / count)
        variance = squares * (1 / count) - mean * mean
        store(result, 0, j, origin + mean)
        store(result, 1, j, where_above(variance, 0, variance, 0))
    if remember:
        for j in range(z.shape[1]):
            running[0, j] += NORM_MOMENTUM * (result[0, j] - running[0, j])
            running[1, j] += NORM_MOMENTUM * (result[1, j] * count / max(count - 1, 1) - running[1, j])


@_inner
def _reciprocal_deviation(statistics: np.ndarray) -> np.ndarray:
    result = np.empty((1, statistics.shape[1]), np.float32)
    for j in range(statistics.shape[1]):
        result[0, j] = 1 / np.sqrt(statistics[1, j] + NORM_EPSILON)
    return result


@_inner
def activate(
    z: np.ndarray,
    layout: Layout,
    statistics: np.ndarray,
    norm: np.ndarray,
    leak: float,
    differences: bool,
    lanes: Lanes,
) -> np.ndarray:
    """Normalise by `statistics` (mean, variance) and `norm` (gain, shift), then the leaky ReLU."""
    y = matrix(len(z), z.shape[1])
    reciprocal = _reciprocal_deviation(statistics)
    for j in range(0, z.shape[1], len(lanes)):
        mean, scale = load(statistics, 0, j, lanes), load(reciprocal, 0, j, lanes)
        gain, shift = load(norm, 0, j, lanes), load(norm, 1, j, lanes)
        for row in range(len(z)):
            u = (load(z, row, j, lanes) - mean) * scale * gain + shift
            store(y, row, j, where_above(u, 0, u, u * leak))
    if differences:
        _spread(y, layout, -1.0, lanes)
    return y


@_inner
def activation_gradient(
    g: np.ndarray,
    z: np.ndarray,
    layout: Layout,
    statistics: np.ndarray,
    norm: np.ndarray,
    leak: float,
    norm_gradient: np.ndarray,
    lanes: Lanes,
) -> None:
    """Turn `g` into the gradient of `z`. With a `norm_gradient` to fill, the statistics were the batch's own."""
    reciprocal = _reciprocal_deviation(statistics)
    for j in range(0, z.shape[1], len(lanes)):
        mean, scale = load(statistics, 0, j, lanes), load(reciprocal, 0, j, lanes)
        gain, shift = load(norm, 0, j, lanes), load(norm, 1, j, lanes)
        gain_sum = shift_sum = splat(0, lanes)
        for row in range(len(z)):
            standard, d = (load(z, row, j, lanes) - mean) * scale, load(g, row, j, lanes)
            d = where_above(standard * gain + shift, 0, d, d * leak)
            store(g, row, j, d)
            gain_sum += d * standard
            shift_sum += d
        if norm_gradient.size:
            store(norm_gradient, 0, j, gain_sum)
            store(norm_gradient, 1, j, shift_sum)
            shares = _shares(layout)
            each = 1 / (layout.starts[0] * (len(layout.starts) - 1))
            for row in range(len(z)):
                through_statistics = (load(z, row, j, lanes) - mean) * scale * gain_sum + shift_sum
                store(g, row, j, (load(g, row, j, lanes) - through_statistics * (shares[row] * each)) * scale * gain)


@_inner
def _find_rows(layout: Layout, sample: int, row_at: np.ndarray) -> None:
    for place in range(len(row_at)):
        row_at[place] = place
    for row in range(layout.starts[sample], layout.starts[sample + 1]):
        row_at[layout.places[row]] = row


@_inner
def pool(y: np.ndarray, layout: Layout, windows: np.ndarray, out: np.ndarray, lanes: Lanes) -> None:
    """Fill `out` (batch, windows * channels) with the maximum over the places of each of `windows`."""
    channels = y.shape[1]
    row_at = np.empty(layout.starts[0], np.uint32)
    for sample in range(len(out)):
        _find_rows(layout, sample, row_at)
        for window in range(len(windows)):
            for j in range(0, channels, len(lanes)):
                best = load(y, row_at[windows[window, 0]], j, lanes)
                for k in range(1, windows.shape[1]):
                    value = load(y, row_at[windows[window, k]], j, lanes)
                    best = where_above(value, best, value, best)
                store(out, sample, window * channels + j, best)


@_inner
def pool_gradient(
    g: np.ndarray, y: np.ndarray, layout: Layout, windows: np.ndarray, pooled: np.ndarray, lanes: Lanes
) -> np.ndarray:
    """Hand each gradient to the first place of its window that reached the maximum."""
    channels = y.shape[1]
    out = matrix(len(y), channels)
    for j in range(0, channels, len(lanes)):
        for row in range(len(out)):
            store(out, row, j, splat(0, lanes))
    row_at = np.empty(layout.starts[0], np.uint32)
    for sample in range(len(g)):
        _find_rows(layout, sample, row_at)
        for window in range(len(windows)):
            for j in range(0, channels, len(lanes)):
                best = load(pooled, sample, window * channels + j, lanes)
                left = load(g, sample, window * channels + j, lanes)
                for k in range(windows.shape[1]):
                    row = row_at[windows[window, k]]
                    taken = where_above(best, load(y, row, j, lanes), 0, left)
                    store(out, row, j, load(out, row, j, lanes) + taken)
                    left -= taken
    return out
