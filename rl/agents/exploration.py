"""The choice of an action from its Q-values."""

import numpy as np
from numba import njit

from qsweep.rl.replay.ring import IDLE


@njit(cache=True)
def choose(q: np.ndarray, uniforms: np.ndarray, epsilon: float, playing: np.ndarray) -> np.ndarray:
    """Epsilon-greedy actions from q (seeds, actions, 1). A draw below epsilon is uniform there, and picks too."""
    actions = np.empty(len(q), np.int64)
    for seed in range(len(q)):
        best = 0
        for action in range(1, q.shape[1]):
            if q[seed, action, 0] > q[seed, best, 0]:
                best = action
        if uniforms[seed] < epsilon:
            best = min(int(uniforms[seed] / epsilon * q.shape[1]), q.shape[1] - 1)
        actions[seed] = best if playing[seed] else IDLE
    return actions
