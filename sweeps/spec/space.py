"""The configurations that a spec stands for, and their ids."""

import base64
import hashlib
import itertools
import math
import random
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from qsweep.rl.config import Config
from qsweep.rl.games.catalog import describe
from qsweep.rl.games.settings import GameSettings
from qsweep.sweeps.spec.dimensions import Range, identity
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.variants import VARIANT, Space, varies

Point = dict[str, Any]
"""A value for each swept setting, and the name of its variant if the spec has any."""
LeftOut = list[tuple[Point, str]]
"""Points whose settings contradict each other, each with the reason."""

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
    """Every possible combination once. The last setting changes fastest. Raises ValueError as `corners` does."""
    corners(spec)
    return [config for _, config in walk_grid(spec)]


def walk_grid(spec: Spec, left_out: LeftOut | None = None) -> Iterator[tuple[Point, Config]]:
    points = (_named(variant) | point for variant, space in spec.spaces.items() for point in _product(space))
    return _distinct(spec, _possible(spec, points, [] if left_out is None else left_out))


def dimensions(spec: Spec, variant: str | None = None) -> Space:
    """What a searcher chooses within one environment."""
    return {name: values for name, values in spec.spaces[variant].items() if name != "env"}


def random_points(spec: Spec, env: str, variant: str | None = None) -> Iterator[Point]:
    """An endless stream of points for `spec.config`. It depends on the space and `search.seed` alone.

    Each setting has its own stream, so all environments and variants try the same points, whatever the order of keys.
    """
    space = dimensions(spec, variant)
    streams = {name: (values, random.Random(f"{spec.search.seed} {name}")) for name, values in space.items()}
    while True:
        yield origin(env, variant) | {
            name: values.draw(rng) if isinstance(values, Range) else rng.choice(values)
            for name, (values, rng) in streams.items()
        }


def origin(env: str, variant: str | None) -> Point:
    return {"env": env} | _named(variant)


def start_points(spec: Spec, env: str, variant: str | None) -> Iterator[Point]:
    """Those that are tried first."""
    if (untuned := untuned_point(spec, env)) and untuned.get(VARIANT) == variant:
        yield untuned
    for given in spec.search.start:
        if isinstance(given, dict) and spec.holds(given, variant) and given.get("env", env) == env:
            yield completed(spec, given, env, variant)


def untuned_point(spec: Spec, env: str) -> Point | None:
    """With `confirm.untuned`, the point that leaves the swept settings to the recipe, in the first variant."""
    return completed(spec, {}, env, spec.variants_of(env)[0]) if spec.confirm and spec.confirm.untuned else None


def completed(spec: Spec, given: Point, env: str, variant: str | None) -> Point:
    """A swept setting that is not given stays at the recipe's default. One that has none takes its first value."""
    own = spec.variants.get(variant or "", {})
    firsts = {
        name: values.low if isinstance(values, Range) else values[0]
        for name, values in dimensions(spec, variant).items()
        if name in own or not varies(values) or name.startswith(("params.", "trainer"))
    }
    return firsts | given | origin(env, variant)


def probes(spec: Spec) -> list[Config]:
    """The corners of the space, or a thousand of them: enough to find nearly every fault at once."""
    return [config for _, config in _distinct(spec, corners(spec))]


def corners(spec: Spec, left_out: LeftOut | None = None) -> list[tuple[Point, Config]]:
    """Those that are possible. Raises ValueError if a variant or an environment has none."""
    left_out, found = [] if left_out is None else left_out, []
    for variant, space in spec.spaces.items():
        points = (_named(variant) | point for point in _corner_points(space, max(20, _PROBES // len(spec.spaces))))
        own = list(_possible(spec, points, impossible := LeftOut()))
        envs = {point.get("env") for point, _ in own}
        for point, why in impossible:
            if point.get("env") not in envs:
                raise ValueError(why)
            _check_game(spec, point)
        found += own
        left_out += impossible
    return found


def _check_game(spec: Spec, point: Point) -> None:
    """A game that cannot be played is a fault to mend, and no contradiction."""
    settings = spec.settings_at(point)
    game = {name: value for name, value in settings.items() if name in GameSettings.model_fields}
    if not settings.get("trainer"):
        with suppress(ValidationError):
            describe(Config.model_validate(game | {"model": "Random"}))


def _corner_points(space: Space, most: int) -> Iterable[Point]:
    ends = {name: [d.low, d.high] if isinstance(d, Range) else d for name, d in space.items()}
    if math.prod(map(len, ends.values())) <= most:
        return _product(ends)
    rng = random.Random(0)
    outer = [{name: values[end] for name, values in ends.items()} for end in (0, -1)]
    drawn = [{name: rng.choice(values) for name, values in ends.items()} for _ in range(most)]
    return outer + drawn + [point | {"env": env} for env in ends.get("env", ()) for point in drawn[:1]]


def _named(variant: str | None) -> Point:
    return {VARIANT: variant} if variant else {}


def _product(lists: dict[str, Any]) -> Iterator[Point]:
    return (dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values()))


def _possible(spec: Spec, points: Iterable[Point], left_out: LeftOut) -> Iterator[tuple[Point, Config]]:
    for point in points:
        try:
            config = spec.config(point)
        except ValueError as error:
            left_out.append((point, str(error)))
        else:
            yield point, config


def _distinct(spec: Spec, configs: Iterable[tuple[Point, Config]]) -> Iterator[tuple[Point, Config]]:
    seen, swept = set(), spec.swept
    for point, config in configs:
        # Without variants, the swept settings alone tell configurations apart, and are quicker to compare.
        own = config_id(config, swept) if spec.variants else [getattr(config, n.partition(".")[0]) for n in point]
        if (key := identity(own)) not in seen:
            seen.add(key)
            yield point, config
