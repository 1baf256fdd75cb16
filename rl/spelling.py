"""Types that accept a setting as people type it: `huber`, `ddqn_pca`, `128-64`."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field


def fold(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def suggestion(word: str, known: Iterable[str]) -> str:
    """` Did you mean X?`, or nothing if no known word is close."""
    folded = {fold(name): name for name in known}
    close = difflib.get_close_matches(fold(word), folded, n=1)
    return f" Did you mean {folded[close[0]]}?" if close else ""


def one_of(*names: str, aliases: Mapping[str, str] | None = None) -> BeforeValidator:
    """One of `names` in any letter case, with `_` for `-`."""
    spellings = {fold(name): name for name in names} | {fold(k): v for k, v in (aliases or {}).items()}

    def canonical(value: Any) -> str:
        if (name := spellings.get(fold(str(value)))) is None:
            raise ValueError(f"must be one of {', '.join(names)}.{suggestion(str(value), names)}")
        return name

    return BeforeValidator(canonical)


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _sizes(value: Any) -> Any:
    if isinstance(value, str):
        text = value.strip(" []")
        return () if fold(text) in ("", "none") else re.split(r"(?<=\d)\s*[-,x ]\s*", text)
    return (value,) if isinstance(value, int) else value


Whole = Annotated[int, BeforeValidator(_not_a_flag)]
Real = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_not_a_flag)]
Sizes = Annotated[tuple[Annotated[Whole, Field(ge=1, le=65_536)], ...], Field(max_length=16), BeforeValidator(_sizes)]
