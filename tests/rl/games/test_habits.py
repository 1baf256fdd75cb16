"""Games as people write them, trained with no settings but a short budget."""

import io
import random

import numpy as np
import pytest

from qsweep.rl.config import Config
from qsweep.rl.games.catalog import describe, make_games
from qsweep.rl.lockstep import start
from qsweep.rl.policy import Policy
from qsweep.rl.sampling import fit_basis, random_states

pytestmark = pytest.mark.usefixtures("habits")


def config_of(game, **settings):
    budget = {"episodes": 200} if settings.get("model") == "Random" else {"updates": 400}
    return Config(**{"recipe": "modern", "env": f"habits:habits/{game}-v0"} | budget | settings)


def begin(config, seeds=(0,)):
    return start(config, seeds, fit_basis(config) if config.kind.uses_pca else None)


def finish(run):
    return run.advance(run.config.budget)


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        ("IntSpace", {}),
        ("Mission", {}),
        ("Dials", {}),
        ("Masked", {}),
        ("Masked", {"env_kwargs": {"by": "key"}}),
        ("Masked", {"env_kwargs": {"by": "method"}}),
        ("Camera", {"model": "DQN-GS"}),
        ("Camera", {"env_kwargs": {"floats": True}}),
        ("Camera", {"model": "DQN-PCA"}),
        ("Camera", {"model": "DQN-PCA", "env_kwargs": {"floats": True}}),
        ("Headless", {"model": "DQN-GS", "observation": "frames"}),
    ],
    ids=str,
)
def test_it_is_learnt_and_so_is_its_saved_policy(game, settings):
    run = begin(config_of(game, **settings))
    [log] = finish(run)
    assert log.evaluations[-1][1] >= 0.95
    played = Policy.from_bytes(run.policy(0)).play(40, 0.0, seed=9)
    assert np.mean([episode[0] for episode in played]) >= 0.95


def test_a_class_needs_no_registering():
    assert describe(Config(recipe="modern", env="habits:Dials")).actions == 6


def test_a_part_that_is_left_out_is_named():
    [remark] = describe(config_of("Mission")).remarks
    assert "['mission']" in remark
    assert "left out" in remark


@pytest.mark.parametrize(
    ("game", "settings", "message"),
    [
        ("BareReset", {}, r"reset\(\) returned array.*returns `observation, info`"),
        ("Seedless", {}, r"unexpected keyword.*def reset\(self, seed=None, options=None\)"),
        ("Gaps", {}, r"observation with nan at index \[0\] at step 0"),
        ("Headless", {"model": "DQN-GS", "env_kwargs": {"blank": True}}, "frames never change"),
        ("Camera", {"observation": "frames"}, "cannot render.*observation: image"),
        ("Cue", {"observation": "image"}, "hold no image"),
        ("Cue", {"wrappers": ["ClipRewards"]}, "no wrapper ClipRewards. Did you mean ClipReward"),
        ("Cue", {"wrappers": ["habits:Shapd"]}, "habits has no Shapd. Did you mean Shaped"),
        ("Cue", {"wrappers": [{"habits:Shaped": {"bonos": 1}}]}, "habits:Shaped failed to start.*bonos"),
        ("Masked", {"action_masks": False}, r"failed to step.* at habits.py, line \d+: ValueError: illegal action"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_it_is_refused_before_training(game, settings, message):
    with pytest.raises(ValueError, match=message):
        describe(config_of(game, **settings))


@pytest.mark.parametrize(
    ("game", "kwargs", "message"),
    [
        ("Gaps", {"at": 50}, r"observation with nan at index \[0\] at step 50 of the episode from reset\(seed=\d+\)"),
        ("Gaps", {"at": 50, "reward": True}, "the reward inf at step 50"),
        ("Quitter", {}, r"step 41 .* at habits.py, line \d+: it called sys.exit\(3\)"),
    ],
    ids=["observation", "reward", "exit"],
)
def test_a_later_fault_fails_the_run(game, kwargs, message):
    config = config_of(game, env_kwargs=kwargs)
    describe(config)
    with pytest.raises(ValueError, match=message):
        finish(begin(config))


@pytest.mark.parametrize(
    ("game", "kwargs"), [("GlobalRandom", {}), ("GlobalRandom", {"reseeds": False}), ("HiddenRandom", {})], ids=str
)
def test_global_generators_leave_seeds_independent_and_resumable(game, kwargs):
    config = config_of(game, env_kwargs=kwargs, updates=60)
    together = finish(begin(config, [0, 1]))
    assert together[0].episodes[0] != together[1].episodes[0]
    assert len({episode[1] for episode in together[0].episodes}) == len(together[0].episodes)

    np.random.seed(5)
    random.seed(5)
    run, restored, file = begin(config), begin(config), io.BytesIO()
    [early] = run.advance(31)
    assert run.actor.games.steps[0], "the checkpoint must fall inside an episode"
    run.save(file)
    restored.load(io.BytesIO(file.getvalue()))
    assert early.episodes + finish(restored)[0].episodes == together[0].episodes
    assert (np.random.random(), random.random()) == (np.random.RandomState(5).random(), random.Random(5).random())


def test_random_play_obeys_masks():
    [log] = finish(begin(config_of("Masked", model="Random")))
    assert np.mean([episode[1] for episode in log.episodes]) == pytest.approx((1 / 2 + 1 / 3) / 2, abs=0.1)
    _, masks = random_states(config_of("Masked"), 20, 2, seed=0)
    assert {tuple(mask) for mask in masks.tolist()} == {(1, 1, 0, 0), (1, 1, 1, 0)}


def test_wrappers_change_the_reward_and_not_the_score():
    config = config_of("Base", wrappers=[{"habits:Shaped": {"bonus": 100}}, {"ClipReward": {"max_reward": 100.5}}])
    games = make_games(config, np.random.SeedSequence(0).spawn(2))
    games.step(np.array([0, 1]))
    assert (games.rewards.tolist(), games.scores.tolist()) == ([100, 100.5], [0, 1])
    [log] = finish(begin(config))
    assert max(row[1] for row in log.episodes + log.evaluations) <= 5


@pytest.mark.parametrize(("model", "most"), [("DQN", 500), ("DQN-PCA", 3500)])
def test_a_short_run_has_a_short_start(habits, model, most):
    habits.Tally.steps = 0
    begin(config_of("Tally", model=model, updates=30))
    assert 0 < habits.Tally.steps < most


@pytest.mark.parametrize(("model", "mode"), [("DQN", None), ("Random", None), ("DQN-GS", "rgb_array")])
def test_there_is_no_render_mode_unless_frames_are_drawn(habits, model, mode):
    config = config_of("Tally", model=model)
    describe(config)
    habits.Tally.modes = frozenset()
    make_games(config, [np.random.SeedSequence(0)])
    assert habits.Tally.modes == {mode}
    assert make_games(config, [np.random.SeedSequence(0)], pictures=True).picture(0).shape == (8, 8, 3)
