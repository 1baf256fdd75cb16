"""Methods compared over several games, after Agarwal et al. (2021)."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from qsweep.analysis.caveats import DATA_RATIO
from qsweep.analysis.ranking import lowest
from qsweep.analysis.runs import Run
from qsweep.analysis.stats import bootstrap, normalization
from qsweep.analysis.stats.bootstrap import Estimate
from qsweep.analysis.stats.methods import Method, Selection, chosen_settings, games_of, methods_of, select
from qsweep.analysis.stats.normalization import Anchors, Normalize
from qsweep.analysis.study import Study
from qsweep.analysis.values import is_called, listed
from qsweep.sweeps.search.state import Tier
from qsweep.sweeps.wording import counted

ENOUGH_SEEDS = 10
_MOST_NAMED = 6
_MOST_WEIGHTS = 10_000_000


class Aggregates(NamedTuple):
    iqm: Estimate
    mean: Estimate
    improvement: Estimate | None


class Comparison:
    """`by` names the settings that tell methods apart. Whatever else varies within a method is its tuning."""

    def __init__(
        self, study: Study, by: Sequence[str] | None = None, baseline: Any = None, normalize: Normalize = None
    ) -> None:
        self.study, self.by = study, chosen_settings(study, by)
        method_of = methods_of(study, self.by)
        self.methods = list(dict.fromkeys(method_of.values()))
        """By their IQM, best first."""
        runs = games_of(study, method_of)
        chosen = {game: self._select(own, method_of) for game, own in runs.items()}
        self.selections = {game: own for game, own in chosen.items() if own and len(own) == len(self.methods)}
        """For each game on which every method has a score."""
        self.games = list(self.selections)
        self._partial = {game: own for game, own in chosen.items() if own and game not in self.selections}
        if not self.games:
            raise ValueError(self._nothing_shared())
        self.baseline = self._baseline(baseline)
        self.is_raw = isinstance(normalize, str) and normalize.lower() == "none"
        self._has_table = normalize is not None and not self.is_raw

        if self._has_table:
            self.anchors = normalization.from_table(normalize, {game: runs[game][0].env for game in self.games})
        else:
            players = {game: [run for run in runs[game] if not run.learns] for game in self.games}
            self.anchors = {game: normalization.from_runs(self._runs(game), players[game]) for game in self.games}
            self._have_players = [game for game in self.games if players[game]]
        # The lowest score alone will not do: a method that always diverged would tie with one that never fails.
        self.floors = {
            game: own.zero if (low := lowest(runs[game])) is None else min(low, own.zero)
            for game, own in self.anchors.items()
        }
        if self.is_raw:
            self.anchors = dict.fromkeys(self.games, Anchors(0, 1))

        most_runs = max(sum(self.seeds(method)) for method in self.methods)
        self._resamples = max(min(bootstrap.RESAMPLES, _MOST_WEIGHTS // most_runs), 2000)
        theirs = self.baseline and self.weights(self.baseline)
        self.aggregates = {method: self._aggregates(method, theirs) for method in self.methods}
        self.methods.sort(key=lambda method: [-round(own.value, 12) for own in self.aggregates[method][:2] if own])

    def scores(self, method: Method, game: str) -> np.ndarray:
        runs = self.selections[game][method].runs
        return np.array([run.state.counted(self.floors[game]) for run in runs], float)

    def normalized(self, method: Method) -> list[np.ndarray]:
        return [self.anchors[game].normalized(self.scores(method, game)) for game in self.games]

    def seeds(self, method: Method) -> list[int]:
        return [len(own[method].runs) for own in self.selections.values()]

    def tried(self, method: Method) -> list[int]:
        return [own[method].tried for own in self.selections.values()]

    def weights(self, method: Method, count: int | None = None) -> np.ndarray:
        """The same each time, and independent of those of other methods."""
        rng = np.random.default_rng(zlib.crc32(method.label.encode(errors="replace")))
        return bootstrap.resample(self.seeds(method), count or self._resamples, rng)

    def _select(self, runs: list[Run], method_of: dict[Run, Method]) -> dict[Method, Selection]:
        groups = defaultdict(list)
        for run in filter(method_of.__contains__, runs):
            groups[method_of[run]].append(run)
        return {method: found for method, own in groups.items() if (found := select(self.study, own))}

    def _runs(self, game: str) -> list[Run]:
        return [run for selection in self.selections[game].values() for run in selection.runs]

    def _nothing_shared(self) -> str:
        if not self._partial:
            return "no run of a learner has a score yet, so there is nothing to compare"
        played = [
            f"{method.label} has {_some([game for game, own in self._partial.items() if method in own] or ['none'])}"
            for method in self.methods[:_MOST_NAMED]
        ]
        return f"no game has a score for every method: {'; '.join(played)}. Choose others with --by or --where"

    def _baseline(self, wanted: Any) -> Method | None:
        """By default, the method that is called `baseline`."""
        if wanted is None:
            return next((method for method in self.methods if method.level == "baseline" and self.methods[1:]), None)
        named = [method for method in self.methods if method.label == wanted]
        named = named or [method for method in self.methods if _is_called(method, wanted)]
        if len(named) != 1:
            problem = "names several methods" if named else "is not one of the methods"
            raise ValueError(f"the baseline {wanted!r} {problem}: {_some(m.label for m in named or self.methods)}")
        return named[0]

    def _aggregates(self, method: Method, baseline_weights: Any) -> Aggregates:
        def estimate(values: np.ndarray, *methods: Method) -> Estimate:
            value, low, high = bootstrap.percentiles(values).tolist()
            has_spread = all(max(self.seeds(own)) > 1 for own in methods)
            return Estimate(value, low, high) if has_spread else Estimate(value, None, None)

        weights, scores = self.weights(method), np.concatenate(self.normalized(method))
        improvement = None
        if self.baseline and method != self.baseline:
            ours, theirs = ([self.scores(own, game) for game in self.games] for own in (method, self.baseline))
            chances = bootstrap.improvement(ours, weights, theirs, baseline_weights)
            improvement = estimate(chances, method, self.baseline)
        return Aggregates(
            estimate(bootstrap.iqm(scores, weights), method), estimate(weights @ scores, method), improvement
        )

    @property
    def scale(self) -> str:
        """What 0 and 1 are, as sentences."""
        if self.is_raw:
            return "Scores are not normalised."
        if self._has_table:
            return "Scores are normalised for each game by the table that was given."
        others = [game for game, own in self.anchors.items() if not own.is_random]
        if len(others) == len(self.games):
            return "On each game 0 is the lowest run and 1 the best, as none is known to be clearly above random play."
        said = "On each game 0 is random play, and 1 the best run."
        if any(game not in self._have_players and game not in others for game in self.games):
            said += (
                " Random play is judged by the runs' first episodes"
                + ", where it was not run" * bool(self._have_players)
                + "."
            )
        if others:
            said += f" On {_some(others)} 0 is the lowest run, as none is known to be clearly above random play."
        return said

    def caveats(self) -> list[str]:
        """What a reader must know to trust the comparison."""
        said = [*self._tuning(), *self._budgets(), *self._incomplete()]
        if self._partial:
            lacking = [method.label for method in self.methods if any(method not in o for o in self._partial.values())]
            said.append(f"Left out, having no score for {_some(lacking)}: {_some(self._partial)}.")
        seeds = [self.seeds(method) for method in self.methods]
        if min(map(max, seeds)) == 1:
            said.append("One seed for each game gives no interval, so luck cannot be told from merit. Add seeds.")
        elif (fewest := min(map(min, seeds))) < ENOUGH_SEEDS:
            said.append(
                f"With as few as {counted(fewest, 'seed')} for a game, bootstrap intervals are too narrow: they hold "
                f"the truth less often than 95 times in 100. Use {ENOUGH_SEEDS} seeds or more."
            )
        return said

    def _tuning(self) -> list[str]:
        said = []
        tuned = [(method, own) for game in self.selections.values() for method, own in game.items() if own.tried > 1]
        stale = dict.fromkeys(method.label for method, own in tuned if not own.is_fresh)
        if fresh := dict.fromkeys(method.label for method, _ in tuned if method.label not in stale):
            said.append(f"Tuned on each game, and scored by the winner on fresh seeds: {_some(fresh)}.")
        if stale:
            said.append(
                f"Tuned, and scored on the seeds that chose the winner, which flatters it: {_some(stale)}. "
                "`confirm` in the spec retrains winners on fresh seeds."
            )
        tried = {method.label: fmean(self.tried(method)) for method in self.methods}
        if max(tried.values()) > DATA_RATIO * min(tried.values()):
            most, least = max(tried, key=tried.__getitem__), min(tried, key=tried.__getitem__)
            said.append(
                f"The tuning is unequal: {most} is the best of {round(tried[most], 1):g} configurations a game, "
                f"and {least} of {round(tried[least], 1):g}. A lead may come from tuning alone."
            )
        return said

    def _budgets(self) -> list[str]:
        for game, selections in self.selections.items():
            taken = {
                m.label: [run.steps for run in own.runs if run.steps and not run.tier] for m, own in selections.items()
            }
            steps = {label: fmean(own) for label, own in taken.items() if own}
            if steps and max(steps.values()) > DATA_RATIO * min(steps.values()):
                most, least = max(steps, key=steps.__getitem__), min(steps, key=steps.__getitem__)
                return [
                    f"The methods saw different amounts of data: on {game}, {most} took {steps[most]:,.0f} steps "
                    f"and {least} {steps[least]:,.0f}. A lead may come from more data alone."
                ]
        return []

    def _incomplete(self) -> list[str]:
        lost, short, left_out = Counter[str](), Counter[str](), Counter[str]()
        for selections in self.selections.values():
            for method, own in selections.items():
                lost[method.label] += sum(run.tier == Tier.LOST for run in own.runs)
                short[method.label] += sum(run.tier in (Tier.UNFINISHED, Tier.CUT) for run in own.runs)
                left_out[method.label] += own.left_out
        kinds = {
            "Diverged, failed or left no score, and so counted as the lowest score, or 0 if that is lower": lost,
            "Scored where they stopped, since no run of that method finished the game": short,
            "Left out, being unfinished": left_out,
        }
        return [
            f"{text}: {_some(counted(count, 'run') + ' of ' + label for label, count in (+counts).items())}."
            for text, counts in kinds.items()
            if counts.total()
        ]


def _is_called(method: Method, wanted: Any) -> bool:
    try:
        return is_called(dict(method.settings), wanted)
    except ValueError:  # it names a setting that this method does not go by
        return False


def _some(words: Iterable[str]) -> str:
    words = list(words)
    more = len(words) - _MOST_NAMED
    return listed([*words[:_MOST_NAMED], f"{more:,} more"] if more > 1 else words)
