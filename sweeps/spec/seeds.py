"""Which seeds a search may use, and which are kept fresh to confirm its result."""

import reprlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

MOST_SEEDS = 1000
FRESH_SEEDS = range(10_000, 10_000 + MOST_SEEDS)
_LARGEST = 999_999  # `qsweep eval` plays from the seeds above


def seed_list(written: Any) -> tuple[int, ...]:
    """Ascending, from a number of seeds or a list of them."""
    if not isinstance(written, list | tuple):
        if not 1 <= (count := _whole(written)) <= MOST_SEEDS:
            bound = "greater than 0" if count < 1 else f"at most {MOST_SEEDS}"
            raise ValueError(f"must be {bound}, as it counts the seeds. For that one seed, write [{count}]")
        return tuple(range(count))
    if not 1 <= len(written) <= MOST_SEEDS:
        raise ValueError(f"must list from 1 to {MOST_SEEDS} seeds")
    seeds = Counter(map(_whole, written))
    for seed, times in seeds.items():
        if times > 1:
            raise ValueError(f"{seed} is listed twice, and would play the same episodes")
        if seed in FRESH_SEEDS:
            raise ValueError(f"{FRESH_SEEDS[0]} to {FRESH_SEEDS[-1]} are kept for confirm, so {seed} cannot be used")
        if not 0 <= seed <= _LARGEST:
            raise ValueError(f"{seed} is not between 0 and {_LARGEST:,}")
    return tuple(sorted(seeds))


def written_seeds(seeds: Sequence[int]) -> int | list[int]:
    return len(seeds) if seeds[-1] == len(seeds) - 1 else list(seeds)


def _whole(value: Any) -> int:
    if type(value) is int or (isinstance(value, float) and value.is_integer()) or str(value).isdecimal():
        return int(value)
    raise ValueError(f"must be a number of seeds, or a list of whole numbers, not {reprlib.repr(value)}")
