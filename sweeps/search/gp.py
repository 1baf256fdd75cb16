"""Bayesian optimisation over one variant of one environment: of many draws, the one that promises most goes next."""

import itertools
import random
from collections.abc import Iterator, Sequence

from qsweep.sweeps.search import ranking
from qsweep.sweeps.search.draws import Draws
from qsweep.sweeps.search.surrogate import Surrogate
from qsweep.sweeps.search.trial import Trial
from qsweep.sweeps.spec.dimensions import contains
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import Point, dimensions

_RANDOM_TRIALS = 4  # that come before the model has a say
_CANDIDATES = 256


class Gp(Draws):
    def __init__(
        self, spec: Spec, env: str, variant: str | None, known: Sequence[Trial], seen: set[str], mean_work: float
    ) -> None:
        super().__init__(spec, env, variant, known, seen, mean_work)
        self._surrogate, self._trials = Surrogate(dimensions(spec, variant), bool(spec.time)), list(known)

    def ask(self) -> Trial | None:
        if trial := super().ask():
            self._trials.append(trial)
        return trial

    def _proposals(self) -> Iterator[Point]:
        if len(self._trials) >= _RANDOM_TRIALS and (finished := ranking.by_search(self._trials)):
            points = self._candidates(finished[0])
            beliefs = self._surrogate.of_points(self._trials, points)
            yield from (point for point, _ in sorted(zip(points, beliefs, strict=True), key=lambda p: -p[1].promise))
        yield from super()._proposals()

    def _candidates(self, leader: Trial) -> list[Point]:
        """Every other one keeps about half of the leader's values: among many settings, no plain draw comes near it."""
        space, coin = self._surrogate.space, random.Random(f"{self._spec.search.seed} {len(self._trials)}")
        best = {name: value for name, value in leader.values_of(space).items() if contains(space[name], value)}
        return [
            point | {name: value for name, value in best.items() if place % 2 and coin.random() < 0.5}
            for place, point in enumerate(itertools.islice(self._draws, _CANDIDATES))
        ]
