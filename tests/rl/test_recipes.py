import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from qsweep.rl.config import Config
from qsweep.rl.games import catalog
from qsweep.rl.schedules import Schedules
from qsweep.rl.summary import summary


class Grid(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 255, (12, 10, 3), np.uint8), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.integers(256, size=(12, 10, 3), dtype=np.uint8), {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}


gymnasium.register("RecipeGrid-v0", Grid)


def modern(**settings):
    return Config(recipe="modern", **settings)


@pytest.mark.parametrize(
    ("settings", "model", "observation", "stacks"),
    [
        ({"env": "CartPole-v1"}, "DDQN", "state", False),
        ({"env": "FrozenLake-v1", "model": "DQN"}, "DQN", "state", False),
        ({"env": "RecipeGrid-v0"}, "DDQN-GS", "image", False),
        ({"env": "RecipeGrid-v0", "model": "DQN"}, "DQN", "state", False),
        ({"env": "RecipeGrid-v0", "model": "DDQN-PCA"}, "DDQN-PCA", "image", False),
        ({"model": "DDQN-PCA"}, "DDQN-PCA", "frames", True),
        ({"model": "DQN-GS"}, "DQN-GS", "frames", True),
        ({"observation": "pixels"}, "DDQN-GS", "pixels", True),
        ({"env": "ALE/Pong-v5"}, "DDQN-GS", "frames", True),
    ],
)
def test_the_model_and_what_it_sees_follow_the_game(settings, model, observation, stacks):
    config = modern(**settings)
    assert (config.model, config.observation, config.history > 1) == (model, observation, stacks)


def test_atari_gets_the_2015_protocol_and_network():
    config = modern(env="ALE/Pong-v5")
    assert (config.atari_protocol, config.history, config.clip_rewards) == ("2015", 4, True)
    assert (config.channels, config.kernels, config.strides) == ((32, 64, 64), (8, 4, 3), (4, 2, 1))
    assert (config.head_layers, config.pool, config.batch_norm, config.dueling) == ((512,), 1, False, False)


@pytest.mark.parametrize(
    "typed",
    [
        {"double": "twin"},
        {"target_update": 7},
        {"tau": 0.01},
        {"optimizer": "RMSProp"},
        {"rms_decay": 0.9},
        {"lr_anneal": "exponential"},
        {"lr_decay": 500},
        {"lr_end": 0.0001},
        {"updates": 5},
        {"steps": 100},
        {"steps": 200, "batch_size": 200},
        {"updates_per_action": 3},
        {"update_every": 16},
        {"n_step": 1000, "steps": 500},
        {"epsilon_start": 0},
        {"eval_episodes": 3},
        {"eval_actions": 50},
        {"eval_every": 0},
        {"model": "DDQN-PCA", "pca_variance": 0.9},
        {"model": "DDQN-PCA", "pca_states": 20},
        {"model": "DDQN-PCA", "pca_components": 3000},
        {"model": "DQN-GS", "channels": [8, 8]},
        {"model": "DQN-GS", "frame_skip": 1, "history": 1},
        {"model": "DQCNN-PCA-Mini"},
        {"model": "Random", "episodes": 3},
        {"env": "ALE/Pong-v5", "channels": [16, 32]},
    ],
    ids=str,
)
def test_what_the_user_sets_takes_effect(typed):
    config = modern(**typed)
    assert {name: config.settings[name] for name in typed} == typed
    assert Config.from_settings(config.settings).settings == config.settings


def test_the_recipes_other_defaults_do_not_blunt_what_the_user_sets():
    assert not modern(eval_episodes=30).eval_max_actions
    exponential = modern(lr_anneal="exponential", lr=0.0001, steps=2000)
    assert Schedules(exponential).learning_rate(exponential.total_updates) < 0.00001
    assert modern(tau=0.01).target_update == 1
    assert not modern(clip_rewards=True).scale_rewards


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"steps": 1000, "updates": 1000}, "Keep one"),
        ({"steps": 10}, "before the first update"),
        ({"steps": 1000, "learning_starts": 2000}, "before the first update"),
        ({"update_every": 2, "updates_per_action": 2}, "cannot both"),
        ({"model": "DDQN-PCA", "observation": "state"}, "cannot go with"),
    ],
)
def test_what_cannot_take_effect_is_refused(typed, message):
    with pytest.raises(ValueError, match=message):
        modern(**typed)


def test_a_setting_that_does_not_apply_has_its_reason():
    reasons = modern(channels=[8], double="twin").inapplicable
    assert reasons["channels"] == "channels applies only to a model with convolutions"
    assert "twin" in reasons["target_update"] and "lr" not in reasons


@pytest.mark.parametrize("budget", [{"steps": 5000}, {"steps": 500_000}, {"updates": 3000}])
def test_schedules_follow_the_budget(budget):
    config = modern(**budget)
    steps = config.total_steps
    assert Schedules(config).epsilon(steps // 20) > 0.5 and Schedules(config).epsilon(steps // 2) == config.epsilon_end
    assert Schedules(config).learning_rate(config.total_updates // 2) == pytest.approx(config.lr / 2, rel=0.01)
    assert config.replay_size == pytest.approx(steps, rel=0.05)
    assert config.budget / config.eval_every == 10


def test_stored_settings_need_neither_the_game_nor_the_recipe(monkeypatch):
    stored = modern(env="RecipeGrid-v0", model="DQN-PCA", pca_variance=0.5).settings
    monkeypatch.delattr(catalog, "describe")
    assert Config.from_settings(stored).settings == stored
    assert Config.from_settings({}).settings == Config(recipe="paper").settings
    assert Config(model="Random").recipe == "modern"


def test_the_summary_says_what_trains_on_what():
    assert summary(modern(env="CartPole-v1", steps=5000, layers=[8])) == (
        "DDQN (an MLP of 8) on CartPole-v1's own observation (4 numbers), for 5,000 steps"
    )
    assert "a CNN) on RecipeGrid-v0's own observation (an image of 3x12x10)" in summary(modern(env="RecipeGrid-v0"))
    assert "the principal components of differences between rendered" in summary(Config(recipe="paper"))
