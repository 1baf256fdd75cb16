"""What a basis sees: Ge and Ouyang's Figures 2 and 3, above the spectrum."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import PercentFormatter

from qsweep.pca.basis import Basis
from qsweep.pca.mini import mini_side
from qsweep.rl.games.frames import as_picture

_KEPT, _DROPPED, _HELD_OUT = "#0072B2", "#999999", "#D55E00"


def pca_figure(basis: Basis, title: str, convolutions: int = 3) -> Figure:
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    figure.suptitle(title, parse_math=False)
    images, plots = figure.subfigures(2, 1, squeeze=False, height_ratios=(2.3, 2.9))[:, 0]
    _draw_example(images, basis, convolutions)
    _draw_spectrum(plots, basis)
    return figure


def _draw_example(figure: SubFigure, basis: Basis, convolutions: int) -> None:
    if basis.state is None:
        return
    codes = basis.project(basis.state)
    side = mini_side(len(codes), convolutions)
    mini = np.pad(codes, (0, side * side - len(codes))).reshape(side, side)
    frames: dict[str, Any] = {"vmin": 0, "vmax": 1}
    states = _around_zero(basis.state) if basis.mean.min() < 0 or basis.state.min() < 0 else frames
    height, width = basis.shape[-2:]
    rebuilt = basis.reconstruct(codes)
    panels: dict[str, Any]
    if len(basis.shape) == 3:  # the game's own observation, which is the state as it is
        panels = {f"Observation, {len(basis.state)}x{height}x{width}": (as_picture(basis.state), {})}
        rebuilt, states = as_picture(rebuilt.clip(basis.state.min(), basis.state.max())), {}
    else:
        panels = {
            "Original": (basis.picture, {}),
            f"Processed, {width}x{height}": (basis.frame, {"vmin": 0, "vmax": 255}),
            "State": (basis.state, states),
        }
    panels[f"Rebuilt from {len(codes)}"] = rebuilt, states
    panels[f"Mini, {side}x{side}"] = mini, _around_zero(mini)
    for axes, (name, (image, scale)) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(image, cmap="gray", **scale)
        axes.set(xticks=[], yticks=[], box_aspect=1)
        axes.set_title(name, fontsize="medium")


def _around_zero(image: np.ndarray) -> dict[str, Any]:
    largest = float(np.abs(image).max()) or 1.0
    return {"vmin": -largest, "vmax": largest}


def _draw_spectrum(figure: SubFigure, basis: Basis) -> None:
    each, running = figure.subplots(1, 2)
    shares, kept = basis.spectrum / basis.total_variance, len(basis.components)
    _draw_split(each, shares, kept)
    each.set(xlabel="Component", ylabel="Share of variance", yscale="log")
    _draw_split(running, shares.cumsum(), kept)
    running.set(xlabel="Components", ylabel="Variance kept", ylim=(0, 1.03))
    running.yaxis.set_major_formatter(PercentFormatter(1))
    running.plot(kept, basis.kept, "o", color=_KEPT, label=f"{kept} keep {basis.kept:.1%} of the sample")
    if basis.held_out is not None:
        running.plot(kept, basis.held_out, "x", color=_HELD_OUT, label=f"and {basis.held_out:.1%} in other episodes")
    running.legend(loc="lower right", frameon=False)


def _draw_split(axes: Axes, values: np.ndarray, kept: int) -> None:
    ranks = np.arange(1, len(values) + 1)
    axes.plot(ranks[kept - 1 :], values[kept - 1 :], color=_DROPPED)
    axes.plot(ranks[:kept], values[:kept], color=_KEPT)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
