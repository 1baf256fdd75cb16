"""Lengths of time as people type them: `90s`, `5m`, `1h30m`, `2 days` or `1:30:00`."""

import re
import reprlib
from typing import Any

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?) *(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) *"
_LONGEST = 1000 * _UNITS["d"]


def read_duration(written: Any) -> float:
    """In seconds. A bare number and `10:00` are refused, since programs differ on what they mean."""
    text = str(written).strip().lower()
    if match := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d)", text):
        text = "{}h{}m{}s".format(*match.groups())
    if len(text) > 100 or not re.fullmatch(f"({_PART})+", text):
        raise ValueError(f"{reprlib.repr(written)} must be a time with its unit, such as 90s, 5m or 1h30m")
    seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_PART, text))
    if not 1 <= seconds <= _LONGEST:
        raise ValueError(f"{written} must be from a second to 1,000 days")
    return round(seconds)


def written_duration(seconds: float) -> str:
    parts, left = [], round(seconds)
    for unit, size in _UNITS.items():
        count, left = divmod(left, size)
        parts += [f"{count}{unit}"] * bool(count)
    return "".join(parts) or "0s"
