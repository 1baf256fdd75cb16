"""Learning curves: the best few in detail, and every setting as a small curve, as Sprague draws them."""

import itertools
import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from qsweep.analysis.ranking import Entry
from qsweep.analysis.report.style import (
    BEST,
    BLUE,
    INK,
    PALE,
    RANKS,
    WIDTH,
    blank,
    count_axis,
    label,
    log_axis,
    name_label,
    short,
)
from qsweep.analysis.runs import Kind
from qsweep.analysis.stats.copies import originals
from qsweep.analysis.stats.curves import band
from qsweep.analysis.study import Study
from qsweep.analysis.tables.formats import score_text
from qsweep.analysis.values import levels, show

MOST_COLUMNS = 8
MOST_CELLS = 96
_SAMPLED_CELLS = 48


def is_trainer(ranking: list[Entry]) -> bool:
    """Whether the runs are those of a user's own training function, whose scores are logged as test phases."""
    return all(entry.runs[0].settings.get("trainer") for entry in ranking)


def curves_figure(study: Study, ranking: list[Entry]) -> Figure | None:
    # A copy's curves would lie on top of its original's.
    original = originals([run for entry in ranking for run in entry.runs])
    distinct = (entry for entry in ranking if any(original[run] is run for run in entry.runs))
    entries = [entry for entry in distinct if entry.mean is not None][: len(RANKS)]
    quantity = study.sweeps[0].quantity
    wanted: dict[str, tuple[Kind, int]] = {
        "Training return" if quantity == "return" else label(quantity): ("episodes", 1),
        "Reported score" if is_trainer(ranking) else "Test return": ("evaluations", 1),
        "Sample Q": ("metrics", 2),
        "Loss": ("metrics", 1),
    }
    panels = {title: [band(entry.runs, *source) for entry in entries] for title, source in wanted.items()}
    panels = {title: bands for title, bands in panels.items() if any(bands)}
    if not panels:
        return None
    rows = 2 if len(panels) == 4 else 1
    names = [label(f"#{entry.rank}  {study.described(entry.runs[0])}", 140) for entry in entries]
    across = max(1, 140 // (max(map(len, names)) + 7))
    figure = blank(2.7 * rows + 0.2 * math.ceil(len(names) / across))
    ratios = (1.6, 1, 1) if len(panels) == 3 else None
    grid = figure.subplots(rows, len(panels) // rows, squeeze=False, width_ratios=ratios)
    for axes, (title, bands) in zip(grid.flat, panels.items(), strict=True):
        for colour, own in reversed(list(zip(RANKS, bands, strict=False))):
            if own:
                axes.fill_between(own.positions, own.low, own.high, color=colour, alpha=0.13, linewidth=0)
                axes.plot(
                    own.positions, own.mean, ".-" if len(own.positions) < 12 else "-", color=colour, linewidth=1.4
                )
        if title == "Loss" and 0 < 30 * min(own.low.min() for own in bands if own) < axes.get_ylim()[1]:
            log_axis(axes, "y")
        if title == "Sample Q":
            _draw_q_limit(axes, entries)
        axes.set_title(title)
        axes.grid(axis="y")
        count_axis(axes, study.unit)
    lines = [Line2D([], [], color=colour, linewidth=2.5) for colour in RANKS[: len(entries)]]
    figure.legend(lines, names, loc="outside lower left", ncols=across, labelspacing=0.3)
    return figure


def _draw_q_limit(axes: Axes, entries: list[Entry]) -> None:
    """Only where a curve has passed it."""
    limit = max((run.metrics or {}).get("q_limit") or 0 for entry in entries for run in entry.runs)
    if 0 < limit < axes.dataLim.y1:
        axes.axhline(limit, color=INK, linewidth=0.9, linestyle="--", label="the most that the rewards allow")
        axes.legend(loc="upper left", fontsize=8)


class _Layout(NamedTuple):
    cells: dict[Entry, tuple[int, int]]
    """Row and column."""
    rows: list[str]
    columns: list[str]


def grid_figure(study: Study, ranking: list[Entry], kind: Kind, learned: Collection[Entry]) -> Figure | None:
    """All cells are drawn on one pair of axes: a hundred real ones would take seconds."""
    layout = _by_settings(study, ranking) or _by_rank(ranking)
    bands = {entry: band(entry.runs, kind, points=200 if kind == "evaluations" else 50) for entry in layout.cells}
    drawn = [own for own in bands.values() if own]
    if len(drawn) < 2:
        return None
    # One collapse would flatten every other curve.
    low, high = np.quantile(np.concatenate([own.mean for own in drawn]), 0.02), max(own.high.max() for own in drawn)
    low = 0 if 0 <= low < high / 2 else low
    span, end = (high - low) or 1, max(own.positions[-1] for own in drawn) or 1

    rows, columns = len(layout.rows), len(layout.columns)
    lines = max(text.count("\n") + 1 for text in layout.rows)
    top = 0.1 + 0.14 * max(text.count("\n") + bool(text) for text in layout.columns)
    right = 0.1 + 0.068 * max(len(line) for text in layout.rows for line in text.split("\n"))
    height = top + 0.45 + rows * max(0.14 * lines + 0.2, min(1.3, 6.5 / columns))
    figure = Figure((WIDTH, height))
    axes = figure.add_axes((0.5 / WIDTH, 0.45 / height, 1 - (0.5 + right) / WIDTH, 1 - (top + 0.45) / height))
    axes.set(xlim=(0, columns), ylim=(rows, 0))
    axes.set_axis_off()
    for entry, (row, column) in layout.cells.items():
        colour = BEST if entry.rank == 1 else BLUE if entry in learned else "#76808b"
        axes.add_artist(Rectangle((column + 0.03, row + 0.04), 0.94, 0.92, color=PALE, linewidth=0, zorder=0))
        if own := bands[entry]:
            x = column + 0.05 + 0.9 * own.positions / end
            below, mean, above = (
                row + np.minimum(0.93 - 0.68 * (y - low) / span, 0.955) for y in (own.low, own.mean, own.high)
            )
            if len(entry.runs) > 1:
                axes.fill_between(x, below, above, color=colour, alpha=0.2, linewidth=0)
            axes.plot(x, mean, "." if len(x) == 1 else "-", color=colour, linewidth=1.1)
        note = entry.status.partition(" (")[0] if entry.tier or entry.mean is None else score_text(entry.mean)
        axes.text(column + 0.06, row + 0.08, f"#{entry.rank}", size=7, va="top", color=colour, weight="bold")
        axes.text(column + 0.94, row + 0.08, label(note, 12), size=7, va="top", ha="right", color=colour)
    _label(axes, layout, (low, high), end, study.unit)
    return figure


def _label(axes: Axes, layout: _Layout, limits: tuple[float, float], end: float, unit: str) -> None:
    rows, columns = len(layout.rows), len(layout.columns)
    faint: dict[str, Any] = {"size": 7, "color": "#76808b"}
    for row, text in enumerate(layout.rows):
        axes.text(columns + 0.02, row + 0.5, text, size=8, va="center")
        for value, place in zip(limits, (0.91, 0.27), strict=True):
            axes.text(0, row + place, short(value), ha="right", va="center", **faint)
    for column, text in enumerate(layout.columns):
        axes.text(column + 0.5, -0.02, text, size=8 if columns < 7 else 7, ha="center", va="bottom")
        axes.text(column + 0.05, rows, "0", va="top", **faint)
        axes.text(column + 0.95, rows, short(end), ha="right", va="top", **faint)
    axes.annotate(unit, (columns / 2, rows), (0, -14), textcoords="offset points", ha="center", va="top")


def _by_settings(study: Study, ranking: list[Entry]) -> _Layout | None:
    """Some settings across and the others down, split so as to leave the fewest gaps."""
    values = {name: levels(entry.settings[name] for entry in ranking) for name in study.factors}
    names = [name for name in values if len(values[name]) > 1]
    if len(ranking) > MOST_CELLS or not 0 < len(names) <= 8 or study.scales:
        return None

    def combinations(own: Collection[str]) -> list[tuple[int, ...]]:
        return sorted({key(entry, own) for entry in ranking})

    def key(entry: Entry, own: Collection[str]) -> tuple[int, ...]:
        return tuple(values[name].index(entry.settings[name]) for name in own)

    def titles(own: Collection[str], most: int) -> list[str]:
        return [
            "\n".join(_title(name, values[name][place], most) for name, place in zip(own, places, strict=True))
            for places in combinations(own)
        ]

    splits = []
    for across in (own for size in range(1, 5) for own in itertools.combinations(names, size)):
        down = tuple(name for name in names if name not in across)
        width, height = len(combinations(across)), len(combinations(down))
        if width <= MOST_COLUMNS and height <= 20 and width * height <= 2 * len(ranking):
            splits.append((width * height, abs(width - 1.3 * len(ranking) ** 0.5), len(across), across, down))
    if not splits:
        return None
    *_, across, down = min(splits, key=lambda split: split[:3])
    rows, columns = combinations(down), combinations(across)
    cells = {entry: (rows.index(key(entry, down)), columns.index(key(entry, across))) for entry in ranking}
    return _Layout(cells, titles(down, 26), titles(across, 150 // len(columns)))


def _title(name: str, value: Any, most: int) -> str:
    """The name gives way before the value, which is what differs from one cell to the next."""
    text = label(show(value), most - 5)
    return f"{name_label(name, most - 1 - len(text))}={text}"


def _by_rank(ranking: list[Entry]) -> _Layout:
    count = len(ranking) if len(ranking) <= MOST_CELLS else _SAMPLED_CELLS
    chosen = np.linspace(0, len(ranking) - 1, count).round().astype(int)
    columns = min(count, MOST_COLUMNS)
    cells = {ranking[rank]: divmod(place, columns) for place, rank in enumerate(chosen)}
    return _Layout(cells, [""] * math.ceil(count / columns), [""] * columns)
