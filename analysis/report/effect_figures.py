"""How the score depends on the settings."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from qsweep.analysis.ranking import Entry
from qsweep.analysis.report.findings import influence
from qsweep.analysis.report.style import BEST, BLUE, GREY, INK, blank, label, log_axis, name_label, short
from qsweep.analysis.stats.glm import Model
from qsweep.analysis.stats.importance import Importance
from qsweep.analysis.study import Study
from qsweep.analysis.values import is_number, levels, show

MOST_EFFECTS = 30
_MOST_PANELS = 24


def effects_figure(study: Study, model: Model) -> Figure:
    """Each factor's share of the variance, beside the coefficients."""
    fit, clear = model.fit, influence(model)
    shares = {name: share + fit.bends.get(name, 0) for name, (share, _) in fit.shares.items()}
    names = sorted(shares, key=lambda name: -shares[name])[:MOST_EFFECTS]
    effects = [effect for name in names for effect in fit.effects if effect["factor"] == name][:MOST_EFFECTS]
    shared = fit.r2 - sum(share for share, _ in fit.shares.values())
    rest = {"shared": shared} if shared >= 0.01 else {}
    rest |= {"seeds": fit.seed_share} if fit.seed_share >= 0.005 else {}
    rest["unexplained"] = max(1 - fit.r2 - fit.seed_share - sum(fit.bends.values()), 0)
    figure = blank(0.8 + 0.25 * max(len(effects), len(names) + len(rest)))
    left, right = figure.subplots(1, 2, width_ratios=(2, 3))

    sizes = [*(shares[name] for name in names), *rest.values()]
    colours = [*(BLUE if name in clear else GREY for name in names), *["#dde2e7"] * len(rest)]
    left.bar_label(left.barh(range(len(sizes)), sizes, 0.65, color=colours), fmt="{:.0%}", padding=3)
    left.set_yticks(range(len(sizes)), [*(name_label(name, 24) for name in names), *rest])
    left.set(xlim=(0, 1.12), ylim=(len(sizes) - 0.5, -0.5), title="Share of the variance", xticks=[0, 0.5, 1])
    left.xaxis.set_major_formatter(PercentFormatter(1))

    titles = []
    for row, effect in enumerate(effects):
        name, level, size = effect["factor"], show(effect["level"]), 1.0
        title = f"{level} vs {show(effect['reference'])}"
        if level == "per decade":
            title = "tenfold"
        elif level == "per unit":
            # A slope per unit of gamma and one per unit of replay size would not fit on one axis.
            size = study.scales[name].high - study.scales[name].low
            title = "across its range"
        colour = BLUE if effect["ci_low"] > 0 or effect["ci_high"] < 0 else GREY
        right.plot([size * effect["ci_low"], size * effect["ci_high"]], [row, row], color=colour, linewidth=2)
        right.plot(size * effect["coef"], row, "o", color=colour, markersize=5)
        titles.append(label(f"{name_label(name, 28)}: {title}", 52))
    right.axvline(0, color=INK, linewidth=0.8)
    right.set_yticks(range(len(titles)), titles)
    right.set(ylim=(len(titles) - 0.5, -0.5), title="Change in the score, with 95% intervals")
    right.grid(axis="x")
    for axes in (left, right):
        axes.tick_params(axis="y", length=0)
    return figure


def importance_figure(result: Importance) -> Figure:
    effects = dict(list(result.effects.items())[:MOST_EFFECTS])
    figure = blank(0.7 + 0.22 * len(effects))
    axes = figure.subplots()
    for row, effect in enumerate(effects.values()):
        share, low, high = (max(own, 0) for own in effect[:3])
        axes.barh(row, share, 0.65, color=BLUE if effect.is_clear else GREY)
        axes.plot([low, high], [row, row], color=INK, linewidth=1)
        axes.annotate(f"{share:.0%}", (high, row), (4, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(effects)), [name_label(name, 28) for name in effects])
    axes.set(ylim=(len(effects) - 0.5, -0.5), title="Importance on held-out trials, with 95% intervals")
    axes.set_xlim(0, max(1, axes.dataLim.x1) * 1.06)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(axis="y", length=0)
    return figure


def marginals_figure(study: Study, model: Model, best: Entry, importance: Importance | None = None) -> Figure | None:
    """The scores that the model was fitted on, against each setting. `importance` adds its curves, and its order."""
    order = importance.effects if importance else study.factors
    values = {name: [study.setting(run, name) for run in model.runs] for name in order}
    names = [name for name in values if len(set(values[name])) > 1][:_MOST_PANELS]
    if not names:
        return None
    rows = math.ceil(len(names) / (6 if all(len(set(values[name])) <= 3 for name in names) else 4))
    figure = blank(2.3 * rows)
    panels = figure.subplots(rows, math.ceil(len(names) / rows), sharey=True, squeeze=False)
    scores = np.array(model.scores)
    winners = np.array([study.varied(run) == best.settings for run in model.runs])
    for axes, name in zip(panels.flat, names, strict=False):
        x = _places(axes, values[name], scores) if name not in study.scales else _numbers(values[name])
        dots = {"linewidths": 0, "rasterized": len(x) > 400}
        axes.scatter(x[~winners], scores[~winners], 14, BLUE, alpha=0.45 if len(x) < 200 else 0.25, **dots)
        axes.scatter(x[winners], scores[winners], 22, BEST, linewidths=0)
        if importance and (curve := importance.curves[name]).is_sampled:
            axes.plot(curve.values, curve.scores, color=INK if importance.effects[name].is_clear else GREY, linewidth=2)
        if name in study.scales and study.scales[name].log:
            log_axis(axes, "x")
        elif name in study.scales:
            axes.locator_params(axis="x", nbins=4)
        axes.set_title(name_label(name, 22))
        axes.grid(axis="y")
    for axes in panels.flat[len(names) :]:
        axes.set_visible(False)
    for axes in panels[:, 0]:
        axes.set_ylabel("score" + (f" after {short(model.budget)} {study.unit}" if model.budget else ""))
    return figure


def _numbers(values: list[object]) -> np.ndarray:
    return np.array([value if is_number(value) else np.nan for value in values], float)


def _places(axes: Axes, values: list[object], scores: np.ndarray) -> np.ndarray:
    """Marks the levels and their means on `axes`, and returns where each score goes."""
    places = {level: place for place, level in enumerate(levels(values))}
    x = np.array([places[value] for value in values])
    means = np.bincount(x, scores) / np.bincount(x)
    axes.hlines(means, np.arange(len(means)) - 0.33, np.arange(len(means)) + 0.33, INK, linewidth=1.6, zorder=3)
    ticks = [label(show(level), 16) for level in places]
    step = math.ceil(len(ticks) / 20)
    slanted: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len("".join(ticks)) > 20 else {}
    )
    axes.set_xticks(range(0, len(ticks), step), ticks[::step], fontsize=8, **slanted)
    axes.set_xlim(-0.6, len(ticks) - 0.4)
    return x + np.random.default_rng(0).uniform(-0.22, 0.22, len(x))
