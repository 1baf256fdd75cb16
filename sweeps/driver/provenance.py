"""Which code a sweep's results come from: the learner's revision, and the user's own modules."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from qsweep.rl.revision import REVISION
from qsweep.sweeps.spec.snapshot import Digests, Snapshot, version


@dataclass(frozen=True)
class Code:
    snapshot: Snapshot
    versions: dict[str, str]
    """For each module. It is made from the digests, and outlasts an edit that the user says changed nothing."""

    @classmethod
    def continuing(cls, snapshot: Snapshot, manifest: Mapping[str, Any], same_code: bool = False) -> Self:
        """Raises ValueError if the sweep of this manifest was made by other code."""
        if (revision := manifest.get("revision", REVISION)) != REVISION:
            raise ValueError(
                f"its runs were made by revision {revision} of qsweep's learner, which learnt by another rule than "
                f"today's revision {REVISION}. Choose another --out"
            )
        versions, held = {}, _held(manifest)
        for module, digests in snapshot.digests.items():
            versions[module] = version(digests)
            if (old := held.get(module)) and versions[module] != old["version"]:
                if not same_code and (changed := _changed(old["files"], digests)):
                    raise ValueError(
                        f"{', '.join(changed)} {'have' if changed[1:] else 'has'} changed since its runs were made. "
                        "Choose another --out, or add --same-code if the edit cannot change any result"
                    )
                versions[module] = old["version"]
        return cls(snapshot, versions)

    def manifest(self, held: Mapping[str, Any]) -> dict[str, Any]:
        """Its part of sweep.json."""
        own = {
            module: {"version": self.versions[module], "files": files}
            for module, files in self.snapshot.digests.items()
        }
        return {"revision": REVISION, "code": _held(held) | own}

    def record(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Its part of a trial.json."""
        return {
            "revision": REVISION,
            "code": {module: self.versions[module] for module in self.snapshot.used_by(settings)},
        }

    def files(self, settings: Mapping[str, Any]) -> Digests:
        return {name: digest for files in self.snapshot.used_by(settings).values() for name, digest in files.items()}


def _held(manifest: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    code = manifest.get("code", {})
    if not isinstance(code, dict) or not all(
        isinstance(own, dict) and isinstance(own.get("files"), dict) and "version" in own for own in code.values()
    ):
        raise ValueError("the record of its code in sweep.json is damaged")
    return code


def _changed(old: Digests, new: Digests) -> list[str]:
    return sorted(name for name in old | new if old.get(name) != new.get(name))
