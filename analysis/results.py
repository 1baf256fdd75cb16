"""Sweep directories as a notebook and the commands see them."""

from __future__ import annotations  # so that `inspect.signature` needs none of the types that are imported late

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qsweep.analysis.readers.detect import read_sweeps
from qsweep.analysis.runs import Kind, Run, Sweep, readable_logs
from qsweep.analysis.stats.curves import rolling
from qsweep.analysis.stats.glm import glm_table, models
from qsweep.analysis.study import Study, Where
from qsweep.analysis.tables.ranking import heading, ranking_table, run_row
from qsweep.analysis.tables.terminal import as_text, terminal_width
from qsweep.analysis.values import comma_parts, known_name
from qsweep.sweeps.search.ranking import can_win
from qsweep.sweeps.wording import counted

if TYPE_CHECKING:
    import pandas as pd

    from qsweep.analysis.stats.normalization import Normalize

_CURVES: dict[str, tuple[Kind, int]] = {
    "return": ("episodes", 1),
    "evaluation": ("evaluations", 1),
    "loss": ("metrics", 1),
    "sample_q": ("metrics", 2),
}


def load(*directories: str | os.PathLike[str], metric: str | None = None) -> Results:
    """Read sweep directories, or other programs' logs. `metric` is the column of Ray Tune's or the tag to rank by."""
    if not directories:
        raise ValueError("load needs a directory")
    return Results(read_sweeps(directories, metric))


