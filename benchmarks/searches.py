"""Replay searches on the curves that `benchmarks.curves` recorded: `python -m benchmarks.searches --help`.

In each order, a search may train on seven tenths of the seeds. Whenever it has spent another run, the configuration
that it would name is scored on the other seeds. A proposal of TPE's stands for the nearest recorded configuration that
is still untried, and `gp` takes those as its draws. Our searches are the product's own code.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import optuna
import typer

from benchmarks.machine import print_table
from qsweep.sweeps.driver.history import stored_trial
from qsweep.sweeps.runner import stored_spec
from qsweep.sweeps.search import asha, ranking
from qsweep.sweeps.search.gp import Gp
from qsweep.sweeps.search.race import Race
from qsweep.sweeps.search.sampler import Sampler
from qsweep.sweeps.search.samplers import Listed
from qsweep.sweeps.search.state import FINAL, RunState
from qsweep.sweeps.search.surrogate import Surrogate
from qsweep.sweeps.search.tpe import Tpe, distribution
from qsweep.sweeps.search.trial import Trial
from qsweep.sweeps.spec import sections
from qsweep.sweeps.spec.dimensions import Range, identity
from qsweep.sweeps.spec.space import Point, dimensions
from qsweep.sweeps.spec.variants import varies
from qsweep.sweeps.store.directory import Directory, run_folder
from qsweep.sweeps.store.logs import read_rows

PHASES = 10  # test phases in a run
SHARES = (0.6, 0.7, 0.8, 0.9)
"""The scores to reach, as shares of the way from the mean configuration to the best."""

UNITS = ("the CPU time of a mean run", "the steps of a run")

Search = Iterator[tuple[float, int, int | None]]
"""For each step: the runs that it took, of which configuration, and the one that the search would name after it."""


class Curves:
    """One game's test scores, by configuration, seed and phase. From a divergence on, a run has the lowest score."""

    def __init__(self, directory: Directory, env: str) -> None:
        self.spec, self.env = stored_spec(directory.storage.location), env
        self.space = {name: values for name, values in dimensions(self.spec, env).items() if varies(values)}
        records = [
            record
            for record in directory.trials()
            if record.variant == env
            and sum(run["status"] in FINAL for run in record.runs.values()) == len(self.spec.seeds)
        ]
        self.trials = [stored_trial(self.spec, record) for record in records]
        self.place = {trial.id: place for place, trial in enumerate(self.trials)}
        self.scores = np.full((len(records), len(self.spec.seeds), PHASES), np.nan)
        for place, record in enumerate(records):
            for seed in record.runs:
                rows = read_rows(directory.storage.find(f"{run_folder(record.id, seed)}/evaluations.csv") or b"")
                self.scores[place, seed, : len(rows)] = [row["return"] for row in rows]
        self.scores[np.isnan(self.scores)] = np.nanmin(self.scores)
        self.params = [self._params(trial.point or {}) for trial in self.trials]
        self._place = Surrogate(self.space, is_timed=False).place
        self._places = np.array([self._place(trial.point or {}) for trial in self.trials])
        # A run's CPU time, where the mean is 1. It is fitted, since the machine's speed drifts during a recording.
        seconds = [np.mean([run["cpu_seconds"] for run in record.runs.values()]) for record in records]
        design = np.column_stack([np.ones(len(records)), self._places])
        self.costs = np.exp(design @ np.linalg.lstsq(design, np.log(seconds))[0])
        self.costs /= self.costs.mean()

    def nearest(self, params: dict[str, float], untried: set[int]) -> int:
        point = {n: params[n] if isinstance(own, Range) else own[int(params[n])] for n, own in self.space.items()}
        distances = ((self._places - self._place(point)) ** 2).sum(axis=1)
        return min(untried, key=distances.__getitem__)

    def blank(self, place: int, raced: bool) -> Trial:
        return replace(self.trials[place], search={}, rungs=[], raced=raced, cpu_seconds=0.0)

    def _params(self, point: Point) -> dict[str, float]:
        return {
            name: point[name] if isinstance(own, Range) else list(map(identity, own)).index(identity(point[name]))
            for name, own in self.space.items()
        }


