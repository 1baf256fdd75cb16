"""Between a game's own observations, masks and actions, and the arrays and numbers of the learner.

A translation is made from a description in JSON, so that a saved policy can translate without importing its game.
`rl/games/gymnasium/spaces.py` writes the description:

    parts     the parts of an observation that are used, in order. Each has its `path` of keys into the observation,
              and its `shape`. A part of categories has `counts` and `starts`, and becomes one-hot.
    image     None, or the part that is an image. It also has `channels_last`, `dtype` and a `scale` to multiply by.
              The other `parts` then follow its channels, with one plane for each number.
    mask_key  None, or the key of the observation that holds the mask.
    actions   the `shape` and `dtype` of one action, and the `counts` and `starts` of its entries.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Description = dict[str, Any]
Writer = Callable[[Any], None]
_WHOLE = (int, np.integer)


def part_size(part: Description) -> int:
    return sum(part["counts"]) if "counts" in part else math.prod(part["shape"])


def part_name(path: Sequence[str | int]) -> str:
    return "observation" + "".join(f"[{key!r}]" for key in path)


def image_shape(image: Description) -> tuple[int, int, int]:
    """(channels, height, width). The frames of a stack count as channels."""
    shape = image["shape"]
    height, width = shape[-3:-1] if image["channels_last"] else shape[-2:]
    return math.prod(shape) // (height * width), height, width


class Translation:
    def __init__(self, description: Description) -> None:
        self.description = description
        self.mask_key: str | None = description["mask_key"]
        self._parts, self._image = description["parts"], description["image"]
        numbers = sum(map(part_size, self._parts))
        self.shape: tuple[int, ...] = (numbers,)
        self.dtype: np.dtype = np.dtype(np.float32)
        if self._image:
            channels, *sides = image_shape(self._image)
            self.shape, self.dtype = (channels + numbers, *sides), np.dtype(self._image["dtype"])

        actions = description["actions"]
        self._counts: list[int] = actions["counts"]
        self._choices = np.array(list(itertools.product(*map(range, self._counts))))  # (actions, entries)
        own = (self._choices + actions["starts"]).astype(actions["dtype"]).reshape(-1, *actions["shape"])
        self.actions = len(own)
        self._own = own if actions["shape"] else own.tolist()
        # The game's own form of an action: an int for Discrete, or else a new array, which the game may change.
        self.action: Callable[[int], Any] = self._copy_action if actions["shape"] else self._own.__getitem__

    def _copy_action(self, action: int) -> np.ndarray:
        return self._own[action].copy()

    def observation(self, observation: Any) -> np.ndarray:
        """The game's own observation as an array of `shape` and `dtype`."""
        out = np.zeros(self.shape, self.dtype)
        self.writer(out)(observation)
        return out

    def writer(self, out: np.ndarray) -> Writer:
        """A function that writes an observation into `out`. All that can be decided in advance is decided here."""
        writers, at = [], 0
        if self._image:
            at = image_shape(self._image)[0]
            writers.append(_reaching(self._image["path"], _image_writer(self._image, out[:at])))
        for part in self._parts:
            write = _one_hot_writer if "counts" in part else _number_writer
            writers.append(_reaching(part["path"], write(part, out[at : at + part_size(part)])))
            at += part_size(part)

        def write_all(observation: Any) -> None:
            for write in writers:
                write(observation)

        return writers[0] if len(writers) == 1 else write_all

    def mask_bytes(self, mask: Any) -> bytes:
        """`mask` as bytes. The usual mask is that already."""
        if type(mask) is np.ndarray and mask.itemsize == 1 and len(self._counts) == 1:
            flags = mask.tobytes()
            if len(flags) == self.actions and not flags.strip(b"\0\1"):
                return flags
        return self.mask(mask).tobytes()

    def mask(self, mask: Any) -> np.ndarray:
        """(actions,) bool, from a flag for each action, or for each choice of each entry of a composite action."""
        composite = len(self._counts) > 1
        in_rows = composite and isinstance(mask, tuple | list)
        given = np.concatenate(mask, axis=None) if in_rows else np.asarray(mask).ravel()
        flags = given.astype(bool)
        if flags.tobytes() != given.tobytes() and np.count_nonzero(flags != given):  # the first test is much faster
            raise ValueError(f"the action mask is {mask!r:.60}. It must hold 1 for a legal action and 0 for any other")
        if composite and len(flags) == sum(self._counts):
            return flags[self._choices + np.cumsum([0, *self._counts[:-1]])].all(axis=1)
        if len(flags) != self.actions:
            sizes = f"{sum(self._counts)} or {self.actions}" if composite else self.actions
            raise ValueError(f"the action mask has length {len(flags)}. It needs {sizes} flags, with 1 for legal")
        return flags


