"""A seed's random streams. Each has one purpose, so that using one more never shifts another."""

import ctypes
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from qsweep.rl.native.structs import Doubles2, Ints2, Struct, compiled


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


@intrinsic
def _next_double(typing: Any, function: Any, state: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        form = ir.FunctionType(ir.DoubleType(), [pointer := ir.IntType(8).as_pointer()])
        return builder.call(builder.inttoptr(values[0], form.as_pointer()), [builder.inttoptr(values[1], pointer)])

    return types.float64(function, state), emit


class Uniforms(Struct):
    """Each seed's stream of numbers in 0..1, as its generator's `random` gives them, through numpy's C interface."""

    _addresses: Ints2  # of each generator's function and state

    def __init__(self, randoms: Iterable[np.random.Generator]) -> None:
        self._bits = [random.bit_generator for random in randoms]
        interfaces: list[Any] = [bits.ctypes for bits in self._bits]
        self._addresses = np.array(
            [(ctypes.cast(c.next_double, ctypes.c_void_p).value, c.state_address) for c in interfaces]
        )

    @compiled
    def next(self, seed: int) -> float:
        return _next_double(self._addresses[seed, 0], self._addresses[seed, 1])

    @compiled
    def fill(self, out: Doubles2) -> None:
        """(seeds, count)"""
        for seed in range(len(out)):
            function, state = self._addresses[seed, 0], self._addresses[seed, 1]
            for i in range(out.shape[1]):
                out[seed, i] = _next_double(function, state)

    def state(self) -> list[Any]:
        return [bits.state for bits in self._bits]

    def restore(self, state: list[Any]) -> None:
        for bits, saved in zip(self._bits, state, strict=True):
            bits.state = saved
