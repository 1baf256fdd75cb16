"""The ranking of each environment as a table, by run or by configuration."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from qsweep.analysis.caveats import caveats
from qsweep.analysis.ranking import Entry
from qsweep.analysis.runs import Run
from qsweep.analysis.stats.inference import LEVEL, interval, iqm
from qsweep.analysis.stats.ties import against
from qsweep.analysis.study import Study
from qsweep.analysis.tables.formats import TIED, Column, Row, Table
from qsweep.analysis.values import describe, is_called, known_name
from qsweep.sweeps.search.ranking import confirmation_remark, race_remark
from qsweep.sweeps.search.state import LOST, Tier
from qsweep.sweeps.wording import counted

_SPREAD = ("std", "max", "min")
_CONFIRMED = ("confirmed", "confirmed_low", "confirmed_high")
_AGAINST = ("difference", "p_value")
_STYLES = (
    dict.fromkeys(("mean", "ci_low", "ci_high", "iqm", "length", *_SPREAD, *_CONFIRMED), "score")
    | dict.fromkeys(("rank", "seeds", "confirmed_seeds", "steps", "updates"), "count")
    | dict.fromkeys(("env", "status", "phase", "seed", "run", "trial", "sweep", "cpu_seconds", "error"), "plain")
    | {"tied": "mark", "difference": "score", "p_value": "p"}
)
_BUDGETS = {"updates": "budget", "steps": "step_budget"}
_CURVE_COLUMNS = ("episode", "update", "step", "return", "rolling")


def heading(setting: str) -> str:
    """The column of a setting, which must not take the place of a result's."""
    if setting in _BUDGETS:
        return _BUDGETS[setting]
    return f"config/{setting}" if setting in (*_STYLES, *_CURVE_COLUMNS, *_BUDGETS.values()) else setting


def ranking_table(study: Study, by: str | None = None, top: int = 15, baseline: Any = None) -> Table:
    """The `top` rows of each environment, or all for 0. Logs that record no seeds go by run, as in the paper."""
    if top < 0:
        raise ValueError(f"--top must be 0, for every row, or more; not {top}")
    default = "run" if baseline is None and all(sweep.ranks_as_paper for sweep in study.sweeps) else "config"
    by_run = known_name(by or default, ("config", "run"), "a way to rank") == "run"
    if by_run and baseline is not None:
        raise ValueError("--baseline tests configurations over their seeds, so it cannot go with --by run")
    baselines = None if baseline is None else _baselines(study, baseline)
    names, notes = _run_layout(study) if by_run else _config_layout(study, baselines is not None)
    settings = [Column(heading(name), "setting") for name in study.names]
    last = ["seed", "run"] if by_run else ["trial"] * any(run.trial for run in study.runs)
    columns = [Column(name, _STYLES[name]) for name in names] + settings + [Column(name) for name in last]
    table = Table(columns, [], notes + study.notes)
    for env, runs in study.by_env.items():
        if by_run:
            ranked = study.ranked_runs(runs, top)
            rows = [run_row(study, run) | {"rank": rank} for rank, run in enumerate(ranked[: top or None], 1)]
            remarks = _hidden([(run.status, None) for run in ranked[len(rows) :]])
        elif baselines is None:
            rows = list(map(entry_row, study.rankings[env][: top or None]))
            remarks = _hidden([(entry.status, entry.tied) for entry in study.rankings[env][len(rows) :]])
        else:
            rows, remarks = _rows_against(baselines[env], study.rankings[env], top)
        table.rows += rows
        entries = study.untested_rankings[env]
        race = None if by_run else race_remark(entries)
        if said := list(filter(None, [confirmation_remark(entries), race, *caveats(study, env, not by_run), *remarks])):
            table.remarks[env] = said
    return table


def _baselines(study: Study, wanted: Any) -> dict[str, list[Entry]]:
    """For each environment, the rows that `wanted` names, best first."""
    found = {
        env: [entry for entry in ranking if (entry.id and entry.id == wanted) or is_called(entry.settings, wanted)]
        for env, ranking in study.rankings.items()
    }
    if not any(found.values()):
        rows = [describe(ranking[0].settings).replace(", ", ",") for ranking in study.rankings.values()]
        example = f" Name one by its settings, as in --baseline {rows[0]}" if any(rows[:1]) else ""
        raise ValueError(f"no row is {wanted!r}.{example}")
    return found


def _rows_against(named: list[Entry], ranking: list[Entry], top: int) -> tuple[list[Row], list[str]]:
    """The baseline is shown whatever its rank."""
    tests: dict[Entry, Row] = {entry: dict.fromkeys(("tied", *_AGAINST)) for entry in ranking}
    if not named:
        remark = "No row is the baseline, so nothing was tested."
    elif named[0].tier:
        remark = f"The baseline, #{named[0].rank}, is {named[0].search_status}, so nothing was tested."
    else:
        remark = (
            f"The baseline is #{named[0].rank}" + f", the best of {len(named):,} such rows" * (len(named) > 1) + "."
        )
        tests[named[0]]["difference"] = 0.0
        for entry, (size, p) in against(named[0], ranking).items():
            tests[entry] = {"tied": None if p is None else p > 1 - LEVEL, "difference": size, "p_value": p}
    shown = dict.fromkeys([*ranking[: top or None], *named[:1]])
    hidden = _hidden([(entry.status, tests[entry]["tied"]) for entry in ranking if entry not in shown])
    return [entry_row(entry) | tests[entry] for entry in shown], [remark, *hidden]


