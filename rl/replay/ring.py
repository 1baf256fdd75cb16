"""A ring of observations for each seed, each stored once, from which states and n-step transitions are read.

A slot holds an observation and what followed it. An episode's last observation, and the newest, have no action.
A position counts observations from the run's start; its slot is the position modulo the capacity.
"""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from numba import from_dtype

from qsweep.rl.config import Config
from qsweep.rl.native.pointers import Pointer, at, copy, prefetch
from qsweep.rl.native.structs import (
    Bools1,
    Bools2,
    Bools3,
    Bytes2,
    Doubles1,
    Doubles2,
    Floats3,
    Ints1,
    Ints2,
    Ints3,
    MaybeNone,
    Struct,
    compiled,
    inlined,
    inner,
)
from qsweep.rl.replay import priorities
from qsweep.rl.replay.batches import Batch, States
from qsweep.rl.replay.formats import row_format

IDLE, BEGIN = -1, -2  # in place of an action: nothing happened; a new episode began
_STEP = np.dtype([("action", "i4"), ("reward", "f4"), ("age", "i2"), ("terminal", "?"), ("cuts", "?")], align=True)
_AHEAD = 24  # replay is far larger than the cache, so a transition is fetched this many before its turn
_CHUNK_BYTES = 1 << 24


@inner
def _draw(queue: np.ndarray, cursors: np.ndarray, uniforms: Pointer, slots: Pointer, count: int) -> None:
    """Slots at which transitions start, all equally likely. A division for each would take longer than all the rest."""
    capacity, positions = len(queue), at(queue, 0)
    lap, first, length = cursors[0] // capacity * capacity, cursors[1] % capacity, cursors[2] - cursors[1]
    for i in range(count):
        place = first + int(uniforms[i] * length)
        slots[i] = place - capacity * (place >= capacity)
        prefetch(at(positions, slots[i]))
    for i in range(count):
        slot = positions[slots[i]] - lap  # in the newest lap, or in the one before
        slots[i] = slot + capacity * (slot < 0)


@inlined
def _fill_window(ring: np.ndarray, slot: int, window: Pointer, length: int) -> None:
    window[length - 1] = slot
    for w in range(length - 1):
        earlier = slot - min(length - 1 - w, ring[slot].age)
        window[w] = earlier if earlier >= 0 else earlier + len(ring)


