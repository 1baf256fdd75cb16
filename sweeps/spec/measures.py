"""The measures that a run can be scored by, each with its meaning. `search/objective.py` computes them."""

MEASURES = {
    "second-half": "mean return of the second half of the training episodes",
    "auc": "area under the learning curve: mean return, each episode weighted by its length",
    "evaluation": "mean return of the last test phase",
    "best-evaluation": "mean return of the best test phase",
}
TESTED = ("evaluation", "best-evaluation")
"""Those that come from test phases, and not from training episodes."""


def scored_log(measure: str, learns: bool) -> str:
    """The log that a run's score comes from."""
    return "evaluations" if learns and measure in TESTED else "episodes"
