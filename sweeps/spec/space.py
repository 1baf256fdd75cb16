"""The configurations that a spec stands for, and their ids."""

import base64
import hashlib
import itertools
import math
import random
from collections.abc import Collection, Iterator
from typing import Any

from qsweep.rl.config import Config
from qsweep.sweeps.spec.dimensions import Dimension, Range, identity
from qsweep.sweeps.spec.schema import Spec

PATIENCE = 1000
"""Draws in a row, all repeated or impossible, after which a space counts as used up."""
_PROBES = 1000


def config_id(config: Config, swept: Collection[str] = ()) -> str:
    """Ten characters, from the settings that differ from their declared defaults.

    Those are the paper's and never change, so an id depends neither on the recipes nor on settings that are added
    later. The device counts only if it is among `swept`: a sweep can move between a GPU and a CPU.
    """
    changed = config.model_dump(exclude_defaults=True, exclude=None if "device" in swept else {"device"})
    return base64.b32encode(hashlib.sha256(identity(changed).encode()).digest()[:10]).decode()[:10].lower()


def grid(spec: Spec) -> list[Config]:
    """Every combination once. The last setting changes fastest."""
    return list(walk_grid(spec))


def walk_grid(spec: Spec) -> Iterator[Config]:
    return _distinct(spec, _product(spec.space))


def dimensions(spec: Spec) -> dict[str, Dimension]:
    """What a searcher chooses within one environment."""
    return {name: values for name, values in spec.space.items() if name != "env"}


def random_points(spec: Spec, env: str) -> Iterator[dict[str, Any]]:
    """An endless stream of points for `spec.config`. It depends on the space and `search.seed` alone.

    Each setting has its own stream, so all environments try the same points, whatever the order of keys.
    """
    streams = {name: (values, random.Random(f"{spec.search.seed} {name}")) for name, values in dimensions(spec).items()}
    while True:
        yield {"env": env} | {
            name: values.draw(rng) if isinstance(values, Range) else rng.choice(values)
            for name, (values, rng) in streams.items()
        }


def probes(spec: Spec) -> list[Config]:
    """The corners of the space, or a thousand of them: enough to find an impossible combination at once."""
    corners = {name: [d.low, d.high] if isinstance(d, Range) else d for name, d in spec.space.items()}
    if math.prod(map(len, corners.values())) <= _PROBES:
        return list(_distinct(spec, _product(corners)))
    rng = random.Random(0)
    ends = [{name: values[end] for name, values in corners.items()} for end in (0, -1)]
    drawn = [{name: rng.choice(values) for name, values in corners.items()} for _ in range(_PROBES)]
    return list(_distinct(spec, iter(ends + drawn)))


def _product(lists: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values()))


def _distinct(spec: Spec, points: Iterator[dict[str, Any]]) -> Iterator[Config]:
    seen = set()
    for point in points:
        config = spec.config(point)
        if (key := identity([getattr(config, name.partition(".")[0]) for name in point])) not in seen:
            seen.add(key)
            yield config
