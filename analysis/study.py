"""The chosen runs of one or more sweeps, scored by one measure. Every table and figure starts from here."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from qsweep.analysis.ranking import Entry, rank_configurations, rank_runs
from qsweep.analysis.runs import Run, Scale, Sweep
from qsweep.analysis.scoring import WINDOWS, common_measure, scored, scored_from_records
from qsweep.analysis.stats.ties import mark_ties
from qsweep.analysis.values import UNRECORDED, describe, known_name, levels, listed, matches, show
from qsweep.sweeps.spec.measures import MEASURES
from qsweep.sweeps.wording import counted

Where = Mapping[str, Any]
"""A value, or a list of values, for each of some settings."""

_OF_RUNS = ("seed", "status", "phase")
_MOST_NAMED = 10


class Study:
    def __init__(self, sweeps: Sequence[Sweep], where: Where | None = None, window: str | None = None) -> None:
        self.sweeps = sweeps
        self.window = window and known_name(window, WINDOWS, "a window")
        self.measure, self.notes = (sweeps[0].measure, []) if window else common_measure(sweeps)
        self.notes += [note for sweep in sweeps for note in sweep.notes()]
        self.scales: dict[str, Scale] = {}
        for sweep in sweeps:
            for name, scale in sweep.scales.items():
                self.scales[name] = scale.joined(self.scales.get(name, scale))

        runs = self._without_repeats([run for sweep in sweeps for run in sweep.runs])
        if window and runs and all(run.is_own_trainer for run in runs):
            raise ValueError("--window scores training episodes, and a trainer reports none. Leave it out")
        self._mixed = len({sweep.layout for sweep in sweeps}) > 1
        self.recorded = list(dict.fromkeys(name for settings in _distinct(runs) for name in settings))
        self.names = ["source"] * self._mixed + self._varying(runs)
        """The settings that vary."""
        filters = {
            known_name(name, [*self.recorded, *self.names, *_OF_RUNS], "a setting of these runs"): wanted
            for name, wanted in (where or {}).items()
        }
        self.chosen = listed([f"{name}={_typed(wanted)}" for name, wanted in filters.items()] or [""])
        """The filters, in words."""
        runs = self._chosen(runs, {name: wanted for name, wanted in filters.items() if name != "status"})
        self.runs = self._chosen(
            scored_from_records(runs, self.measure, self.window), filters if "status" in filters else {}
        )
        self.notes += self._errors()
        if "code" in self.names and any(sweep.layout == "qsweep" for sweep in sweeps):
            self.notes.append(
                "code: these runs were made by different versions of that module, so they may not be comparable."
            )

    def scored(self, runs: Sequence[Run], until: float = float("inf")) -> list[Run]:
        return scored(runs, self.measure, self.window, until)

    def with_spreads(self, runs: Sequence[Run]) -> list[Run]:
        """`runs`, each with the spread of the returns behind its score."""
        lacking = [run for run in runs if run.summary and run.summary.std is None]
        read = dict(zip(lacking, self.scored(lacking), strict=True))
        return [read.get(run, run) for run in runs]

    def ranked_runs(self, runs: Sequence[Run], top: int = 0) -> list[Run]:
        """Best first. The first `top`, or all for 0, have their spreads, which break ties."""
        ranked = rank_runs(runs)
        scores = [run.summary and run.summary.mean for run in ranked]
        end = min(top or len(ranked), len(ranked))
        while end < len(ranked) and scores[end] == scores[end - 1]:
            end += 1
        return rank_runs(self.with_spreads(ranked[:end])) + ranked[end:]

    def setting(self, run: Run, name: str) -> Any:
        if name == "source" and self._mixed:
            return run.sweep.layout
        return run.settings.get(name, UNRECORDED if run.learns and name not in ("method", "variant") else None)

    def varied(self, run: Run) -> dict[str, Any]:
        return {name: self.setting(run, name) for name in self.names}

    @cached_property
    def factors(self) -> list[str]:
        """`names`, but for the settings that only follow the variant, and so have no effect of their own to show."""
        rows = [self.varied(run) for run in {id(run.settings): run for run in self.runs}.values()]
        if len(variants := {row.get("variant") for row in rows}) < 2:
            return self.names
        return [
            name
            for name in self.names
            if name == "variant" or len({(row["variant"], row[name]) for row in rows}) > len(variants)
        ]

    def described(self, run: Run) -> str:
        return describe({name: self.setting(run, name) for name in self.factors})

    @property
    def variant_order(self) -> list[str]:
        """The variant that others are set against comes first: `baseline`, or else the spec's first."""
        return ["baseline", *(name for sweep in self.sweeps for name in sweep.spec.get("variants") or ())]

    @cached_property
    def by_env(self) -> dict[str, list[Run]]:
        found = defaultdict(list)
        for run in self.runs:
            found[run.env].append(run)
        return dict(sorted(found.items()))

    @cached_property
    def untested_rankings(self) -> dict[str, list[Entry]]:
        """`rankings` for those who need no ties, and so need not wait for scipy."""
        return {env: rank_configurations(runs, self.varied) for env, runs in self.by_env.items()}

    @cached_property
    def rankings(self) -> dict[str, list[Entry]]:
        for ranking in self.untested_rankings.values():
            mark_ties(ranking)
        return self.untested_rankings

    @property
    def unit(self) -> str:
        """What positions count: `updates`, `steps`, or Ray Tune's `iterations`."""
        return self.sweeps[0].unit

    @property
    def objective(self) -> str:
        """What a run's score is, in words."""
        everything = self.window == "all" or (not self.window and not any(run.learns for run in self.runs))
        if self.sweeps[0].quantity != "return" and (self.window or self.measure != "evaluation"):
            return f"mean {self.sweeps[0].quantity} of {'all' if everything else 'the second half of the'} reports"
        if self.runs and all(run.is_own_trainer for run in self.runs):
            return f"{'best' if self.measure == 'best-evaluation' else 'last'} score that the trainer reported"
        return "mean return of all episodes" if everything else MEASURES[self.window or self.measure]

    def _without_repeats(self, runs: list[Run]) -> list[Run]:
        """A seed repeats exactly, so the same run in two sweeps would narrow an interval with no new evidence."""
        if len(self.sweeps) == 1:
            return runs
        best: dict[Any, Run] = {}
        for run in runs:
            place = posixpath.normpath(f"{run.sweep.storage.location}/{run.name}")
            key = (frozenset(run.settings.items()), run.seed) if run.trial else place
            if key not in best or (run.tier, -run.position) < (best[key].tier, -best[key].position):
                best[key] = run
        if repeats := len(runs) - len(best):
            self.notes.append(f"Counted once, being in more than one directory: {counted(repeats, 'run')}.")
        kept = set(best.values())
        return [run for run in runs if run in kept]

    def _varying(self, runs: Sequence[Run]) -> list[str]:
        distinct, layouts = _distinct(runs), {id(run.settings): run.sweep.layout for run in runs}
        swept = ["variant", *(name for sweep in self.sweeps for name, _ in sweep.swept)]
        swept = [name for name in swept if name in self.recorded]
        values = {
            name: {settings[name] for settings in distinct if name in settings}
            for name in dict.fromkeys(swept + self.recorded)
        }
        names = [name for name, seen in values.items() if len(seen - {None}) > 1]
        if any(settings.get("recipe") == "modern" or "method" in settings for settings in distinct):
            typed = {name for sweep in self.sweeps for name in sweep.spec.get("base", {})}
            chosen = {*swept, *typed, *_tuned_elsewhere(runs), "env", "code", "method"}
            names = [name for name in names if name in chosen]

        def count(names: list[str]) -> int:
            return len({(layouts[id(settings)], *map(settings.get, names)) for settings in distinct})

        # One value or N/A usually follows from `model`, and what the modern recipe chose from the budget or the game.
        # These are shown only if they tell configurations apart.
        for name, seen in values.items():
            if name not in names and len(seen) > 1 and count([*names, name]) > count(names):
                names.append(name)
        return [name for name in values if name in names and name != "env"]

    def _chosen(self, runs: list[Run], filters: Where) -> list[Run]:
        for name, wanted in filters.items():
            values = [getattr(run, name) if name in _OF_RUNS else self.setting(run, name) for run in runs]
            present, accepted = levels(values), set()
            for word in wanted if isinstance(wanted, list) else [wanted]:
                if not (found := {value for value in present if matches(value, word)}):
                    there = ", ".join(map(show, present[:12])) + ", ..." * (len(present) > 12)
                    raise ValueError(f"no run has {name}={word}. The values are: {there}")
                accepted |= found
            runs = [run for run, value in zip(runs, values, strict=True) if value in accepted]
        return runs

    def _errors(self) -> list[str]:
        broken = [run for run in self.runs if run.status in ("unreadable", "failed")]
        notes = []
        for run in broken[:_MOST_NAMED]:
            name = run.name if len(self.sweeps) == 1 else f"{run.sweep.name}/{run.name}"
            why = (run.error or "no error was recorded").strip().rpartition("\n")[2][:200]
            notes.append(f"Cannot read {name}: {why}" if run.status == "unreadable" else f"{name} failed: {why}")
        if more := len(broken[_MOST_NAMED:]):
            notes.append(f"To name {more:,} more: --by run --top 0 --where status={broken[_MOST_NAMED].status}")
        return notes


def _distinct(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """The seeds of a trial share one mapping of settings."""
    return list({id(run.settings): run.settings for run in runs}.values())


def _tuned_elsewhere(runs: Sequence[Run]) -> set[str]:
    """In logs that have no spec, the settings that take several values for one method on one environment."""
    values = defaultdict(set)
    for run in runs:
        if not run.sweep.spec:
            for name, value in run.settings.items():
                values[run.sweep.layout, run.settings.get("method"), run.env, name].add(value)
    return {name for (*_, name), seen in values.items() if len(seen) > 1}


def _typed(wanted: Any) -> str:
    return " or ".join(map(show, wanted)) if isinstance(wanted, list) else show(wanted)
