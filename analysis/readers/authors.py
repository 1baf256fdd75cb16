"""The logs in Ge and Ouyang's repository: for each run, files of one number a line and a file of notes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from qsweep.analysis.runs import Kind, Run, Sweep, whole_lines
from qsweep.analysis.values import model_name
from qsweep.sweeps.search.objective import NO_LOG
from qsweep.sweeps.store.storage import Storage

FILE = re.compile(
    r"(?P<folder>(?:.*/)?)(?P<prefix>(?P<game>[A-Za-z]+)_(?P<model>[^/]+)_(?P<agent>EpsilonGreedy|Random))"
    r"_(?P<kind>rewards|durations|losses|sample_Q|notes)(?:_?[cg]pu)?(?P<time>[-\d_:]*)\.(?:csv|txt)"
)
_GAMES = {"cartpole": "CartPole-v0", "acrobot": "Acrobot-v1", "mountaincar": "MountainCar-v0"}
# What their script used where the notes are silent, as those of the second grid are.
_SCRIPT_DEFAULTS = {"updates": 50_000, "frame_skip": 3, "update_every": 4, "batch_size": 32}


def _flag(text: str) -> bool | None:
    return {"true": True, "false": False}.get(text.lower())


def _layers(text: str) -> tuple[int, ...] | None:
    return tuple(map(int, re.findall(r"\d+", text))) or None


_KEYS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "game": ("env", str),
    "model": ("model", model_name),
    "n_trains": ("updates", int),
    "has_target_network": ("has_target", _flag),
    "target_update": ("target_update", int),
    "frame_skip": ("frame_skip", int),
    "update_frequency": ("update_every", int),
    "batch_size": ("batch_size", int),
    "gamma": ("gamma", float),
    "learning_rate": ("lr", float),
    "initial_learning_rate": ("lr", float),
    "annealing": ("lr_anneal", _flag),
    "learning_rate_annealing": ("lr_anneal", _flag),
    "optimizer": ("optimizer", lambda name: name.replace("RMSprop", "RMSProp")),
    "loss_function": ("loss", str),
    "weight_decay": ("weight_decay", float),
    "layer_sizes": ("layers", _layers),
}


class AuthorsSweep(Sweep):
    layout = "Ge and Ouyang"
    ranks_as_paper = True

    def __init__(self, storage: Storage, names: Iterable[str]) -> None:
        super().__init__(storage)
        self._files: dict[str, dict[str, str]] = {}
        self._episodes: dict[str, np.ndarray | Exception] = {}
        found = list(_pair(names))
        folders = [match["folder"] for match, _ in found]
        for match, files in found:
            alone = match["folder"] and folders.count(match["folder"]) == 1
            name = match["folder"].rstrip("/") if alone else match["folder"] + match["prefix"] + match["time"]
            self._files[name] = files
            self.runs.append(self._run(name, match))

    def _run(self, name: str, match: re.Match[str]) -> Run:
        model = "Random" if match["model"] == "NoTraining" else model_name(match["model"])
        settings: dict[str, Any] = {"env": _GAMES.get(match["game"].lower(), match["game"]), "model": model}
        run = Run(self, name, settings, "finished", 0)
        try:
            if run.learns:
                settings |= _settings(self._read(name, "notes").decode("utf-8-sig"))
                settings["agent"] = match["agent"]
            self._episodes[name] = episodes = self._read_episodes(run)
            if run.learns:
                run.updates = self._read(name, "losses").count(b"\n") or int(episodes[:, 0].max(initial=0))
                # Their runs end with an episode, a little past the budget. The margin is for the estimate.
                if run.updates < 0.999 * (_SCRIPT_DEFAULTS | settings)["updates"]:
                    run.status = "unfinished"
        except (OSError, ValueError) as error:
            self._episodes[name] = error
        return run

    def _read(self, name: str, kind: str) -> bytes:
        return self.storage.read(self._files[name][kind]) if kind in self._files[name] else b""

    def _numbers(self, name: str, kind: str) -> np.ndarray:
        content = self._read(name, kind)
        try:
            return np.array(whole_lines(content + b"\n" * content.endswith(b".0")).read().split(), float)
        except ValueError:
            raise ValueError(f"its {kind} file holds something other than numbers") from None

    def _read_episodes(self, run: Run) -> np.ndarray:
        returns = self._numbers(run.name, "rewards")
        if not np.isfinite(returns).all():
            raise ValueError("its rewards file holds something other than numbers")
        lengths = self._numbers(run.name, "durations")
        # Each step of these games pays 1 or -1, but for Acrobot's last. So the returns tell how far a run got.
        steps = np.abs(returns) + run.env.startswith("Acrobot")
        used = _SCRIPT_DEFAULTS | run.settings
        actions = np.cumsum(np.ceil(steps / max(used["frame_skip"], 1)))
        updates = np.ceil(np.maximum(actions - used["batch_size"] + 1, 0) / max(used["update_every"], 1))
        position = updates if run.learns else np.arange(1, len(returns) + 1)
        return np.column_stack([position, returns, lengths if len(lengths) == len(returns) else steps])

    def logs(self, runs: Sequence[Run], kind: Kind) -> Iterator[np.ndarray | Exception]:
        for run in runs:
            episodes = self._episodes[run.name]
            if kind == "episodes" or isinstance(episodes, Exception):
                yield episodes
            else:
                try:
                    yield self._metrics(run.name, episodes[:, 0]) if kind == "metrics" else NO_LOG
                except (OSError, ValueError) as error:
                    yield error

    def _metrics(self, name: str, updates: np.ndarray) -> np.ndarray:
        """One row for each episode, as they logged sample Q. The loss, logged for each update, is averaged."""
        metrics = np.column_stack([updates, np.full((len(updates), 2), np.nan)])
        totals = np.concatenate([[0], np.cumsum(self._numbers(name, "losses"))])
        ends = np.concatenate([[0], np.minimum(updates, len(totals) - 1)]).astype(int)
        np.divide(np.diff(totals[ends]), np.diff(ends), out=metrics[:, 1], where=np.diff(ends) > 0)
        sample_q = self._numbers(name, "sample_Q")[: len(updates)]
        metrics[: len(sample_q), 2] = sample_q
        return metrics


def _pair(names: Iterable[str]) -> Iterator[tuple[re.Match[str], dict[str, str]]]:
    """Each run's files by kind. They share a folder and a prefix, and a time too where two runs share those."""
    groups = defaultdict(list)
    for name in sorted(names):
        if match := FILE.fullmatch(name):
            groups[match["folder"], match["prefix"]].append(match)
    for group in groups.values():
        rewards = [match for match in group if match["kind"] == "rewards"]
        for run in rewards or [match for match in group if match["kind"] == "notes"]:
            own = [match for match in group if len(rewards) < 2 or match["time"] == run["time"]]
            yield run, {match["kind"]: match[0] for match in [*own, run]}


def _settings(notes: str) -> dict[str, Any]:
    settings = {}
    for line in notes.splitlines():
        key, _, text = line.partition(":")
        if known := _KEYS.get(key.strip().lower().replace(" ", "_")):
            name, read = known
            try:
                settings[name] = read(text.strip())
            except ValueError:
                raise ValueError(f"its notes have {line.strip()[:80]!r}") from None
    if settings.get("model", "").startswith("DD") and "target_update" in settings:
        settings["target_update"] = None
    return settings
