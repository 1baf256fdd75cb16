"""The values that one setting can take in a spec: one, a list, or a range."""

import json
import math
import random
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import JsonValue, TypeAdapter, ValidationError

from qsweep.rl.config import Config
from qsweep.rl.spelling import fold, suggestion
from qsweep.sweeps.spec import other_names
from qsweep.sweeps.spec.nested import PARENTS, is_part

SETTINGS = Config.model_fields
_RANGES = ("loguniform", "uniform", "randint")
_MOST_ENVS = 1000


@dataclass(frozen=True)
class Range:
    """Numbers from `low` to `high`, both included. They are whole numbers if the setting is one."""

    kind: Literal["loguniform", "uniform", "randint"]
    low: float
    high: float
    whole: bool

    @property
    def log(self) -> bool:
        return self.kind == "loguniform"

    def draw(self, rng: random.Random) -> float:
        # Each whole number owns the half unit on either side, so that the ends are not short-changed.
        low, high = (self.low - 0.5, self.high + 0.5) if self.whole else (self.low, self.high)
        return self.snap(math.exp(rng.uniform(math.log(low), math.log(high))) if self.log else rng.uniform(low, high))

    def snap(self, value: float) -> float:
        """A number that a person can read and type again: whole, or on a lattice of a thousand steps or more."""
        if self.whole:
            value = round(value)
        else:
            scale = min(self.high - self.low, value if self.log else math.inf)
            value = round(value, 3 - math.floor(math.log10(scale)))
        return min(max(value, self.low), self.high)


Dimension = list[Any] | Range

identity = json.JSONEncoder(sort_keys=True).encode
"""Text that is equal for equal values, lists and mappings among them. Ids are made from it, so it must not change."""


def contains(values: Dimension, value: Any) -> bool:
    if isinstance(values, Range):
        return isinstance(value, int | float) and values.low <= value <= values.high
    return identity(value) in map(identity, values)


def unknown(key: str, known: Iterable[str], what: str) -> ValueError:
    known = list(known)
    names_settings = not SETTINGS.keys().isdisjoint(known) or "base" in known
    hint = (names_settings and other_names.hint(key)) or suggestion(key[:100], known)
    choices = f" Known: {', '.join(known)}." if len(known) < 12 and not hint else ""
    return ValueError(f"unknown {what} {reprlib.repr(key)}.{hint}{choices}")


def reason(error: ValidationError) -> str:
    """The first of pydantic's complaints, as a clause."""
    message = error.errors()[0]["msg"]
    return message.removeprefix("Value error, ").replace("Input should", "must").replace("Field required", "is needed")


@cache
def _adapter(name: str) -> TypeAdapter[Any]:
    if is_part(name):
        return TypeAdapter(JsonValue)
    if name not in SETTINGS:
        raise unknown(name, SETTINGS, "setting")
    return TypeAdapter(Annotated[SETTINGS[name].annotation, *SETTINGS[name].metadata, None])  # type: ignore[arg-type]


def takes_sizes(name: str) -> bool:
    return name in SETTINGS and name not in PARENTS and isinstance(SETTINGS[name].default, tuple)


def one_value(name: str, value: Any) -> Any:
    """`value`, checked and in its one spelling."""
    adapter = _adapter(name)
    if name in SETTINGS and SETTINGS[name].default is None and isinstance(value, str) and fold(value) == "none":
        return None
    try:
        checked = adapter.validate_python(value)
    except ValidationError as error:
        raise ValueError(f"{name} is {reprlib.repr(value)}, but {reason(error)}") from None
    return Config.from_settings({"env": checked}).env if name == "env" else checked


def dimension(name: str, values: Any) -> Dimension:
    _adapter(name)
    if isinstance(values, Range):
        return values
    if isinstance(values, dict) and name not in PARENTS and (not is_part(name) or is_range(values)):
        return _range(name, values)
    if not isinstance(values, list | tuple):
        values = [values]
    if not values:
        raise ValueError(f"{name} is an empty list. Give it a value or more, or leave it out")
    if name == "env" and len(values) > _MOST_ENVS:
        raise ValueError(f"{len(values):,} environments are over the limit of {_MOST_ENVS:,}")
    checked = (one_value(name, value) for value in values)
    return list({repr(value): value for value in checked}.values())


def is_range(written: Any) -> bool:
    return isinstance(written, dict) and len(written) == 1 and _range_kind(next(iter(written))) in _RANGES


def _range_kind(key: str) -> Any:
    return fold(key).replace("-", "")


def _range(name: str, written: dict[str, Any]) -> Range:
    if len(written) != 1:
        raise ValueError(f"{name} must be a list, or one range such as {{loguniform: [1e-4, 1e-2]}}")
    [(key, ends)] = written.items()
    kind = _range_kind(key)
    if kind not in _RANGES:
        raise unknown(key, _RANGES, f"range for {name}:")
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise ValueError(f"{name}: {kind} takes two numbers, [low, high]")
    low, high = (one_value(name, end) for end in ends)
    if {type(low), type(high)} - {int, float}:
        raise ValueError(f"{name} is not a number, so it takes a list of values and no range")
    if is_part(name) and (kind == "uniform" or float in (type(low), type(high))):
        low, high = float(low), float(high)  # it has no type to say that it counts something
    if kind == "randint" and not isinstance(low, int):
        raise ValueError(f"{name} is not a whole number. Use uniform or loguniform")
    if not low < high:
        raise ValueError(f"{name}: the low end {low} must be below the high end {high}")
    if kind == "loguniform" and low <= 0:
        raise ValueError(f"{name}: loguniform needs a low end above 0")
    return Range(kind, low, high, whole=isinstance(low, int))
