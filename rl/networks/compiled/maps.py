"""A batch of images as one background, plus the few places where each image differs from it.

A map is a matrix with a row of channels for each place. Its first rows are the background, one for every place; then
come each sample's own places. A convolution without padding keeps this form exactly: an output place equals the
background's unless its window holds a place of the sample's own.
"""

from typing import NamedTuple

import numpy as np

from qsweep.jit import njit
from qsweep.rl.native.pointers import at, copy
from qsweep.rl.native.simd import Lanes, load, store
from qsweep.rl.networks.architecture import Convolution
from qsweep.rl.networks.compiled.gathered import matrix

_VOTERS = 32  # more would hardly change the result


class Layout(NamedTuple):
    places: np.ndarray  # (rows,) each row's place, which is also the row of its background
    starts: np.ndarray  # (batch + 1,) each sample's first row; starts[0] is the number of places


class Links(NamedTuple):
    """For each tap of a kernel, the input rows that it multiplies and the output rows that they feed.

    The background's come first, one for each output place.
    """

    sources: np.ndarray  # (taps, room)
    targets: np.ndarray  # (taps, room)
    counts: np.ndarray  # (taps,)


class Reach(NamedTuple):
    """The (tap, output place) pairs that input place p feeds: `pairs[starts[p] : starts[p + 1]]`."""

    pairs: np.ndarray
    starts: np.ndarray
    inputs: np.ndarray  # (taps, output places): the input place that each multiplies


def reach(conv: Convolution) -> Reach:
    y, x, dy, dx = np.indices((*conv.output_size, conv.kernel, conv.kernel)).reshape(4, -1)
    inputs = (y * conv.stride + dy) * conv.width + x * conv.stride + dx
    order, taps = np.argsort(inputs, kind="stable"), conv.kernel**2
    pairs = np.stack([dy * conv.kernel + dx, y * conv.output_size[1] + x], axis=1)[order]
    starts = np.searchsorted(inputs[order], np.arange(conv.height * conv.width + 1))
    return Reach(*(array.astype(np.uint32, order="C") for array in (pairs, starts, inputs.reshape(-1, taps).T)))


def dense_reach(places: int) -> Reach:
    """A dense layer is a convolution with a tap for each place of its input, and one place of output."""
    pairs = np.stack([np.arange(places), np.zeros(places, int)], axis=1)
    return Reach(*(array.astype(np.uint32, order="C") for array in (pairs, np.arange(places + 1), pairs[:, :1])))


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
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The map whose background is `bases[background]`, and whose samples add `images[plus] - bases[minus]` to it.

    images and bases (planes, height * width); plus and minus (batch, channels); background (channels,); `unit` scales
    the values. Returns the map, and the places and starts of its layout.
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
    return values[:rows], places[:rows], starts


@njit(cache=True)
def link(layout: Layout, reach: Reach) -> tuple[Links, Layout]:
    """Which rows feed which in a convolution of this layout, and the layout of its output."""
    (inputs, ends), (taps, outputs) = layout, reach.inputs.shape
    most = len(ends) * outputs
    room = min(len(inputs), most)
    links = Links(np.empty((taps, room), np.uint32), np.empty((taps, room), np.uint32), np.empty(taps, np.uint32))
    result = Layout(np.empty(most + 1, np.uint32), np.empty(len(ends), np.int64))
    row_at, free = np.empty(outputs, np.uint32), np.empty(taps, np.int64)  # each place's row, and each tap's next link
    pairs, spans, places = at(reach.pairs, 0), at(reach.starts, 0), at(result.places, 0)
    sources, targets, next_link = at(links.sources, 0), at(links.targets, 0), at(free, 0)
    for place in range(outputs):
        places[place] = row_at[place] = place
    for tap in range(taps):
        copy(at(reach.inputs, tap * outputs), at(sources, tap * room), outputs)
        copy(places, at(targets, tap * room), outputs)
        next_link[tap] = tap * room + outputs

    rows = result.starts[0] = outputs
    for sample in range(1, len(ends)):
        first = rows
        for source in range(ends[sample - 1], ends[sample]):
            place = inputs[np.uint64(source)]
            for pair in range(spans[place], spans[place + 1]):
                tap, output = pairs[2 * pair], pairs[2 * pair + 1]
                held, entry = row_at[output], next_link[tap]
                is_new = held < first
                target = rows if is_new else held
                places[rows], row_at[output] = output, target
                rows += is_new
                sources[entry], targets[entry], next_link[tap] = source, target, entry + 1
        result.starts[sample] = rows
    for tap in range(taps):
        links.counts[tap] = free[tap] - tap * room
    return links, Layout(result.places[:rows], result.starts)
