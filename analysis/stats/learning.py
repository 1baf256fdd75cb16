"""Sprague's questions: how many settings learned at all, and how good the best test phase was."""

from typing import NamedTuple

import numpy as np

from qsweep.analysis.ranking import Entry
from qsweep.analysis.runs import Run, readable_logs
from qsweep.analysis.study import Study
from qsweep.sweeps.search.objective import second_half
from qsweep.sweeps.search.state import Tier

SHARE_OF_BEST_GAIN = 0.2
_EARLY_EPISODES = 10
_EARLY_SHARE = 0.01

PUBLISHED = {
    "Sprague (2015)": {"Breakout": 162, "Enduro": 804, "Seaquest": 2228},
    "Mnih et al. (2013)": {"Breakout": 168, "Enduro": 470, "Seaquest": 1705},
}
"""Table 1 of Sprague's paper: the best test phase of runs of 5 million actions."""


class Learning(NamedTuple):
    learned: set[Entry]
    judged: int
    untrained: float
    threshold: float
    source: str
    """Where the untrained score comes from."""


def learning(study: Study, env: str) -> Learning | None:
    """A setting learned if its second half gains a fifth of the best one's gain, and two standard errors.

    The gain is over an untrained agent. The score itself will not do: the best of a hundred noisy test phases is well
    above chance without any learning.
    """
    if study.unit == "iterations":
        return None
    late = {
        entry: _late(entry) for entry in study.rankings[env] if entry.runs[0].learns and entry.tier != Tier.UNFINISHED
    }
    known = {entry: level for entry, level in late.items() if level is not None and entry.tier != Tier.LOST}
    untrained, source = untrained_returns(study.by_env[env])
    if not known or len(untrained) < 2:
        return None
    start, error = float(untrained.mean()), float(untrained.std(ddof=1)) / len(untrained) ** 0.5
    threshold = start + max(SHARE_OF_BEST_GAIN * (max(known.values()) - start), 2 * error)
    return Learning({entry for entry, level in known.items() if level > threshold}, len(late), start, threshold, source)


def _late(entry: Entry) -> float | None:
    logs = zip(readable_logs(entry.runs, "evaluations"), readable_logs(entry.runs, "episodes"), strict=True)
    halves = [second_half(tests if len(tests) else episodes)[:, 1] for tests, episodes in logs]
    return float(np.mean([half.mean() for half in halves])) if all(map(len, halves)) else None


def untrained_returns(runs: list[Run]) -> tuple[np.ndarray, str]:
    """Returns of the random player if it ran, and otherwise of the first episodes of every run."""
    if players := [run for run in runs if not run.learns]:
        return np.concatenate([log[:, 1] for log in readable_logs(players, "episodes")]), "the random player"
    # Runs with one seed start alike, and an episode that they share is evidence only once.
    early = set()
    for run, log in zip(runs, readable_logs(runs, "episodes"), strict=True):
        for place, (position, value, _) in enumerate(log[:_EARLY_EPISODES]):
            if np.isfinite(value) and (place == 0 or position <= _EARLY_SHARE * run.position):
                early.add((run.name if run.seed is None else run.seed, place, value))
    return np.array(sorted(value for *_, value in early)), "the runs' first episodes"


def best_test_phase(runs: list[Run]) -> tuple[float, int, Run] | None:
    """The highest mean return of any test phase, the position at which it came, and its run."""
    phases = []
    for run, log in zip(runs, readable_logs(runs, "evaluations"), strict=True):
        if len(log := log[np.isfinite(log[:, 1])]):
            position, value, _ = log[log[:, 1].argmax()]
            phases.append((float(value), int(position), run))
    return max(phases, key=lambda phase: phase[0], default=None)
