"""Playing without learning."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from qsweep.rl.actor import Actor
from qsweep.rl.agent import Values
from qsweep.rl.agents.exploration import choose

Episode = tuple[float, int]  # return, steps of the game


def play(
    actor: Actor, values: Values, epsilon: float, randoms: Sequence[np.random.Generator], playing: np.ndarray
) -> Iterator[Sequence[tuple[int, float, int]]]:
    """Take one action for each seed that is still `playing`, and yield the episodes that ended, until none is."""
    while playing.any():
        uniforms = np.array([random.random() for random in randoms])
        yield actor.step(choose(values(actor.replay.current), uniforms, epsilon, playing))


def score(
    actor: Actor,
    values: Values,
    epsilon: float,
    randoms: Sequence[np.random.Generator],
    playing: np.ndarray,
    episodes: int,
    actions: int = 0,
) -> list[list[Episode]]:
    """Each seed's episodes: that many, or those finished within `actions`. An unfinished one counts if it is alone."""
    playing = playing.copy()
    results: list[list[Episode]] = [[] for _ in randoms]
    for ended in itertools.islice(play(actor, values, epsilon, randoms, playing), actions or None):
        for seed, total, steps in ended:
            results[seed].append((total, steps))
            playing[seed] = bool(actions) or len(results[seed]) < episodes
    for seed in playing.nonzero()[0].tolist():
        results[seed] = results[seed] or [(float(actor.returns[seed]), int(actor.games.steps[seed]))]
    return results
