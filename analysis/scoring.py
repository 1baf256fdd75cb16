"""Scores for runs, from their logs."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np

from qsweep.analysis.runs import NO_LOG, Run, Summary, logs
from qsweep.sweeps.search.objective import score, second_half

WINDOWS = ("second-half", "all")
TESTED = ("evaluation", "best-evaluation")


def scored(runs: Sequence[Run], measure: str, window: str | None = None, until: float = math.inf) -> list[Run]:
    """Copies of `runs` with their summaries after `until` updates. A `window` takes the place of the measure.

    Only a few logs are in memory at a time.
    """
    tested = measure in TESTED and not window
    evaluations = logs(runs, "evaluations") if tested else itertools.repeat(NO_LOG)
    copies = []
    for run, episodes, tests in zip(runs, logs(runs, "episodes"), evaluations, strict=False):
        run = dataclasses.replace(run, summary=None)
        if isinstance(episodes, Exception) or isinstance(tests, Exception):
            error = episodes if isinstance(episodes, Exception) else tests
            # An OSError's own text holds the whole path, which a report must not give away.
            run.status, run.error = "unreadable", getattr(error, "strerror", None) or str(error)
        else:
            run.summary = summarise(window or (measure if run.learns else "all"), episodes, tests, until)
            if run.summary is None and run.updates <= until and run.tier == 0:
                run.status = "empty"
        copies.append(run)
    return copies


def summarise(measure: str, episodes: np.ndarray, evaluations: np.ndarray, until: float = math.inf) -> Summary | None:
    mean = score(measure, episodes, evaluations, until, learns=measure != "all")
    if mean is None:
        return None
    log = evaluations if measure in TESTED else episodes
    log = log[: np.searchsorted(log[:, 0], until, side="right")]
    _, returns, lengths = (second_half(log) if measure == "second-half" else log).T
    numbers = float(returns.std()), float(returns.max()), float(returns.min()), float(lengths.mean())
    return Summary(mean, *numbers) if all(map(math.isfinite, numbers)) else None
