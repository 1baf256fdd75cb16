"""Exact PCA of centred, unstandardised states, in memory that stops growing with their number."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from scipy.linalg import eigh, qr

from qsweep.pca.basis import Basis

_NOISE = 1e-6  # of the largest variance; below it single precision cannot tell a direction from rounding
_DOUBLE_PRECISION_SIDE = 1500  # larger eigenproblems are solved in single precision, in half the time
_ROWS = 2048  # states in one product


def fit(batches: Iterable[np.ndarray], *, variance: float = 0.99, components: int | None = None) -> Basis:
    """Keep `components` directions, or else the fewest that hold the share `variance`.

    Each batch is (n, *shape). Directions in which the states do not vary are never kept, so the basis may be smaller
    than `components`.
    """
    stream = iter(batches)
    head = [next(stream)]
    shape, pixels = head[0].shape[1:], head[0][0].size
    # With fewer states than pixels, the states' products with each other are the smaller eigenproblem.
    while (few := sum(map(len, head)) < pixels * 0.7) and (batch := next(stream, None)) is not None:
        head.append(batch)
    if few:
        states = np.concatenate(head, dtype=np.float32).reshape(-1, pixels)
        count, mean = len(states), states.mean(axis=0, dtype=np.float64)
        moving = np.flatnonzero((states != states[0]).any(axis=0))
        centred = states[:, moving] - mean[moving].astype(np.float32)
        scatter = centred @ centred.T
    else:
        count, mean, moving, scatter = _scatter(_regrouped(chain(head, stream)))
    if not len(moving):
        raise ValueError(f"all {count} states are the same, so they have no principal components")

    total = float(scatter.trace(dtype=np.float64)) / (count - 1)
    scatter = scatter.astype(np.float64 if len(scatter) <= _DOUBLE_PRECISION_SIDE else np.float32, copy=False)
    values, vectors = eigh(scatter.T, overwrite_a=True, driver="evd")
    spectrum = values[::-1].astype(np.float64) / (count - 1)
    spectrum = spectrum[spectrum > _NOISE * spectrum[0]]
    keep = min(components or int(np.searchsorted(spectrum.cumsum(), variance * total)) + 1, len(spectrum))
    axes = np.ascontiguousarray(vectors[:, ::-1][:, :keep].T, np.float32)
    if few:
        # QR both normalises the axes and clears the faint ones of what rounding leaks in from the strong.
        axes = qr((axes @ centred).T, mode="economic")[0].T
    # An eigenvector's sign is arbitrary: make its largest entry positive.
    axes *= np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
    full = np.zeros((keep, pixels), np.float32)
    full[:, moving] = axes
    return Basis(mean.astype(np.float32), full, spectrum, shape, total)


def _regrouped(batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    group: list[np.ndarray] = []
    for batch in batches:
        if sum(map(len, group)) >= _ROWS:
            yield np.concatenate(group, dtype=np.float32)
            group = []
        group.append(batch.reshape(len(batch), -1))
    yield np.concatenate(group, dtype=np.float32)


def _scatter(groups: Iterator[np.ndarray]) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """The number of states, their mean, the pixels that ever change, and those pixels' centred products."""
    first = next(groups)
    # Measured from the median, still pixels are exactly zero and drop out, and the sums lose no digits to the mean.
    origin = np.median(first[:255], axis=0)
    count, total, products = 0, np.zeros(len(origin)), np.zeros((len(origin), len(origin)), np.float32)
    for group in chain([first], groups):
        group -= origin
        moving = np.flatnonzero(group.any(axis=0))
        part = group[:, moving]
        for pixel, row in zip(moving, part.T @ part, strict=True):
            products[pixel, moving] += row
        count += len(group)
        total += group.sum(axis=0, dtype=np.float64)
    moving = np.flatnonzero(products.diagonal())
    scatter = products[np.ix_(moving, moving)]
    shift = (total[moving] / np.sqrt(count)).astype(np.float32)
    scatter -= np.outer(shift, shift)
    return count, origin + total / count, moving, scatter
