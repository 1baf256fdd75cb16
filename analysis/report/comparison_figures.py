"""A comparison of methods in the figures of Agarwal et al. (2021)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from qsweep.analysis.report.style import GREY, INK, RANKS, WIDTH, count_axis, label
from qsweep.analysis.stats import bootstrap
from qsweep.analysis.stats.comparison import Comparison
from qsweep.analysis.stats.methods import Method
from qsweep.analysis.stats.progress import Progress, progress

NAMES = ("intervals", "profiles", "curves", "games")
PAPER_WIDTH = 6.5  # inches, the text of a page
_COLOURS = (*RANKS, "#e69f00", "#6a3d9a", "#8c6d31")
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1.5, 1)))
_MOST_ROWS = 64
_MOST_GAMES = 60
_RESAMPLES = 1000


class ComparisonFigures:
    """Lines are drawn for the baseline, in black, and for the best others, as many as there are colours."""

    def __init__(self, comparison: Comparison, width: float = WIDTH) -> None:
        self._comparison, self._width = comparison, width
        self._score = "score" if comparison.is_raw else "normalised score"
        others = (method for method in comparison.methods if method != comparison.baseline)
        # Dashes tell the lines apart in grey print too.
        self._styles: dict[Method, dict[str, Any]] = {
            method: {"color": colour, "linestyle": _DASHES[place % len(_DASHES)]}
            for place, (method, colour) in enumerate(zip(others, _COLOURS, strict=False))
        }
        if comparison.baseline:
            self._styles[comparison.baseline] = {"color": INK, "linestyle": "-"}
        self._weights = {method: comparison.weights(method, _RESAMPLES) for method in self._styles}

    def all(self) -> dict[str, Figure | None]:
        curves = progress(self._comparison, list(self._styles))
        figures = (self._intervals(), self._profiles(), self._curves(curves), self._games(curves))
        return dict(zip(NAMES, figures, strict=True))

    def _intervals(self) -> Figure:
        comparison = self._comparison
        methods = comparison.methods[:_MOST_ROWS]
        panels = {"IQM": self._score, "Mean": self._score}
        if comparison.baseline:
            panels[label(f"P(> {comparison.baseline.label})", 24)] = "probability"
        figure = Figure((self._width, 0.75 + 0.24 * len(methods)), layout="constrained")
        row = figure.subplots(1, len(panels), sharey=True, gridspec_kw={"wspace": 0.08})
        for place, (axes, (title, unit)) in enumerate(zip(row, panels.items(), strict=True)):
            for y, method in enumerate(methods):
                if own := comparison.aggregates[method][place]:
                    colour = self._styles.get(method, {"color": GREY})["color"]
                    if own.low is not None and own.high is not None:
                        axes.barh(y, own.high - own.low, 0.6, own.low, color=colour, alpha=0.4, linewidth=0)
                    axes.vlines(own.value, y - 0.3, y + 0.3, colour, linewidth=2)
            axes.use_sticky_edges = False
            axes.set(title=title, xlabel=unit)
            axes.locator_params(axis="x", nbins=4)
            axes.grid(axis="x")
            axes.tick_params(axis="y", length=0)
            axes.spines["left"].set_visible(False)
        if comparison.baseline:
            row[-1].axvline(0.5, color=GREY, linewidth=0.9, linestyle="--")
            row[-1].set(xlim=(-0.03, 1.03), xticks=[0, 0.5, 1])
        row[0].set_yticks(range(len(methods)), [label(method.label, round(8 * self._width)) for method in methods])
        row[0].set_ylim(len(methods) - 0.5, -0.5)
        return figure

    def _profiles(self) -> Figure:
        scores = {method: np.concatenate(self._comparison.normalized(method)) for method in self._styles}
        # A few runs far outside the others would squeeze the rest into one corner.
        low, high = np.quantile(np.concatenate(list(scores.values())), [0.02, 0.98])
        low, high = (low, high) if self._comparison.is_raw else (min(low, 0), max(high, 1))
        margin = 0.02 * (high - low) or 1
        thresholds = np.linspace(low - margin, high + margin, 600)
        figure, [axes] = self._blank(1, 1, 2.6)
        for method, own in scores.items():
            shares = bootstrap.percentiles(bootstrap.profile(own, self._weights[method], thresholds))
            self._draw(axes, method, thresholds, shares)
        axes.set(
            xlabel=f"{self._score} τ", ylabel="share of runs above τ", xlim=thresholds[[0, -1]], ylim=(-0.02, 1.02)
        )
        return figure

    def _curves(self, curves: Progress) -> Figure | None:
        games, anchors = self._comparison.games, self._comparison.anchors
        figure, [axes] = self._blank(1, 1, 2.6)
        x = np.mean(list(curves.positions.values()), axis=0)
        x = x if curves.has_one_budget else x / x[-1]
        for method in self._styles:
            scores = np.vstack([anchors[game].normalized(curves.scores[method, game]) for game in games])
            if (known := np.isfinite(scores).all(axis=0)).sum() > 1:
                iqms = np.column_stack([bootstrap.iqm(own, self._weights[method]) for own in scores.T[known]])
                self._draw(axes, method, x[known], bootstrap.percentiles(iqms))
        count_axis(axes, curves.unit)
        if not curves.has_one_budget:
            axes.set(xlabel=f"share of each game's {curves.unit}", xticks=np.linspace(0, 1, 5))
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set_ylabel(f"IQM of {self._score.replace('score', self._quantity(curves))}")
        return figure if axes.lines else None

    def _games(self, curves: Progress) -> Figure | None:
        games = self._comparison.games[:_MOST_GAMES]
        rows = math.ceil(len(games) / (3 if len(games) < 10 else 4 if len(games) < 21 else 5))
        columns = math.ceil(len(games) / rows)
        figure, panels = self._blank(rows, columns, min(0.8 * self._width / columns, 2) * rows + 0.3)
        for axes, game in zip(panels, games, strict=False):
            for method in self._styles:
                scores = curves.scores[method, game]
                if (known := np.isfinite(scores).all(axis=0)).sum() > 1:
                    own = scores[:, known]
                    band = np.array([own.mean(axis=0), *np.quantile(own, [0.25, 0.75], axis=0)])
                    self._draw(axes, method, curves.positions[game][known], band, 1.1)
            axes.set_title(label(game, round(11 * self._width / columns)), fontsize=8)
            count_axis(axes, "")
            axes.locator_params(axis="y", nbins=3)
            axes.locator_params(axis="x", nbins=3 if columns > 2 else 5, steps=[1, 2, 2.5, 5, 10])
            axes.tick_params(labelsize=7)
        for axes in panels[len(games) :]:
            axes.set_visible(False)
        figure.supxlabel(curves.unit, size="medium")
        figure.supylabel(self._quantity(curves), size="medium")
        return figure if any(axes.lines for axes in panels) else None

    def _quantity(self, curves: Progress) -> str:
        if (quantity := self._comparison.study.sweeps[0].quantity) != "return":
            return label(quantity, 20)
        return "test return" if curves.kind == "evaluations" else "training return"

    def _blank(self, rows: int, columns: int, height: float) -> tuple[Figure, Sequence[Axes]]:
        """With the legend above its panels."""
        names = [label(method.label, round(14 * self._width)) for method in self._styles]
        down = math.ceil(len(names) / max(1, int(14 * self._width) // (max(map(len, names)) + 8)))
        across = math.ceil(len(names) / down)
        figure = Figure((self._width, height + 0.2 * down), layout="constrained")
        lines = [Line2D([], [], linewidth=1.8, **style) for style in self._styles.values()]
        figure.legend(lines, names, loc="outside upper center", ncols=across, labelspacing=0.3, handlelength=2.6)
        return figure, list(figure.subplots(rows, columns, squeeze=False).flat)

    def _draw(self, axes: Axes, method: Method, x: np.ndarray, band: np.ndarray, width: float = 1.5) -> None:
        """`band`: the line, and its lower and upper ends."""
        axes.fill_between(x, band[1], band[2], color=self._styles[method]["color"], alpha=0.13, linewidth=0)
        axes.plot(x, band[0], linewidth=width, **self._styles[method])
        axes.grid(True, axis="y")
