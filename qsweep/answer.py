"""What a search found, in a few lines: each game's winner, its score beside the untuned one's, its spec and policy."""

import os
from collections.abc import Iterator

from qsweep.analysis.ranking import Entry
from qsweep.analysis.results import Results
from qsweep.analysis.stats.inference import interval
from qsweep.sweeps.search.ranking import winner
from qsweep.sweeps.spec.labels import label
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.store.directory import SHARED_WINNER, Directory, trial_folder
from qsweep.sweeps.store.migration import upgraded_manifest
from qsweep.sweeps.store.records import from_json
from qsweep.sweeps.wording import counted, printable_lines


def answer(directory: Directory, results: Results) -> str:
    """Of a sweep that has ended. `results` are that directory's alone."""
    spec, storage = load_spec(upgraded_manifest(directory.manifest())["spec"]), directory.storage
    rankings, policies = results.study().rankings, results.best()

    def path(name: str) -> str:
        whole = f"{storage.location.partition('?')[0]}/{name}"
        return whole if storage.remote else min(whole, os.path.relpath(whole), key=len)

    def settings(entry: Entry) -> str:
        record = from_json(storage.read(f"{trial_folder(entry.id)}/trial.json"))
        return label(spec, record["settings"], record.get("variant"))

    def rows(env: str, named: dict) -> Iterator[tuple[str, str]]:
        entries = {entry.id: entry for entry in rankings.get(env, ())}
        if not (best := winner(entries.values())):
            yield "winner", "none: no configuration finished all its seeds"
            return
        yield "winner", _score(best)
        if spec.confirm and spec.confirm.untuned:
            untuned = entries.get(named.get("untuned", ""))
            yield "untuned", "the winner: nothing better was found" if untuned is best else _score(untuned)
        yield "settings", settings(best)
        yield "spec", path(named["spec"])
        if env in policies and not policies[env].is_own_trainer:
            yield "policy", path(f"{policies[env].name}/policy.pt")
        if shared := entries.get(named.get("shared", "")):
            yield "shared", f"{_score(shared)}, with {path(SHARED_WINNER)}"

    blocks = [
        "\n".join([env, *(f"  {name + ':':<11}{value}" for name, value in rows(env, named))])
        for env, named in directory.winners().items()
    ]
    return printable_lines("\n\n".join(blocks))


def _score(entry: Entry | None) -> str:
    if entry is None or entry.tier or entry.lost_confirmation:
        return f"no score ({entry.status if entry else 'not trained'})"
    scores = entry.confirmed if entry.is_confirmed else entry.scores
    low, high = interval(scores)
    spread = "" if low is None else f" (95% interval {_number(low)} to {_number(high or 0)})"
    seeds = counted(len(scores), "fresh seed" if entry.is_confirmed else "tuning seed")
    return f"{_number(scores.mean())}{spread} on {seeds}" + ", not confirmed" * (not entry.is_confirmed)


def _number(score: float) -> str:
    return f"{score:,.1f}" if abs(score) >= 10 else f"{score:.3g}"
