"""The end of one environment's search: who is confirmed, who won, and the winner as a spec."""

from typing import Any

import yaml

from qsweep.sweeps.driver.division import confirm_seeds
from qsweep.sweeps.driver.trial import TrialState, ranked
from qsweep.sweeps.spec.labels import file_name
from qsweep.sweeps.spec.schema import Spec


def candidates(spec: Spec, trials: list[TrialState]) -> list[TrialState]:
    return ranked(trials, range(spec.seeds))[: spec.confirm.top if spec.confirm else 1]


def winner(spec: Spec, trials: list[TrialState]) -> TrialState | None:
    """The best on the fresh seeds alone, if there are any: the tuning score is biased by the selection."""
    return next(iter(ranked(trials, confirm_seeds(spec) or range(spec.seeds))), None)


def entry(spec: Spec, chosen: list[TrialState], best: TrialState | None) -> dict[str, Any]:
    """An environment's part of winners.json."""
    file = None
    if best:
        alike = [env for env in spec.envs if file_name(env).lower() == file_name(best.env).lower()]
        file = f"winners/{file_name(best.env)}{f'-{alike.index(best.env) + 1}' if len(alike) > 1 else ''}.yaml"
    return {"candidates": [trial.id for trial in chosen], "winner": best.id if best else None, "spec": file}


def as_spec(spec: Spec, best: TrialState) -> bytes:
    """With every setting that applies, the swept ones first."""
    settings = dict.fromkeys(spec.space) | best.settings
    written = {
        "name": f"{spec.name[:70]}-winner",
        "base": {name: value for name, value in settings.items() if value is not None},
        "seeds": spec.seeds,
        "objective": spec.objective.measure,
    }
    return yaml.safe_dump(written, sort_keys=False, default_flow_style=None).encode()
