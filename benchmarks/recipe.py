"""The scores of the default settings, beside those of Stable-Baselines3's DQN: `python -m benchmarks.recipe --help`.

LunarLander needs `pip install "gymnasium[box2d]"`.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from typing import Annotated

import psutil
import typer

from benchmarks.machine import hardware, print_table

GAMES = (
    *("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "LunarLander-v3", "FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"),
    *("FrozenLake8x8-v1", "Blackjack-v1"),  # these played no part in the choice of the recipe
)
_PEER_EPISODES = 30
_PEER_LIMIT = 1000  # of a test episode's steps, in a game that has no limit of its own


def ours(env: str, steps: int, seeds: int, settings: list[str]) -> list[float]:
    """The score of each seed of `qsweep train`."""
    import qsweep

    with tempfile.TemporaryDirectory() as folder:
        train = ["train", f"env={env}", f"steps={steps}", *settings]
        command = [sys.executable, "-m", "qsweep", *train, "--seeds", str(seeds), "--out", f"{folder}/run"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return list(qsweep.load(f"{folder}/run").runs["mean"])


def peer(env: str, steps: int, seeds: int) -> list[float]:
    """Each seed's mean return over greedy episodes, after training with every default."""
    import gymnasium
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.monitor import Monitor

    def make(**options: int) -> gymnasium.Env:
        game = gymnasium.make(env, **options)
        is_tuple = isinstance(game.observation_space, gymnasium.spaces.Tuple)  # which the peer does not take
        return gymnasium.wrappers.FlattenObservation(game) if is_tuple else game

    torch.set_num_threads(1)
    scores = []
    for seed in range(seeds):
        model = DQN("MlpPolicy", make(), seed=seed, device="cpu").learn(steps)
        game = Monitor(make(max_episode_steps=gymnasium.spec(env).max_episode_steps or _PEER_LIMIT))
        game.reset(seed=1000 + seed)
        scores.append(float(evaluate_policy(model, game, _PEER_EPISODES)[0]))
    return scores


def _cpu_seconds() -> float:
    times = psutil.Process().cpu_times()
    return time.process_time() + times.children_user + times.children_system


def main(
    games: Annotated[list[str] | None, typer.Argument(help="gymnasium ids; by default, those of the docs.")] = None,
    steps: int = 100_000,
    seeds: Annotated[int, typer.Option(help="0 leaves qsweep out.")] = 10,
    peer_seeds: Annotated[int, typer.Option(help="0 leaves Stable-Baselines3 out.")] = 2,
    setting: Annotated[list[str] | None, typer.Option(help="KEY=VALUE for qsweep; may be repeated.")] = None,
) -> None:
    """Train on each game, and print the scores of greedy test episodes."""

    def row(env: str, library: str) -> list[str]:
        started = _cpu_seconds()
        scores = ours(env, steps, seeds, setting or []) if library == "qsweep" else peer(env, steps, peer_seeds)
        each, seconds = ", ".join(f"{score:.4g}" for score in sorted(scores)), _cpu_seconds() - started
        return [env, library, f"{statistics.fmean(scores):.4g}", each, f"{seconds / len(scores):.1f}"]

    libraries = [name for name, count in (("qsweep", seeds), ("Stable-Baselines3", peer_seeds)) if count]
    rows = (row(env, library) for env in games or GAMES for library in libraries)
    print_table(["Game", "Library", "Mean", "Each seed", "CPU seconds a seed"], rows)
    print(hardware("gymnasium", "stable_baselines3"))


if __name__ == "__main__":
    typer.run(main)
