import functools
import io

import numpy as np
import pytest
import torch

from qsweep.rl.config import Config
from qsweep.rl.devices import check_device
from qsweep.rl.lockstep import start
from qsweep.rl.log import Log
from qsweep.rl.policy import Policy
from qsweep.rl.sampling import fit_basis

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
SHORT = dict(updates=220, batch_size=16, replay_size=300, eval_every=100, eval_episodes=2)
VARIANTS = pytest.mark.parametrize(
    "settings",
    [
        dict(model="DDQN-PCA", optimizer="Adam", history=2, n_step=3),
        dict(model="DQN-PCA", priority=0.6, target_update=30, dueling=True),
        dict(model="DDQN-GS"),
        dict(model="DQCNN-PCA", updates=60),
        dict(model="DDQCNN-PCA-Mini", double="target", target_update=7),
        dict(model="DQN", observation="state", env="Acrobot-v1", max_episode_steps=100),
        dict(model="Random", episodes=220),
        dict(recipe="modern", model="DDQN", updates=None, steps=503, update_every=3, priority=0.5),
        dict(recipe="modern", model="DQN", updates_per_action=7),
    ],
    ids=lambda settings: settings["model"],
)


@functools.cache
def basis():
    return fit_basis(Config(recipe="paper"))


def begin(seeds, **settings):
    config = Config(**{name: value for name, value in ({"recipe": "paper"} | settings).items() if value is not None})
    return start(config, seeds, basis() if config.kind.uses_pca else None)


def finish(run):
    return run.advance(run.config.budget)


def joined(first, second):
    return [
        Log(*(a + b for a, b in zip(vars(x).values(), vars(y).values(), strict=True)))
        for x, y in zip(first, second, strict=True)
    ]


def saved(run):
    file = io.BytesIO()
    run.save(file)
    return io.BytesIO(file.getvalue())


@VARIANTS
def test_a_seed_does_the_same_alone_as_beside_others(settings):
    together = finish(begin([0, 1, 2], **SHORT | settings))
    assert finish(begin([1], **SHORT | settings)) == [together[1]]
    assert together[0].episodes != together[1].episodes


