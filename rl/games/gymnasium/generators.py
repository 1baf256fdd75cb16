"""Many games draw on the global generators of numpy and `random`. Each copy of a game is given its own."""

import random
from collections.abc import Iterator
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import gymnasium
import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator


class GlobalGenerators:
    """Inside `with`, the global generators are this copy's own. Afterwards they are the caller's again.

    Exchanging numpy's is nearly free, so it is always done. Exchanging that of `random` takes 50 times as long, so
    it is done only if `uses_random`.
    """

    def __init__(self, uses_random: bool) -> None:
        self.uses_random = uses_random
        self._numpy = np.random.MT19937(0)
        self._random: Any = random.Random(0).getstate()

    def seed(self, seed: int) -> None:
        """Call it inside `with`."""
        np.random.seed(seed)
        if self.uses_random:
            random.seed(seed)

    def __enter__(self) -> None:
        self._outer_numpy = get_bit_generator()
        set_bit_generator(self._numpy)
        if self.uses_random:
            self._outer_random = random.getstate()
            random.setstate(self._random)

    def __exit__(self, *_: object) -> None:
        set_bit_generator(self._outer_numpy)
        if self.uses_random:
            self._random = random.getstate()
            random.setstate(self._outer_random)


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