class RecordedTpe(Tpe):
    def __init__(self, curves: Curves, order: int, raced: bool) -> None:
        search = curves.spec.search.model_copy(update={"seed": 1000 * order})
        spec = curves.spec.model_copy(update={"search": search, "scheduler": sections.Race() if raced else None})
        super().__init__(spec, curves.env, curves.env, [], set(), 0.0)
        self._curves, self._raced, self._untried = curves, raced, set(range(len(curves.trials)))
        self.left = len(self._untried)

    def _trial_at(self, point: Point) -> Trial:
        return self._curves.blank(point["place"], self._raced)

    def _proposals(self) -> Iterator[Point]:
        self.study.tell(asked := self.study.ask(self._distributions), state=optuna.trial.TrialState.FAIL)
        self._untried.remove(place := self._curves.nearest(asked.params, self._untried))
        yield {"place": place}


class RecordedGp(Gp):
    def __init__(self, curves: Curves, order: int, is_timed: bool) -> None:
        super().__init__(curves.spec.model_copy(update={"time": 1.0 * is_timed}), curves.env, curves.env, [], set(), 0)
        places = np.random.default_rng([order, 1]).permutation(len(curves.trials))
        self._curves, self._untried = curves, {p: (curves.trials[p].point or {}) | {"place": p} for p in places}
        self._draws, self.left = iter(list(self._untried.values())), len(places)

    def _trial_at(self, point: Point) -> Trial:
        self._untried.pop(point["place"], None)
        return self._curves.blank(point["place"], raced=True)

    def _candidates(self, leader: Trial) -> list[Point]:
        return list(self._untried.values())


def shuffled(curves: Curves, order: int, raced: bool) -> Sampler:
    places = np.random.default_rng([order, 1]).permutation(len(curves.trials))
    return Listed([curves.blank(place, raced) for place in places])


def ours(curves: Curves, scores: np.ndarray, sampler: Sampler, seeds: int = 0, prunes: bool = False) -> Search:
    """Each trial gets `seeds` seeds, or else those that the race gives it. ASHA's grace is a tenth of a run."""
    trials, rungs = dict[Trial, None](), asha.RungScores(3)
    while trial := sampler.ask():
        trials[trial], place, phase = None, curves.place[trial.id], PHASES
        wanted = range(seeds) or trial.unfinished("search")
        for phase in [*asha.rungs(1, 3, PHASES), PHASES] if prunes else ():
            trial.rungs += [rungs.judge(phase, scores[place, :seeds, phase - 1].tolist())] * (phase < PHASES)
            if not trial.rungs[-1].passed:
                break
        status = "finished" if phase == PHASES else "pruned"
        trial.update({seed: RunState.of(status, phase, float(scores[place, seed, phase - 1])) for seed in wanted})
        trial.cpu_seconds = curves.costs[place]
        sampler.tell(trial)
        best = ranking.by_search(trials)
        yield len(wanted) * phase / PHASES, place, curves.place[best[0].id] if best else None


def zoo(curves: Curves, scores: np.ndarray, order: int) -> Search:
    """One seed, with the sampler and the pruner as RL Zoo sets them."""
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(n_startup_trials=10, seed=1000 * order, multivariate=True),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=10, n_warmup_steps=PHASES // 3),
    )
    space = {name: distribution(values) for name, values in curves.space.items()}
    untried, finished = set(range(len(scores))), dict[int, float]()
    while untried:
        study.tell(asked := study.ask(space), state=optuna.trial.TrialState.FAIL)
        untried.remove(place := curves.nearest(asked.params, untried))
        study.enqueue_trial(curves.params[place])
        trial = study.ask(space)
        for phase, score in enumerate(scores[place, 0].tolist(), 1):
            trial.report(score, phase)
            if phase < PHASES and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, finished.setdefault(place, score))
        yield phase / PHASES, place, max(finished, key=finished.__getitem__)


