"""Turn a directory of format 1 into format 2, before a driver goes on with it.

Each file is replaced in one step, and `sweep.json` last. Either form of each file can be read, so a migration that
is killed has lost nothing, and the next driver finishes it. Checkpoints and policies stay as they are.
"""

import math
from collections.abc import Callable
from typing import Any

from qsweep.sweeps.search.objective import Logs, mean_over_seeds, score
from qsweep.sweeps.search.state import FINAL, Rung, phase_of
from qsweep.sweeps.store import format_1, logs
from qsweep.sweeps.store.directory import FORMAT, MANIFEST, Directory, run_folder, trial_folder
from qsweep.sweeps.store.records import Provenance, TrialRecord, from_json, pending_run, rungs_json, to_json


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew no other recipe than the paper's."""
    if manifest["format"] == FORMAT:
        return manifest
    spec = manifest["spec"] | {"base": {"recipe": "paper"} | manifest["spec"].get("base", {})}
    return manifest | {"format": FORMAT, "first_format": 1, "revision": format_1.REVISION, "spec": spec}


def migrate(directory: Directory, measure: str, added: Callable[[TrialRecord], dict[str, Any]]) -> None:
    """`added` gives the keys that a trial's record gains."""
    storage, manifest = directory.storage, directory.manifest()
    if manifest["format"] == FORMAT:
        return
    provenance = Provenance(revision=format_1.REVISION, code={}, versions=manifest.get("versions", {}))
    for trial in directory.verified_trials(measure):
        read = {seed: _migrate_run(directory, trial, seed, provenance) for seed in trial.runs}
        if trial.rungs:
            searched = [own for seed, own in read.items() if phase_of(seed) == "search"]
            rungs = [_with_seeds(rung, measure, searched) for rung in trial.rungs]
            storage.write(f"{trial_folder(trial.id)}/rungs.json", rungs_json(rungs, trial.unit))
        name = f"{trial_folder(trial.id)}/trial.json"
        storage.write(name, to_json(from_json(storage.read(name)) | added(trial)))
    storage.write(MANIFEST, to_json(upgraded_manifest(manifest)))


def _migrate_run(directory: Directory, trial: TrialRecord, seed: int, provenance: Provenance) -> Logs:
    storage, folder, run = directory.storage, run_folder(trial.id, seed), trial.runs[seed]
    stored = {file: content for file in logs.COLUMNS if (content := storage.find(f"{folder}/{file}"))}
    try:
        files = {file: format_1.upgraded_log(file, content, trial.settings) for file, content in stored.items()}
        rows = {file: logs.read_rows(content) for file, content in files.items()}
    except ValueError:
        trial.damage[seed] = "a log is damaged"
    if seed in trial.damage:
        storage.write(f"{folder}/run.json", to_json(pending_run(seed)))
        return Logs()
    for file, content in files.items():
        if content != stored[file]:
            storage.write(f"{folder}/{file}", content)
    episodes = rows.get("episodes.csv") or [{"step": 0}]
    run["steps"] = format_1.steps_at(trial.settings, run["updates"]) or int(episodes[-1]["step"])
    run["provenance"] = provenance
    for row in rows.get("metrics.csv", [])[-1:]:
        run["metrics"] = logs.as_json(row)
    if run["status"] in FINAL:
        run["logs"] = {file: logs.checksum(content) for file, content in files.items()}
    storage.write(f"{folder}/run.json", to_json(run))
    return Logs(*(logs.table(rows.get(f"{kind}.csv", []), kind, "updates") for kind in ("episodes", "evaluations")))


def _with_seeds(rung: Rung, measure: str, runs: list[Logs]) -> Rung:
    """A trial may have gained seeds since it was judged. Its score shows how many it had."""
    scores = [score(measure, own, rung.position) for own in runs]
    for seeds in range(len(scores), 0, -1):
        mean = mean_over_seeds(scores[:seeds])
        if mean is not None and rung.score is not None and math.isclose(mean, rung.score, rel_tol=1e-9):
            return rung._replace(seeds=seeds)
    return rung
