"""The importance of each setting as a table."""

import numpy as np

from qsweep.analysis.stats.importance import Curve, Importance, importance
from qsweep.analysis.study import Study
from qsweep.analysis.tables.formats import Column, Table

_BARS = "▁▂▃▄▅▆▇█"
_COLUMNS = [
    *map(Column, ("env", "setting")),
    *(Column(name, "percent") for name in ("importance", "ci_low", "ci_high")),
    Column("p_value", "p"),
    *map(Column, ("clear", "best", "interacts_with", "curve")),
    Column("n", "count"),
    Column("r2", "score"),
    Column("budget", "count"),
]


def importance_table(study: Study, form: str = "json") -> Table:
    """In JSON, `curve` holds pairs of a value and its predicted score. Text and Markdown draw it as bars."""
    draws = form in ("text", "markdown")
    notes = [
        f"Score: {study.objective}.",
        "importance: the share of the variance that goes with the setting, alone or with others, on held-out trials.",
        "curve: the predicted score from the setting's lowest value to its highest. best: where that is near its top.",
    ]
    table = Table([own for own in _COLUMNS if own.name != "curve" or draws or form == "json"], [], notes + study.notes)
    for env in study.by_env:
        result = importance(study, env)
        for name, effect in result.effects.items():
            curve = result.curves[name]
            values = (
                *(env, name, *(max(share, 0.0) for share in effect[:3]), effect.p_value, effect.is_clear),
                *(result.best(name), ", ".join(result.partners(name)) or None),
                _bars(curve, result) if draws else list(zip(curve.values, curve.scores.tolist(), strict=True)),
                *(result.trials, result.r2, result.budget),
            )
            table.rows.append({column.name: value for column, value in zip(_COLUMNS, values, strict=True)})
        table.remarks[env] = [result.quality] * bool(result.effects) + result.remarks
    return table


def _bars(curve: Curve, result: Importance) -> str | None:
    """On one scale for all settings, so that an idle one is flat."""
    if not any(effect.is_clear for effect in result.effects.values()):
        return None
    scores = np.concatenate([own.scores for own in result.curves.values()])
    heights = (curve.scores - scores.min()) / (np.ptp(scores) or 1) * (len(_BARS) - 1)
    return "".join(_BARS[round(height)] for height in heights[:40])
