"""What the page says and shows of one environment."""

import re
from functools import cached_property

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from qsweep.analysis import caveats
from qsweep.analysis.ranking import Entry
from qsweep.analysis.readers.own import OwnSweep
from qsweep.analysis.report import findings
from qsweep.analysis.report.curve_figures import MOST_CELLS, curves_figure, grid_figure, is_trainer
from qsweep.analysis.report.effect_figures import effects_figure, importance_figure, marginals_figure
from qsweep.analysis.report.gallery import Gallery
from qsweep.analysis.report.pca_figure import pca_figure
from qsweep.analysis.report.pruning_figures import cuts_figure, replay_figure
from qsweep.analysis.scoring import TESTED
from qsweep.analysis.stats import pruning
from qsweep.analysis.stats.glm import Model, quality
from qsweep.analysis.stats.importance import importance
from qsweep.analysis.stats.inference import interval
from qsweep.analysis.stats.learning import PUBLISHED, best_test_phase, learning
from qsweep.analysis.study import Study
from qsweep.analysis.tables.formats import Row
from qsweep.analysis.tables.ranking import entry_row, run_row
from qsweep.pca.basis import Basis
from qsweep.sweeps.search.ranking import can_win
from qsweep.sweeps.store.directory import basis_file

TOP = 15
MOST_ROWS = 1000
FIGURES = ("effects", "settings", "importance", "curves", "grid", "asha", "asha-replay", "pca")


class Section:
    def __init__(self, study: Study, env: str, model: Model, gallery: Gallery) -> None:
        self.study, self.env, self.model = study, env, model
        self.ranking = study.rankings[env]
        self.best = self.ranking[0]
        self.has_winner = can_win(self.best)
        self.problems: list[str] = []
        self.certainty = findings.certainty(self.ranking)
        self.importance = own if study.scales and (own := importance(study, env)).effects else None
        if self.importance:
            self.matters = findings.what_matters_to_forest(self.importance, study.unit)
        else:
            self.matters = findings.what_matters(model, study.unit)
        self.edges = findings.edges(study, self.ranking)
        self.exploded = caveats.exploded_values(study, env)
        self.comparability = caveats.comparability(study, env)
        self.quality = quality(model.fit)
        self.learning = learning(study, env)
        self.test_phase = best_test_phase(study.by_env[env])
        self.cuts = pruning.cuts(study, env)
        self.replay = pruning.replay(study, env)
        self.tested = study.measure in TESTED and not study.window
        self.trainer = is_trainer(self.ranking)
        self.sampled_grid = len(self.ranking) > MOST_CELLS

        learned = self.learning.learned if self.learning else self.ranking
        figures = {
            "effects": effects_figure(study, model) if model.fit.effects else None,
            "settings": marginals_figure(study, model, self.best, self.importance),
            "importance": importance_figure(self.importance) if self.importance else None,
            "curves": curves_figure(study, self.ranking),
            "grid": grid_figure(study, self.ranking, "evaluations" if self.tested else "episodes", learned),
            "asha": cuts_figure(self.cuts, study.unit) if self.cuts else None,
            "asha-replay": replay_figure(self.replay, study.unit) if self.replay else None,
        }
        self.figures = {name: gallery.add(figure, f"{env} {name}") for name, figure in figures.items()}
        # Its axis has powers of ten, and its pictures need whole frames.
        with matplotlib.rc_context({"text.parse_math": True, "axes.spines.top": True, "axes.spines.right": True}):
            self.figures["pca"] = gallery.add(self._pca_figure(), f"{env} pca")

    @cached_property
    def rows(self) -> list[Row]:
        """The ranking. Its first rows carry a small plot of their scores, on one scale."""
        rows = [
            entry_row(entry) | {"settings": entry.settings, "position": entry.position}
            for entry in self.ranking[:MOST_ROWS]
        ]
        shown = [_shown(entry) for entry in self.ranking[:TOP]]
        known = [score for scores in shown for score in scores]
        low, span = min(known, default=0), (max(known, default=0) - min(known, default=0)) or 1

        def x(score: float) -> float:
            """In percent. An interval may run off the edge: two seeds make one too wide to leave room for the rest."""
            return round(min(max(8 + 84 * (score - low) / span, 0), 100), 1)

        for row, scores in zip(rows, shown, strict=False):
            if len(scores):
                ends = [x(end) for end in interval(scores) if end is not None]
                row["plot"] = {"mean": x(scores.mean()), "ends": ends, "seeds": [x(score) for score in scores[:50]]}
        return rows

    @cached_property
    def runs(self) -> list[Row]:
        best = self.study.ranked_runs(self.study.by_env[self.env], TOP)[:TOP]
        return [
            run_row(self.study, run) | {"settings": self.study.varied(run), "position": run.position} for run in best
        ]

    @property
    def published(self) -> dict[str, int]:
        game = re.sub(r"^(ale_py:)?(ALE/)?|(NoFrameskip)?-v\d+$", "", self.env)
        return {source: scores[game] for source, scores in PUBLISHED.items() if game in scores}

    @property
    def test_phase_run(self) -> str:
        assert self.test_phase
        _, position, run = self.test_phase
        when = f"after {position:,} {self.study.unit}"
        return ", ".join(filter(None, [self.study.described(run), f"seed {run.seed}", when]))

    @property
    def rank_of_best_run(self) -> int:
        return next(entry.rank for entry in self.ranking if entry.settings == self.runs[0]["settings"])

    def _pca_figure(self) -> Figure | None:
        """Of the basis of the best configuration that has one."""
        for run in (entry.runs[0] for entry in self.ranking):
            if isinstance(sweep := run.sweep, OwnSweep) and (basis := sweep.trials[run.trial].basis):
                try:
                    return pca_figure(Basis.from_bytes(sweep.storage.read(basis_file(basis))), self.env)
                except ValueError, FileNotFoundError:
                    self.problems.append(f"Cannot read {basis_file(basis)}, so {self.env} has no PCA picture.")
                    return None
        return None


def _shown(entry: Entry) -> np.ndarray:
    return entry.confirmed if entry.is_confirmed else entry.scores
