"""Convolution, batch norm, leaky ReLU and max pooling on the maps of `maps.py`, forward and backward.

Between layers a sample's row holds its difference from the background; inside a layer it holds its value.
"""

import numpy as np

from qsweep.jit import njit
from qsweep.rl.native.simd import Lanes, load, splat, store, where_above
from qsweep.rl.networks.compiled.maps import Layout, Links

NORM_EPSILON, NORM_MOMENTUM = 1e-5, 0.1  # torch's
_CHUNK = 128  # links whose rows stay in the first-level cache together

_inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")
_outer = njit(cache=True, no_cfunc_wrapper=True, error_model="numpy")


@_inner
def _multiply(
    x: np.ndarray,
    weight: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    count: int,
    out: np.ndarray,
    lanes: Lanes,
) -> None:
    """out[targets] += x[sources] @ weight, four rows at a time. A short last group repeats a row, harmlessly."""
    last = count - 1
    for i in range(0, count, 4):
        i0, i1, i2, i3 = (
            np.uint32(i),
            np.uint32(min(i + 1, last)),
            np.uint32(min(i + 2, last)),
            np.uint32(min(i + 3, last)),
        )
        s0, s1, s2, s3 = sources[i0], sources[i1], sources[i2], sources[i3]
        t0, t1, t2, t3 = targets[i0], targets[i1], targets[i2], targets[i3]
        for j in range(0, out.shape[1], len(lanes)):
            a0, a1 = load(out, t0, j, lanes), load(out, t1, j, lanes)
            a2, a3 = load(out, t2, j, lanes), load(out, t3, j, lanes)
            for k in range(x.shape[1]):
                w = load(weight, k, j, lanes)
                a0 += w * x[s0, k]
                a1 += w * x[s1, k]
                a2 += w * x[s2, k]
                a3 += w * x[s3, k]
            store(out, t0, j, a0)
            store(out, t1, j, a1)
            store(out, t2, j, a2)
            store(out, t3, j, a3)


@_inner
def _correlate(
    x: np.ndarray, g: np.ndarray, sources: np.ndarray, targets: np.ndarray, count: int, out: np.ndarray, lanes: Lanes
) -> None:
    """out += x[sources].T @ g[targets], four rows of `out` at a time."""
    last = x.shape[1] - 1
    for start in range(0, count, _CHUNK):
        for j in range(0, out.shape[1], len(lanes)):
            for k in range(0, last + 1, 4):
                k0, k1 = np.uint32(k), np.uint32(min(k + 1, last))
                k2, k3 = np.uint32(min(k + 2, last)), np.uint32(min(k + 3, last))
                a0, a1 = load(out, k0, j, lanes), load(out, k1, j, lanes)
                a2, a3 = load(out, k2, j, lanes), load(out, k3, j, lanes)
                for i in range(np.uint64(start), np.uint64(min(start + _CHUNK, count))):
                    source, row = sources[i], load(g, targets[i], j, lanes)
                    a0 += row * x[source, k0]
                    a1 += row * x[source, k1]
                    a2 += row * x[source, k2]
                    a3 += row * x[source, k3]
                store(out, k0, j, a0)
                store(out, k1, j, a1)
                store(out, k2, j, a2)
                store(out, k3, j, a3)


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


@_outer
def convolve(
    x: np.ndarray, links: Links, layout: Layout, weight: np.ndarray, bias: np.ndarray, lanes: Lanes
) -> np.ndarray:
    """Differences in, values out. weight (taps, inputs, outputs); bias (1, outputs)."""
    z = np.empty((len(layout.places), bias.shape[1]), np.float32)
    for j in range(0, z.shape[1], len(lanes)):
        for row in range(len(z)):
            store(z, row, j, load(bias, 0, j, lanes) if row < layout.starts[0] else splat(0, lanes))
    for tap in range(len(weight)):
        _multiply(x, weight[tap], links.sources[tap], links.targets[tap], links.counts[tap], z, lanes)
    _spread(z, layout, 1.0, lanes)
    return z


@_outer
def weight_gradient(
    g: np.ndarray, x: np.ndarray, links: Links, layout: Layout, weight: np.ndarray, bias: np.ndarray, lanes: Lanes
) -> None:
    """Add the gradients of `convolve` to `weight` and `bias`. `g` becomes the gradient of the output's differences."""
    _collect(g, layout, 1.0, lanes)
    for j in range(0, g.shape[1], len(lanes)):
        for place in range(layout.starts[0]):
            store(bias, 0, j, load(bias, 0, j, lanes) + load(g, place, j, lanes))
    for tap in range(len(weight)):
        _correlate(x, g, links.sources[tap], links.targets[tap], links.counts[tap], weight[tap], lanes)


@_outer
def input_gradient(g: np.ndarray, links: Links, inputs: Layout, weight: np.ndarray, lanes: Lanes) -> np.ndarray:
    """The gradient of the previous layer's values, from `g` as `weight_gradient` left it."""
    taps, rows, columns = weight.shape
    out = np.empty((len(inputs.places), rows), np.float32)
    for j in range(0, rows, len(lanes)):
        for row in range(len(out)):
            store(out, row, j, splat(0, lanes))
    transposed = np.empty((columns, rows), np.float32)
    for tap in range(taps):
        for row in range(rows):
            for column in range(columns):
                transposed[column, row] = weight[tap, row, column]
        _multiply(g, transposed, links.targets[tap], links.sources[tap], links.counts[tap], out, lanes)
    _collect(out, inputs, -1.0, lanes)
    return out


@_outer
def moments(z: np.ndarray, layout: Layout, running: np.ndarray, remember: bool, lanes: Lanes) -> np.ndarray:
    """The batch's mean and variance (2, channels). With `remember`, `running` moves towards them."""
    shares = _shares(layout)
    count = layout.starts[0] * (len(layout.starts) - 1)
    result = np.empty((2, z.shape[1]), np.float32)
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
    return result


@_inner
def _reciprocal_deviation(statistics: np.ndarray) -> np.ndarray:
    result = np.empty((1, statistics.shape[1]), np.float32)
    for j in range(statistics.shape[1]):
        result[0, j] = 1 / np.sqrt(statistics[1, j] + NORM_EPSILON)
    return result


@_outer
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
    y = np.empty(z.shape, np.float32)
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


@_outer
def activation_gradient(
    g: np.ndarray,
    z: np.ndarray,
    layout: Layout,
    statistics: np.ndarray,
    norm: np.ndarray,
    leak: float,
    norm_gradient: np.ndarray | None,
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
        if norm_gradient is not None:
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


@_outer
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


@_outer
def pool_gradient(
    g: np.ndarray, y: np.ndarray, layout: Layout, windows: np.ndarray, pooled: np.ndarray, lanes: Lanes
) -> np.ndarray:
    """Hand each gradient to the first place of its window that reached the maximum."""
    channels = y.shape[1]
    out = np.empty(y.shape, np.float32)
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
