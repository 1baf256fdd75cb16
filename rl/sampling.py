"""States of a random policy, and the PCA basis that is fitted on them."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from qsweep.pca.basis import Basis
from qsweep.rl.config import Config
from qsweep.rl.games.catalog import is_compiled, make_games, sample_gap
from qsweep.rl.games.interface import Games, random_actions

_FITTED, _HELD_OUT = 1, 2  # spawn keys, which set these episodes apart from each other and from any run's
_MOST_HELD_OUT = 1000


def random_states(
    config: Config, count: int, length: int, seed: int | np.random.SeedSequence
) -> tuple[np.ndarray, np.ndarray | None]:
    """(count, length, *shape) runs of consecutive observations, and the game's masks at their ends, if it has any.

    Before an episode's start, its first observation repeats.
    """
    windows, masks = [], []
    for batch, games in _play(config, count, length, seed):
        windows.append(batch)
        if games.masks is not None:
            masks.append(games.masks[: len(batch)].copy())
    return np.concatenate(windows), np.concatenate(masks) if masks else None


def fit_basis(config: Config) -> Basis:
    from qsweep.pca.fit import fit

    length = 2 if config.observation == "pixels" else 1
    sample = _play(config, config.pca_states, length, np.random.SeedSequence(0, spawn_key=(0, _FITTED)))
    states = (_states(windows) for windows, _ in sample)
    try:
        basis = fit(states, variance=config.pca_variance, components=config.pca_components)
    except ValueError as error:
        raise ValueError(f"no PCA basis for {config.env}: {error}") from error

    cheap = config.recipe == "paper" or is_compiled(config) or config.is_atari
    count = min(max(config.pca_states if cheap else config.pca_states // 10, 100), _MOST_HELD_OUT)
    others: list[np.ndarray] = []
    liveliest = -1.0
    for windows, games in _play(config, count, length, np.random.SeedSequence(0, spawn_key=(0, _HELD_OUT))):
        others.append(_states(windows))
        # The figure's example is the liveliest of the first few, since many states are blank.
        if len(others) <= 8 and (motion := float(np.abs(others[-1][0].ravel() - basis.mean).sum())) > liveliest:
            liveliest = motion
            basis = replace(basis, picture=games.picture(0), frame=windows[0, -1], state=others[-1][0])
    return replace(basis, held_out=basis.kept_of(np.concatenate(others)))


def _states(windows: np.ndarray) -> np.ndarray:
    frames = windows.astype(np.float32)
    return (frames[:, 1] - frames[:, 0] if frames.shape[1] == 2 else frames[:, 0]) / 255


def _play(
    config: Config, count: int, length: int, seed: int | np.random.SeedSequence
) -> Iterator[tuple[np.ndarray, Games]]:
    """Batches of windows, one from each game, and the games as they stand at each window's end.

    Between windows the games run on undrawn.
    """
    players, gap = 8 if is_compiled(config) else 1, sample_gap(config, count)
    if length > 1 or config.recipe == "paper":
        gap = max(gap, 1)  # without gaps of random length, windows could fall in step with episodes of a fixed length
    stream = np.random.default_rng(seed)
    seeds = [np.random.SeedSequence(entropy) for entropy in stream.integers(2**63, size=players).tolist()]
    with closing(make_games(config, seeds)) as games:
        shape, dtype = games.observations.shape[1:], games.observations.dtype
        for done in range(0, count, players):
            windows = np.empty((players, length, *shape), dtype)
            undrawn = int(stream.integers(2 * gap + 1))
            for step, actions in enumerate(stream.integers(games.actions, size=(undrawn + length, players)), -undrawn):
                games.draw = step >= 0
                games.step(actions if games.masks is None else random_actions(games, stream))
                if step >= 0:
                    windows[:, step] = games.observations
                for i in games.over.nonzero()[0].tolist():
                    games.reset(i)
                    if step >= 0:
                        windows[i, : step + 1] = games.observations[i]
            yield windows[: count - done], games
