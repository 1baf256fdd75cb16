"""Which configurations cannot be told from the first."""

from qsweep.analysis.ranking import Entry
from qsweep.analysis.statistics import ties


def mark_ties(ranking: list[Entry]) -> None:
    """Like is compared with like: confirmed scores where both rows have them, and otherwise tuning scores."""
    finished = [entry for entry in ranking if entry.tier == 0]
    if len(finished) < 2:
        return
    first, *others = finished
    confirmed = [entry for entry in others if entry.is_confirmed and first.is_confirmed]
    rest = others[len(confirmed) :]
    marks = ties(first.confirmed, [entry.confirmed for entry in confirmed])
    marks += ties(first.scores, [entry.scores for entry in rest])
    if any(tied is not None for tied in marks):
        for entry, tied in zip([first, *confirmed, *rest], [True, *marks], strict=True):
            entry.tied = tied is not False
