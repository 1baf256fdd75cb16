"""Which settings matter: for each environment, the runs that can be compared, and a linear model of their scores."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qsweep.analysis.caveats import copies, unequal_data
from qsweep.analysis.runs import Run
from qsweep.analysis.stats.comparable import comparable_scores
from qsweep.analysis.stats.copies import originals
from qsweep.analysis.stats.linear import Fit, fit
from qsweep.analysis.study import Study
from qsweep.analysis.tables.formats import Column, Table, score_text
from qsweep.analysis.values import known_name, listed, show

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
    scores, runs, budget, remarks = comparable_scores(study, runs)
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
    values = {name: [study.setting(group[0], name) for group in groups] for name in chosen or study.factors}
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
        references={"variant": study.variant_order},
    )
    result.remarks = remarks + unequal_data(study, runs) + copies(study, runs) + result.remarks
    return Model(result, budget, [group[0] for group in groups], means)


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
        table.remarks[env] = [quality(result)] * bool(result.effects) + _over_ranges(study, result) + result.remarks
    if study.scales:
        table.notes.append("A slope can miss a peak or a cliff. qsweep importance finds those, and draws each curve.")
    return table


def _over_ranges(study: Study, result: Fit) -> list[str]:
    """A slope per unit says little of a setting such as gamma, whose whole range is a tenth of one."""
    changes = [
        f"{score_text(effect['coef'] * (scale.high - scale.low))} "
        f"as {name} goes from {show(scale.low)} to {show(scale.high)}"
        for effect in result.effects
        if effect["level"] == "per unit" and (scale := study.scales.get(name := effect["factor"]))
    ]
    return [f"The fitted score changes by {listed(changes)}."] if changes else []


def quality(result: Fit) -> str:
    return (
        f"The settings explain {result.r2:.0%} of the variance ({max(result.adjusted_r2, 0):.0%} adjusted), "
        f"and leave a deviation of {score_text(result.residual)}."
    )
