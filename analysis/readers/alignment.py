"""The settings of qsweep's own directories, written alike, so that equal configurations are equal and no others are."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from qsweep.analysis.readers.own import OwnSweep
from qsweep.analysis.runs import Sweep
from qsweep.analysis.values import UNRECORDED, frozen
from qsweep.sweeps.spec.nested import is_part, value_of, with_part
from qsweep.sweeps.spec.user_code import modules_named
from qsweep.sweeps.store.records import TrialRecord

_LEARNER = "qsweep"  # stands among the user's modules, with its revision for a version


def align(sweeps: Sequence[OwnSweep], others: Sequence[Sweep]) -> None:
    """Fill in each run's settings. Count in steps if any trial does, or if there are `others`, which always do."""
    trials = [(sweep, trial) for sweep in sweeps for trial in sweep.trials.values()]
    names = {name for _, trial in trials for name in trial.settings}
    parts = [name for sweep in sweeps for name, _ in sweep.swept if is_part(name)]
    parts += [
        f"params.{key}" for _, trial in trials if isinstance(own := trial.settings.get("params"), dict) for key in own
    ]
    parts = list(dict.fromkeys(parts))
    for sweep, trial in trials:
        settings = _completed(trial.settings, names)
        for part in parts:
            settings = with_part(settings, part) | {part: value_of(settings, part)}
        sweep.settings[trial.id] |= {name: frozen(value) for name, value in settings.items()}
        sweep.settings[trial.id]["env"] = str(settings.get("env"))
        if trial.variant:
            sweep.settings[trial.id]["variant"] = trial.variant
    _tell_code_apart(trials)
    if others or any(trial.unit == "steps" for _, trial in trials):
        for sweep in sweeps:
            sweep.unit = "steps"
    # We name a game's module before its id, and other libraries do not.
    envs = sorted({settings["env"] for sweep in sweeps for settings in sweep.settings.values()}, key=len, reverse=True)
    ids = {env.rpartition(":")[2]: env for env in envs}
    for run in (run for sweep in others for run in sweep.runs):
        run.settings["env"] = ids.get(run.env, run.env)


def _completed(settings: dict[str, Any], names: set[str]) -> dict[str, Any]:
    """A trial from before a setting existed gets the value with which it ran."""
    if len(settings) < len(names):
        from qsweep.rl.config import Config  # a tenth of a second, which most tables need not pay

        with suppress(ValueError):
            return settings | {
                k: v for k, v in Config.from_settings(settings).settings.items() if k in names - settings.keys()
            }
    return settings


def _tell_code_apart(trials: Sequence[tuple[OwnSweep, TrialRecord]]) -> None:
    """Where runs were made by different versions of a module or of the learner, add the setting `code`."""
    differ = _disagree([(sweep, trial) for sweep, trial in trials if trial.code is None])
    made_by, versions = [], defaultdict(set)
    for sweep, trial in trials:
        unknown = f"{UNRECORDED} in {sweep.name}" if differ else UNRECORDED
        code = dict.fromkeys(modules_named(trial.settings.get("env")), unknown) if trial.code is None else trial.code
        made_by.append({module: str(version) for module, version in (code | {_LEARNER: trial.revision}).items()})
        for module, version in made_by[-1].items():
            versions[module].add(version)
    if any(len(own) > 1 for own in versions.values()):
        for (sweep, trial), code in zip(trials, made_by, strict=True):
            differing = [f"{module}@{version}" for module, version in code.items() if len(versions[module]) > 1]
            sweep.settings[trial.id]["code"] = " ".join(differing) or None


def _disagree(trials: Sequence[tuple[OwnSweep, TrialRecord]]) -> bool:
    """Format 1 does not record code. But one seed of one configuration has two scores only if that differed."""
    scores: dict[tuple[str, int], float | None] = {}
    return any(
        scores.setdefault((f"{trial.id} {sweep.measure}", seed), run["score"]) != run["score"]
        for sweep, trial in trials
        if modules_named(trial.settings.get("env"))
        for seed, run in trial.runs.items()
        if run["status"] == "finished"
    )
