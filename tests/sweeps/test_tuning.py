"""`qsweep tune`. The timing of a step is given, except in the drill, which runs the real command."""

import time

import pytest
import yaml
from typer.testing import CliRunner

from qsweep.cli import app
from qsweep.rl.config import Config
from qsweep.sweeps import tuning
from qsweep.sweeps.driver.estimate import estimate
from qsweep.sweeps.driver.timing import StepCost, Timing
from qsweep.sweeps.spec.dimensions import contains
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.store.directory import Directory
from qsweep.sweeps.tuning import plan_tuning

SLOW_GAME = """
import time, gymnasium

class Slow(gymnasium.Wrapper):
    def step(self, action):
        time.sleep(0.001)
        return super().step(action)
"""


@pytest.fixture
def step_takes(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tuning, "usable_cores", lambda spec: 2)

    def given(seconds):
        monkeypatch.setattr(tuning, "time_steps", lambda configs, *_: Timing([StepCost(0, seconds)] * len(configs), 10))

    given(3e-5)
    return given


@pytest.mark.parametrize(
    ("seconds", "time", "games", "steps"),
    [
        (3e-5, "5m", "Acrobot-v1", 100_000),
        (3e-5, "5m", "Acrobot-v1,CartPole-v1", 50_000),
        (3e-4, "5m", "Acrobot-v1", 20_000),
        (3e-3, "5m", "Acrobot-v1", 3000),
        (3e-5, "1d", "Acrobot-v1", 1_000_000),
    ],
)
def test_the_budget_follows_the_game_and_the_time(step_takes, seconds, time, games, steps):
    step_takes(seconds)
    assert plan_tuning(games, time=time).spec.base["steps"] == steps


def test_too_little_time_is_refused_with_a_time_that_would_do(step_takes):
    step_takes(0.02)
    with pytest.raises(ValueError, match="5m is too little time to tune Acrobot-v1, where a step takes 24 ms") as error:
        plan_tuning("Acrobot-v1")
    assert plan_tuning("Acrobot-v1", time=str(error.value).split()[-1]).spec.base["steps"] == 1000


@pytest.mark.parametrize("settings", [{"steps": 3000}, {"steps": 50_000, "model": "DQN-GS"}])
def test_the_space_holds_the_recipe_and_nothing_that_does_not_apply(settings):
    spec = plan_tuning("CartPole-v1", [f"{name}={value}" for name, value in settings.items()]).spec
    recipe = Config(env="CartPole-v1", **settings).settings
    assert len(spec.space) > 6 and all(contains(values, recipe[name]) for name, values in spec.space.items())
    assert not estimate(spec).notes


def test_settings_are_fixed_widened_and_added(step_takes):
    typed = ["gamma=0.9", "lr={loguniform: [1e-6, 1]}", "tau=0.01,1", "updates_per_action=2", "confirm.seeds=20"]
    spec = plan_tuning("Acrobot-v1", typed).spec
    assert spec.base["gamma"] == 0.9 and not spec.space.keys() & {"gamma", "update_every"}
    assert (spec.space["lr"].low, spec.space["tau"], spec.confirm.seeds) == (1e-6, [0.01, 1], 20)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lr=0.1"], "name the game first"),
        (["CartPole-v1", "Acrobot-v1"], "CartPole-v1,Acrobot-v1"),
        (["Nowhere-v0"], "Nowhere"),
        (["CartPole-v1", "--shared"], "several games"),
        (["CartPole-v1", "--time", "5"], "with its unit"),
    ],
)
def test_a_mistake_is_named(step_takes, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        CliRunner().invoke(app, ["tune", *arguments], catch_exceptions=False)


def test_a_dry_run_prints_the_spec_that_would_run(step_takes, tmp_path):
    result = CliRunner().invoke(app, ["tune", "Acrobot-v1", "gamma=0.9", "--dry-run"], catch_exceptions=False)
    assert load_spec(yaml.safe_load(result.stdout)).stored() == plan_tuning("Acrobot-v1", ["gamma=0.9"]).spec.stored()
    assert not list(tmp_path.iterdir())


def test_the_same_command_goes_on_with_its_budget_whatever_the_timing_says(step_takes, drive):
    step_takes(0.008)
    first = plan_tuning("CartPole-v1")
    drive(first.spec, out := "runs/tune-CartPole-v1", stride=10**6).work(steps=2)
    step_takes(3e-5)
    again = plan_tuning("CartPole-v1", time="1h")
    assert (again.out, again.spec.base["steps"]) == (out, 1000)
    assert plan_tuning("CartPole-v1", ["gamma=0.5"]).spec.base["steps"] == 100_000
    assert Directory(out).trials()[0].settings == Config(env="CartPole-v1", steps=1000).settings
    (driver := drive(again.spec, out, stride=10**6)).work(steps=1)
    assert len(driver.queue.trials) == 3


@pytest.mark.drill
@pytest.mark.parametrize("wrappers", [[], ["wrappers=slow:Slow"]])
def test_tune_answers_within_its_time(qsweep, tmp_path, wrappers):
    (tmp_path / "slow.py").write_text(SLOW_GAME)
    started = time.monotonic()
    command = qsweep("tune", "CartPole-v1", *wrappers, "--time", "90s")
    command.until(lambda: command.process.poll() is not None)
    assert time.monotonic() - started < 99 and command.wait() == 0
    assert all(f"  {row}:" in command.stdout for row in ("winner", "untuned", "spec", "policy"))
    assert "fresh seeds" in command.stdout.partition("  winner:")[2].splitlines()[0]
