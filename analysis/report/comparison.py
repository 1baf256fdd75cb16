"""A comparison of methods as a section of the report, and as figures for a paper."""

from pathlib import Path

from qsweep.analysis.output import check_output, write_output
from qsweep.analysis.report.comparison_figures import PAPER_WIDTH, ComparisonFigures
from qsweep.analysis.report.gallery import FILE_FORMATS, Gallery, saved
from qsweep.analysis.report.style import styled
from qsweep.analysis.stats.comparison import Comparison
from qsweep.analysis.tables.comparison import printed_games, printed_summary
from qsweep.analysis.values import known_name


class ComparisonSection:
    def __init__(self, comparison: Comparison, gallery: Gallery) -> None:
        self.comparison = comparison
        self.summary, self.games = printed_summary(comparison), printed_games(comparison, aggregates=False)
        self.caveats = comparison.caveats()
        figures = ComparisonFigures(comparison).all()
        self.figures = {name: gallery.add(figure, f"compare {name}") for name, figure in figures.items()}


def write_figures(comparison: Comparison, folder: Path, file_format: str) -> list[Path]:
    """As wide as the text of a page. If one file would replace someone else's, none is written."""
    file_format = known_name(file_format, FILE_FORMATS, "a format for figures")
    with styled():
        figures = ComparisonFigures(comparison, PAPER_WIDTH).all()
        files = {folder / f"{name}.{file_format}": saved(own, file_format) for name, own in figures.items() if own}
    for file in files:
        check_output(file)
    for file, content in files.items():
        write_output(file, content)
    return list(files)
