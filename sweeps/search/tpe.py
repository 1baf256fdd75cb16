"""Optuna's tree-structured Parzen estimator over one environment. Its history is rebuilt from the directory."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from qsweep.sweeps.search.draws import Draws
from qsweep.sweeps.search.state import Tier
from qsweep.sweeps.search.surrogate import Surrogate
from qsweep.sweeps.search.trial import Trial
from qsweep.sweeps.spec.dimensions import Dimension, Range, contains, identity
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import Point, dimensions, origin

_TRIES = 3  # of TPE's proposals, which often repeat in a discrete space, before a random one
_STALE_SHARE = 0.02  # of the scores that may have changed since Optuna was told them


class Tpe(Draws):
    def __init__(
        self, spec: Spec, env: str, variant: str | None, known: Sequence[Trial], seen: set[str], mean_work: float
    ) -> None:
        super().__init__(spec, env, variant, known, seen, mean_work)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._origin, self._space = origin(env, variant), dimensions(spec, variant)
        self._distributions = {name: distribution(values) for name, values in self._space.items()}
        self._trials = {trial.id: trial for trial in known}
        self._surrogate = Surrogate(self._space, is_timed=False) if spec.race else None
        self._asked: optuna.Trial | None = None
        self._rebuild()

    def ask(self) -> Trial | None:
        if self._stale > _STALE_SHARE * len(self._trials):
            self._rebuild()
        if trial := super().ask():
            self._trials[trial.id] = trial
            if self._asked:
                self._open[trial.id], self._asked = self._asked, None
            elif (params := self._params(trial)) is not None:
                self._open[trial.id] = self._fixed(params)
        return trial

    def tell(self, trial: Trial) -> None:
        """It may be told again, with another score."""
        self._trials[trial.id] = trial
        if (asked := self._open.pop(trial.id, None)) is None or self._surrogate:
            self._stale += 1
            return
        state, score, reports = _outcome(trial)
        for position, reported in reports.items():
            asked.report(reported, position)
        self.study.tell(asked, score, state)

    def _rebuild(self) -> None:
        """Optuna cannot change a score that it has, so it is given the whole history anew."""
        # With the first seed, it would begin by drawing the same points again.
        seed = (self._spec.search.seed + len(self._trials)) % 2**32
        sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        self.study = optuna.create_study(direction="maximize", sampler=sampler)
        self._open: dict[str, optuna.Trial] = {}
        self._stale, modelled = 0, self._modelled_scores()
        for trial in self._trials.values():
            if (params := self._params(trial)) is None:
                continue
            if trial.tier == Tier.UNFINISHED and not trial.results:
                self._open[trial.id] = self._fixed(params)
                continue
            state, score, reports = _outcome(trial)
            self.study.add_trial(
                optuna.trial.create_trial(
                    state=state,
                    value=modelled.get(trial, score),
                    params=params,
                    distributions=self._distributions,
                    intermediate_values=reports,
                )
            )

    def _modelled_scores(self) -> dict[Trial, float]:
        """A race retests only a few trials of a region that had a lucky first seed, and the rest keep their scores."""
        if not self._surrogate or not (finished := [trial for trial in self._trials.values() if trial.results]):
            return {}
        beliefs = self._surrogate.of_points(self._trials.values(), [trial.values_of(self._space) for trial in finished])
        return {trial: (own.low + own.high) / 2 for trial, own in zip(finished, beliefs, strict=True)}

    def _proposals(self) -> Iterator[Point]:
        for _ in range(_TRIES):
            self._asked = asked = self.study.ask(self._distributions)
            point = self._origin | {
                name: values.snap(asked.params[name]) if isinstance(values, Range) else values[asked.params[name]]
                for name, values in self._space.items()
            }
            yield point
            # It was not taken. A contradiction counts as a bad trial, and a repeat as none.
            self._asked = None
            self.study.tell(asked, state=TrialState.FAIL if self._trial_at(point) else TrialState.PRUNED)
        yield from super()._proposals()

    def _fixed(self, params: dict[str, Any]) -> optuna.Trial:
        self.study.enqueue_trial(params)
        return self.study.ask(self._distributions)

    def _params(self, trial: Trial) -> dict[str, Any] | None:
        """Its point as Optuna has it. None if that is outside the space, as the recipe's defaults may be."""
        params = {}
        for name, value in trial.values_of(self._space).items():
            if not contains(values := self._space[name], value):
                return None
            params[name] = value if isinstance(values, Range) else list(map(identity, values)).index(identity(value))
        return params


def _outcome(trial: Trial) -> tuple[TrialState, float | None, dict[int, float]]:
    """Optuna ranks finished trials first, then pruned ones by rung and score, then those with neither."""
    if results := trial.results:
        return TrialState.COMPLETE, statistics.fmean(results), {}
    return TrialState.PRUNED, None, dict([rung] if (rung := trial.pruned_at) else [])


def distribution(values: Dimension) -> BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(range(len(values)))  # by index, as Optuna takes no lists or mappings
    if values.whole:
        return IntDistribution(int(values.low), int(values.high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)
