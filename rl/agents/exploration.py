"""Epsilon-greedy choice among the legal actions. A random action may be held for a while (Dabney et al., 2020)."""

from typing import Any

import numpy as np

from qsweep.rl.native.structs import Bools1, Bools2, Doubles2, Floats3, Ints1, Ints2, Struct, compiled
from qsweep.rl.replay.ring import IDLE


class EpsilonGreedy(Struct):
    """A random action is taken k times or more in a row with the chance 1/k, and at most `longest` times."""

    longest: int
    actions: Ints1  # the last choice
    held: Ints2  # the last action, and how many more times to take it
    explored: Bools1  # whether the last action differed from the greedy one

    def __init__(self, seeds: int, longest: int = 1) -> None:
        self.longest, self.actions = longest, np.zeros(seeds, np.int64)
        self.held, self.explored = np.zeros((seeds, 2), np.int64), np.zeros(seeds, bool)

    @compiled
    def choose(self, q: Floats3, masks: Bools2, uniforms: Doubles2, epsilon: float, playing: Bools1) -> None:
        """From q (seeds, actions, 1), uniforms (seeds, 1) and masks (seeds, actions), which may be empty."""
        held = self.held
        for seed in range(len(q)):
            count = best = 0
            for action in range(q.shape[1]):
                if not masks.size or masks[seed, action]:
                    if not count or q[seed, action, 0] > q[seed, best, 0]:
                        best = action
                    count += 1
            choice, left = held[seed, 0], held[seed, 1] - 1
            if left < 0 or (masks.size and not masks[seed, choice]):
                choice, left = best, 0
                if uniforms[seed, 0] < epsilon and count:
                    # A draw below epsilon is uniform there, so it also picks the action, and then how long to hold it.
                    draw = uniforms[seed, 0] / epsilon * count
                    choice, skipped = -1, min(int(draw), count - 1)
                    while skipped >= 0:
                        choice += 1
                        skipped -= not masks.size or masks[seed, choice]
                    left = min(int(1 / (1 - (draw - int(draw)))), self.longest) - 1
            held[seed, 0], held[seed, 1], self.explored[seed] = choice, left, choice != best
            self.actions[seed] = choice if playing[seed] else IDLE

    @compiled
    def release(self, seed: int) -> None:
        """An action is not held into the next episode."""
        self.held[seed, 1] = 0

    def state(self) -> dict[str, Any]:
        return {"held": self.held}

    def restore(self, state: dict[str, Any]) -> None:
        self.held[...] = state.get("held", 0)  # format 1 held no actions
