"""Commands that read sweep directories: table, compare, glm, importance and report."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from qsweep.analysis.study import Study
    from qsweep.analysis.tables.formats import Table

app = typer.Typer()

Directories = Annotated[
    list[str],
    typer.Argument(
        metavar="DIR...",
        help="Sweep directories, or logs of Stable-Baselines3, TensorBoard, Ray Tune or Ge and Ouyang.",
    ),
]
Where = Annotated[
    list[str] | None, typer.Option(metavar="KEY=A,B", help="Keep the runs with one of these values. May be repeated.")
]
Window = Annotated[
    str | None,
    typer.Option(
        metavar="second-half|all", help="Score by these training episodes, in place of the sweep's objective."
    ),
]
Metric = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Ray Tune's column or TensorBoard's tag to score by; -NAME if lower is better."),
]
Format = Annotated[str, typer.Option("--format", metavar="text|csv|json|markdown|latex")]
Methods = Annotated[
    str,
    typer.Option(
        "--by",
        metavar="SETTING",
        help="What tells methods apart: settings, or sweep. By default their names, such as the variants.",
    ),
]
Baseline = Annotated[str | None, typer.Option(metavar="VALUE", help="The method that the others are to improve on.")]
Normalize = Annotated[
    str | None,
    typer.Option(
        "--normalize",
        "--normalise",
        metavar="FILE|none",
        help="A CSV file with the columns game,random,human. By default 0 is random play, and 1 the best run.",
    ),
]


@app.command()
def table(
    directories: Directories,
    top: Annotated[int, typer.Option(help="Rows for each environment; 0 for all.")] = 15,
    by: Annotated[
        str | None, typer.Option(metavar="config|run", help="By default config, and run for Ge and Ouyang's logs.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="KEY=VALUE,...", help="Test against this row. A value alone may name it.")
    ] = None,
    where: Where = None,
    window: Window = None,
    metric: Metric = None,
    form: Format = "text",
) -> None:
    """Rank the configurations or the runs of each environment."""
    from qsweep.analysis.tables.ranking import ranking_table

    form = format_name(form)
    print_table(ranking_table(_study(directories, metric, where, window), by, top, baseline), form)


@app.command()
def compare(
    directories: Directories,
    by: Methods = "",
    baseline: Baseline = None,
    normalize: Normalize = None,
    per_game: Annotated[bool, typer.Option("--per-game", help="Only the table of games by methods.")] = False,
    figures: Annotated[str | None, typer.Option(metavar="pdf|png", help="Also write the figures.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where the figures go. By default compare-figures.")
    ] = None,
    where: Where = None,
    window: Window = None,
    metric: Metric = None,
    form: Format = "text",
) -> None:
    """Compare methods over all games: IQM, mean and probability of improvement."""
    from qsweep.analysis.stats.comparison import Comparison
    from qsweep.analysis.tables import comparison as tables

    form = format_name(form)
    if out and out.suffix.lower() in (".pdf", ".png", ".tex", ".md", ".csv", ".json", ".html"):
        raise ValueError(f"--out is a folder for the figures, not a file such as {out}. Tables go to standard output")
    comparison = Comparison(_study(directories, metric, where, window), _words(by), baseline, normalize)
    written = []
    if figures or out:
        from qsweep.analysis.report.comparison import write_figures

        written = write_figures(comparison, out or Path("compare-figures"), figures or "pdf")
    if form in ("csv", "json"):
        last = (tables.games_table if per_game else tables.summary_table)(comparison)
    else:
        if not per_game:
            print_table(tables.printed_summary(comparison), form)
            print()
        last = tables.printed_games(comparison, aggregates=form != "text")
        last.notes = tables.notes(comparison)
    last.notes += [f"Figures: {', '.join(map(str, written))}"] * bool(written)
    print_table(last, form)


@app.command()
def glm(
    directories: Directories,
    factors: Annotated[str, typer.Option(metavar="A,B", help="By default, every setting that varies.")] = "",
    interactions: Annotated[bool, typer.Option("--interactions", help="Add every pair of factors.")] = False,
    where: Where = None,
    window: Window = None,
    metric: Metric = None,
    form: Format = "text",
) -> None:
    """Estimate how much each setting changes the score."""
    from qsweep.analysis.stats.glm import glm_table, models

    form = format_name(form)
    study = _study(directories, metric, where, window)
    print_table(glm_table(study, models(study, _words(factors), interactions)), form)


@app.command()
def importance(
    directories: Directories, where: Where = None, window: Window = None, metric: Metric = None, form: Format = "text"
) -> None:
    """Find the settings that matter in a sampled search, with a curve for each."""
    from qsweep.analysis.tables.importance import importance_table

    form = format_name(form)
    print_table(importance_table(_study(directories, metric, where, window), form), form)


@app.command()
def report(
    directories: Directories,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML file to write.")] = Path("report.html"),
    figures: Annotated[
        str | None, typer.Option(metavar="png|pdf", help="Also write each figure, into a folder beside the report.")
    ] = None,
    by: Methods = "",
    baseline: Baseline = None,
    normalize: Normalize = None,
    where: Where = None,
    window: Window = None,
    metric: Metric = None,
) -> None:
    """Write a report as one HTML file that opens offline."""
    from qsweep.analysis.output import check_output
    from qsweep.analysis.report.page import write_report

    if out.suffix.lower() == ".html":
        check_output(out)  # before the directories are read
    print(write_report(_study(directories, metric, where, window), out, figures, _words(by), baseline, normalize))


def _study(directories: list[str], metric: str | None, where: list[str] | None, window: str | None) -> Study:
    from qsweep.analysis.results import load

    filters = parse_where(where)
    return load(*directories, metric=metric).study(filters, window)


def parse_where(where: list[str] | None) -> dict[str, list[str]]:
    filters: dict[str, list[str]] = {}
    for condition in where or ():
        name, _, values = condition.partition("=")
        if not name.strip() or not _words(values):
            raise ValueError(f"--where takes KEY=A,B, such as env=CartPole-v0; not {condition!r}")
        filters.setdefault(name.strip(), []).extend(_words(values))
    return filters


def _words(text: str) -> list[str]:
    from qsweep.analysis.values import comma_parts

    return comma_parts(text)


def format_name(word: str) -> str:
    from qsweep.analysis.tables.formats import FORMATS
    from qsweep.analysis.values import known_name

    return known_name({"md": "markdown", "tex": "latex"}.get(word, word), ["text", *FORMATS], "a format")


def print_table(result: Table, form: str) -> None:
    from qsweep.analysis.tables.formats import FORMATS
    from qsweep.analysis.tables.terminal import as_text, terminal_width
    from qsweep.sweeps.wording import printable

    if form == "text":
        print(as_text(result, terminal_width()))
    else:
        print(FORMATS[form](result))
        for note in result.all_notes():
            print(printable(note), file=sys.stderr)
