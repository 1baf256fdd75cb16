"""Epsilon-greedy choice among the legal actions. A random action may be held for a while (Dabney et al., 2020)."""

from typing import Any

import numpy as np
from numba import njit

from qsweep.rl.replay.ring import IDLE

_NO_MASKS = np.ones((0, 0), bool)


@njit(cache=True)
def _choose(
    q: np.ndarray,
    masks: np.ndarray,
    uniforms: np.ndarray,
    epsilon: float,
    playing: np.ndarray,
    longest: int,
    held: np.ndarray,
    explored: np.ndarray,
) -> np.ndarray:
    actions = np.empty(len(q), np.int64)
    legal = np.empty(q.shape[1], np.int64)
    for seed in range(len(q)):
        count = best = 0
        for action in range(q.shape[1]):
            if not masks.size or masks[seed, action]:
                if not count or q[seed, action, 0] > q[seed, best, 0]:
                    best = action
                legal[count] = action
                count += 1
        choice, left = held[seed, 0], held[seed, 1] - 1
        if left < 0 or (masks.size and not masks[seed, choice]):
            choice, left = best, 0
            if uniforms[seed, 0] < epsilon and count:
                # A draw below epsilon is uniform there, so it also picks the action, and then how long to hold it.
                draw = uniforms[seed, 0] / epsilon * count
                choice = legal[min(int(draw), count - 1)]
                left = min(int(1 / (1 - draw % 1)), longest) - 1
        held[seed, 0], held[seed, 1], explored[seed] = choice, left, choice != best
        actions[seed] = choice if playing[seed] else IDLE
    return actions


class EpsilonGreedy:
    """A random action is taken k times or more in a row with the chance 1/k, and at most `longest` times."""

    def __init__(self, seeds: int, longest: int = 1) -> None:
        self.longest = longest
        self.held = np.zeros((seeds, 2), np.int64)  # the last action, and how many more times to take it
        self.explored = np.zeros(seeds, bool)  # whether the last action differed from the greedy one

    def choose(
        self, q: np.ndarray, masks: np.ndarray | None, uniforms: np.ndarray, epsilon: float, playing: np.ndarray
    ) -> np.ndarray:
        """An action for each seed, from q (seeds, actions, 1), masks (seeds, actions) and uniforms (seeds, 1)."""
        masks = _NO_MASKS if masks is None else masks
        return _choose(q, masks, uniforms, epsilon, playing, self.longest, self.held, self.explored)

    def release(self, seed: int) -> None:
        """An action is not held into the next episode."""
        self.held[seed, 1] = 0

    def state(self) -> dict[str, Any]:
        return {"held": self.held}

    def restore(self, state: dict[str, Any]) -> None:
        self.held[...] = state.get("held", 0)  # format 1 held no actions
