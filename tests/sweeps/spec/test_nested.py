"""Arguments of games, wrappers and users' code are swept like any setting."""

import pytest

import qsweep
from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.spec.space import grid, random_points

SPEC = {"base": {"recipe": "paper", "env": "a:A-v0", "env_kwargs": {"size": 3}, "wrappers": ["a.b:Shaped", "Other:W"]}}
SHAPED = """
import gymnasium

class Shaped(gymnasium.Wrapper):
    def __init__(self, env, bonus=0):
        super().__init__(env)
        self.bonus = bonus

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + self.bonus * action, *rest
"""


@pytest.mark.parametrize(
    ("overrides", "kwargs"),
    [
        (["env_kwargs.g=-10,-5"], [{"size": 3, "g": -10}, {"size": 3, "g": -5}]),
        (["env_kwargs.size=4,5"], [{"size": 4}, {"size": 5}]),
        (["env_kwargs.size=4"], [{"size": 4}]),
        (["env_kwargs.desc=[SF,HG]"], [{"size": 3, "desc": ["SF", "HG"]}]),
        (["env_kwargs.size=[1,2],[3,4]"], [{"size": [1, 2]}, {"size": [3, 4]}]),
        (["space.env_kwargs.size=[1,2]"], [{"size": 1}, {"size": 2}]),
        (["env_kwargs.map.wet=yes,no"], [{"size": 3, "map": {"wet": True}}, {"size": 3, "map": {"wet": False}}]),
        (["env_kwargs={a: 1},{a: 2}"], [{"a": 1}, {"a": 2}]),
    ],
)
def test_an_argument_of_the_game_is_fixed_or_swept(overrides, kwargs):
    spec = load_spec(SPEC, overrides)
    assert [config.env_kwargs for config in grid(spec)] == kwargs
    assert grid(load_spec(spec.stored())) == grid(spec)


@pytest.mark.parametrize("name", ["Shaped", "a.b:Shaped"])
def test_an_argument_of_a_wrapper_is_swept_by_either_name(name):
    configs = grid(load_spec(SPEC, [f"wrappers.{name}.bonus=0,2"]))
    assert [config.settings["wrappers"] for config in configs] == [
        [{"a.b:Shaped": {"bonus": b}}, "Other:W"] for b in (0, 2)
    ]


def test_a_wrapper_that_is_swept_away_runs_once_without_its_arguments():
    spec = load_spec({"base": {"recipe": "paper"}, "space": {"wrappers": [[], ["a:W"]], "wrappers.W.x": [1, 2]}})
    assert [config.settings["wrappers"] for config in grid(spec)] == [[], [{"a:W": {"x": 1}}], [{"a:W": {"x": 2}}]]


@pytest.mark.parametrize(
    ("written", "kind"),
    [
        ({"uniform": [0, 1]}, float),
        ({"randint": [0, 1]}, int),
        ({"loguniform": [8, 64]}, int),
        ({"loguniform": [0.1, 8]}, float),
    ],
)
def test_a_range_is_whole_only_where_it_says_so(written, kind):
    spec = load_spec({"space": {"params": {"x": written}}, "search": {"method": "random", "samples": 1}})
    assert type(next(random_points(load_spec(spec.stored()), "CartPole-v0"))["params.x"]) is kind


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({"base": {"env_kwargs": {"g": 1}}, "space": {"env_kwargs.g": [1, 2]}}, "in both base and space"),
        ({"base": {"wrappers.Shaped.bonus": 1}}, "does not list"),
        ({"space": {"wrappers.bonus": [1, 2]}}, "a wrapper and its argument"),
        ({"space": {"lr.x": [1, 2]}}, "unknown setting"),
        ({"env_kwargs.g": 1}, "under base or space"),
    ],
)
def test_a_misplaced_part_is_refused(written, cause):
    with pytest.raises(ValueError, match=cause):
        load_spec(written)


def test_a_bonus_is_learnt_from_but_wins_nothing_and_its_sweep_extends(own_code):
    (own_code / "shaped.py").write_text(SHAPED)
    base = {"env": "CartPole-v1", "steps": 3000, "wrappers": ["shaped:Shaped"]}
    for bonuses in ([100], [100, 0]):
        run_in_process(
            load_spec({"base": base, "space": {"wrappers.Shaped.bonus": bonuses}, "seeds": 2}), "out", quiet=True
        )
    table = qsweep.load("out").table()
    assert table["wrappers.Shaped.bonus"].tolist() == [0, 100] and "wrappers" not in table
    assert table["mean"][0] > table["mean"][1] and table["steps"].tolist() == [3000, 3000]
    assert load_spec("out/winners/CartPole-v1.yaml").config({}).settings["wrappers"] == [
        {"shaped:Shaped": {"bonus": 0}}
    ]


def test_a_budget_in_steps_counts_rungs_curves_and_tensorboard_in_steps(tmp_path, board):
    space = {"update_every": [1, 4], "lr": [1e-6, 0.002]}
    spec = {
        "base": {"steps": 1000, "layers": 8},
        "space": space,
        "seeds": 1,
        "scheduler": {"grace": 500, "reduction": 2},
    }
    run_in_process(load_spec(spec), tmp_path, quiet=True)
    results = qsweep.load(tmp_path)
    assert set(results.runs[["status", "steps"]].itertuples(index=False)) <= {("finished", 1000), ("pruned", 500)}
    assert set(results.curves("evaluation")["step"]) == {500, 1000} and results.runs["updates"].nunique() > 1
    assert all(tags["episode/test_return"][0][0] == 500 for tags in board(tmp_path).values())
    assert load_spec(spec, ["updates=600"]).config({}).unit == "updates"
