"""A comparison of methods as tables: of numbers for programs, and of finished cells for a reader or a paper."""

import math
from collections.abc import Sequence

from qsweep.analysis.stats.bootstrap import Estimate
from qsweep.analysis.stats.comparison import Comparison
from qsweep.analysis.stats.inference import interval
from qsweep.analysis.tables.formats import Bold, Column, Row, Table
from qsweep.analysis.values import describe
from qsweep.sweeps.wording import counted

_ENDS = ("", "_low", "_high")


def summary_table(comparison: Comparison) -> Table:
    """One row for each method."""
    names = ["iqm", "mean", *["improvement"] * bool(comparison.baseline)]
    columns = [Column("level", "setting"), *(Column(name + end, "score") for name in names for end in _ENDS)]
    columns += [Column(name, "count") for name in ("games", "seeds", "configurations")]
    rows = []
    for method in comparison.methods:
        row: Row = {"level": method.level, "games": len(comparison.games), "seeds": min(comparison.seeds(method))}
        row["configurations"] = max(comparison.tried(method))
        for name, estimate in zip(names, comparison.aggregates[method], strict=False):
            row |= {name + end: value for end, value in zip(_ENDS, estimate or [None] * 3, strict=True)}
        rows.append(row)
    return Table(columns, rows, notes(comparison))


def games_table(comparison: Comparison) -> Table:
    """One row for each game and method."""
    columns = [Column("env"), Column("level", "setting")]
    columns += [Column(name, "score") for name in ("mean", "ci_low", "ci_high", "normalized", "zero", "one")]
    columns += [Column("seeds", "count"), Column("fresh"), Column("configurations", "count"), Column("winner")]
    rows = []
    for game, anchors in comparison.anchors.items():
        for method in comparison.methods:
            own, scores = comparison.selections[game][method], comparison.scores(method, game)
            values = (
                *(game, method.level, float(scores.mean()), *interval(scores)),
                *(float(anchors.normalized(scores).mean()), anchors.zero, anchors.one),
                *(len(scores), own.is_fresh, own.tried, describe(own.settings)),
            )
            rows.append({column.name: value for column, value in zip(columns, values, strict=True)})
    return Table(columns, rows, notes(comparison))


def notes(comparison: Comparison) -> list[str]:
    study = comparison.study
    return [f"Score: {study.objective}. {comparison.scale}", *comparison.caveats(), *study.notes]


def printed_summary(comparison: Comparison) -> Table:
    """`summary_table`, with each interval in its estimate's cell."""
    is_tuned = any(max(comparison.tried(method)) > 1 for method in comparison.methods)
    titles = ["Method", "IQM", "Mean"] + ([f"P(> {comparison.baseline.label})"] if comparison.baseline else [])
    titles += ["Seeds", *["Configurations"] * is_tuned]
    iqms, means = _aggregate_cells(comparison)
    rows = []
    for method, iqm, mean in zip(comparison.methods, iqms, means, strict=True):
        chance = comparison.aggregates[method].improvement
        estimates = [iqm, mean, *[_cells(chance, 2) if chance else ("", "")] * bool(comparison.baseline)]
        cells = [method.label, *(type(value)(f"{value} {ends}".strip()) for value, ends in estimates)]
        rows.append([*cells, _span(comparison.seeds(method)), *[_span(comparison.tried(method))] * is_tuned])
    heading = f"Over {counted(len(comparison.games), 'game')}, with 95% stratified bootstrap intervals"
    return _printed(titles, {heading: rows})


def printed_games(comparison: Comparison, aggregates: bool = True) -> Table:
    """Games by methods, with the highest mean of each row in bold. `aggregates` adds rows for the IQM and the mean."""
    rows = []
    for game in comparison.games:
        scores = [comparison.scores(method, game) for method in comparison.methods]
        means = [float(own.mean()) for own in scores]
        margins = [None if (high := interval(own)[1]) is None else high - own.mean() for own in scores]
        digits = _digits(means)
        cells = [
            _number(mean, digits) + ("" if margin is None else f" ± {_number(margin, digits)}")
            for mean, margin in zip(means, margins, strict=True)
        ]
        rows.append([game, *_with_best_in_bold(cells, means)])
    groups = {"Each game's mean score over seeds, ± half of Student's 95% interval": rows}
    if aggregates:
        names = ("IQM", "Mean") if comparison.is_raw else ("Normalised IQM", "Normalised mean")
        groups["Over all games"] = last = []
        for name, estimates in zip(names, _aggregate_cells(comparison), strict=True):
            # Beside their estimates, the intervals would make every column half as wide again.
            values, intervals = zip(*estimates, strict=True)
            last += [[name, *values], *[["95% interval", *intervals]] * any(intervals)]
    return _printed(["Game", *(method.label for method in comparison.methods)], groups)


def _printed(titles: list[str], groups: dict[str, list[list[str]]]) -> Table:
    """Columns are named by their place, as a method may be called anything. `env` is a group's heading."""
    columns = [Column(str(place), "figure" if place else "plain", title) for place, title in enumerate(titles)]
    rows = [
        {"env": heading} | {column.name: cell for column, cell in zip(columns, cells, strict=True)}
        for heading, own in groups.items()
        for cells in own
    ]
    return Table(columns, rows, for_print=True)


def _aggregate_cells(comparison: Comparison) -> list[list[tuple[str, str]]]:
    """For the IQM and for the mean, each method's estimate and interval."""
    aggregates = [comparison.aggregates[method] for method in comparison.methods]
    cells = []
    for estimates in ([own.iqm for own in aggregates], [own.mean for own in aggregates]):
        values = [own.value for own in estimates]
        digits = _digits(values) if comparison.is_raw else 2
        texts, intervals = zip(*(_cells(own, digits) for own in estimates), strict=True)
        cells.append(list(zip(_with_best_in_bold(texts, values), intervals, strict=True)))
    return cells


def _with_best_in_bold(cells: Sequence[str], values: Sequence[float]) -> list[str]:
    best = [math.isclose(value, max(values)) for value in values]
    return [Bold(cell) if is_best and not all(best) else cell for cell, is_best in zip(cells, best, strict=True)]


def _cells(estimate: Estimate, digits: int) -> tuple[str, str]:
    value, *ends = (_number(own, digits) for own in estimate if own is not None)
    return value, f"[{', '.join(ends)}]" if ends else ""


def _digits(values: Sequence[float]) -> int:
    """The decimals that give the largest of `values` three digits."""
    return max(2 - math.floor(math.log10(max(map(abs, values)) or 100)), 0)


def _number(value: float, digits: int) -> str:
    return f"{value:z.{digits}f}"


def _span(counts: Sequence[int]) -> str:
    return str(counts[0]) if len(set(counts)) == 1 else f"{min(counts)}\N{EN DASH}{max(counts)}"
