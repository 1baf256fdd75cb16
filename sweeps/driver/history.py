"""The trials that a directory holds, as a driver goes on with them."""

from collections.abc import Collection
from typing import Any

from qsweep.rl.config import Config
from qsweep.sweeps.search.state import Phase, Rules, phase_of
from qsweep.sweeps.search.trial import Trial
from qsweep.sweeps.spec.dimensions import Range
from qsweep.sweeps.spec.labels import board_folder
from qsweep.sweeps.spec.nested import value_of
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import Point, config_id
from qsweep.sweeps.spec.variants import VARIANT
from qsweep.sweeps.store.directory import Directory, checkpoint_folder, trial_folder
from qsweep.sweeps.store.recorder import Recorder
from qsweep.sweeps.store.records import RunRecord, TrialRecord, from_json, pending_run, to_json


def rules_of(spec: Spec) -> Rules:
    return Rules.of(spec.model_dump(include={"seeds", "scheduler", "confirm"}))


def stored_config(spec: Spec, record: TrialRecord) -> Config:
    """On the device that `spec` now asks for."""
    moved: dict[str, Any] = {} if "device" in spec.swept else {"device": spec.base.get("device")}
    return Config.from_settings(record.settings | moved)


def point_of(spec: Spec, variant: str | None, config: Config) -> Point:
    """Where a stored configuration would lie in a variant's space. A setting that does not apply takes any value."""
    point: Point = {VARIANT: variant} if variant else {}
    for name, values in spec.spaces[variant].items():
        unset = values.low if isinstance(values, Range) else None if None in values else values[0]
        point[name] = unset if (value := value_of(config.settings, name)) is None else value
    return point


def variant_of(spec: Spec, record: TrialRecord) -> str | None:
    """A trial from before the sweep had variants belongs to the first one that has its configuration."""
    if record.variant or not spec.variants:
        return record.variant
    config = stored_config(spec, record)
    for variant in spec.variants:
        point = point_of(spec, variant, config)
        is_inside = spec.holds({name: point[name] for name in spec.variants[variant]}, variant)
        if is_inside and (trial := Trial.at(spec, point)) and trial.id == config_id(config, spec.swept):
            return variant
    return None


def stored_trial(spec: Spec, record: TrialRecord) -> Trial:
    config, state = stored_config(spec, record), record.state(rules_of(spec))
    trial = Trial.of(spec, config, record.point)
    trial.id, trial.order, trial.recorded = record.id, record.order, frozenset(record.runs)
    trial.search, trial.confirm, trial.rungs = state.search, state.confirm, state.rungs
    trial.variant, trial.is_halted = variant_of(spec, record), state.is_halted
    trial.cpu_seconds = next((run["cpu_seconds"] for run in record.runs.values() if run["status"] == "finished"), 0.0)
    trial.board = record.board or board_folder(spec, config, record.id, trial.variant)
    return trial


def reopen(
    spec: Spec, record: TrialRecord, directory: Directory, recorder: Recorder, retried: Collection[Phase]
) -> Trial:
    """The trial, with each run pending again that was cut short, is damaged, or failed in a phase that is `retried`."""
    retried = () if record.is_halted else retried
    again: dict[int, RunRecord] = {
        seed: pending_run(seed) if seed in record.damage else {**run, "status": "pending", "error": None}
        for seed, run in record.runs.items()
        if seed in record.damage
        or run["status"] == "running"
        or (run["status"] == "failed" and phase_of(seed) in retried)
    }
    for run in again.values():
        run.pop("traceback", None)
    recorder.write_runs(record.id, again)
    trial = stored_trial(spec, record._replace(runs=record.runs | again, damage={}, closed=()))
    if trial.variant != record.variant:
        name = f"{trial_folder(trial.id)}/trial.json"
        recorder.write(trial.id, name, to_json(from_json(directory.storage.read(name)) | {VARIANT: trial.variant}))
    if record.checkpointed:
        trial.checkpoints = directory.storage.names(checkpoint_folder(record.id))
        clear_checkpoints(trial, recorder)
    return trial


def clear_checkpoints(trial: Trial, recorder: Recorder) -> None:
    """Remove a trial's checkpoints, if no run will need them."""
    if trial.checkpoints is not None and not (trial.unfinished("search") or trial.unfinished("confirm")):
        recorder.delete_folder(trial.id, checkpoint_folder(trial.id))
        trial.checkpoints = None
