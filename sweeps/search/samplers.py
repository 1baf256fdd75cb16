"""Where one environment's new trials come from: a grid, random draws, or TPE."""

import random
import statistics
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Protocol

from qsweep.sweeps.search.draws import Draws
from qsweep.sweeps.search.trial import Trial, work
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import probes, start_points, walk_grid


class Sampler(Protocol):
    @property
    def left(self) -> int:
        """New trials yet to be handed out."""

    @property
    def work(self) -> float:
        """Theirs, for one seed each."""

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


class Variants:
    """A sampler for each variant. They take turns, so that each variant is tuned as much as the others."""

    def __init__(self, samplers: dict[str | None, Draws]) -> None:
        self._samplers = samplers

    @property
    def left(self) -> int:
        return sum(sampler.left for sampler in self._samplers.values())

    @property
    def work(self) -> float:
        return sum(sampler.work for sampler in self._samplers.values())

    def ask(self) -> Trial | None:
        in_turn = sorted(self._samplers.values(), key=lambda sampler: -sampler.left)
        return next(filter(None, (sampler.ask() for sampler in in_turn)), None)

    def tell(self, trial: Trial) -> None:
        self._samplers[trial.variant].tell(trial)


def samplers(spec: Spec, known: Mapping[str, Sequence[Trial]]) -> dict[str, Sampler]:
    """A sampler for each of these environments, which goes on from the trials that it has."""
    if spec.search.method == "grid":
        return _grids(spec, known)
    kind: type[Draws] = Draws
    if spec.search.method == "tpe":
        from qsweep.sweeps.search.tpe import Tpe as kind  # Optuna takes a moment to load
    mean_work, found = statistics.fmean(map(work, probes(spec))), dict[str, Sampler]()
    for env, trials in known.items():
        seen = {trial.id for trial in trials}
        own = {
            variant: kind(spec, env, variant, [trial for trial in trials if trial.variant == variant], seen, mean_work)
            for variant in spec.variants_of(env)
        }
        found[env] = own[None] if None in own else Variants(own)
    return found


def _grids(spec: Spec, known: Mapping[str, Sequence[Trial]]) -> dict[str, Sampler]:
    listed: dict[str, list[Trial]] = {env: [] for env in spec.envs}
    for point, config in walk_grid(spec):
        listed[config.env].append(Trial.of(spec, config, point))
    found: dict[str, Sampler] = {}
    for env, trials in known.items():
        if spec.scheduler:
            # In the grid's own order, scores that rise along a setting would each be the best so far, and none be cut.
            random.Random(spec.search.seed).shuffle(listed[env])
        points = (point for variant in spec.variants_of(env) for point in start_points(spec, env, variant))
        new: dict[str, Trial] = {}
        for trial in [*filter(None, (Trial.at(spec, point) for point in points)), *listed[env]]:
            new.setdefault(trial.id, trial)
        for trial in trials:
            new.pop(trial.id, None)
        found[env] = Listed(list(new.values()))
    return found
