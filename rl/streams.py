"""A seed's random streams. Each has one purpose, so that using one more never shifts another."""

import copy
from collections.abc import Iterable
from enum import IntEnum
from typing import Any, cast

import numpy as np

_BLOCK = 8192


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


class Uniforms:
    """Each seed's stream of numbers in 0..1. They are drawn in blocks, which changes none of them."""

    def __init__(self, randoms: list[np.random.Generator]) -> None:
        self._randoms = randoms
        self._block, self._used = np.empty((len(randoms), 0)), 0

    def take(self, count: int) -> np.ndarray:
        """(seeds, count), contiguous."""
        if self._used + count > self._block.shape[1]:
            fresh = [random.random(max(count, _BLOCK)) for random in self._randoms]
            self._block, self._used = np.hstack([self._block[:, self._used :], fresh]), 0
        self._used += count
        return self._block[:, self._used - count : self._used].copy()

    def state(self) -> list[Any]:
        """The generators' states as if nothing had been drawn ahead."""
        ahead = self._block.shape[1] - self._used
        return [copy.deepcopy(cast(np.random.PCG64, r.bit_generator)).advance(-ahead).state for r in self._randoms]

    def restore(self, state: list[Any]) -> None:
        for random, saved in zip(self._randoms, state, strict=True):
            random.bit_generator.state = saved
        self._used = self._block.shape[1]
