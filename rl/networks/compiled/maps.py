"""A batch of images as one background, plus the few places where each image differs from it.

A map is a matrix with a row of channels for each place. Its first rows are the background, one for every place; then
come each sample's own places. A convolution without padding keeps this form exactly: an output place equals the
background's unless its window holds a place of the sample's own.
"""

from typing import NamedTuple

import numpy as np

from qsweep.jit import njit
from qsweep.rl.native.simd import Lanes, load, store
from qsweep.rl.networks.architecture import Convolution
from qsweep.rl.networks.compiled.gathered import matrix

_VOTERS = 32  # more would hardly change the result


class Layout(NamedTuple):
    places: np.ndarray  # (rows,) each row's place, which is also the row of its background
    starts: np.ndarray  # (batch + 1,) each sample's first row; starts[0] is the number of places


class Links(NamedTuple):
    """For each tap of a kernel, the input rows that it multiplies and the output rows that they feed."""

    sources: np.ndarray  # (taps, room)
    targets: np.ndarray  # (taps, room)
    counts: np.ndarray  # (taps,)


class Reach(NamedTuple):
    """The (tap, output place) pairs that input place p feeds: `pairs[starts[p] : starts[p + 1]]`."""

    pairs: np.ndarray
    starts: np.ndarray
    taps: int
    outputs: int


def reach(conv: Convolution) -> Reach:
    y, x, dy, dx = np.indices((*conv.output_size, conv.kernel, conv.kernel)).reshape(4, -1)
    inputs = (y * conv.stride + dy) * conv.width + x * conv.stride + dx
    order = np.argsort(inputs, kind="stable")
    pairs = np.stack([dy * conv.kernel + dx, y * conv.output_size[1] + x], axis=1)[order]
    starts = np.searchsorted(inputs[order], np.arange(conv.height * conv.width + 1))
    return Reach(pairs.astype(np.uint32), starts.astype(np.uint32), conv.kernel**2, conv.output_places)


def dense_reach(places: int) -> Reach:
    """A dense layer is a convolution with a tap for each place of its input, and one place of output."""
    pairs = np.stack([np.arange(places), np.zeros(places, int)], axis=1)
    return Reach(pairs.astype(np.uint32), np.arange(places + 1, dtype=np.uint32), places, 1)


@njit(cache=True)
def vote(images: np.ndarray, planes: np.ndarray, channels: int) -> np.ndarray:
    """Each pixel's value in most of `images[planes]`, where one has a majority (Boyer and Moore's vote).

    images (planes, pixels); planes (batch, history * channels), of which the first `channels` vote.
    Returns (channels, pixels).
    """
    winners = np.empty((channels, images.shape[1]), images.dtype)
    for c in range(channels):
        winner, leads = winners[c], np.zeros(images.shape[1], np.uint8)
        for sample in range(min(len(planes), _VOTERS)):
            image = images[planes[sample, c]]
            for i in range(len(image)):
                value, held, lead = image[i], winner[i], leads[i]
                winner[i] = held = held if lead else value
                leads[i] = lead + 1 if value == held else lead - 1
    return winners


@njit(cache=True)
def cut_blocks(
    images: np.ndarray,
    plus: np.ndarray,
    bases: np.ndarray,
    minus: np.ndarray,
    background: np.ndarray,
    width: int,
    unit: float,
    block: Lanes,
) -> tuple[np.ndarray, Layout]:
    """The map whose background is `bases[background]`, and whose samples add `images[plus] - bases[minus]` to it.

    images and bases (planes, height * width); plus and minus (batch, channels); background (channels,); `unit` scales
    the values.
    """
    batch, channels = plus.shape
    size = len(block)
    down, across = images.shape[1] // width // size, width // size
    places = np.empty((batch + 1) * down * across + 1, np.uint32)
    starts = np.empty(batch + 1, np.int64)
    values = matrix(len(places), channels * size * size)
    changed = np.empty(images.shape[1], np.uint8)
    band = np.empty(width, np.uint8)
    corners = np.empty(down * across, np.int64)

    for place in range(down * across):
        places[place] = place
        corners[place] = (place // across * width + place % across) * size
        for c in range(channels):
            for dy in range(size):
                pixels = load(bases, background[c], corners[place] + dy * width, block)
                store(values, place, (c * size + dy) * size, pixels * unit)
    rows = starts[0] = down * across

    for sample in range(batch):
        changed[:] = 0
        for c in range(channels):
            new, old = images[plus[sample, c]], bases[minus[sample, c]]
            for i in range(len(changed)):
                changed[i] |= new[i] != old[i]
        for y in range(down):
            strip = changed[y * size * width : (y + 1) * size * width]
            any_change = np.uint8(0)
            for i in range(len(strip)):
                any_change = np.uint8(any_change | strip[i])
            if not any_change:
                continue
            for i in range(width):
                column = np.uint8(0)
                for dy in range(size):
                    column = np.uint8(column | strip[np.uint64(dy * width + i)])
                band[i] = column
            for x in range(across):
                moved = 0
                for dx in range(size):
                    moved |= band[np.uint64(x * size + dx)]
                places[np.uint64(rows)] = y * across + x
                rows += moved
        for c in range(channels):
            for row in range(starts[sample], rows):
                for dy in range(size):
                    corner = corners[places[np.uint64(row)]] + dy * width
                    new_pixels = load(images, plus[sample, c], corner, block)
                    difference = new_pixels - load(bases, minus[sample, c], corner, block)
                    store(values, row, (c * size + dy) * size, difference * unit)
        starts[sample + 1] = rows
    return values[:rows], Layout(places[:rows], starts)


@njit(cache=True)
def link(layout: Layout, reach: Reach) -> tuple[Links, Layout]:
    """Which rows feed which in a convolution of this layout, and the layout of its output."""
    pairs, spans, outputs = reach.pairs, reach.starts, reach.outputs
    inputs, ends = layout
    most = len(ends) * outputs
    room = min(len(inputs), most)
    sources, targets = np.empty((reach.taps, room), np.uint32), np.empty((reach.taps, room), np.uint32)
    counts = np.zeros(reach.taps, np.uint32)
    places = np.empty(most, np.uint32)
    starts = np.empty(len(ends), np.int64)
    row_at = np.empty(outputs, np.uint32)
    for place in range(outputs):
        row_at[place] = place

    rows, first, begin = outputs, 0, 0
    for sample in range(len(ends)):  # the background first
        for source in range(begin, ends[sample]):
            place = inputs[np.uint64(source)]
            for pair in range(spans[place], spans[np.uint32(place + 1)]):
                tap, output = pairs[pair, 0], pairs[pair, 1]
                fresh = row_at[output] < first
                target = np.uint32(rows if fresh else row_at[output])
                rows += fresh
                row_at[output], places[target] = target, output
                count = counts[tap]
                sources[tap, count], targets[tap, count], counts[tap] = source, target, count + 1
        starts[sample] = first = rows
        begin = ends[sample]
    return Links(sources, targets, counts), Layout(places[:rows], starts)
