"""The scores that a model of one environment may be fitted on: those of runs that got equally far."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from qsweep.analysis.ranking import counted_score, lowest
from qsweep.analysis.runs import Run
from qsweep.analysis.study import Study
from qsweep.analysis.tables.formats import score_text
from qsweep.analysis.values import listed
from qsweep.sweeps.search.state import CUT, Tier
from qsweep.sweeps.wording import counted


class Comparable(NamedTuple):
    scores: dict[Run, float]
    runs: list[Run]
    """With those that have no score yet."""
    budget: int | None
    """Where runs were compared, in the study's unit, if not at their ends."""
    remarks: list[str]


def comparable_scores(study: Study, runs: list[Run]) -> Comparable:
    # Confirmation runs exist only for the best, and the random player has no settings.
    runs, budget, remarks = _at_one_point(study, [run for run in runs if run.phase != "confirm" and run.learns])
    floor = lowest(runs)
    scores = {run: score for run in runs if (score := counted_score(run, floor)) is not None}
    if lost := Counter(run.status for run in scores if run.tier == Tier.LOST):
        kinds = listed(f"{count:,} {status}" for status, count in lost.items())
        remarks.append(f"Counted at the lowest score, {score_text(floor or 0)}: {kinds}.")
    if unscored := len(runs) - len(scores):
        remarks.append(f"Left out, with no score yet: {counted(unscored, 'run')}.")
    return Comparable(scores, runs, budget, remarks)


def _at_one_point(study: Study, runs: list[Run]) -> tuple[list[Run], int | None, list[str]]:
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
