"""Saved policies: choosing one from a sweep, scoring it, and filming it."""

import itertools
import os
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qsweep.analysis.formats import Column, Row, Table
from qsweep.analysis.results import Results, load
from qsweep.analysis.statistics import interval
from qsweep.rl.games.catalog import describe, is_compiled
from qsweep.sweeps.spec.user_code import use_games
from qsweep.sweeps.store.storage import open_storage

if TYPE_CHECKING:
    from qsweep.rl.policy import Policy

# Training's test phases are seeded by the run's seed. These episodes are new to every run, and so to its ranking.
_FIRST_SEED = 1_000_000
_SCORES = ("mean", "ci_low", "ci_high", "std", "max", "min")


class Saved(NamedTuple):
    name: str
    policy: "Policy"
    directory: str | None  # the sweep that it lies in

    def find_game(self, folder: Path) -> None:
        """Let a `module:id` game be imported from `folder`. Raises ValueError unless the policy can play it."""
        env = self.policy.config.env
        use_games(folder, [env], Path(self.directory) if self.directory else None)
        try:
            describe(self.policy.config)
        except ValueError:
            if ":" in env and find_spec(module := env.partition(":")[0].partition(".")[0]) is None:
                raise ValueError(
                    f"the game {env!r} needs the module {module!r}. Name its folder with --games"
                ) from None
            raise


def saved_policies(source: str | os.PathLike[str] | Results, where: Mapping[str, Any]) -> list[Saved]:
    """The policy that `source` names, or for each environment the best run of its best finished configuration."""
    if not isinstance(source, Results):
        if re.search(r"(\.pt|(^|/)trials/[^/]+/seed-\d+/?)$", location := os.fspath(source)):
            if where:
                raise ValueError(f"{location} is one run, so there is nothing to choose from")
            return [_one_run(location)]
        source = load(source)
    best = source.best(where).values()
    found = [_read(run.sweep.storage.location, f"{run.name}/policy.pt", in_sweep=True) for run in best]
    if not found:
        raise ValueError("there is no policy yet: no configuration that learns has finished all its seeds")
    return found


def _one_run(location: str) -> Saved:
    file = location if location.endswith(".pt") else f"{location.rstrip('/')}/policy.pt"
    file = file if "://" in file else str(Path(file).expanduser().absolute())
    sweep, trials, rest = file.rpartition("/trials/")
    if trials and re.fullmatch(r"[^/]+/seed-\d+/[^/]+", rest):
        return _read(sweep, f"trials/{rest}", in_sweep=True)
    folder, _, name = file.rpartition("/")
    return _read(folder or "/", name, in_sweep=False)


def _read(location: str, name: str, in_sweep: bool) -> Saved:
    if (content := open_storage(location).find(name)) is None:
        raise ValueError(f"{location} has no {name}. A run keeps a policy only once it has finished")
    from qsweep.rl.policy import Policy

    try:
        return Saved(name.removesuffix("/policy.pt"), Policy.from_bytes(content), location if in_sweep else None)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def score_table(policies: Sequence[Saved], episodes: int, epsilon: float | None, seed: int, stock: bool) -> Table:
    """With `stock`, a compiled game has a second row, played in gymnasium's own code from the same starts."""

    def row(saved: Saved, compiled: bool) -> Row:
        config = saved.policy.config
        chance = config.eval_epsilon if epsilon is None else epsilon
        returns = np.array([total for total, _ in saved.policy.play(episodes, chance, _FIRST_SEED + seed, compiled)])
        scores = (returns.mean(), *interval(returns), returns.std(), returns.max(), returns.min())
        return {
            "env": config.env,
            "game": "compiled" if compiled else "ALE" if config.is_atari else "gymnasium",
            **{name: score if score is None else float(score) for name, score in zip(_SCORES, scores, strict=True)},
            "episodes": episodes,
            "epsilon": chance,
            "policy": saved.name,
        }

    rows = [
        row(saved, compiled)
        for saved in policies
        for compiled in ([True, False][: 1 + stock] if is_compiled(saved.policy.config) else [False])
    ]
    columns = [Column(name, "score" if name in _SCORES else "plain") for name in rows[0]]
    return Table(columns, rows, ["The interval is over this one policy's episodes, not over seeds."])


def write_gif(policy: "Policy", out: Path, most_frames: int, epsilon: float | None, seed: int, stock: bool) -> None:
    """One episode, a picture for each action."""
    from PIL import Image

    config = policy.config
    pictures = policy.pictures(config.eval_epsilon if epsilon is None else epsilon, _FIRST_SEED + seed, not stock)
    first, *others = (
        Image.fromarray(picture).quantize(method=Image.Quantize.FASTOCTREE)
        for picture in itertools.islice(pictures, most_frames)
    )
    milliseconds = max(40, 20 * config.frame_skip)  # 50 steps a second, which is CartPole's real time
    first.save(file := BytesIO(), "GIF", save_all=True, append_images=others, duration=milliseconds, loop=0)
    open_storage(out.parent).write(out.name, file.getvalue())
