import re

import pytest

from qsweep.sweeps.driver.estimate import estimate
from qsweep.sweeps.spec.preset_files import PRESETS
from qsweep.sweeps.spec.schema import load_spec

COUNTS = {
    "paper-random": 3,
    "paper-grid1": 192,
    "paper-grid2": 72,
    "paper-grid3": 18,
    "paper-models": 24,
    "paper-layers": 96,
    "paper-final": 12,
}


@pytest.mark.parametrize("preset", COUNTS)
def test_the_papers_grids_have_their_sizes(preset):
    assert re.search(rf"configurations: +{COUNTS[preset]}\n", str(estimate(load_spec(preset))))


def test_every_preset_expands():
    sizes = {name: estimate(load_spec(name), here=False).configurations for name in PRESETS}
    assert sizes["sprague"] == 24 * 3
    assert min(sizes.values()) >= 1


def test_the_quick_form_of_spragues_study_differs_only_in_length():
    full, quick = (load_spec(name, ["env=ALE/Pong-v5", "gamma=0.95"]).base for name in ("sprague", "sprague-quick"))
    differing = {name for name in full | quick if full.get(name) != quick.get(name)}
    assert differing == {"updates", "replay_size", "epsilon_decay", "eval_every", "eval_actions"}


def test_the_minatar_form_of_spragues_study_has_his_settings_and_his_learner():
    full, small = load_spec("sprague"), load_spec("sprague-minatar")
    assert full.space | {"env": None} == small.space | {"env": None}
    learner = ("model", "target_update", "loss", "batch_size", "update_every", "optimizer", "init", "epsilon_end")
    assert [small.base[name] for name in learner] == [full.base[name] for name in learner]


def test_work_is_counted_over_seeds_and_environments():
    settings = ["recipe=paper", "env=cartpole,acrobot", "updates=100,300", "seeds=5"]
    counted = estimate(load_spec({}, settings))
    assert (counted.configurations, counted.runs, counted.updates) == (4, 20, 4000)
    sampled = estimate(load_spec({}, [*settings, "lr={uniform: [0.1, 1]}", "search=tpe", "search.samples=7"]))
    assert (sampled.configurations, sampled.updates) == (14, 14 * 5 * 300)


@pytest.mark.parametrize("sizes", ["1000,2e9", "{loguniform: [1000, 2e9]}"])
def test_a_trial_that_cannot_fit_is_refused_unless_it_runs_elsewhere(sizes):
    spec = load_spec(
        {"search": {"method": "random", "samples": 2}},
        ["recipe=paper", "model=DQN-GS", "updates=1e9", f"replay_size={sizes}"],
    )
    with pytest.raises(MemoryError, match="replay_size"):
        estimate(spec)
    assert estimate(spec, here=False).trial_bytes > 1e13


def test_a_contradiction_is_left_out_and_named_with_its_place():
    work = estimate(load_spec({}, ["batch_size=32,512", "replay_size=256,1000"]))
    assert work.configurations == 3
    assert re.search(r"1 of the 4 .* must hold one batch.*batch_size=512, replay_size=256", work.notes[0])


def test_an_unknown_game_is_refused_even_for_a_random_player():
    with pytest.raises(ValueError, match="Nowhere"):
        estimate(load_spec({}, ["env=cartpole,Nowhere-v0", "model=Random"]))


@pytest.mark.parametrize(
    ("swept", "is_varied"), [("space.layers=8,16", True), ("steps=500,900", True), ("lr=0.1,0.2", False)]
)
def test_a_description_says_when_it_fits_only_some_trials(swept, is_varied):
    [line] = estimate(load_spec({"base": {"env": "CartPole-v1"}}, [swept])).descriptions()
    assert line.endswith("; the sweep varies this") == is_varied
