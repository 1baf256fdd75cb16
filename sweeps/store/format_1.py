"""What a run of format 1 lacks, worked out from what it has."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

from qsweep.sweeps.search.objective import Logs, score
from qsweep.sweeps.store import logs
from qsweep.sweeps.store.records import RunRecord

REVISION = 1
"""Of the learner that wrote format 1."""


def steps_at(settings: Mapping[str, Any], update: int) -> int | None:
    """The actions before that update. None for the random player, whose `update` counts episodes."""
    every, batch, start = (settings.get(name) for name in ("update_every", "batch_size", "learning_starts"))
    if not (isinstance(every, int) and isinstance(batch, int) and isinstance(start, int) and every > 0):
        return None
    return (math.ceil(max(batch, start) / every) + update - 1) * every if update else 0


def upgraded_log(file: str, content: bytes, settings: Mapping[str, Any]) -> bytes:
    """A log with today's columns. Raises ValueError if it is damaged."""
    if file not in logs.COLUMNS or content.startswith(logs.header(file)):
        return content
    rows = logs.read_rows(content)
    try:
        if file == "episodes.csv":
            steps = list(
                itertools.accumulate(math.ceil(row["length"] / (settings.get("frame_skip") or 1)) for row in rows)
            )
        else:
            steps = [steps_at(settings, int(row["update"])) or 0 for row in rows]
        unknown = {"q_limit": math.nan, "running_return": math.nan, "running_length": 0}
        filled = (unknown | {"step": step} | row for step, row in zip(steps, rows, strict=True))
        return logs.header(file) + logs.lines(file, ([row[name] for name in logs.COLUMNS[file]] for row in filled))
    except (KeyError, TypeError, OverflowError) as error:
        raise ValueError(f"{file} lacks {error}") from None


def has_its_score(run: RunRecord, measure: str, read: Logs, learns: bool) -> bool:
    """Format 1 has no checksums. But a log that was cut after its run ended no longer gives the recorded score."""
    if run["status"] not in ("finished", "pruned", "diverged") or run["score"] is None:
        return True
    found = score(measure, read, learns=learns)
    return found is not None and math.isclose(found, run["score"], rel_tol=1e-9)
