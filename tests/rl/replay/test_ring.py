import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qsweep.rl.config import Config
from qsweep.rl.replay.ring import BEGIN, Replay

GAMMA = 0.5


def add(replay, action, observation, reward=0.0, terminal=False, mask=(), cuts=False):
    row, masks = np.float32([[observation]]).view(np.uint8), np.array([mask], bool)
    replay.add(np.array([action]), np.array([reward]), np.array([terminal]), row, masks, np.array([cuts]))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    episodes=st.lists(st.tuples(st.integers(1, 12), st.booleans()), min_size=1, max_size=12),
    history=st.integers(1, 4),
    n_step=st.integers(1, 4),
    spare=st.integers(0, 9),
    priority=st.sampled_from([0, 0.6]),
)
def test_states_and_returns_never_cross_an_episodes_end_or_the_seam(episodes, history, n_step, spare, priority):
    capacity = 2 * (history + n_step + 1) + spare
    config = Config(recipe="paper", observation="state", history=history, n_step=n_step, gamma=GAMMA, priority=priority)
    replay = Replay(config, 1, 1, capacity)
    # An observation is its own position, and so is the reward that came with it.
    position, episode_of = -1, {}
    for length, terminates in episodes:
        first, last = position + 1, position + 1 + length
        add(replay, BEGIN, first)
        for position in range(first + 1, last + 1):
            add(replay, position % 3, position, float(position), terminates and position == last)
            episode_of[position - 1] = first, last, terminates

            batch = replay.sample((np.arange(64.0)[None] + 0.5) / 64, beta=1.0)
            states, following = batch.states.gather()[0], batch.next_states.gather()[0]
            assert set(states[:, -1]) == {p for p in episode_of if p - history >= position - capacity}
            for i, start in enumerate(states[:, -1].astype(int)):
                begin, end, terminal = episode_of[start]
                stop = min(start + n_step, end, position)
                assert states[i].tolist() == [max(p, begin) for p in range(start - history + 1, start + 1)]
                assert following[i].tolist() == [max(p, begin) for p in range(stop - history + 1, stop + 1)]
                assert batch.actions[0, 0, i] == (start + 1) % 3
                assert batch.returns[:2, 0, 0, i].tolist() == [
                    sum(GAMMA**k * (start + 1 + k) for k in range(stop - start)),
                    0 if terminal and stop == end else GAMMA ** (stop - start),  # a cut still bootstraps
                ]


def test_prioritised_frequencies_and_weights_follow_their_formulas():
    alpha, beta, errors = 0.6, 0.4, np.array([0.1, -2.0, 0.5, 8.0, -0.01])
    replay = Replay(Config(recipe="paper", observation="state", priority=alpha), 1, 1, 20)
    for position in range(6):
        add(replay, 0 if position else BEGIN, position)
    replay.prioritise(replay.sample(np.full((1, 5), 0.5), beta), np.float32([[errors]]))

    chances = np.abs(errors) ** alpha / (np.abs(errors) ** alpha).sum()
    random = np.random.default_rng(0)
    drawn = np.concatenate([replay.sample(random.random((1, 8)), beta).states.slots.ravel() for _ in range(5000)])
    assert np.bincount(drawn) / len(drawn) == pytest.approx(chances, rel=0.02, abs=0.001)

    batch = replay.sample(random.random((1, 1000)), beta)
    weights = (5 * chances) ** -beta
    assert batch.returns[2].ravel() == pytest.approx((weights / weights.max())[batch.states.slots.ravel()], rel=1e-3)

    add(replay, 0, 6)  # a new transition is as likely as the likeliest so far
    counts = np.bincount(replay.sample(random.random((1, 10_000)), beta).states.slots.ravel())
    assert counts[5] == pytest.approx(counts[3], abs=2)


def test_a_million_atari_transitions_fit_in_7_5_gb():
    config = Config(
        recipe="paper", env="ALE/Breakout-v5", model="DQN-GS", observation="frames", history=4, priority=0.6
    )
    replay = Replay(config, 1, 84 * 84, 10_000)
    assert 100 * sum(value.nbytes for value in vars(replay).values() if isinstance(value, np.ndarray)) < 7.5e9


def test_a_return_ends_before_an_action_that_cuts_it_and_carries_both_masks():
    config = Config(recipe="paper", observation="state", n_step=4, gamma=1)
    replay = Replay(config, 1, 1, 20, mask_size=6)
    for position in range(6):  # only the action of a position's own number is legal there
        explored = position == 3  # the action taken at 2
        add(replay, 0 if position else BEGIN, position, 1.0, mask=np.arange(6) == position, cuts=explored)
    batch = replay.sample((np.arange(5.0)[None] + 0.5) / 5, beta=1.0)
    assert batch.next_states.gather().ravel().tolist() == [2, 2, 5, 5, 5]
    assert batch.returns[0].ravel().tolist() == [2, 1, 3, 2, 1]
    assert batch.masks[0].argmax(0).tolist() == [0, 1, 2, 3, 4]
    assert batch.next_masks[0].argmax(0).tolist() == [2, 2, 5, 5, 5]
