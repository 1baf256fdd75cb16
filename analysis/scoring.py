"""Scores for runs, from their logs."""

import dataclasses
import itertools
import math
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from qsweep.analysis.runs import Run, Summary, Sweep, logs, readable_logs
from qsweep.analysis.values import listed
from qsweep.sweeps.search.objective import NO_LOG, Logs, score, second_half
from qsweep.sweeps.search.state import Tier
from qsweep.sweeps.spec.measures import TESTED
from qsweep.sweeps.store.logs import TABLES, position_column

WINDOWS = ("second-half", "all")


def common_measure(sweeps: Sequence[Sweep]) -> tuple[str, list[str]]:
    """The measure to score all of `sweeps` by, and a footnote if that is not their objective."""
    # The random player is scored alike under every measure.
    sweeps = [sweep for sweep in sweeps if not sweep.runs or any(run.learns for run in sweep.runs)] or sweeps
    chosen = [sweep for sweep in sweeps if sweep.has_objective]
    if len({sweep.measure for sweep in chosen}) > 1:
        measures = listed(f"{sweep.measure} in {sweep.name}" for sweep in chosen)
        raise ValueError(f"the objectives differ: {measures}. Score all alike with --window second-half or all")
    wanted = chosen[0].measure if chosen else "evaluation"
    if not (lacking := [sweep.name for sweep in sweeps if not sweep.can_score(wanted)]):
        return wanted, []
    if without := [sweep.name for sweep in sweeps if not sweep.can_score("second-half")]:
        raise ValueError(
            f"these logs have no score in common: there are no training episodes in {listed(without)}"
            + f", and no test phases in {listed(lacking)}" * (wanted in TESTED)
        )
    note = f"Runs in {listed(lacking)} have no test phase, so all are scored by their training episodes."
    return "second-half", [note] * (len(lacking) < len(sweeps))


def scored_from_records(runs: Sequence[Run], measure: str, window: str | None = None) -> list[Run]:
    """`scored`, but a run whose record has its score keeps that, with no spread and no digest.

    Parsing logs is most of a large table's time. Only runs that may be copies of each other still need it.
    """
    recorded: dict[Run, float] = {}
    for sweep, own in itertools.groupby(runs, key=lambda run: run.sweep):
        recorded |= sweep.recorded_scores(list(own), window or measure)
    others = [run for run in runs if run not in recorded]
    copies = dict(zip(others, scored(others, measure, window), strict=True))
    scores = recorded | {run: copy.summary.mean for run, copy in copies.items() if copy.summary}
    counts = Counter((run.env, score, run.seed) for run, score in scores.items())
    repeated = {(env, score) for (env, score, _), count in counts.items() if count > 1}
    alike = [run for run, score in recorded.items() if (run.env, score) in repeated]
    copies.update(zip(alike, scored(alike, measure, window), strict=True))
    return [copies.get(run) or dataclasses.replace(run, summary=Summary(recorded[run])) for run in runs]


def scored(runs: Sequence[Run], measure: str, window: str | None = None, until: float = math.inf) -> list[Run]:
    """Copies of `runs` with their summaries at position `until`. A `window` takes the place of the measure.

    Only a few logs are in memory at a time.
    """
    copies = []
    for run, read in zip(runs, scored_logs(runs, window or measure, whole=until < math.inf), strict=True):
        run = dataclasses.replace(run, summary=None, digest=None)
        if isinstance(read, Exception):
            # An OSError's own text holds the whole path, which a report must not give away.
            run.status, run.error = "unreadable", getattr(read, "strerror", None) or str(read)
        elif run.status != "unreadable":
            read = read.counted(read.next_test(until) if run.is_own_trainer else until)
            run.summary = summarise(window or (measure if run.learns else "all"), read)
            run.digest = _digest(read) if run.summary else None
            if run.summary is None and run.position <= until and run.tier == Tier.FINISHED:
                run.status = "empty"
        copies.append(run)
    return copies


def scored_logs(runs: Sequence[Run], measure: str, whole: bool) -> Iterator[Logs | Exception]:
    """What `measure` needs of each run's logs: to score it at its end, or if `whole`, at any position."""
    nothing = itertools.repeat(NO_LOG)
    evaluations = logs(runs, "evaluations") if measure in TESTED else nothing
    running: Iterable[np.ndarray] = readable_logs(runs, "running") if whole else map(_running_at_end, runs)
    for episodes, tests, unfinished in zip(
        logs(runs, "episodes"), evaluations, nothing if measure in TESTED else running, strict=False
    ):
        yield (
            episodes
            if isinstance(episodes, Exception)
            else tests
            if isinstance(tests, Exception)
            else Logs(episodes, tests, unfinished)
        )


def _running_at_end(run: Run) -> np.ndarray:
    row = [(run.metrics or {}).get(name) for name in (position_column(run.sweep.unit), *TABLES["running"][1:])]
    return NO_LOG if None in row else np.array([row], float)


def summarise(measure: str, read: Logs) -> Summary | None:
    mean = score(measure, read, learns=measure != "all")
    if mean is None:
        return None
    log = read.evaluations if measure in TESTED else read.episodes
    _, returns, lengths = (second_half(log) if measure == "second-half" else log).T
    numbers = float(returns.std()), float(returns.max()), float(returns.min()), float(lengths.mean())
    return Summary(mean, *numbers) if all(map(math.isfinite, numbers)) else None


def _digest(read: Logs) -> int:
    digest = 0
    for log in (read.episodes, read.evaluations):
        digest = zlib.crc32(np.ascontiguousarray(log[:, 1]).data, digest)
    return digest