def run_row(study: Study, run: Run) -> Row:
    summary = run.summary._asdict() if run.summary else dict.fromkeys(("mean", *_SPREAD, "length"))
    name = run.name if len(study.sweeps) == 1 else f"{run.sweep.name}/{run.name}"
    facts = {
        "steps": run.steps,
        "updates": run.updates if run.sweep.counts_updates else None,
        "status": run.status,
        "phase": run.phase,
        "seed": run.seed,
        "run": name,
    }
    return {"env": run.env} | summary | facts | {heading(name): value for name, value in study.varied(run).items()}


def entry_row(entry: Entry) -> Row:
    scores, confirmed = entry.scores, entry.confirmed
    row: Row = dict.fromkeys(("iqm", *_SPREAD, *_CONFIRMED, "confirmed_seeds"))
    row |= {"env": entry.runs[0].env, "rank": entry.rank, "tied": entry.tied, "mean": entry.mean}
    row |= dict(zip(("ci_low", "ci_high"), interval(scores), strict=True))
    if len(scores):
        row |= {"iqm": iqm(scores), "max": float(scores.max()), "min": float(scores.min())}
        row["std"] = float(scores.std(ddof=1)) if len(scores) > 1 else None
    if len(confirmed):
        row |= dict(zip(_CONFIRMED, (float(confirmed.mean()), *interval(confirmed)), strict=True))
        row["confirmed_seeds"] = len(confirmed)
    row |= {"steps": min(run.steps or 0 for run in entry.runs), "updates": min(run.updates for run in entry.runs)}
    row |= {"seeds": len(entry.runs), "status": entry.status, "trial": entry.id}
    return row | {heading(name): value for name, value in entry.settings.items()}


def _run_layout(study: Study) -> tuple[list[str], list[str]]:
    names = ["env", "rank", "mean", *_SPREAD]
    names += ["length"] * (not any(run.learns for run in study.runs)) + [*_counts(study), "status"]
    names += ["phase"] * any(run.phase == "confirm" for run in study.runs)
    return names, [f"mean: {study.objective}.", *_unfinished(study.runs)]


def _config_layout(study: Study, has_baseline: bool) -> tuple[list[str], list[str]]:
    entries = [entry for ranking in study.rankings.values() for entry in ranking]
    confirmed = any(len(entry.confirmed) for entry in entries)
    names = ["env", "rank", "tied", *[*_CONFIRMED, "confirmed_seeds"] * confirmed]
    names += [
        "mean",
        "ci_low",
        "ci_high",
        *_AGAINST * has_baseline,
        "iqm",
        *_SPREAD,
        "seeds",
        *_counts(study),
        "status",
    ]
    notes = [f"Score: {study.objective}. The columns summarise it over seeds."]
    if confirmed:
        notes.append("confirmed: the score on fresh seeds. mean: on the tuning seeds, which flatter the best rows.")
    if any(entry.tied for entry in entries) and has_baseline:
        fresh = ", on fresh seeds where both have them" * confirmed
        notes.append(f"difference: from the baseline{fresh}. p_value: Welch's, corrected for the number of rows.")
        notes.append(f"{TIED} cannot be told from the baseline.")
    elif any(entry.tied for entry in entries):
        notes.append(f"{TIED} cannot be told from the first row.")
    elif all(len(entry.runs) == 1 for entry in entries) and any(len(entry.confirmed) < 2 for entry in entries):
        row = "unconfirmed row" if any(len(entry.confirmed) > 1 for entry in entries) else "row"
        notes.append(f"One seed gives no interval, so no {row} can be told from another. Add seeds.")
    if any(run.status in LOST for run in study.runs):
        notes.append("A seed that diverged, failed or left no score counts as the lowest score of its environment.")
    return names, notes + _unfinished(study.runs)


def _counts(study: Study) -> list[str]:
    if all(run.is_own_trainer for run in study.runs) or not all(sweep.counts_updates for sweep in study.sweeps):
        return ["steps"]
    return ["steps", "updates"] if study.unit == "steps" else ["updates"]


def _unfinished(runs: Sequence[Run]) -> list[str]:
    notes = []
    if any(run.tier in (Tier.UNFINISHED, Tier.CUT) for run in runs):
        notes.append("Rows that did not finish are scored on what they ran, and rank below those that did.")
    if aborted := sum(run.status == "unfinished" and run.tier == Tier.FINISHED for run in runs):
        notes.append(f"{counted(aborted, 'run')} ended early, and rank with the others as in the paper.")
    return notes


def _hidden(rows: Sequence[tuple[str, bool | None]]) -> list[str]:
    """Given the status of each row that is not shown, and whether it is tied."""
    kinds = Counter(status.partition(" (")[0] for status, _ in rows if status != "finished")
    kinds += Counter(f"marked {TIED}" for _, tied in rows if tied)
    detail = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
    return [f"{counted(len(rows), 'more row')}{f' ({detail})' if detail else ''}; --top 0 shows all."] * bool(rows)
