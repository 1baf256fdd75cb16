"""Where one environment's new trials come from: a grid, random draws, or TPE."""

import random
from collections import deque
from collections.abc import Iterator
from typing import Protocol

from qsweep.sweeps.search.trial import Trial
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import PATIENCE, random_points, walk_grid


class Sampler(Protocol):
    left: int  # trials yet to be handed out
    work: float  # theirs, for one seed each

    def ask(self) -> Trial | None:
        """A trial that is not in the directory, or None, after which `left` is 0."""

    def tell(self, trial: Trial) -> None:
        """A trial's search seeds have all ended."""


class Listed:
    """Trials that are known from the start."""

    def __init__(self, trials: list[Trial]) -> None:
        self._trials = deque(trials)
        self.left, self.work = len(trials), sum(trial.work for trial in trials)

    def ask(self) -> Trial | None:
        if not self._trials:
            return None
        trial = self._trials.popleft()
        self.left, self.work = self.left - 1, self.work - trial.work
        return trial

    def tell(self, trial: Trial) -> None:
        pass


def samplers(spec: Spec, known: dict[str, list[Trial]]) -> dict[str, Sampler]:
    """A sampler for each environment, which goes on from the trials that it has."""
    if spec.search.method == "tpe":
        from qsweep.sweeps.search.tpe import Tpe

        return {env: Tpe(spec, env, known[env]) for env in spec.envs}
    if spec.search.samples:
        return {env: Listed(list(_drawn(spec, env, known[env], spec.search.samples))) for env in spec.envs}
    listed: dict[str, list[Trial]] = {env: [] for env in spec.envs}
    for config in walk_grid(spec):
        listed[config.env].append(Trial.of(spec, config))
    ids = {trial.id for trials in known.values() for trial in trials}
    for trials in listed.values():
        if spec.scheduler:
            # In the grid's own order, scores that rise along a setting would each be the best so far, and none be cut.
            random.Random(spec.search.seed).shuffle(trials)
    return {env: Listed([trial for trial in trials if trial.id not in ids]) for env, trials in listed.items()}


def _drawn(spec: Spec, env: str, known: list[Trial], samples: int) -> Iterator[Trial]:
    seen, misses = {trial.id for trial in known}, 0
    for point in random_points(spec, env):
        # The last of n configurations takes n draws to find, on average.
        if len(seen) >= samples or misses > PATIENCE + 10 * len(seen):
            return
        misses += 1
        try:
            trial = Trial.of(spec, spec.config(point))
        except ValueError:
            continue
        if trial.id not in seen:
            seen.add(trial.id)
            misses = 0
            yield trial