class Replay(Struct):
    window: int
    n_step: int
    gamma: float
    priority: float
    clips: bool
    masks: Bools3 | MaybeNone
    steps: Annotated[np.ndarray, from_dtype(_STEP)[:, ::1]]
    queue: Ints2  # a ring of the positions at which transitions start
    cursors: Ints2  # the newest position; the queue's start and end
    trees: Doubles2
    largest_rewards: Doubles1  # in size, of all that were ever added
    reward_sizes: Doubles2  # the sum of the sizes of those that were not zero, and their count
    current: States

    def __init__(
        self,
        config: Config,
        seeds: int,
        size: int,
        capacity: int,
        dtype: np.dtype | None = None,
        mask_size: int = 0,
        classes: int = 0,
    ) -> None:
        held = row_format(config)
        self.window, self.n_step, self.gamma = held.window, config.n_step, config.gamma
        self.priority, self.clips = config.priority, config.clip_rewards
        self.rows = np.zeros((seeds, capacity + 1, size), held.dtype if dtype is None else dtype)
        self.masks = np.zeros((seeds, capacity, mask_size), bool) if mask_size else None
        self.steps = np.zeros((seeds, capacity), _STEP)
        self.queue, self.cursors = np.zeros((seeds, capacity), np.int64), np.tile([-1, 0, 0], (seeds, 1))
        self.trees = priorities.empty_trees(seeds, capacity) if config.priority else np.zeros((seeds, 0))
        self.largest_rewards, self.reward_sizes = np.zeros(seeds), np.zeros((seeds, 2))
        self.current = States(self.rows, np.zeros((seeds, 1, self.window), np.int64), classes)

    @compiled
    def add(
        self, actions: Ints1, rewards: Doubles1, terminal: Bools1, rows: Bytes2, masks: Bools2, cuts: Bools1
    ) -> None:
        """What each seed's action, or `IDLE` or `BEGIN`, led to. `current` becomes the state that it reached.

        `rows` holds the bytes of the observations. `cuts` marks the actions before which an n-step return ends.
        """
        queue, cursors, trees, held = self.queue, self.cursors, self.trees, self.current.bytes
        capacity, window, size = queue.shape[1], self.window, held.shape[2]
        for seed in range(len(queue)):
            if actions[seed] == IDLE:
                continue
            newest, oldest, end, ring, age = cursors[seed, 0], cursors[seed, 1], cursors[seed, 2], self.steps[seed], 0
            if actions[seed] != BEGIN:
                step = ring[newest % capacity]
                step.action, step.terminal, step.cuts = actions[seed], terminal[seed], cuts[seed]
                step.reward = min(max(rewards[seed], -1.0), 1.0) if self.clips else rewards[seed]
                self.reward_sizes[seed, 0] += abs(step.reward)
                self.reward_sizes[seed, 1] += step.reward != 0
                self.largest_rewards[seed] = max(self.largest_rewards[seed], abs(step.reward))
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
            slot = newest % capacity
            step = ring[slot]
            step.action, step.age = IDLE, age
            cursors[seed, 0], cursors[seed, 1], cursors[seed, 2] = newest, oldest, end
            _fill_window(ring, slot, at(self.current.slots, seed * window), window)
            copy(at(rows, seed * size), at(held, (seed * (capacity + 1) + slot) * size), size)
            count = self.masks.shape[2]
            if count:
                copy(at(masks, seed * count), at(self.masks, (seed * capacity + slot) * count), count)

    def empty_batch(self, size: int) -> Batch:
        seeds = len(self.rows)
        windows = np.zeros((2, seeds, size, self.window), np.int64)
        states, following = (States(self.rows, slots, self.current.classes) for slots in windows)
        actions, returns = np.zeros((seeds, 1, size), np.int64), np.ones((3, seeds, 1, size), np.float32)
        masks = () if self.masks is None else np.ones((2, seeds, self.masks.shape[2], size), bool)
        return Batch(states, following, actions, returns, *masks)

    def sample(self, uniforms: np.ndarray, beta: float) -> Batch:
        """One transition for each of `uniforms` (seeds, batch), with replacement."""
        self.sample_into(batch := self.empty_batch(uniforms.shape[1]), uniforms, beta)
        return batch

    @compiled
    def sample_into(self, batch: Batch, uniforms: Doubles2, beta: float) -> None:
        """A return sums up to `n_step` rewards.

        It ends sooner where the episode, or what has been seen of it, ends, and before an action that `cuts` it.
        """
        (seeds, size), capacity, window, gamma = uniforms.shape, self.queue.shape[1], self.window, self.gamma
        returns, windows, next_windows = batch.returns, batch.states.slots, batch.next_states.slots
        rows, n_step = self.current.bytes, self.n_step
        for seed in range(seeds):
            chosen, ring = at(batch.actions, seed * size), self.steps[seed]  # an action takes the place of its slot
            totals, discounts = at(returns, seed * size), at(returns, (seeds + seed) * size)
            if self.priority:
                priorities.draw(self.trees[seed], uniforms[seed], beta, batch.actions[seed, 0], returns[2, seed, 0])
            else:
                _draw(self.queue[seed], self.cursors[seed], at(uniforms, seed * size), chosen, size)
            for i in range(-_AHEAD, size):
                if i + _AHEAD < size:
                    prefetch(at(ring, chosen[i + _AHEAD]))
                    prefetch(at(ring, chosen[i + _AHEAD] + n_step))
                    prefetch(at(rows[seed], chosen[i + _AHEAD] * rows.shape[2]))
                if i < 0:
                    continue
                slot, total, discount = chosen[i], 0.0, 1.0
                _fill_window(ring, slot, at(windows, (seed * size + i) * window), window)
                step = ring[np.uint64(slot)]
                chosen[i] = step.action
                for left in range(n_step - 1, -1, -1):
                    total += discount * step.reward
                    discount *= gamma * (not step.terminal)
                    slot = slot + 1 if slot + 1 < capacity else 0
                    step = ring[np.uint64(slot)]
                    if not left or not discount or step.action == IDLE or step.cuts:
                        break
                _fill_window(ring, slot, at(next_windows, (seed * size + i) * window), window)
                totals[i], discounts[i] = total, discount
        if self.masks.size:
            self._gather_masks(windows, batch.masks)
            self._gather_masks(next_windows, batch.next_masks)

    @compiled
    def _gather_masks(self, windows: Ints3, out: Bools3) -> None:
        """An episode's last observation may allow no action; it is then taken to allow all."""
        (seeds, actions, size), window = out.shape, self.window
        for seed in range(seeds):
            held, newest, target = at(self.masks[seed], 0), at(windows[seed], window - 1), at(out[seed], 0)
            for i in range(size):
                prefetch(at(held, newest[i * window] * actions))
            for i in range(size):
                mask, none = at(held, newest[i * window] * actions), True
                for action in range(actions):
                    none &= not mask[action]
                for action in range(actions):
                    target[action * size + i] = mask[action] | none

    @compiled
    def prioritise(self, batch: Batch, errors: Floats3) -> None:
        """`errors` is (seeds, 1, batch)."""
        for seed in range(len(errors)):
            for i in range(errors.shape[2]):
                error = errors[seed, 0, i]
                if np.isfinite(error):
                    priority = (abs(error) + priorities.FLOOR) ** self.priority
                    priorities.assign(self.trees[seed], batch.states.slots[seed, i, -1], priority)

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
        for rest in self._filled():
            while len(rest):
                saved = next(chunks)
                if saved.shape[1:] != rest.shape[1:] and self.current.classes:  # format 1 wrote one-hot codes out
                    saved = saved.nonzero()[1].reshape(len(saved), -1)
                # The steps of format 1 have fewer fields.
                rest[: len(saved)][list(saved.dtype.names) if saved.dtype.names else ...] = saved
                rest = rest[len(saved) :]

    def chunks(self) -> Iterator[np.ndarray]:
        """Views of what is filled, small enough that saving or loading never holds replay twice."""
        for filled in self._filled():
            stride = max(1, _CHUNK_BYTES // filled[:1].nbytes)
            yield from (filled[start : start + stride] for start in range(0, len(filled), stride))

    def _filled(self) -> Iterator[np.ndarray]:
        for seed, (newest, _, _) in enumerate(self.cursors):
            masks = () if self.masks is None else (self.masks[seed],)
            for ring in (self.rows[seed, :-1], self.steps[seed], self.queue[seed], *masks):
                yield ring[: newest + 1]