def _reaching(path: Sequence[str | int], write: Writer) -> Writer:
    def reach(observation: Any) -> None:
        try:
            for key in path:
                observation = observation[key]
        except LookupError, TypeError:
            raise ValueError(f"there is no {part_name(path)}, which the observation_space declares") from None
        write(observation)

    return reach if path else write


def _shaped(part: Description, value: Any) -> np.ndarray:
    """`value` in its declared shape. Only axes of length 1 may differ, since others would mix the numbers up."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{part_name(part['path'])} is {value!r:.60}, where the observation_space declares numbers")
    if [size for size in array.shape if size != 1] != [size for size in part["shape"] if size != 1]:
        declared = f"the observation_space declares {tuple(part['shape'])}"
        raise ValueError(f"{part_name(part['path'])} has shape {array.shape}, and {declared}. Make them agree")
    return array.reshape(part["shape"])


def _number_writer(part: Description, out: np.ndarray) -> Writer:
    shape, planes = tuple(part["shape"]), out.shape[1:]
    target = out.reshape(shape + planes)

    def write(value: Any) -> None:
        target[...] = value if getattr(value, "shape", None) == shape else _shaped(part, value)

    def write_planes(value: Any) -> None:
        target[...] = _shaped(part, value)[..., None, None]

    return write_planes if planes else write


def _one_hot_writer(part: Description, out: np.ndarray) -> Writer:
    counts, starts, single = part["counts"], part["starts"], len(part["counts"]) == 1
    entries = list(zip(counts, starts, itertools.accumulate([0, *counts]), strict=False))

    def write(value: Any) -> None:
        out.fill(0)
        values = (int(value),) if single and isinstance(value, _WHOLE) else _shaped(part, value).ravel().tolist()
        for number, (count, start, offset) in zip(values, entries):  # noqa: B905  (equal lengths, and strict is slow)
            if not start <= number < start + count or number % 1:
                declared = f"the observation_space declares whole numbers from {start} to {start + count - 1}"
                raise ValueError(f"{part_name(part['path'])} holds {number}, and {declared}. Make them agree")
            out[int(number) - start + offset] = 1

    # A memoryview is written several times as fast as an array.
    view, zeros, first, size = out.data, np.zeros_like(out).data, starts[0], counts[0]

    def write_single(value: Any) -> None:
        if isinstance(value, _WHOLE) and 0 <= (place := int(value) - first) < size:
            view[:] = zeros
            view[place] = 1
        else:
            write(value)

    return write_single if single and out.ndim == 1 else write


def _image_writer(image: Description, out: np.ndarray) -> Writer:
    shape, scale, scales = tuple(image["shape"]), np.array(image["scale"], out.dtype), image["scale"] != 1
    if image["channels_last"]:
        target = np.moveaxis(out.reshape(*shape[:-3], shape[-1], *shape[-3:-1]), -3, -1)
    else:
        target = out.reshape(shape)

    def write(value: Any) -> None:
        target[...] = value if getattr(value, "shape", None) == shape else _shaped(image, value)
        if scales:
            np.multiply(out, scale, out)

    return write
