"""Updates a second of CPU time, in the steady state."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import cache

from qsweep.pca.basis import Basis
from qsweep.rl.config import Config
from qsweep.rl.games.catalog import is_compiled
from qsweep.rl.learner import Learner
from qsweep.rl.sampling import fit_basis

Contender = Callable[[int], int]  # asked for some updates of each seed, it returns how many it made in all
_ROUNDS = 3


def basis_for(config: Config) -> Basis | None:
    if not config.kind.uses_pca:
        return None
    return _fitted(config.env, config.observation, config.frame_skip, config.pca_components)


@cache
def _fitted(env: str, observation: str, frame_skip: int, components: int | None) -> Basis:
    return fit_basis(
        Config(recipe="paper", env=env, observation=observation, frame_skip=frame_skip, pca_components=components)
    )


class Ours:
    def __init__(self, config: Config, seeds: int) -> None:
        # By its first update, the agent is as greedy as the peer's, and replay is past the size of the core's caches.
        # Under gymnasium's renderer neither shows, and the wait would be long.
        actions = 2000 if is_compiled(config) or config.is_atari else 0
        config = Config.from_settings(config.settings | {"steps": None, "updates": 10**9, "learning_starts": actions})
        self.learner = Learner(config, range(seeds), basis_for(config))

    def __call__(self, updates: int) -> int:
        learner, before = self.learner, self.learner.position
        learner.advance(before + updates)
        if not learner.playing.all():
            raise ValueError(f"{learner.config.model} diverged on {learner.config.env}, so its timing is void")
        return (learner.position - before) * len(learner.seeds)


def rates(contenders: Sequence[Contender], seconds: float) -> list[float]:
    """Each one's median over rounds that take turns, so that a change in the machine's speed falls on all alike."""
    chunks = [_warm_up(contender, seconds / _ROUNDS) for contender in contenders]
    rounds = [[_time(*pair) for pair in zip(contenders, chunks, strict=True)] for _ in range(_ROUNDS)]
    return [statistics.median(made / took for made, took in timings) for timings in zip(*rounds, strict=True)]


def _warm_up(contender: Contender, seconds: float) -> int:
    """The number of updates that take about `seconds`."""
    while not contender(2):  # compiling, and the wait for the first batch
        pass
    updates = 2
    while (took := _time(contender, updates)[1]) < seconds / 4:
        updates *= 2
    return max(2, round(updates * seconds / took))


def _time(contender: Contender, updates: int) -> tuple[int, float]:
    clock = getattr(contender, "clock", time.process_time)  # one in another process has its own
    started = clock()
    return contender(updates), clock() - started
