"""What a reader must know to trust a comparison, as sentences for the table, the GLM and the report."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from qsweep.analysis.runs import Run
from qsweep.analysis.stats.copies import originals
from qsweep.analysis.stats.ties import seeds_differ
from qsweep.analysis.study import Study
from qsweep.analysis.tables.formats import TIED
from qsweep.analysis.values import describe, listed
from qsweep.sweeps.search.state import CUT
from qsweep.sweeps.wording import counted

Q_EXCESS = 3
"""A sample Q of this many times the limit is far more than the overestimation of a run that learns."""
DATA_RATIO = 1.1
"""Amounts of data that differ by less than this ratio count as the same."""
_MOST_RANKS = 8


def caveats(study: Study, env: str, tested: bool = True) -> list[str]:
    """The footnotes of one environment's ranking. `tested`: it marks ties."""
    return exploded_values(study, env) + comparability(study, env, tested)


def comparability(study: Study, env: str, tested: bool = True) -> list[str]:
    runs = [run for run in study.by_env[env] if run.learns]
    said = unequal_data(study, runs) + copies(study, runs)
    if tested and seeds_differ(study.rankings[env]):
        said.append(f"Some seeds are better than others for all configurations, so {TIED} compares within each seed.")
    return said


def copies(study: Study, runs: Sequence[Run]) -> list[str]:
    """Names the settings in which runs differ from their copies."""
    pairs = [pair for pair in originals([run for run in runs if run.summary]).items() if pair[0] is not pair[1]]
    if not pairs:
        return []
    names = [name for name in study.names if any(study.setting(a, name) != study.setting(b, name) for a, b in pairs)]
    cause = f": {listed(names)} made no difference to what was played" if names else ""
    which = "is a copy of another" if len(pairs) == 1 else "are copies of others"
    return [f"{counted(len(pairs), 'run')} {which} with the same seed{cause}. Copies count once as evidence."]


def exploded_values(study: Study, env: str) -> list[str]:
    """Q-values can grow without bound and stay finite. Such a run ends as `finished`, with nothing learnt."""
    found = [
        (abs(q) / limit, q, limit, entry)
        for entry in study.untested_rankings[env]
        for run in entry.runs + entry.confirm_runs
        if run.metrics and (q := run.metrics.get("sample_q")) and (limit := run.metrics.get("q_limit"))
        if abs(q) > Q_EXCESS * limit
    ]
    if not found:
        return []
    _, q, limit, worst = max(found, key=lambda row: row[0])
    ranks = list(dict.fromkeys(f"#{entry.rank}" for *_, entry in found))
    if len(ranks) > _MOST_RANKS:
        ranks[_MOST_RANKS - 1 :] = [f"{len(ranks) - _MOST_RANKS + 1:,} more"]
    where = f"With {settings} they" if (settings := describe(worst.settings)) else "They"
    return [
        f"Q-values grew far beyond what the rewards allow, which keeps a run from learning, in "
        f"{counted(len(found), 'run')} of configuration{'s' * (len(ranks) > 1)} {listed(ranks)}. "
        f"{where} reached {_size(q)}, where no state can be worth more than {_size(limit)}. "
        "Try a lower lr, or a larger target_update."
    ]


def _size(number: float) -> str:
    return f"{number:,.0f}" if 100 <= abs(number) < 1e9 else f"{number:.3g}"


def unequal_data(study: Study, runs: Sequence[Run]) -> list[str]:
    """Whether configurations that finished, or that were cut at one rung, took different numbers of actions."""
    stages: dict[int, dict[Run, int]] = defaultdict(dict)
    for run in runs:
        if run.steps and (run.status == "finished" or run.status in CUT):
            stages[run.position if run.status in CUT else 0][run] = run.steps
    for rung, taken in sorted(stages.items()):
        if max(taken.values()) <= DATA_RATIO * min(taken.values()):
            continue
        arms = defaultdict(list)
        for run, count in taken.items():
            arms[tuple(study.varied(run).values())].append(count)
        steps = {values: fmean(own) for values, own in arms.items()}
        least, most = min(steps.values()), max(steps.values())
        if most > DATA_RATIO * least:
            when = f" by {rung:,} {study.unit}" if rung else ""
            names = [name for place, name in enumerate(study.names) if _changes(steps, place)]
            cause = f", depending on {listed(names)}" if names else ""
            remedy = "" if study.unit == "steps" else " A budget in steps gives all the same."
            return [
                f"The configurations saw different amounts of data{when}, from {least:,.0f} to {most:,.0f} steps"
                f"{cause}. A higher score may come from more data alone.{remedy}"
            ]
    return []


def _changes(steps: dict[tuple[object, ...], float], place: int) -> bool:
    """Whether the setting at `place` changes the steps while the others stay as they are."""
    others = defaultdict(list)
    for values, count in steps.items():
        others[values[:place] + values[place + 1 :]].append(count)
    return any(max(own) > DATA_RATIO * min(own) for own in others.values())
