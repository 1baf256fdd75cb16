"""Which configurations cannot be told from the first, or from a baseline."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from qsweep.analysis.ranking import Entry
from qsweep.analysis.runs import Run
from qsweep.analysis.stats.copies import originals
from qsweep.analysis.stats.inference import p_values, ties, without_seed_effects
from qsweep.sweeps.search.state import Tier


class _Comparison:
    """Some configurations against the first. Those that are copies of each other on every seed are one row."""

    def __init__(self, entries: list[Entry], fresh: bool) -> None:
        self.means = {entry: float((entry.confirmed if fresh else entry.scores).mean()) for entry in entries}
        runs = {entry: entry.confirm_runs if fresh else entry.runs for entry in entries}
        original = originals([run for own in runs.values() for run in own])
        places: dict[frozenset[Run], int] = {}
        self.rows: list[dict[Hashable, float]] = []
        self.row_of: dict[Entry, int] = {}
        for entry, own in runs.items():
            scores = dict(zip((original[run] for run in own), entry.confirmed if fresh else entry.scores, strict=True))
            self.row_of[entry] = places.setdefault(frozenset(scores), len(places))
            if len(places) > len(self.rows):
                seeded = len({run.seed for run in scores} - {None}) == len(scores)
                self.rows.append({run.seed if seeded else run: score for run, score in scores.items()})


def _comparisons(ranking: list[Entry]) -> Iterator[_Comparison]:
    """Like is compared with like: confirmed scores where both rows have them, and otherwise tuning scores."""
    finished = [entry for entry in ranking if entry.tier == Tier.FINISHED]
    for fresh in (True, False):
        others = [entry for entry in finished[1:] if (entry.is_confirmed and finished[0].is_confirmed) == fresh]
        if others:
            yield _Comparison([finished[0], *others], fresh)


def mark_ties(ranking: list[Entry]) -> None:
    marks: dict[Entry, bool | None] = {}
    tested = False
    for comparison in _comparisons(ranking):
        own = [True, *ties(comparison.rows)]
        marks |= {entry: own[row] for entry, row in comparison.row_of.items()}
        tested |= any(len(row) > 1 for row in comparison.rows)
    if tested:
        for entry, tied in marks.items():
            entry.tied = tied is not False


class Difference(NamedTuple):
    size: float
    p_value: float | None


def against(baseline: Entry, ranking: list[Entry]) -> dict[Entry, Difference]:
    """For each other finished configuration, with Benjamini and Hochberg's correction for their number."""
    from scipy.stats import false_discovery_control

    found = {}
    for comparison in _comparisons([baseline, *(entry for entry in ranking if entry is not baseline)]):
        tests = [1.0, *p_values(comparison.rows)]  # the first row is the baseline, and any copy of it
        made = {row: p for row, p in enumerate(tests) if row and p is not None}
        corrected = {0: 1.0} | dict(zip(made, false_discovery_control(list(made.values())).tolist(), strict=True))
        for entry, row in comparison.row_of.items():
            if entry is not baseline:
                found[entry] = Difference(comparison.means[entry] - comparison.means[baseline], corrected.get(row))
    return found


def seeds_differ(ranking: list[Entry]) -> bool:
    """Whether some seeds are clearly better than others for all configurations, so that the marks allow for it."""
    return any(without_seed_effects(comparison.rows) for comparison in _comparisons(ranking))
