"""Scores at ASHA's rungs."""

import math

from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from qsweep.analysis.report.style import BEST, BLUE, GREY, blank, log_axis
from qsweep.analysis.stats.pruning import Cuts, Replay, was_cut
from qsweep.sweeps.search.state import Tier


def cuts_figure(cuts: Cuts, unit: str) -> Figure:
    figure = blank(3.2)
    axes = figure.subplots()
    paths: dict[tuple[str, str, str], list[list[tuple[int, float]]]] = {
        ("cut", GREY, "x"): [],
        ("went on", BLUE, "o"): [],
        ("best", BEST, "o"): [],
    }
    for entry, scores in cuts.scores.items():
        if entry.tier == Tier.FINISHED:
            scores = scores | {entry.position: entry.mean}
        if path := [(at, score) for at, score in scores.items() if score is not None and math.isfinite(score)]:
            list(paths.values())[0 if was_cut(entry) else 2 if entry.rank == 1 else 1].append(path)
    for (name, colour, marker), own in paths.items():
        if own:
            axes.add_collection(LineCollection(own, colors=colour, linewidths=2 if name == "best" else 0.9, alpha=0.8))
            axes.plot(*zip(*(path[-1] for path in own), strict=True), marker, color=colour, markersize=5, label=name)
    log_axis(axes, "x")
    ticks = sorted(
        {rung.position for rung in cuts.rungs} | {e.position for e in cuts.scores if e.tier == Tier.FINISHED}
    )
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.minorticks_off()
    axes.set(xlabel=unit, ylabel="score so far")
    axes.grid()
    if any(paths.values()):
        figure.legend(loc="outside right upper")
    return figure


def replay_figure(replay: Replay, unit: str) -> Figure:
    figure = blank(2.6)
    finished = [entry for entry in replay.scores if entry.tier == Tier.FINISHED and entry.mean is not None]
    best = max(finished, key=lambda entry: entry.scores.mean())
    panels = figure.subplots(1, len(replay.outcomes), sharey=True, squeeze=False)[0]
    for axes, outcome in zip(panels, replay.outcomes, strict=True):
        for own, colour, alpha in ((finished, BLUE, 0.55), ([best], BEST, 1)):
            early = [replay.scores[entry].get(outcome.grace) for entry in own]
            x = [math.nan if score is None else score for score in early]
            axes.scatter(x, [entry.scores.mean() for entry in own], 22, colour, alpha=alpha, linewidths=0)
        axes.set_xlabel(f"score after {outcome.grace:,} {unit}")
        axes.locator_params(axis="x", nbins=5)
        if outcome.correlation is None:
            axes.set_title("Too few distinct scores")
        else:
            axes.set_title(f"Rank correlation {outcome.correlation:.2f}")
        axes.grid()
    panels[0].set_ylabel("final score")
    return figure
