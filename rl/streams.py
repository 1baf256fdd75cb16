"""A seed's random streams. Each has one purpose, so that using one more never shifts another."""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    GAME = 0
    WEIGHTS = 1
    CHOICES = 2
    TEST_GAME = 3
    TEST_CHOICES = 4


def sequences(seeds: Iterable[int], purpose: Purpose, *occasion: int) -> list[np.random.SeedSequence]:
    return [np.random.SeedSequence(seed, spawn_key=(int(purpose), *occasion)) for seed in seeds]


def generators(seeds: Iterable[int], purpose: Purpose, *occasion: int) -> list[np.random.Generator]:
    return [np.random.default_rng(sequence) for sequence in sequences(seeds, purpose, *occasion)]
