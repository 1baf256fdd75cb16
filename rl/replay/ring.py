"""A ring of observations for each seed, each stored once, from which states and n-step transitions are read.

A slot holds an observation and what followed it. An episode's last observation, and the newest, have no action.
A position counts observations from the run's start; its slot is the position modulo the capacity.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from qsweep.rl.config import Config
from qsweep.rl.replay import priorities
from qsweep.rl.replay.formats import row_format

IDLE, BEGIN = -1, -2  # in place of an action: nothing happened; a new episode began
_STEP = np.dtype([("action", "i4"), ("reward", "f4"), ("age", "i2"), ("terminal", "?"), ("cuts", "?")], align=True)
_CHUNK_BYTES = 1 << 24


class States(NamedTuple):
    rows: np.ndarray  # (seeds, slots, size); the last row is blank
    slots: np.ndarray  # (seeds, batch, window), oldest first; before its start, an episode repeats its first slot


class Batch(NamedTuple):
    states: States
    next_states: States
    actions: np.ndarray  # (seeds, 1, batch)
    returns: np.ndarray  # (3, seeds, 1, batch): summed rewards, the discount of the next state's value, weights
    masks: np.ndarray | None = None  # (seeds, actions, batch): the legal actions, if the game has masks
    next_masks: np.ndarray | None = None


@njit(cache=True, inline="always")
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):  # numba's slice assignment is several times slower
        target[i] = source[i]


@njit(cache=True)
def gather(rows: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """(seeds, batch, window * size)"""
    seeds, batch, window = slots.shape
    out = np.empty((seeds, batch, window, rows.shape[2]), rows.dtype)
    for seed in range(seeds):
        for i in range(batch):
            for w in range(window):
                _copy(rows[seed, slots[seed, i, w]], out[seed, i, w])
    return out.reshape(seeds, batch, -1)


@njit(cache=True, inline="always")
def _fill_window(steps: np.ndarray, slot: int, window: np.ndarray) -> None:
    for w in range(len(window)):
        earlier = slot - min(len(window) - 1 - w, steps[slot].age)
        window[w] = earlier if earlier >= 0 else earlier + len(steps)


@njit(cache=True)
def _record(
    steps: np.ndarray,
    queue: np.ndarray,
    cursors: np.ndarray,
    trees: np.ndarray,
    largest_rewards: np.ndarray,
    reward_sizes: np.ndarray,
    current: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    terminal: np.ndarray,
    cuts: np.ndarray,
) -> None:
    capacity, window = steps.shape[1], current.shape[2]
    for seed in range(len(steps)):
        if actions[seed] == IDLE:
            continue
        newest, oldest, end = cursors[seed]
        age = 0
        if actions[seed] != BEGIN:
            step = steps[seed, newest % capacity]
            step.action, step.reward, step.terminal = actions[seed], rewards[seed], terminal[seed]
            step.cuts = cuts[seed]
            reward_sizes[seed, 0] += abs(step.reward)
            reward_sizes[seed, 1] += step.reward != 0
            largest_rewards[seed] = max(largest_rewards[seed], abs(step.reward))
            age = min(step.age + 1, window)
            queue[seed, end % capacity] = newest
            end += 1
            if trees.size:
                priorities.assign(trees[seed], newest % capacity, trees[seed, 0])
        newest += 1
        # A transition leaves as soon as the start of its state is overwritten.
        while oldest < end and queue[seed, oldest % capacity] - window < newest - capacity:
            if trees.size:
                priorities.assign(trees[seed], queue[seed, oldest % capacity] % capacity, 0.0)
            oldest += 1
        step = steps[seed, newest % capacity]
        step.action, step.age = IDLE, age
        cursors[seed, 0], cursors[seed, 1], cursors[seed, 2] = newest, oldest, end
        _fill_window(steps[seed], newest % capacity, current[seed, 0])


@njit(cache=True)
def _store(rows: np.ndarray, current: np.ndarray, actions: np.ndarray, observations: np.ndarray) -> None:
    for seed in range(len(rows)):
        if actions[seed] != IDLE:
            _copy(observations[seed], rows[seed, current[seed, 0, -1]])


@njit(cache=True)
def _draw(queue: np.ndarray, cursors: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    slots = np.empty(uniforms.shape, np.int64)
    capacity = queue.shape[1]
    for seed in range(len(slots)):
        _, oldest, end = cursors[seed]
        for i in range(uniforms.shape[1]):
            slots[seed, i] = queue[seed, (oldest + int(uniforms[seed, i] * (end - oldest))) % capacity] % capacity
    return slots


@njit(cache=True)
def _follow(
    steps: np.ndarray, slots: np.ndarray, window: int, n_step: int, gamma: float, returns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sum up to `n_step` rewards from each slot.

    The sum ends sooner where the episode, or what has been seen of it, ends, and before an action that `cuts` it.
    """
    seeds, batch = slots.shape
    windows, actions = np.empty((2, seeds, batch, window), np.int64), np.empty((seeds, 1, batch), np.int64)
    for seed in range(seeds):
        ring = steps[seed]
        for i in range(batch):
            slot, total, discount = slots[seed, i], 0.0, 1.0
            actions[seed, 0, i] = ring[slot].action
            _fill_window(ring, slot, windows[0, seed, i])
            for _ in range(n_step):
                total += discount * ring[slot].reward
                discount *= 0.0 if ring[slot].terminal else gamma
                slot = slot + 1 if slot + 1 < len(ring) else 0
                if not discount or ring[slot].action == IDLE or ring[slot].cuts:
                    break
            _fill_window(ring, slot, windows[1, seed, i])
            returns[0, seed, 0, i], returns[1, seed, 0, i] = total, discount
    return windows, actions