@VARIANTS
def test_a_restored_run_goes_on_exactly(settings):
    run, restored = begin([0, 1], **SHORT | settings), begin([0, 1], **SHORT | settings)
    early = run.advance(run.config.budget * 3 // 5)
    restored.load(saved(run))
    assert joined(early, finish(restored)) == finish(begin([0, 1], **SHORT | settings))


def test_a_checkpoint_that_is_cut_short_is_refused():
    run = begin([0], **SHORT)
    run.advance(10)
    with pytest.raises(ValueError, match=r"read|EOF"):
        run.load(io.BytesIO(saved(run).getvalue()[:-50]))


@pytest.mark.parametrize(
    ("settings", "updates", "steps"),
    [
        (dict(steps=103, update_every=4), 22, 103),
        (dict(steps=103, updates_per_action=3, learning_starts=50), 162, 103),
        (dict(updates=100, update_every=5), 100, 515),
        (dict(updates=100, updates_per_action=3), 100, 49),
    ],
)
def test_a_run_takes_exactly_its_budget(settings, updates, steps):
    run = begin([0], model="DQN", observation="state", batch_size=16, eval_every=50, eval_episodes=1, **settings)
    (log,), config = finish(run), run.config
    assert run.done and run.counts(0) == (config.total_updates, config.total_steps) == (updates, steps)
    assert (log.metrics[-1].update, log.metrics[-1].step) == (updates, steps)
    positions = sorted({50, 100, config.budget})
    assert [(row.update, row.step) for row in log.evaluations] == [config.counts_at(at) for at in positions]
    assert log.episodes[-1].update <= updates


def test_a_test_phase_plays_whole_episodes_until_its_actions_are_spent():
    settings = dict(env="MountainCar-v0", steps=100, eval_every=50, epsilon_hold=1, max_episode_steps=20)
    (log,) = finish(begin([0], recipe="modern", eval_max_actions=30, **settings))
    assert [(row.episodes, row.mean) for row in log.evaluations] == [(2, -20), (15, -20)]
    (log,) = finish(begin([0], recipe="modern", eval_max_actions=1, **settings))
    assert [row.episodes for row in log.evaluations] == [1, 5]


@pytest.mark.parametrize("model", ["DDQN-PCA", "DQN-GS"])
def test_a_diverged_seed_is_marked_and_leaves_the_others_untouched(model):
    undisturbed = finish(begin([0, 1, 2], model=model, priority=0.5, **SHORT))
    run = begin([0, 1, 2], model=model, priority=0.5, **SHORT)
    early = run.advance(50)
    run.agent.weights[0, 1, 3] = torch.nan
    logs = joined(early, finish(run))
    assert run.diverged == [None, 100, None] and run.counts(1) == (100, 412)
    assert [logs[0], logs[2]] == [undisturbed[0], undisturbed[2]]
    assert logs[1].episodes[-1][0] <= 100
    assert not logs[1].metrics and not logs[1].evaluations and run.policy(1) is None


def test_a_run_ends_when_every_seed_has_diverged():
    run = begin([0, 1], lr=1e30, lr_anneal="none", updates=10_000)
    finish(run)
    assert run.done and run.diverged == [100, 100]


def test_the_target_network_is_copied_on_time():
    run = begin([0], model="DQN-PCA", target_update=10, **SHORT)
    for updates in range(1, 22):
        run.advance(updates)
        assert torch.equal(*run.agent.weights) == (updates % 10 == 0)


def test_acting_and_testing_leave_batch_norm_and_training_alone():
    tested, plain = begin([0], model="DQN-GS", **SHORT), begin([0], model="DQN-GS", **SHORT | {"eval_every": 0})
    (with_tests,), (without,) = finish(tested), finish(plain)
    assert [(update, episodes) for update, _, episodes, _ in with_tests.evaluations] == [(100, 2), (200, 2), (220, 2)]
    assert with_tests.episodes == without.episodes
    assert torch.equal(tested.agent.weights, plain.agent.weights)


def test_rewards_are_clipped_for_learning_but_not_in_scores():
    run = begin([0], clip_rewards=True, **SHORT)
    (log,) = finish(run)
    assert run.actor.replay.steps["reward"].max() == 1
    assert all(total == steps for _, total, steps, _ in log.episodes)


@pytest.mark.parametrize(("model", "updates"), [("DDQN-PCA", 3000), ("DQN-GS", 1500)])
def test_it_learns_and_so_does_the_saved_policy(model, updates):
    run = begin([0, 1], model=model, updates=updates)
    for seed, log in enumerate(finish(run)):
        assert np.mean(log.episodes[len(log.episodes) // 2 :], 0)[1] > 25  # random play: 16.5
        policy = Policy.from_bytes(run.policy(seed))
        assert np.mean(policy.play(20, 0.05, seed=0), 0)[0] > 25


@pytest.mark.parametrize("model", ["DQN-GS", "DDQN-GS"])
def test_batch_norm_does_not_drive_q_values_past_what_the_game_can_pay(model):
    (log,) = finish(begin([0], model=model, updates=3000))
    assert max(row.sample_q for row in log.metrics) < 3 / (1 - 0.99)


def test_a_policy_acts_on_frames_as_the_learner_does():
    run = begin([0], history=3, epsilon_start=0, epsilon_end=0, update_every=1, updates=1, batch_size=4)
    finish(run)
    policy = Policy.from_bytes(run.policy(0))
    while not run.actor.step(np.zeros(1, np.int64)):
        pass
    for action in (0, 1, 1, 0):
        assert policy.act(run.actor.games.observations[0]) == run.values(run.actor.replay.current).argmax()
        np.testing.assert_array_equal(
            policy.values(policy.observer.replay.current), run.values(run.actor.replay.current)
        )
        assert not run.actor.step(np.array([action]))
    with pytest.raises(ValueError, match="what the game renders"):
        policy.act(np.zeros(4))


def test_a_policy_file_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    file = io.BytesIO()
    torch.save({"settings": Trap()}, file)
    for content in (file.getvalue(), b"", b"not a policy"):
        with pytest.raises(ValueError, match="damaged"):
            Policy.from_bytes(content)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_is_refused_without_a_gpu():
    with pytest.raises(ValueError, match="device: cpu"):
        check_device(Config(recipe="paper", device="cuda"))


@needs_gpu
@pytest.mark.parametrize("model", ["DDQN-PCA", "DDQN-GS"])
def test_a_gpu_run_repeats_and_its_checkpoint_moves_both_ways(model):
    runs = [
        begin([0, 1], model=model, device=device, priority=0.5, **SHORT) for device in ("cuda", "cpu", "cuda", "cuda")
    ]
    early = runs[0].advance(50)
    runs[1].load(saved(runs[0]))
    np.testing.assert_allclose(*(run.sample_values(run.samples) for run in runs[:2]), rtol=1e-3, atol=1e-4)
    runs[2].load(saved(runs[1]))
    assert joined(early, finish(runs[2])) == finish(runs[3])
    assert all(len(log.metrics) == 3 for log in finish(runs[1]))
    assert Policy.from_bytes(runs[2].policy(0)).play(1, 0, seed=0)
