"""Optuna's tree-structured Parzen estimator over one environment. Its history is rebuilt from the directory."""

import itertools
import statistics
from collections.abc import Iterator
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from qsweep.sweeps.search.state import Tier
from qsweep.sweeps.search.trial import Trial, work
from qsweep.sweeps.spec.dimensions import Dimension, Range, identity
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import PATIENCE, dimensions, probes, random_points

_TRIES = 3  # of TPE's proposals, which often repeat in a discrete space, before a random one


class Tpe:
    def __init__(self, spec: Spec, env: str, known: list[Trial]) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._spec, self._env, self._space = spec, env, dimensions(spec)
        self._distributions = {name: _distribution(values) for name, values in self._space.items()}
        # A resumed search with the first seed would begin by drawing the same points again.
        sampler = optuna.samplers.TPESampler(seed=(spec.search.seed + len(known)) % 2**32, constant_liar=True)
        self.study = optuna.create_study(direction="maximize", sampler=sampler)
        self._fallback = random_points(spec, env)
        self._seen = {trial.id for trial in known}
        self._open: dict[str, optuna.Trial] = {}
        self._mean_work = statistics.fmean(map(work, probes(spec)))
        self.left = max(0, (spec.search.samples or 0) - len(known))
        self.work = self.left * self._mean_work
        for trial in known:
            if (params := self._params(trial.point or {})) is not None:
                self._open[trial.id] = self._fixed(params)
                if not trial.unfinished("search"):
                    self.tell(trial)

    def ask(self) -> Trial | None:
        for asked, point in self._proposals() if self.left else ():
            try:
                trial = Trial.of(self._spec, self._spec.config(point), point)
            except ValueError:
                trial = None
            if trial and trial.id not in self._seen:
                self._seen.add(trial.id)
                self._open[trial.id] = asked or self._fixed(self._params(point))
                self.left -= 1
                self.work = self.left * self._mean_work
                return trial
            if asked:
                self.study.tell(asked, state=TrialState.FAIL if trial else TrialState.PRUNED)
        self.left = self.work = 0
        return None

    def tell(self, trial: Trial) -> None:
        """Optuna ranks finished trials first, then pruned ones by rung and score, then those with neither."""
        if (asked := self._open.pop(trial.id, None)) is None:
            return
        if trial.tier == Tier.FINISHED:
            self.study.tell(asked, trial.mean_of("search"))
            return
        if trial.rungs and not (last := trial.rungs[-1]).passed and last.score is not None:
            asked.report(last.score, last.position)
        self.study.tell(asked, state=TrialState.PRUNED)

    def _proposals(self) -> Iterator[tuple[optuna.Trial | None, dict[str, Any]]]:
        for _ in range(_TRIES):
            asked = self.study.ask(self._distributions)
            point = {
                name: values.snap(asked.params[name]) if isinstance(values, Range) else values[asked.params[name]]
                for name, values in self._space.items()
            }
            yield asked, {"env": self._env} | point
        for point in itertools.islice(self._fallback, PATIENCE + 10 * len(self._seen)):
            yield None, point

    def _fixed(self, params: dict[str, Any] | None) -> optuna.Trial:
        self.study.enqueue_trial(params or {})
        return self.study.ask(self._distributions)

    def _params(self, point: dict[str, Any]) -> dict[str, Any] | None:
        """A point as Optuna has it. None if the space has gained a setting since."""
        params = {}
        for name, values in self._space.items():
            if name not in point:
                return None
            if isinstance(values, Range):
                params[name] = point[name]
            else:
                params[name] = list(map(identity, values)).index(identity(point[name]))
        return params


def _distribution(values: Dimension) -> BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(range(len(values)))  # by index, as Optuna takes no lists or mappings
    if values.whole:
        return IntDistribution(int(values.low), int(values.high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)
