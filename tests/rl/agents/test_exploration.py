import numpy as np
import pytest

from qsweep.rl.agents.exploration import EpsilonGreedy

SEEDS = 20_000
Q = np.tile(np.float32([0, 3, 2, 1])[:, None], (SEEDS, 1, 1))
UNIFORMS, PLAYING = np.random.default_rng(0).random((SEEDS, 1)), np.ones(SEEDS, bool)


def masks(*legal):
    return np.tile(np.array(legal, bool), (SEEDS, 1))


def choose(policy, masks, epsilon):
    policy.choose(Q, np.ones((0, 0), bool) if masks is None else masks, UNIFORMS, epsilon, PLAYING)
    return policy.actions.copy()


def test_both_greedy_and_random_actions_are_legal():
    policy = EpsilonGreedy(SEEDS)
    actions = choose(policy, masks(1, 0, 1, 1), 0.3)
    assert np.bincount(actions) / SEEDS == pytest.approx([0.1, 0, 0.8, 0.1], abs=0.01)
    assert (policy.explored == (actions != 2)).all()


def test_a_random_action_lasts_k_times_with_the_chance_one_in_k():
    policy = EpsilonGreedy(SEEDS, longest=5)
    first = choose(policy, None, 1.0)
    later = [(choose(policy, None, 0.0) == first)[first != 1].mean() for _ in range(5)]
    assert later == pytest.approx([1 / 2, 1 / 3, 1 / 4, 1 / 5, 0], abs=0.015)


def test_a_held_action_ends_when_it_is_illegal_or_released():
    policy = EpsilonGreedy(SEEDS, longest=100)
    choose(policy, None, 1.0)
    assert set(choose(policy, masks(0, 1, 1, 0), 0.0)) == {1, 2}
    for seed in range(SEEDS):
        policy.release(seed)
    assert set(choose(policy, None, 0.0)) == {1}