class Results:
    """The runs of one or more sweeps. To see more of a running sweep, load it again.

    `where` keeps the runs with given settings, as in `{"env": "CartPole-v0", "lr": [0.001, 0.01]}`. `window`, which is
    `second-half` or `all`, scores by those training episodes in place of the sweep's objective. A table's footnotes are
    in its `.attrs["notes"]`.
    """

    def __init__(self, sweeps: Sequence[Sweep]) -> None:
        self.sweeps = sweeps

    def __repr__(self) -> str:
        runs = sum(len(sweep.runs) for sweep in self.sweeps)
        return f"<Results of {', '.join(sweep.name for sweep in self.sweeps)}: {counted(runs, 'run')}>"

    @cached_property
    def _whole(self) -> Study:
        return Study(self.sweeps)

    def study(self, where: Where | None = None, window: str | None = None) -> Study:
        return Study(self.sweeps, where, window) if where or window else self._whole

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row for each run, with its score and every setting."""
        import pandas as pd

        study = self._whole
        others = {name: heading(name) for name in study.recorded if name not in ("env", *study.names)}
        return pd.DataFrame(
            run_row(study, run)
            | {"sweep": run.sweep.name, "trial": run.trial, "cpu_seconds": run.cpu_seconds, "error": run.error}
            | {column: run.settings.get(name) for name, column in others.items()}
            for run in study.with_spreads(study.runs)
        )

    def table(
        self,
        top: int = 15,
        by: str | None = None,
        where: Where | None = None,
        window: str | None = None,
        baseline: Any = None,
    ) -> pd.DataFrame:
        """The `top` rows of each environment, or all for 0, `by` config or run.

        `baseline` names a row to test the others against: by its settings, as in `{"lr": 0.001}`, or by one value.
        """
        return ranking_table(self.study(where, window), by, top, baseline).frame()

    def compare(
        self,
        by: str | Sequence[str] | None = None,
        baseline: Any = None,
        normalize: Normalize = None,
        where: Where | None = None,
        window: str | None = None,
        per_game: bool = False,
        figures: str | None = None,
        out: str | os.PathLike[str] = "compare-figures",
    ) -> pd.DataFrame:
        """Methods over all games: one row for each value of the setting `by`, or if `per_game`, for each game too.

        `normalize` gives each game's scores that count as 0 and 1: a CSV file, or as in `{"Pong": (-20.7, 14.6)}`.
        With `figures`, which is `pdf` or `png`, the figures are written into the folder `out`.
        """
        from qsweep.analysis.stats.comparison import Comparison
        from qsweep.analysis.tables.comparison import games_table, summary_table

        comparison = Comparison(self.study(where, window), _names(by), baseline, normalize)
        if figures:
            from qsweep.analysis.report.comparison import write_figures

            write_figures(comparison, Path(out), figures)
        return (games_table if per_game else summary_table)(comparison).frame()

    def text(self, top: int = 15, by: str | None = None) -> str:
        """The table as text that fits the terminal, or a log."""
        return as_text(ranking_table(self._whole, by, top), terminal_width(otherwise=120))

    def glm(
        self,
        factors: Sequence[str] | None = None,
        interactions: bool = False,
        where: Where | None = None,
        window: str | None = None,
    ) -> pd.DataFrame:
        """For each environment, the effects of `factors` on the score; by default of every setting that varies."""
        study = self.study(where, window)
        return glm_table(study, models(study, _names(factors), interactions)).frame()

    def importance(self, where: Where | None = None, window: str | None = None) -> pd.DataFrame:
        """For each environment, how much each setting matters to a model that need not be linear, with its curve."""
        from qsweep.analysis.tables.importance import importance_table

        return importance_table(self.study(where, window)).frame()

    def curves(self, of: str = "return", where: Where | None = None) -> pd.DataFrame:
        """One row for each logged `return`, `evaluation`, `loss` or `sample_q`, with its 5% rolling mean."""
        import pandas as pd

        of = known_name(of, _CURVES, "a curve")
        kind, column = _CURVES[of]
        study = self.study(where, "all" if where else None)
        logs, in_steps = (
            [log[np.isfinite(log[:, column])] for log in readable_logs(study.runs, kind, unit)]
            for unit in ("updates", "steps")
        )
        labels = ["env", "run", "seed", "phase", *map(heading, study.names)]
        runs = pd.DataFrame([run_row(study, run) for run in study.runs], columns=labels)
        runs = runs.astype(dict.fromkeys(("env", "run", "phase"), "category"))
        frame = runs.loc[runs.index.repeat([len(log) for log in logs])].reset_index(drop=True)
        columns = {
            "episode": [np.arange(1, len(log) + 1) for log in logs] if of == "return" else [],
            "update": [log[:, 0] if np.isnan(log[:, 0]).any() else log[:, 0].astype(int) for log in logs],
            "step": [log[:, 0] for log in in_steps],
            of: [log[:, column] for log in logs],
            "rolling": [rolling(log[:, column]) for log in logs],
        }
        frame = frame.rename(columns={of: f"config/{of}"})
        return frame.assign(**{name: np.concatenate(parts) for name, parts in columns.items() if parts})

    def report(
        self,
        out: str | os.PathLike[str] = "report.html",
        figures: str | None = None,
        where: Where | None = None,
        window: str | None = None,
        by: str | Sequence[str] | None = None,
        baseline: Any = None,
        normalize: Normalize = None,
    ) -> Path:
        """Write the report as one HTML file, and with `figures` (`png` or `pdf`) a folder of its figures beside it.

        `by`, `baseline` and `normalize` are those of `compare`.
        """
        from qsweep.analysis.report.page import write_report

        return write_report(self.study(where, window), Path(out), figures, _names(by), baseline, normalize)

    def best(self, where: Where | None = None) -> dict[str, Run]:
        """For each environment that has one, the best run of its winner. The random player has no policy to offer."""
        best, study = {}, self.study(where)
        for env, ranking in study.rankings.items():
            if entry := next((entry for entry in ranking if can_win(entry) and entry.runs[0].learns), None):
                best[env] = study.ranked_runs(entry.runs + entry.confirm_runs, 1)[0]
        return best


def _names(names: str | Sequence[str] | None) -> Sequence[str] | None:
    return comma_parts(names) if isinstance(names, str) else names
