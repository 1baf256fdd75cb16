"""Playing without learning."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from qsweep.rl.actor import Actor
from qsweep.rl.agents.agent import Values
from qsweep.rl.agents.exploration import EpsilonGreedy
from qsweep.rl.streams import Uniforms

Episode = tuple[float, int]  # return, steps of the game


def play(
    actor: Actor, values: Values, epsilon: float, randoms: Sequence[np.random.Generator], playing: np.ndarray
) -> Iterator[Sequence[tuple[int, float, int]]]:
    """Take one action for each seed that is still `playing`, and yield the episodes that ended, until none is."""
    uniforms, policy = Uniforms(list(randoms)), EpsilonGreedy(len(randoms))
    while np.count_nonzero(playing):
        q = values(actor.observer.current())
        yield actor.step(policy.choose(q, actor.games.masks, uniforms.take(1), epsilon, playing))


def score(
    actor: Actor,
    values: Values,
    epsilon: float,
    randoms: Sequence[np.random.Generator],
    playing: np.ndarray,
    episodes: int,
    actions: int = 0,
    max_actions: int = 0,
    min_episodes: int = 1,
) -> list[list[Episode]]:
    """Each seed's episodes: that many, or those finished within `actions`. An unfinished one counts if it is alone.

    After `max_actions`, a seed that has `min_episodes` finishes the episode that it is in, and starts no other.
    """
    playing = playing.copy()
    results: list[list[Episode]] = [[] for _ in randoms]
    for taken, ended in enumerate(itertools.islice(play(actor, values, epsilon, randoms, playing), actions or None), 1):
        for seed, total, steps in ended:
            results[seed].append((total, steps))
            wanted = min(min_episodes, episodes) if 0 < max_actions <= taken else episodes
            playing[seed] = bool(actions) or len(results[seed]) < wanted
    for seed in playing.nonzero()[0].tolist():
        results[seed] = results[seed] or [(float(actor.returns[seed]), int(actor.games.steps[seed]))]
    return results
