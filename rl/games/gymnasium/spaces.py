"""From gymnasium's spaces to the description that `rl/games/translation.py` reads."""

import math
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import Env, spaces

from qsweep.rl.games.translation import Description, image_shape, part_name, part_size

MOST_COMBINATIONS = 1024
_MOST_ACTIONS = 65_536
_MOST_NUMBERS = 2**22  # in one observation
_MOST_IN_PLANES = 8192  # numbers in the planes that hold the other parts of an observation beside its image
_SMALLEST_SIDE = 5
MASK_KEYS = ("action_mask", "action_masks")

Path = list[str | int]


def describe_actions(space: spaces.Space) -> Description:
    if isinstance(space, spaces.Tuple) and space.spaces and all(isinstance(s, spaces.Discrete) for s in space):
        space = spaces.MultiDiscrete([entry.n for entry in space], start=[entry.start for entry in space])
    elif isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2), space.dtype or np.int8)
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        remedy = "Give it Discrete actions with a gymnasium.ActionWrapper, named in the setting wrappers"
        if isinstance(space, spaces.Box):
            remedy = "Cut each range into steps with wrappers: [{DiscretizeAction: {bins: 5}}]"
        raise ValueError(f"its actions are {space}, and Q-learning needs actions that can be counted. {remedy}")
    actions: Description = _categories(space) | {"dtype": str(space.dtype)}
    count, most = math.prod(actions["counts"]), MOST_COMBINATIONS if space.shape else _MOST_ACTIONS
    if count > most:
        raise ValueError(
            f"it has {count:,} different actions, and the limit is {most:,}. Offer fewer with a"
            " gymnasium.ActionWrapper, named in the setting wrappers"
        )
    return actions


def find_mask_key(space: spaces.Space) -> str | None:
    return next((key for key in MASK_KEYS if isinstance(space, spaces.Dict) and key in space.spaces), None)


def flattens_text(env: Env) -> bool:
    """Whether gymnasium can flatten parts of the observation that are otherwise left out, such as Text."""
    try:
        return bool(_usable(env.observation_space)[1]) and env.observation_space.is_np_flattenable
    except AttributeError, NotImplementedError:
        return False


def describe_state(space: spaces.Space) -> tuple[Description, list[str]]:
    """The observation as one vector, in the order of `gymnasium.spaces.flatten`; and the names of parts left out."""
    parts, left_out = _usable(space)
    if not parts:
        raise ValueError(
            f"its observations are {space}, which holds no numbers of a fixed shape. Turn them into a Box with a"
            " gymnasium.ObservationWrapper, named in the setting wrappers, or use observation: frames"
        )
    if (size := sum(map(part_size, parts))) > _MOST_NUMBERS:
        raise ValueError(
            f"an observation takes {size:,} numbers, and the limit is {_MOST_NUMBERS:,}. Make it smaller with a"
            " gymnasium.ObservationWrapper, named in the setting wrappers"
        )
    return {"parts": parts, "image": None}, left_out


def describe_image(space: spaces.Space, example: Any) -> tuple[Description, list[str]] | None:
    """The observation as an image, and the names of parts left out. None if no part of it is an image."""
    boxes = [(path, leaf) for path, leaf in _leaves(space, []) if isinstance(leaf, spaces.Box) and _is_image(leaf)]
    if not (boxes := [(path, box) for path, box in boxes if path != [find_mask_key(space)]]):
        return None
    path, box = max(boxes, key=lambda found: math.prod(found[1].shape))
    image = {"path": path, "shape": list(box.shape), "channels_last": _has_channels_last(box.shape)}
    parts, left_out = _usable(space)
    others = [part for part in parts if part["path"] not in (path, [find_mask_key(space)])]
    if sum(map(part_size, others)) * math.prod(image_shape(image)[1:]) > _MOST_IN_PLANES:
        others, left_out = [], left_out + [part_name(part["path"]) for part in others]
    try:
        pixels = np.asarray(reduce(getitem, path, example))
    except LookupError, TypeError, ValueError:
        pixels = np.zeros(1)  # the translation will say what is wrong with the example
    return {"parts": others, "image": image | _scaling(box, pixels, bool(others))}, left_out


def _scaling(box: spaces.Box, example: np.ndarray, has_planes: bool) -> Description:
    """Bytes stay bytes, spread over 0 to 255. All else becomes floats, of about 0 to 1 if it was 0 to 255."""
    high, whole = float(box.high.max()), example.dtype.kind in "biu"
    brightest = example.max() if example.size and example.dtype.kind in "biuf" else 0
    if whole and high == 255 and 0 < brightest <= 16 and max(box.shape) <= 32:
        return {"dtype": "float32", "scale": 0.1}  # a small grid of codes, such as MiniGrid's, declared as pixels
    if whole and box.dtype in (np.bool_, np.uint8) and high in (1, 255) and brightest <= high and not has_planes:
        return {"dtype": "uint8", "scale": 255 // int(high)}
    already_scaled = not whole and 0 < brightest <= 1
    return {"dtype": "float32", "scale": 1 / 255 if high == 255 and not already_scaled else 1}


def _is_image(box: spaces.Box) -> bool:
    if len(box.shape) == 2:  # a table of features, such as highway-env's, has two axes too
        bounded = box.low.min() == 0 and box.high.max() in (1, 255)
        return min(box.shape) >= (_SMALLEST_SIDE if box.dtype in (np.bool_, np.uint8) else 16) and bool(bounded)
    if len(box.shape) not in (3, 4):
        return False
    return min(box.shape[-3:-1] if _has_channels_last(box.shape) else box.shape[-2:]) >= _SMALLEST_SIDE


def _has_channels_last(shape: tuple[int, ...]) -> bool:
    """The two equal axes are the sides. If there are no such two, the shorter of the outer axes is the channels."""
    if len(shape) == 2:
        return False
    first, middle, last = shape[-3:]
    return first == middle or (middle != last and last <= first)


def _leaves(space: spaces.Space, path: Path) -> Iterator[tuple[Path, spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(inner, [*path, key])
    else:
        yield path, space


def _usable(space: spaces.Space) -> tuple[list[Description], list[str]]:
    parts: list[Description] = []
    left_out = []
    for path, leaf in _leaves(space, []):
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            parts.append({"path": path} | _categories(leaf))
        elif isinstance(leaf, spaces.Box | spaces.MultiBinary):
            parts.append({"path": path, "shape": list(map(int, leaf.shape))})
        else:
            left_out.append(part_name(path))
    return parts, left_out


def _categories(space: spaces.Discrete | spaces.MultiDiscrete) -> Description:
    counts = np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    return {"shape": list(counts.shape), "counts": counts.ravel().tolist(), "starts": np.ravel(space.start).tolist()}
