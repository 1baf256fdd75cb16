"""Which settings matter: for each environment, the runs that can be compared, and a linear model of their scores."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qsweep.analysis.caveats import copies, unequal_data
from qsweep.analysis.ranking import counted_score, lowest
from qsweep.analysis.runs import Run
from qsweep.analysis.stats.copies import originals
from qsweep.analysis.stats.linear import Fit, fit
from qsweep.analysis.study import Study
from qsweep.analysis.tables.formats import Column, Table, score_text
from qsweep.analysis.values import known_name, listed
from qsweep.sweeps.search.state import CUT, Tier
from qsweep.sweeps.wording import counted

_COLUMNS = [
    *map(Column, ("env", "factor", "level", "reference")),
    *(Column(name, "score") for name in ("coef", "std_err", "ci_low", "ci_high")),
    Column("p_value", "p"),
    Column("share", "percent"),
    Column("n", "count"),
    Column("r2", "score"),
    Column("budget", "count"),
]


@dataclass
class Model:
    fit: Fit
    budget: int | None
    """Where runs were compared, in the study's unit, if not at their ends."""
    runs: list[Run]
    scores: list[float]


def models(study: Study, factors: Sequence[str] | None = None, interactions: bool = False) -> dict[str, Model]:
    names = [name for name in [*study.recorded, *study.names] if name != "env"]
    chosen = [known_name(factor, names, "a setting of these runs") for factor in factors or ()]
    return {env: _model(study, runs, chosen, interactions) for env, runs in study.by_env.items()}


def _model(study: Study, runs: list[Run], chosen: list[str], interactions: bool) -> Model:
    # Confirmation runs exist only for the best, and the random player has no settings.
    runs, budget, remarks = _comparable(study, [run for run in runs if run.phase != "confirm" and run.learns])
    floor = lowest(runs)
    scores = {run: score for run in runs if (score := counted_score(run, floor)) is not None}
    if lost := Counter(run.status for run in scores if run.tier == Tier.LOST):
        kinds = listed(f"{count:,} {status}" for status, count in lost.items())
        remarks.append(f"Counted at the lowest score, {score_text(floor or 0)}: {kinds}.")
    if unscored := len(runs) - len(scores):
        remarks.append(f"Left out, with no score yet: {counted(unscored, 'run')}.")
    if not scores:
        return Model(Fit(0, remarks=["No fit: no run of a learner has a score.", *remarks]), budget, [], [])

    groups = [[run] for run in scores]
    if study.scales:
        # Seeds of one sampled point share its misfit to a line. As separate scores they would feign precision.
        by_point = defaultdict(list)
        for run in scores:
            by_point[tuple(study.varied(run).values())].append(run)
        groups = list(by_point.values())
        if len(groups) < len(scores):
            remarks.append("Settings were sampled, so each configuration enters once, as its mean over seeds.")
    values = {name: [study.setting(group[0], name) for group in groups] for name in chosen or study.names}
    if constant := [name for name in chosen if len(set(values[name])) == 1]:
        remarks.append(f"Left out, having one value: {listed(constant)}.")
    means = [float(np.mean([scores[run] for run in group])) for group in groups]
    original = originals(list(scores))
    result = fit(
        np.array(means),
        {name: own for name, own in values.items() if len(set(own)) > 1},
        study.scales,
        interactions,
        seeds=[[run.seed for run in group] for group in groups],
        originals=[frozenset(original[run] for run in group) for group in groups],
    )
    result.remarks = remarks + unequal_data(study, runs) + copies(study, runs) + result.remarks
    return Model(result, budget, [group[0] for group in groups], means)


def _comparable(study: Study, runs: list[Run]) -> tuple[list[Run], int | None, list[str]]:
    """Runs that were scored at the same point, that point, and what was done to get there."""
    remarks = []
    if broken := [run for run in runs if run.status in ("failed", "unreadable")]:
        remarks.append(f"Left out, having failed or being unreadable: {counted(len(broken), 'run')}.")
        runs = [run for run in runs if run.status not in ("failed", "unreadable")]
    if aborted := sum(run.status == "unfinished" and run.tier == Tier.FINISHED for run in runs):
        remarks.append(f"Included as in the paper, though they ended early: {counted(aborted, 'run')}.")

    # Under ASHA, the other seeds of a diverged trial stop wherever it did. That is no rung: they share its fate.
    diverged = {run.trial for run in runs if run.status == "diverged" and run.trial}
    runs = [replace(run, status="diverged") if run.status in CUT and run.trial in diverged else run for run in runs]
    if cut := [run.position for run in runs if run.status in CUT]:
        budget, why = min(cut), "before any was pruned: the survivors alone would be a selected sample"
    elif any(run.tier == Tier.FINISHED for run in runs) or not any(
        run.tier == Tier.UNFINISHED and run.summary for run in runs
    ):
        if waiting := sum(run.tier == Tier.UNFINISHED for run in runs):
            remarks.append(f"Left out, being unfinished: {counted(waiting, 'run')}.")
        return [run for run in runs if run.tier != Tier.UNFINISHED], None, remarks
    else:
        budget, why = (
            min(run.position for run in runs if run.tier == Tier.UNFINISHED and run.summary),
            "as none has finished",
        )

    remarks.append(f"Runs are compared after {budget:,} {study.unit}, {why}.")
    reached = [run for run in runs if run.position >= budget or run.tier != Tier.UNFINISHED]
    if behind := len(runs) - len(reached):
        remarks.append(f"Left out, not being that far yet: {counted(behind, 'run')}.")
    reached = study.scored(reached, budget)
    for run in reached:
        if run.status == "diverged" and run.position > budget:
            run.status = "finished"
        elif run.summary is None and run.status != "diverged":
            run.status = "empty"
    return reached, budget, remarks


def glm_table(study: Study, fitted: dict[str, Model]) -> Table:
    notes = [
        f"Score: {study.objective}.",
        "coef: the change in the score from the reference level. share: the variance that only this factor explains.",
    ]
    table = Table(_COLUMNS, [], notes + study.notes)
    for env, model in fitted.items():
        result = model.fit
        for effect in result.effects:
            share, _ = result.shares.get(effect["factor"], (None, None))
            level = "N/A" if effect["level"] is None and share is not None else effect["level"]
            facts = {"level": level, "share": share, "n": result.size, "r2": result.r2, "budget": model.budget}
            table.rows.append({"env": env} | effect | facts)
        table.remarks[env] = [quality(result)] * bool(result.effects) + result.remarks
    return table


def quality(result: Fit) -> str:
    return (
        f"The settings explain {result.r2:.0%} of the variance ({max(result.adjusted_r2, 0):.0%} adjusted), "
        f"and leave a deviation of {score_text(result.residual)}."
    )
