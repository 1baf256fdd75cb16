import collections
import functools
import itertools

import pytest

from qsweep.rl import recipes
from qsweep.rl.config import Config
from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.spec.space import config_id, grid, random_points


def test_configurations_that_differ_only_where_a_setting_does_not_apply_run_once():
    configs = grid(load_spec({}, ["model=DQN-GS,DQN-PCA,Random", "layers=16-16,32", "lr=0.1,0.2"]))
    assert collections.Counter(config.model for config in configs) == {"DQN-GS": 2, "DQN-PCA": 4, "Random": 1}
    assert len({config_id(config) for config in configs}) == 7


def test_an_id_survives_a_new_setting():
    class Later(Config):
        momentum: float = 0.0

    assert config_id(Later(lr=0.01)) == config_id(Config(lr=0.01)) != config_id(Later(lr=0.01, momentum=0.5))


def test_ids_do_not_change_between_releases():
    assert config_id(Config(recipe="paper", model="DQN-PCA", layers="64-32", lr=3e-4)) == "pxbfo3rhdc"


def test_an_id_follows_the_values_and_not_which_of_them_are_the_defaults(monkeypatch, tmp_path):
    before, modern, spec = Config(steps=200), recipes.RECIPES["modern"], load_spec({"base": {"steps": 200}, "seeds": 1})
    run_in_process(spec, tmp_path, quiet=True)
    changed = modern._replace(
        defaults=lambda config: (
            modern.defaults(config) | {"gamma": config.gamma if "gamma" in config.model_fields_set else 0.5}
        )
    )
    monkeypatch.setitem(recipes.RECIPES, "modern", changed)
    assert config_id(Config(steps=200, gamma=before.gamma)) == config_id(before) != config_id(Config(steps=200))
    with pytest.raises(ValueError, match=f"there, gamma is {before.gamma}"):
        run_in_process(spec, tmp_path, quiet=True)


def test_an_id_ignores_spelling_and_an_unswept_device():
    paper = functools.partial(Config, recipe="paper")
    plain = config_id(paper(env_kwargs={"a": 1, "b": 2}, gamma=1.0))
    assert config_id(paper(env="cartpole", env_kwargs={"b": 2, "a": 1}, gamma=1, lr=0.001, device="cuda")) == plain
    assert config_id(Config(device="cuda"), ["device"]) != config_id(Config(), ["device"]) == config_id(Config())


def points(space, count, seed=0):
    spec = load_spec({"space": space, "search": {"method": "random", "samples": 1, "seed": seed}})
    return list(itertools.islice(random_points(spec, "CartPole-v0"), count))


def test_ranges_are_sampled_as_they_are_named():
    space = {"lr": {"loguniform": [1e-5, 1e-1]}, "gamma": {"uniform": [0.999, 1]}, "n_step": {"randint": [1, 4]}}
    drawn = points(space, 4000)
    assert sum(point["lr"] < 1e-4 for point in drawn) == pytest.approx(1000, abs=100)
    assert sum(point["gamma"] < 0.99925 for point in drawn) == pytest.approx(1000, abs=100)
    assert len({point["gamma"] for point in drawn}) > 900
    assert all(1e-5 <= point["lr"] <= 0.1 and 0.999 <= point["gamma"] <= 1 for point in drawn)
    counts = collections.Counter(point["n_step"] for point in drawn)
    assert counts == pytest.approx(dict.fromkeys([1, 2, 3, 4], 1000), abs=100)


def test_samples_follow_the_seed_and_not_the_order_of_keys():
    space = {"lr": {"uniform": [0.1, 0.2]}, "batch_size": {"loguniform": [8, 512]}, "loss": ["mse", "huber"]}
    assert points(space, 20) == points(dict(reversed(space.items())), 20) != points(space, 20, seed=1)
    assert all(isinstance(point["batch_size"], int) for point in points(space, 20))
