"""How the values of settings are shown, ordered, and matched against what a user types."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from qsweep.rl.models import ALIASES, MODELS
from qsweep.rl.spelling import fold, suggestion

UNRECORDED = "unknown"
_OFF = ("none", "false", "no", "off")
_ON = ("exponential", "true", "yes", "on")
_MODEL_ORDER = {name: place for place, name in enumerate(sorted(MODELS, key=lambda name: MODELS[name].double))}
_MODEL_NAMES = {fold(name): name for name in MODELS} | {fold(alias): name for alias, name in ALIASES.items()}


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def frozen(value: Any) -> Any:
    """A JSON value that can be a key: lists become tuples, and mappings their text."""
    if isinstance(value, list):
        return tuple(map(frozen, value))
    return json.dumps(value, sort_keys=True) if isinstance(value, dict) else value


def without_addresses(value: Any) -> Any:
    """An object that was logged as `<function f at 0x7f3a>` lies somewhere else in each process."""
    if isinstance(value, list | tuple):
        return tuple(map(without_addresses, value))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", value) if isinstance(value, str) else value


def show(value: Any) -> str:
    if value is None:
        return "N/A"
    if isinstance(value, float):
        # A value that someone typed is short and stays exact; a sampled one is cut to four digits.
        return f"{value:.8g}" if float(f"{value:.8g}") == value else f"{value:.4g}"
    if isinstance(value, tuple):
        return "-".join(map(show, value)) or "none"
    return str(value)


def describe(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={show(value)}" for name, value in settings.items() if value is not None)


def listed(words: Iterable[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last


def levels(values: Iterable[Any]) -> list[Any]:
    """The distinct values, the plainest first (the smallest, off before on, DQN before DDQN) and N/A last."""
    return sorted(set(values), key=_place)


def _place(value: Any) -> tuple[int, tuple[float, ...], str]:
    if isinstance(value, int | float):
        return 0, (value,), ""
    if isinstance(value, tuple) and all(map(is_number, value)):
        return 1, (len(value), *value), ""
    if value is None:
        return 3, (), ""
    return 2, (-1 if value == "none" else _MODEL_ORDER.get(value, len(MODELS)),), str(value)


def model_name(word: str) -> str:
    return _MODEL_NAMES.get(fold(word), word)


def matches(value: Any, wanted: Any) -> bool:
    """Whether `wanted` names `value`: as the table shows it, in any case, or as another spelling of it."""
    word = fold(wanted if isinstance(wanted, str) else str(wanted) if is_number(wanted) else show(frozen(wanted)))
    if word == fold(show(value)):
        return True
    if is_number(value):
        try:
            return float(word) == value
        except ValueError:
            return False
    if isinstance(value, tuple):
        return re.findall(r"[\d.]+", word) == [show(part) for part in value]
    if value is None:
        return word in ("na", "null", "none")
    shown = fold(str(value))
    same_switch = any(word in words and shown in words for words in (_OFF, _ON))
    return same_switch or model_name(word) == value or word == re.sub(r"^ale/|-v\d+$", "", shown)


def comma_parts(text: str) -> list[str]:
    """The parts between commas, but for those in brackets, as in `[128, 64],[32]`."""
    return [word.strip() for word in re.split(r",(?![^\[]*\])", text) if word.strip()]


def is_called(settings: Mapping[str, Any], wanted: Any) -> bool:
    """Whether `wanted` names a row that has `settings`: as a mapping, as `lr=0.001,model=DQN`, or by a value alone."""
    if not isinstance(wanted, Mapping):
        if any(matches(value, wanted) for value in settings.values()):
            return True
        if not isinstance(wanted, str):
            return False
        words = comma_parts(wanted)
        parts = [word.partition("=") for word in words]
        if not parts or not all(sign for _, sign, _ in parts):
            return len(parts) == len(settings) > 1 and all(map(matches, settings.values(), words, strict=True))
        wanted = {name.strip(): word for name, _, word in parts}
    return all(
        matches(settings[known_name(name, settings, "a setting that tells the rows apart")], word)
        for name, word in wanted.items()
    )


def known_name(word: str, names: Iterable[str], what: str) -> str:
    """The one of `names` that the user means by `word`."""
    names = list(names)
    for name in names:
        if name == word:
            return name
    for name in names:
        if fold(name) == fold(word):
            return name
    hint = suggestion(word, names) or f" Choose from: {', '.join(names) or 'nothing'}."
    raise ValueError(f"{word!r} is not {what}.{hint}")
