"""winners.json, and each environment's winner as a spec."""

import json
import os
import re
from pathlib import Path
from typing import Any

import yaml

from qsweep.sweeps.driver.env_search import EnvSearch
from qsweep.sweeps.search.trial import Trial
from qsweep.sweeps.spec.labels import file_name
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.seeds import written_seeds
from qsweep.sweeps.spec.user_code import modules_in, modules_named
from qsweep.sweeps.spec.variants import VARIANT
from qsweep.sweeps.store.directory import SHARED_WINNER, WINNERS, Directory
from qsweep.sweeps.store.recorder import Recorder
from qsweep.sweeps.store.records import to_json


class Winners:
    def __init__(self, spec: Spec, directory: Directory, recorder: Recorder) -> None:
        self._spec, self._storage, self._recorder = spec, directory.storage, recorder
        self._entries = directory.winners()

    def withdraw(self, env: str) -> None:
        """The search goes on, so its winner of before may be one no longer."""
        if env in self._entries:
            if "shared" in self._entries[env]:
                self._recorder.delete(WINNERS, SHARED_WINNER)
            self._replace(env, None)

    def record(self, env: str, search: EnvSearch) -> None:
        best, file = search.leader if search.decided else None, None
        if best:
            alike = [other for other in self._spec.envs if file_name(other).lower() == file_name(env).lower()]
            file = f"winners/{file_name(env)}{f'-{alike.index(env) + 1}' if len(alike) > 1 else ''}.yaml"
            self._recorder.write(WINNERS, file, self._as_spec(best))
        candidates = [trial.id for trial in search.candidates or ()]
        entry = {"candidates": candidates, "winner": best.id if best else None, "spec": file}
        if search.untuned:
            entry["untuned"] = search.untuned
        if shared := search.shared_best:
            entry["shared"] = shared.id
            self._recorder.write(WINNERS, SHARED_WINNER, self._as_shared_spec(shared))
        self._replace(env, entry)

    def _replace(self, env: str, entry: dict[str, Any] | None) -> None:
        old = str(self._entries.pop(env, {}).get("spec"))
        self._entries |= {env: entry} if entry else {}
        if all(other.get("spec") != old for other in self._entries.values()) and re.fullmatch(
            r"winners/[^/]+\.yaml", old
        ):
            self._recorder.delete(WINNERS, old)
        ordered = {env: self._entries[env] for env in self._spec.envs if env in self._entries}
        self._recorder.write(WINNERS, WINNERS, to_json(ordered))

    def _as_spec(self, best: Trial) -> bytes:
        """With every setting that applies, the swept ones first."""
        settings = dict.fromkeys(name.partition(".")[0] for name in self._spec.spaces[best.variant]) | best.settings
        return self._written("winner", {"base": {name: value for name, value in settings.items() if value is not None}})

    def _as_shared_spec(self, best: Trial) -> bytes:
        """With the settings that were typed or drawn. The recipe chooses the others for each game."""
        stored = self._spec.narrowed(best.variant).stored()["base"]
        drawn = {name: value for name, value in (best.point or {}).items() if name not in ("env", VARIANT)}
        base = json.loads(json.dumps(stored | self._spec.objective.settings | drawn))  # tuples become lists
        return self._written("shared", {"base": base, "space": {"env": self._spec.envs}})

    def _written(self, kind: str, settings: dict[str, Any]) -> bytes:
        spec = self._spec
        written = {"name": f"{spec.name[:70]}-{kind}", **settings}
        written |= {} if spec.race else {"seeds": written_seeds(spec.seeds)}
        written["objective"] = spec.objective.measure
        if not self._storage.remote and modules_in(spec.code_folder, modules_named(settings)):
            written["folder"] = os.path.relpath(spec.code_folder.resolve(), Path(self._storage.location, "winners"))
        return yaml.safe_dump(written, sort_keys=False, default_flow_style=None).encode()
