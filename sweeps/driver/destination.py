"""Which directory a sweep goes to: a new one, or one that holds the same sweep or a part of it."""

import itertools
import math
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from qsweep.sweeps.driver import extension
from qsweep.sweeps.driver.history import stored_config
from qsweep.sweeps.driver.provenance import Code
from qsweep.sweeps.spec.durations import written_duration
from qsweep.sweeps.spec.schema import Spec, load_spec
from qsweep.sweeps.spec.snapshot import Snapshot
from qsweep.sweeps.spec.user_code import use_code
from qsweep.sweeps.store.directory import CLOCK, FORMAT, MANIFEST, Directory
from qsweep.sweeps.store.lock import LOCK
from qsweep.sweeps.store.migration import migrate, upgraded_manifest
from qsweep.sweeps.store.records import ClockRecord, TrialRecord, to_json
from qsweep.sweeps.store.versions import versions

_NOT_CONTENT = (LOCK, f".{MANIFEST}.", "lost+found", ".DS_Store")


class Occupied(ValueError):
    """The directory holds something else, so the sweep needs another one."""


@dataclass
class Destination:
    directory: Directory
    spec: Spec
    code: Code
    held: dict[str, Any] = field(default_factory=dict)  # the manifest of the sweep that it goes on with
    trials: list[TrialRecord] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for the user
    clock: ClockRecord = field(default_factory=ClockRecord)  # as the driver is to go on from it

    def migrate(self) -> None:
        def added(trial: TrialRecord) -> dict[str, Any]:
            config = stored_config(self.spec, trial)
            settings = config.settings | trial.settings
            return {"settings": settings, "unit": config.unit, **self.code.record(settings)}

        if self.held:
            migrate(self.directory, self.spec.objective.measure, added)

    def write_clock(self) -> None:
        """Before the manifest: afterwards, nothing shows that the spec gave a search that had ended more to do."""
        if self.clock.ended != self.directory.clock().ended:
            self.directory.storage.write(CLOCK, self.clock.as_json())

    def direct(self, search: Literal["finish", "reopen"] | None) -> None:
        """Apply `qsweep finish` or `--reopen`, and say why a search that stays ended does."""
        again = f"qsweep resume {shlex.quote(self.directory.storage.location)}"
        if search == "finish":
            self.clock = self.clock._replace(ended="finish")
        elif self.clock.ended == "time":
            if search:
                raise ValueError(f"its time limit ended this search. To go on, give it more: {again} --time +5m")
            self.notes.append(f"Its time limit has ended the search. To go on: {again} --time +5m")
        elif search:
            self.clock = ClockRecord(self.clock.seconds)
        elif self.clock.ended:
            self.notes.append(f"`qsweep finish` has ended the search. To go on: {again} --reopen")

    def write_manifest(self, planned: int) -> None:
        manifest = {"versions": versions(), "created": datetime.now(UTC).isoformat(timespec="seconds")} | self.held
        manifest = {"format": FORMAT, "name": self.spec.name, "spec": self.spec.stored(), "planned": planned} | {
            name: value for name, value in manifest.items() if name in ("versions", "created", "first_format")
        }
        self.held = manifest | self.code.manifest(self.held)
        if (content := to_json(self.held)) != self.directory.storage.find(MANIFEST):
            self.directory.storage.write(MANIFEST, content)


def places(name: str) -> Iterator[Path]:
    return (Path("runs", name if number == 1 else f"{name}-{number}") for number in itertools.count(1))


def choose(spec: Spec, out: str | None, same_code: bool = False) -> Destination:
    """`out`, or else the first of runs/NAME, runs/NAME-2... that can take the sweep. Nothing is written."""
    if out is not None:
        return check(spec, Directory(out), same_code)
    passed: dict[Path, Occupied] = {}
    for path in places(spec.name):
        try:
            destination = check(spec, Directory(path))
            break
        except Occupied as error:
            passed[path] = error
    if passed and not destination.held:
        for earlier in reversed(passed) if same_code else ():  # an edit follows the latest code
            with suppress(Occupied):
                return check(spec, Directory(earlier), same_code)
        destination.notes.append(f"This sweep goes to {path}, because {str(passed.popitem()[1]).partition('. ')[0]}.")
    return destination


def check(spec: Spec, directory: Directory, same_code: bool = False, snapshot: Snapshot | None = None) -> Destination:
    """Raises ValueError unless the directory is empty, or `spec` repeats or extends what it holds."""
    storage, where = directory.storage, directory.storage.location
    if not storage.remote and Path(where).is_file():
        raise Occupied(f"{where} is a file. Choose another --out")
    use_code(spec.code_folder, spec.modules, None if storage.remote else Path(where))
    (snapshot := snapshot or Snapshot.take(spec.code_folder, spec.all_settings)).install()
    names = [name for name in storage.names() if not name.startswith(_NOT_CONTENT)]
    if names and MANIFEST not in names:
        raise Occupied(f"{where} holds something other than a sweep ({names[0]!r}). Choose another --out")
    try:
        manifest = upgraded_manifest(directory.manifest()) if names else {}
        held = load_spec(manifest["spec"]) if "trials" in names else None
    except ValueError as error:
        raise Occupied(str(error)) from None
    if held is None:
        return Destination(directory, spec, Code.continuing(snapshot, {}))

    notes, trials = [], directory.trials()
    if manifest.get("first_format") == 1 and "recipe" not in [*spec.base, *spec.swept]:
        spec = spec.with_recipe("paper")
        notes.append(
            f"{where} holds this sweep with the defaults of an earlier qsweep, so it stays on those: recipe=paper. "
            "To train it anew with today's defaults, add recipe=modern."
        )
    if found := extension.difference(held, spec, trials):
        raise Occupied(
            f"{where} holds a different sweep: {found}. "
            "Values, samples and seeds can be added to a sweep; for anything else, choose another --out"
        )
    try:
        code = Code.continuing(snapshot, manifest, same_code)
    except ValueError as error:
        raise Occupied(f"{where} holds results of other code: {error}") from None
    if extension.lacks_samples(held, spec, trials):
        raise ValueError(
            f"{where} has drawn all its {spec.search.samples} samples, so the new values would never be tried. "
            "Raise search.samples too"
        )
    if snapshot.digests and "code" not in manifest:
        notes.append(f"{where} does not record its code, so yours is taken to be unchanged since it ran.")
    return Destination(directory, spec, code, manifest, trials, notes, _clock(held, spec, directory))


def _clock(held: Spec, spec: Spec, directory: Directory) -> ClockRecord:
    """A search that was ended early goes on if it is given more time, or more to try."""
    clock, has_more_time = directory.clock(), (spec.time or math.inf) > (held.time or math.inf)
    is_larger = extension.searches_more(held, spec)
    confirms_more = spec.stored()["confirm"] != held.stored()["confirm"]
    is_spent = clock.ended == "time" and not has_more_time and (is_larger or confirms_more)
    if is_spent or (spec.time and spec.time != held.time and spec.time <= clock.seconds):
        more = written_duration(2 * max(spec.time or 0, held.time or 0, clock.seconds))
        raise ValueError(
            f"{directory.storage.location} has run for {written_duration(clock.seconds)}, and a time limit counts all "
            f"of that. Raise it, as with --time {more}, or choose another --out"
        )
    return ClockRecord(clock.seconds) if has_more_time or is_larger else clock