def raced(curves: Curves, scores: np.ndarray, sampler: Sampler, is_timed: bool = False) -> Search:
    return ours(curves, scores, Race(sampler, [], range(scores.shape[1]), Surrogate(curves.space, is_timed)))


SEARCHES: dict[str, Callable[[Curves, np.ndarray, int], Search]] = {
    "Random, 1 seed": lambda curves, scores, order: ours(curves, scores, shuffled(curves, order, False), 1),
    "Random, 3 seeds": lambda curves, scores, order: ours(curves, scores, shuffled(curves, order, False), 3),
    "TPE, median pruner, 1 seed": zoo,
    "TPE, ASHA, 3 seeds": lambda curves, scores, order: ours(
        curves, scores, RecordedTpe(curves, order, False), 3, True
    ),
    "TPE, race": lambda curves, scores, order: raced(curves, scores, RecordedTpe(curves, order, True)),
    "GP, race": lambda curves, scores, order: raced(curves, scores, RecordedGp(curves, order, False)),
    "GP, race, timed": lambda curves, scores, order: raced(curves, scores, RecordedGp(curves, order, True), True),
}


def replay(curves: Curves, name: str, order: int, runs: int) -> np.ndarray:
    """The score on unseen seeds (units, runs + 1). Until a search can name one, it has the mean configuration's."""
    seeds = np.random.default_rng(order).permutation(curves.scores.shape[1])
    seen, unseen = np.split(seeds, [round(0.7 * len(seeds))])
    truth = curves.scores[:, unseen, -1].mean(axis=1)
    found, spent = np.full((len(UNITS), runs + 1), truth.mean()), np.zeros(len(UNITS))
    for cost, place, best in SEARCHES[name](curves, curves.scores[:, seen], order):
        if (spent := spent + np.array([curves.costs[place], 1]) * cost).min() > runs:
            break
        for own, total in zip(found, spent, strict=True) if best is not None else ():
            own[math.ceil(total - 1e-9) :] = truth[best]
    return found


def main(
    recorded: Annotated[Path, typer.Argument(help="The directory of benchmarks.curves.")] = Path("runs/curves"),
    orders: int = 50,
    runs: Annotated[int, typer.Option(help="The most that a search may train.")] = 100,
    env: Annotated[list[str] | None, typer.Option(help="By default all.")] = None,
    search: Annotated[list[str] | None, typer.Option(help="By its name in the table. By default all.")] = None,
) -> None:
    """Print each search's mean score after some runs, and the runs that this mean needs to reach given scores."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    directory, marks = Directory(recorded), [runs // 4, runs // 2, runs]
    for game in env or stored_spec(str(recorded)).envs:
        curves = Curves(directory, game)
        means = curves.scores[:, :, -1].mean(axis=1)
        goals = [means.mean() + share * (means.max() - means.mean()) for share in SHARES]
        print(f"\n{game}: {len(means)} configurations, whose mean is {means.mean():.1f} and best {means.max():.1f}")
        found = {
            name: np.array([replay(curves, name, order, runs) for order in range(orders)])
            for name in search or SEARCHES
        }
        headings = ["Search", *(f"After {mark} runs" for mark in marks), *(f"Runs to {goal:.0f}" for goal in goals)]
        for place, unit in enumerate(UNITS):
            print(f"\nIn units of {unit}:")
            print_table(headings, ([name, *_cells(own[:, place], marks, goals)] for name, own in found.items()))


def _cells(found: np.ndarray, marks: list[int], goals: list[float]) -> list[str]:
    mean, error = found.mean(axis=0), found.std(axis=0, ddof=1) / math.sqrt(len(found))
    # A mean that touches a goal by chance and falls back has not reached it.
    lasting = np.minimum.accumulate(mean[::-1])[::-1]
    needed = [str(np.argmax(lasting >= goal)) if lasting[-1] >= goal else "never" for goal in goals]
    return [*(f"{mean[mark]:.1f} ± {error[mark]:.1f}" for mark in marks), *needed]


if __name__ == "__main__":
    typer.run(main)
