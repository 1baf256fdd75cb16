"""The sampler of each environment, put together from the spec's method, its variants and its scheduler."""

import random
import statistics
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence

from qsweep.sweeps.search.draws import Draws
from qsweep.sweeps.search.gp import Gp
from qsweep.sweeps.search.race import Race
from qsweep.sweeps.search.sampler import Sampler
from qsweep.sweeps.search.shared import SharedRace, SharedSampler
from qsweep.sweeps.search.surrogate import Surrogate
from qsweep.sweeps.search.trial import Trial, work
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import dimensions, probes, start_points, walk_grid

Maker = Callable[[str, str | None, list[Trial], set[str]], Sampler]
"""From an environment, a variant, that variant's trials, and the ids of all the environment's trials."""


class Listed:
    """Trials that are known from the start."""

    def __init__(self, trials: list[Trial]) -> None:
        self._trials = deque(trials)
        self.left, self.work = len(trials), sum(trial.work for trial in trials)

    @property
    def is_done(self) -> bool:
        return not self._trials

    def ask(self) -> Trial | None:
        if not self._trials:
            return None
        trial = self._trials.popleft()
        self.left, self.work = self.left - 1, self.work - trial.work
        return trial

    def tell(self, trial: Trial) -> None:
        pass


class Variants:
    """A sampler for each variant. The one that has had the fewest seeds goes next, so that all are tuned alike."""

    def __init__(self, samplers: dict[str | None, Sampler], known: Sequence[Trial], seeds: int) -> None:
        """A new trial gets at least that many `seeds`."""
        self._samplers, self._first = samplers, seeds
        self._counted = {trial.id: len(trial.search) for trial in known}
        self._seeds = Counter[str | None]()
        for trial in known:
            self._seeds[trial.variant] += len(trial.search)

    @property
    def left(self) -> int:
        return sum(sampler.left for sampler in self._samplers.values())

    @property
    def work(self) -> float:
        return sum(sampler.work for sampler in self._samplers.values())

    @property
    def is_done(self) -> bool:
        return all(sampler.is_done for sampler in self._samplers.values())

    def ask(self) -> Trial | None:
        for variant in sorted(self._samplers, key=self._seeds.__getitem__):
            if trial := self._samplers[variant].ask():
                seeds = max(self._first, len(trial.search))
                self._seeds[variant] += seeds - self._counted.get(trial.id, 0)
                self._counted[trial.id] = seeds
                return trial
        return None

    def tell(self, trial: Trial) -> None:
        self._samplers[trial.variant].tell(trial)


def samplers(spec: Spec, known: Mapping[str, Sequence[Trial]]) -> dict[str, Sampler]:
    """A sampler for each of these environments, which goes on from the trials that it has."""
    make = _grids(spec) if spec.search.method == "grid" else _draws(spec)

    def sampler(env: str, trials: Sequence[Trial]) -> Sampler:
        seen, found = {trial.id for trial in trials}, {}
        for variant in spec.variants_of(env):
            new = make(env, variant, own := [trial for trial in trials if trial.variant == variant], seen)
            surrogate = Surrogate(dimensions(spec, variant), bool(spec.time))
            found[variant] = Race(new, own, spec.seeds, surrogate) if spec.race else new
        return found[None] if None in found else Variants(found, trials, spec.first_seeds)

    if spec.race and spec.race.shared:
        shared = SharedRace(spec, known, sampler)
        return {env: SharedSampler(shared, env) for env in known}
    return {env: sampler(env, trials) for env, trials in known.items()}


def _draws(spec: Spec) -> Maker:
    kind: type[Draws] = Gp if spec.search.method == "gp" else Draws
    if spec.search.method == "tpe":
        from qsweep.sweeps.search.tpe import Tpe as kind  # Optuna takes a moment to load
    mean_work = statistics.fmean(map(work, probes(spec)))
    return lambda env, variant, known, seen: kind(spec, env, variant, known, seen, mean_work)


def _grids(spec: Spec) -> Maker:
    grids: dict[tuple[str, str | None], list[Trial]] = defaultdict(list)
    for point, config in walk_grid(spec):
        trial = Trial.of(spec, config, point)
        grids[config.env, trial.variant].append(trial)

    def make(env: str, variant: str | None, known: list[Trial], seen: set[str]) -> Sampler:
        if spec.scheduler or spec.time:
            # In the grid's own order, scores that rise along a setting would each be the best so far, and none be cut.
            # And a time limit would leave the last values untried.
            random.Random(spec.search.seed).shuffle(grids[env, variant])
        starts = filter(None, (Trial.at(spec, point) for point in start_points(spec, env, variant)))
        new: dict[str, Trial] = {}
        for trial in [*starts, *grids[env, variant]]:
            if trial.id not in seen:
                new.setdefault(trial.id, trial)
        seen.update(new)
        return Listed(list(new.values()))

    return make
