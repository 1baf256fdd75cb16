"""Commands that read sweep directories: table, glm and report."""

import re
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
    typer.Argument(metavar="DIR...", help="Sweep directories, Ge and Ouyang's logs, or Ray Tune experiments."),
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
    str | None, typer.Option(metavar="NAME", help="The column of a Ray Tune experiment; -NAME if lower is better.")
]
Format = Annotated[str, typer.Option("--format", metavar="text|csv|json|markdown|latex")]


@app.command()
def table(
    directories: Directories,
    top: Annotated[int, typer.Option(help="Rows for each environment; 0 for all.")] = 15,
    by: Annotated[
        str | None, typer.Option(metavar="config|run", help="By default config, and run for Ge and Ouyang's logs.")
    ] = None,
    where: Where = None,
    window: Window = None,
    metric: Metric = None,
    form: Format = "text",
) -> None:
    """Rank the configurations or the runs of each environment."""
    from qsweep.analysis.tables.ranking import ranking_table

    form = format_name(form)
    print_table(ranking_table(_study(directories, metric, where, window), by, top), form)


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
def report(
    directories: Directories,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML file to write.")] = Path("report.html"),
    figures: Annotated[
        str | None, typer.Option(metavar="png|pdf", help="Also write each figure, into a folder beside the report.")
    ] = None,
    where: Where = None,
    window: Window = None,
    metric: Metric = None,
) -> None:
    """Write a report as one HTML file that opens offline."""
    from qsweep.analysis.output import check_output
    from qsweep.analysis.report.page import write_report

    if out.suffix.lower() == ".html":
        check_output(out)  # before the directories are read
    print(write_report(_study(directories, metric, where, window), out, figures))


def _study(directories: list[str], metric: str | None, where: list[str] | None, window: str | None) -> "Study":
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
    """The parts between commas, but for those in brackets, as in `[128, 64],[32]`."""
    return [word.strip() for word in re.split(r",(?![^\[]*\])", text) if word.strip()]


def format_name(word: str) -> str:
    from qsweep.analysis.tables.formats import FORMATS
    from qsweep.analysis.values import known_name

    return known_name({"md": "markdown", "tex": "latex"}.get(word, word), ["text", *FORMATS], "a format")


def print_table(result: "Table", form: str) -> None:
    from qsweep.analysis.tables.formats import FORMATS
    from qsweep.analysis.tables.terminal import as_text, terminal_width
    from qsweep.sweeps.wording import printable

    if form == "text":
        print(as_text(result, terminal_width()))
    else:
        print(FORMATS[form](result))
        print(*map(printable, result.all_notes()), sep="\n", file=sys.stderr)
