"""The report: one HTML file that needs nothing else."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import yaml

from qsweep.analysis import caveats
from qsweep.analysis.output import check_output, write_output
from qsweep.analysis.report import comparison_figures, findings
from qsweep.analysis.report.comparison import ComparisonSection
from qsweep.analysis.report.gallery import FILE_FORMATS, Gallery
from qsweep.analysis.report.sections import FIGURES, TOP, Section
from qsweep.analysis.report.style import styled
from qsweep.analysis.runs import Run, Sweep
from qsweep.analysis.stats import pruning
from qsweep.analysis.stats.comparison import Comparison
from qsweep.analysis.stats.glm import models
from qsweep.analysis.stats.methods import chosen_settings
from qsweep.analysis.stats.normalization import Normalize
from qsweep.analysis.study import Study
from qsweep.analysis.tables.formats import Bold, Column, score_text
from qsweep.analysis.values import known_name, levels, show
from qsweep.sweeps.search.state import LOST
from qsweep.sweeps.wording import counted, printable


def write_report(
    study: Study,
    out: Path,
    figures: str | None = None,
    by: Sequence[str] | None = None,
    baseline: Any = None,
    normalize: Normalize = None,
) -> Path:
    """With `figures`, they also go into a folder named after `out`. The other options are those of `Comparison`."""
    figures = figures and known_name(figures, FILE_FORMATS, "a format for figures")
    if out.suffix.lower() not in (".html", ".htm"):
        raise ValueError(
            f"the report is one HTML file, so {out} must end in .html. For pictures add --figures png or pdf"
        )
    if not study.runs:
        raise ValueError("no run has started yet, so there is nothing to report")
    check_output(out)
    gallery = Gallery(out.with_name(f"{out.stem}-figures"), figures)
    for env, name in itertools.product(study.by_env, FIGURES):
        gallery.check(f"{env} {name}")
    for name in comparison_figures.NAMES:
        gallery.check(f"compare {name}")
    is_asked = bool(by) or baseline is not None or normalize is not None
    comparison = Comparison(study, by, baseline, normalize) if is_asked else _default_comparison(study)
    with styled():
        sections = [Section(study, env, model, gallery) for env, model in models(study).items()]
        compared = ComparisonSection(comparison, gallery) if comparison else None
    write_output(out, _page(study, sections, compared).encode(errors="replace"))
    gallery.write()
    return out


def _default_comparison(study: Study) -> Comparison | None:
    """Of methods that have names, or of the values of one setting over several games."""
    try:
        if chosen_settings(study, None) != ["method"] and len(study.by_env) == 1:
            return None
        comparison = Comparison(study)
    except ValueError:  # it is not clear what the methods are, or they have no game in common
        return None
    return comparison if len(comparison.methods) > 1 else None


def _page(study: Study, sections: list[Section], compared: ComparisonSection | None) -> str:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {
        "show": lambda value: printable(show(value)),
        "score": lambda value: "" if value is None else score_text(value).replace("-", "\N{MINUS SIGN}"),
        "count": Column("", "count").text,
        "p": Column("", "p").text,
        "percent": Column("", "percent").text,
        "counted": counted,
        "duration": _duration,
        "minus": lambda figure: figure.replace("-", "\N{MINUS SIGN}"),
    }
    pages.tests["bold"] = lambda cell: isinstance(cell, Bold)
    page = pages.get_template("page.html.j2").render(
        study=study,
        sections=sections,
        compared=compared,
        title=" + ".join(dict.fromkeys(sweep.name for sweep in study.sweeps)),
        configurations=sum(map(len, study.rankings.values())),
        statuses=Counter(run.status for run in study.runs).most_common(),
        lost=any(run.status in LOST for run in study.runs),
        notes=study.notes + [problem for section in sections for problem in section.problems],
        compromise=findings.compromise(study),
        gives_up=findings.gives_up,
        sources=[_source(study, sweep) for sweep in study.sweeps],
        has_copies=any(caveats.copies(study, runs) for runs in study.by_env.values()),
        top=TOP,
        as_paper=all(sweep.ranks_as_paper for sweep in study.sweeps),
        orders=pruning.ORDERS,
        reduction=pruning.REDUCTION,
        version=version("qsweep"),
    )
    return re.sub(r"\n\n+", "\n", page).lstrip()


def _source(study: Study, sweep: Sweep) -> dict[str, Any]:
    """What is needed to repeat a sweep. The directory's own path is left out, as the page will travel."""
    seeds = {
        phase: levels(run.seed for run in sweep.runs if run.phase == phase and run.seed is not None)
        for phase in ("search", "confirm")
    }
    values = {name: levels(run.settings.get(name) for run in sweep.runs) for name in study.recorded}
    return {
        "name": sweep.name,
        "layout": sweep.layout,
        "spec": sweep.spec and yaml.safe_dump(sweep.spec, sort_keys=False, default_flow_style=None, allow_unicode=True),
        "seeds": {phase: _span(own) for phase, own in seeds.items() if own},
        "provenance": _provenance(sweep),
        "own_code": any(run.provenance and run.provenance.get("code") for run in sweep.runs),
        "created": sweep.manifest.get("created"),
        "cpu_seconds": sum(run.cpu_seconds or 0 for run in sweep.runs),
        "fixed": {name: own[0] for name, own in values.items() if len(set(own) - {None}) == 1},
    }


def _provenance(sweep: Sweep) -> list[tuple[dict[str, str], int]]:
    """Each set of learner, user's files and libraries that made runs of the sweep, and how many it made."""

    def named(versions: Any) -> dict[str, str]:
        return {name: str(own) for name, own in versions.items()} if isinstance(versions, dict) else {}

    def made_with(run: Run) -> dict[str, str]:
        if not (own := run.provenance):
            return named(sweep.manifest.get("versions"))  # format 1 records them for the sweep only
        return {"learner revision": str(own.get("revision"))} | named(own.get("code")) | named(own.get("versions"))

    counts = Counter(tuple(made_with(run).items()) for run in sweep.runs if run.status != "pending")
    return [(dict(made), count) for made, count in counts.most_common()]


def _span(seeds: list[Any]) -> str:
    unbroken = len(seeds) > 3 and all(isinstance(seed, int) for seed in seeds) and seeds[-1] - seeds[0] < len(seeds)
    return f"{seeds[0]} to {seeds[-1]}" if unbroken else ", ".join(map(show, seeds))


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