@njit(cache=True)
def _gather_masks(masks: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """(seeds, actions, batch). An episode's last observation may allow no action; it is then taken to allow all."""
    seeds, batch, _ = windows.shape
    out = np.empty((seeds, masks.shape[2], batch), np.bool_)
    for seed in range(seeds):
        for i in range(batch):
            mask = masks[seed, windows[seed, i, -1]]
            none = not mask.any()
            for action in range(len(mask)):
                out[seed, action, i] = mask[action] or none
    return out


class Replay:
    def __init__(
        self, config: Config, seeds: int, size: int, capacity: int, dtype: np.dtype | None = None, mask_size: int = 0
    ) -> None:
        self.config, held = config, row_format(config)
        self.window = held.window
        self.rows = np.zeros((seeds, capacity + 1, size), held.dtype if dtype is None else dtype)
        self.masks = np.zeros((seeds, capacity, mask_size), bool) if mask_size else None
        self.steps = np.zeros((seeds, capacity), _STEP)
        self.queue = np.zeros((seeds, capacity), np.int64)  # a ring of the positions at which transitions start
        self.cursors = np.tile([-1, 0, 0], (seeds, 1))  # the newest position; the queue's start and end
        self.trees = priorities.empty_trees(seeds, capacity) if config.priority else np.zeros((seeds, 0))
        self.largest_rewards = np.zeros(seeds)  # in size, of all that were ever added
        self.reward_sizes = np.zeros((seeds, 2))  # the sum of the sizes of those that were not zero, and their count
        self._no_cuts = np.zeros(seeds, bool)
        self.current = States(self.rows, np.zeros((seeds, 1, self.window), np.int64))

    def add(
        self,
        actions: np.ndarray,
        rewards: np.ndarray,
        terminal: np.ndarray,
        observations: np.ndarray,
        masks: np.ndarray | None = None,
        cuts: np.ndarray | None = None,
    ) -> None:
        """What each seed's action, or `IDLE` or `BEGIN`, led to. `current` becomes the state that it reached."""
        held = self.steps, self.queue, self.cursors, self.trees, self.largest_rewards, self.reward_sizes
        _record(*held, self.current.slots, actions, rewards, terminal, self._no_cuts if cuts is None else cuts)
        _store(self.rows, self.current.slots, actions, observations)
        if self.masks is not None and masks is not None:
            _store(self.masks, self.current.slots, actions, masks)

    def sample(self, uniforms: np.ndarray, beta: float) -> Batch:
        """One transition for each of `uniforms` (seeds, batch), with replacement."""
        returns = np.ones((3, len(uniforms), 1, uniforms.shape[1]), np.float32)
        if self.config.priority:
            slots = priorities.draw(self.trees, uniforms, beta, returns[2, :, 0])
        else:
            slots = _draw(self.queue, self.cursors, uniforms)
        windows, actions = _follow(self.steps, slots, self.window, self.config.n_step, self.config.gamma, returns)
        masks = () if self.masks is None else (_gather_masks(self.masks, window) for window in windows)
        return Batch(States(self.rows, windows[0]), States(self.rows, windows[1]), actions, returns, *masks)

    def prioritise(self, batch: Batch, errors: np.ndarray) -> None:
        priorities.reassign(self.trees, batch.states.slots[:, :, -1], errors, self.config.priority)

    def state(self) -> dict[str, Any]:
        """All but `chunks`."""
        return {
            "cursors": self.cursors,
            "trees": self.trees,
            "current": self.current.slots,
            "largest_rewards": self.largest_rewards,
            "reward_sizes": self.reward_sizes,
        }

    def restore(self, state: dict[str, Any], chunks: Iterator[np.ndarray]) -> None:
        for name, array in self.state().items():
            array[...] = state.get(name, 0)  # format 1 has neither largest_rewards nor reward_sizes
        for chunk, saved in zip(self.chunks(), chunks, strict=False):
            # The steps of format 1 have fewer fields.
            chunk[list(saved.dtype.names) if saved.dtype.names else ...] = saved

    def chunks(self) -> Iterator[np.ndarray]:
        """Views of what is filled, small enough that saving or loading never holds replay twice."""
        for seed, (newest, _, _) in enumerate(self.cursors):
            masks = () if self.masks is None else (self.masks[seed],)
            for ring in (self.rows[seed, :-1], self.steps[seed], self.queue[seed], *masks):
                filled, stride = ring[: newest + 1], max(1, _CHUNK_BYTES // ring[:1].nbytes)
                yield from (filled[start : start + stride] for start in range(0, len(filled), stride))
