"""The configurations that are timed."""

from collections.abc import Sequence
from typing import Any

from qsweep.rl.config import Config
from qsweep.sweeps.spec.schema import load_spec

GAMES = {"cartpole": 32, "mountaincar": 96, "acrobot": 320}  # components


def _on(game: str, model: str, **settings: Any) -> Config:
    return Config(recipe="paper", env=game, model=model, pca_components=GAMES[game], **settings)


def _atari(**settings: Any) -> Config:
    return load_spec("sprague-quick").config({"lr": 0.0002, "epsilon_decay": 1000} | settings)


BESIDE_PEER = {
    **{f"pca-{game}": _on(game, "DQN-PCA") for game in GAMES},
    **{f"gs-{game}": _on(game, "DQN-GS") for game in GAMES},
    "state-cartpole": _on("cartpole", "DQN", observation="state"),
    "own-network": _on("cartpole", "DQN", observation="state", network="benchmarks.own_network:Net"),
    "atari": _atari(),
    "atari-pca": _atari(model="DQN-PCA", pca_components=128),
}

_MODELS = [f"{d}{model}" for model in ("DQN-PCA", "DQN-GS", "DQCNN-PCA", "DQCNN-PCA-Mini") for d in ("", "D")]
_CHANGES: dict[str, dict[str, Any]] = {
    "batch32": {"batch_size": 32},
    "history4": {"history": 4},
    "priority": {"priority": 0.6},
    "nstep3": {"n_step": 3},
    "dueling": {"dueling": True},
    "adam-target": {"optimizer": "Adam", "target_update": 1000},
}
SURVEY = {
    **{f"{model.lower()}-{game}": _on(game, model) for game in GAMES for model in _MODELS},
    **{
        f"{model.lower()}-{name}": _on("cartpole", model, **change)
        for model in ("DQN-PCA", "DQN-GS")
        for name, change in _CHANGES.items()
    },
    "dqn-pca-layers16": _on("cartpole", "DQN-PCA", layers=16),
    "dqn-pca-layers512-512": _on("cartpole", "DQN-PCA", layers="512-512"),
    "state-cartpole": BESIDE_PEER["state-cartpole"],
    "gymnasium-state": Config(recipe="paper", env="CartPole-v1", model="DQN", observation="state"),
    "gymnasium-pixels": Config(recipe="paper", env="CartPole-v1", model="DQN-PCA", pca_components=32),
    "atari": _atari(),
    "atari-2015": _atari(atari_protocol=2015, channels="32-64-64", kernels="8-4-3", strides="4-2-1", head_layers=512),
    "atari-pca": BESIDE_PEER["atari-pca"],
}


def chosen(rows: dict[str, Config], words: Sequence[str]) -> dict[str, Config]:
    """The rows that a word names, or else whose names hold it. No word chooses them all."""
    names = []
    for word in words or rows:
        if not (found := [word] if word in rows else [name for name in rows if word in name]):
            raise ValueError(f"no row matches {word!r}. The rows: {', '.join(rows)}")
        names += found
    return {name: rows[name] for name in names}
