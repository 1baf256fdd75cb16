"""Many games draw on the global generators of numpy and `random`. Each copy of a game is given its own."""

import _random
import ctypes
import random
from collections.abc import Iterator
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import gymnasium
import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

_RANDOM: Any = random.random.__self__  # type: ignore[attr-defined]
# The state of `random`, where CPython keeps it: after the object's header. Copying it takes a hundredth of the time
# of `getstate` and `setstate`.
_SIZE = _random.Random.__basicsize__ - object.__basicsize__
_STATE = memoryview((ctypes.c_ubyte * _SIZE).from_address(id(_RANDOM) + object.__basicsize__)).cast("B")


class GlobalGenerators:
    """Inside `with`, the global generators are this copy's own. Afterwards they are the caller's again.

    That of `random` is exchanged only if `uses_random`, since it is slow to seed for each episode.
    """

    def __init__(self, uses_random: bool) -> None:
        self.uses_random = uses_random
        self._numpy: np.random.BitGenerator = np.random.MT19937(0)
        self._random = _STATE.tobytes(), _RANDOM.gauss_next

    def seed(self, seed: int) -> None:
        """Call it inside `with`."""
        np.random.seed(seed)
        if self.uses_random:
            random.seed(seed)

    def _exchange(self, kind: object = None, error: object = None, traceback: object = None) -> None:
        numpy, self._numpy = self._numpy, get_bit_generator()
        set_bit_generator(numpy)
        if self.uses_random:
            state, self._random = self._random, (_STATE.tobytes(), _RANDOM.gauss_next)
            _STATE[:], _RANDOM.gauss_next = state

    __enter__ = __exit__ = _exchange


def imports_random(env: gymnasium.Env) -> bool:
    """Whether the code of the game or of a wrapper has imported `random`. It may draw too rarely to be seen to."""
    return any(
        value is random
        or (isinstance(value, MethodType | BuiltinMethodType) and isinstance(value.__self__, random.Random))
        for names in {id(names): names for names in _namespaces(env)}.values()
        for value in names.values()
    )


def _namespaces(env: gymnasium.Env) -> Iterator[dict[str, Any]]:
    for kind in type(env).__mro__:
        yield from (method.__globals__ for method in vars(kind).values() if isinstance(method, FunctionType))
    if isinstance(env, gymnasium.Wrapper):
        yield from _namespaces(env.env)
