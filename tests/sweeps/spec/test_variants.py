"""Spaces for real studies: variants, lists of seeds, contradictory corners and warm starts."""

import shutil
from collections import Counter

import pytest

from qsweep.sweeps.driver.estimate import estimate
from qsweep.sweeps.runner import run_in_process, stored_spec
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.spec.space import grid, walk_grid
from qsweep.sweeps.status import describe_sweep
from qsweep.sweeps.store.directory import Directory

RANGE = {"lr": {"loguniform": [1e-4, 1e-1]}}
BY_GAME = {"pole": {"env": "cartpole", "steps": 2000}, "car": {"env": "mountaincar", "updates": 900}}


def trials(out):
    return Directory(out).trials()


def test_variants_are_crossed_with_the_space_and_replace_what_they_set():
    variants = {"baseline": None, "wide": {"layers": "256-256", "gamma": 0.9}, "slow": {"lr": [1e-5, 1e-4, 1e-3]}}
    spec = load_spec({"base": {"gamma": 0.5}, "space": {"lr": [0.1, 0.2]}, "variants": variants})
    assert [(point["variant"], config.layers, config.gamma, config.lr) for point, config in walk_grid(spec)] == [
        *(("baseline", (128, 64), 0.5, lr) for lr in (0.1, 0.2)),
        *(("wide", (256, 256), 0.9, lr) for lr in (0.1, 0.2)),
        *(("slow", (128, 64), 0.5, lr) for lr in (1e-5, 1e-4, 1e-3)),
    ]
    assert grid(load_spec(spec.stored())) == grid(spec)


def test_a_variant_can_be_for_one_game_with_a_budget_of_its_own():
    spec = load_spec({"base": {"steps": 50}, "variants": BY_GAME})
    assert spec.envs == ["CartPole-v0", "MountainCar-v0"]
    assert [(config.budget, config.unit) for config in grid(spec)] == [(2000, "steps"), (900, "updates")]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["steps=700"], [("CartPole-v0", 700), ("MountainCar-v0", 700)]),
        (["env=mountaincar"], [("MountainCar-v0", 900)]),
        (["variant=pole"], [("CartPole-v0", 2000)]),
        (["variants.pole.steps=800"], [("CartPole-v0", 800), ("MountainCar-v0", 900)]),
        (["variants={}", "env=acrobot"], [("Acrobot-v1", 100_000)]),
    ],
)
def test_an_override_reaches_into_variants(overrides, expected):
    assert [(config.env, config.budget) for config in grid(load_spec({"variants": BY_GAME}, overrides))] == expected


@pytest.mark.parametrize(
    ("written", "overrides", "cause"),
    [
        ({"variants": ["a", "b"]}, [], "must map names to settings"),
        ({"variants": {"a": {"rate": 1}}}, [], "a: unknown setting 'rate'"),
        ({"variants": {"=cmd()": {}}}, [], "letters, digits"),
        ({"variants": {"a": {"layers": [64, 32]}}}, [], "ambiguous. Write 64-32"),
        ({"variants": {"a": RANGE}}, [], "lr is a range"),
        ({"variants": {"a": {}, "b": {"channels": 8}}}, [], "b trains nothing that a does not. channels has no effect"),
        ({"variants": {"a": {"lr": 1}}, "space": {"lr": [2, 3]}}, [], "every variant sets it"),
        ({"variants": {"a": {"pool": [1, 2]}}}, [], "pool is swept in a, but has no effect"),
        ({"variants": {"a": {}, "b": {"batch_size": 99, "replay_size": 50}}}, [], "one batch.*variant='b'"),
        ({"variants": BY_GAME}, ["variant=poles"], "Did you mean pole"),
        ({"variants": BY_GAME}, ["env=acrobot"], "no variant is for Acrobot-v1"),
        ({"seeds": [1, 1]}, [], "1 is listed twice"),
        ({"seeds": [1, 10_003]}, [], "kept for confirm"),
        ({"seeds": 1234}, [], r"write \[1234\]"),
        ({"seeds": [-1]}, [], "between 0 and"),
        ({"seeds": [0.5]}, [], "whole numbers"),
        ({"space": {"lr": [1, 2]}, "search": {"start": {"lr": 3}}}, [], "lr=3.0 is outside the space"),
        ({"space": {"lr": [1, 2]}, "search": {"start": {"gamma": 1}}}, [], "gamma=1.0 is outside the space"),
        ({"space": {"batch_size": [64, 128]}, "base": {"replay_size": 50}}, [], "must hold one batch"),
        ({"space": {"env_kwargs.map_name": ["4x4", "5x5"]}, "base": {"env": "FrozenLake-v1"}}, [], "5x5"),
    ],
)
def test_a_fault_is_refused_with_its_cause(written, overrides, cause):
    with pytest.raises(ValueError, match=cause):
        estimate(load_spec(written, overrides))


@pytest.mark.parametrize("method", ["random", "gp", "tpe"])
def test_each_variant_gets_its_own_samples_in_turn(tiny, tmp_path, method):
    variants, search = {"plain": {}, "long": {"n_step": {"randint": [2, 5]}}}, {"method": method, "samples": 2}
    run_in_process(tiny(RANGE, variants=variants, search=search, seeds=1), tmp_path, quiet=True)
    assert [(t.variant, t.settings["n_step"] > 1) for t in trials(tmp_path)] == [("plain", False), ("long", True)] * 2
    assert "(variant=" in describe_sweep(str(tmp_path))
    more = tiny(RANGE, variants=variants | {"myopic": {"gamma": 0.5}}, search=search, seeds=1)
    run_in_process(more, tmp_path, quiet=True)
    assert [trial.variant for trial in trials(tmp_path)[4:]] == ["myopic"] * 2


def test_no_variant_is_cut_or_left_unconfirmed_for_being_worse_than_another(tiny, tmp_path):
    variants = {"whole": {}, "brief": {"max_episode_steps": 5}}  # its returns are the lowest by far
    keys = {"scheduler": {"grace": 100, "reduction": 2}, "confirm": {"top": 1, "seeds": 2}, "seeds": 1}
    run_in_process(tiny({"lr": [0.1, 0.01, 0.001]}, variants=variants, **keys), tmp_path, quiet=True)
    brief = [trial for trial in trials(tmp_path) if trial.variant == "brief"]
    assert all(run["status"] == "finished" for trial in brief for run in trial.runs.values())
    assert sorted(trial.variant for trial in trials(tmp_path) if 10_000 in trial.runs) == ["brief", "whole"]


def test_a_sweep_becomes_the_baseline_of_its_extension(tiny, tmp_path, finished_files):
    run_in_process(tiny({"lr": [0.1, 0.01]}), tmp_path, quiet=True)
    before, variants = finished_files(tmp_path), {"mine": {"n_step": 3}, "baseline": {}}
    run_in_process(tiny({"lr": [0.1, 0.01]}, variants=variants), tmp_path, quiet=True)
    assert before.items() < finished_files(tmp_path).items()
    assert [trial.variant for trial in trials(tmp_path)] == ["baseline"] * 2 + ["mine"] * 2
    for other, cause in (({"baseline": {}}, "it has the variant mine"), (variants | {"mine": {"n_step": 4}}, "is 3")):
        with pytest.raises(ValueError, match=cause):
            run_in_process(tiny({"lr": [0.1, 0.01]}, variants=other), tmp_path, quiet=True)


@pytest.mark.parametrize("scheduler", [None, {"grace": 100}])
def test_listed_seeds_play_as_they_do_anywhere_and_resume(tiny, drive, tmp_path, results, scheduler):
    run_in_process(tiny(seeds=4), tmp_path / "first", quiet=True)
    spec = tiny(seeds=[12_345, 1, 3], scheduler=scheduler)
    out = tmp_path / "listed"
    assert drive(spec, out).work(steps=3) == [50, 100, 150]
    assert drive(stored_spec(str(out)), out).work()[0] == 150
    [first], [listed] = trials(tmp_path / "first"), trials(out)
    assert [(seed, run["phase"]) for seed, run in listed.runs.items()] == [(n, "search") for n in (1, 3, 12_345)]
    assert listed.runs[3]["logs"] == first.runs[3]["logs"] != first.runs[2]["logs"]
    lower = tiny(seeds=[0, 1, 3, 12_345], scheduler=scheduler)
    if scheduler:
        with pytest.raises(ValueError, match="only higher ones"):
            run_in_process(lower, out, quiet=True)
    else:
        run_in_process(lower, out, quiet=True)
        assert list(trials(out)[0].runs) == [0, 1, 3, 12_345]


@pytest.mark.parametrize("search", [{"method": "grid"}, {"method": "tpe", "samples": 9}])
def test_a_contradictory_corner_is_left_out_and_counted(tiny, tmp_path, capsys, search):
    run_in_process(tiny({"batch_size": [8, 64], "replay_size": [50, 500]}, search=search, seeds=1), tmp_path)
    sizes = {(trial.settings["batch_size"], trial.settings["replay_size"]) for trial in trials(tmp_path)}
    assert sizes == {(8, 50), (8, 500), (64, 500)}
    said = capsys.readouterr().err
    assert "1 of the 4" in said and "must hold one batch" in said and "batch_size=64, replay_size=50" in said
    assert "state:        finished" in describe_sweep(str(tmp_path))


@pytest.mark.parametrize("method", ["random", "gp", "tpe"])
def test_given_points_come_first_and_leave_the_rest_to_the_recipe(tiny, tmp_path, method):
    search = {"method": method, "samples": 3, "start": [{"lr": 0.05, "gamma": 0.5}, {"gamma": 0.6}]}
    run_in_process(tiny(RANGE | {"gamma": [0.5, 0.6]}, search=search, seeds=1), tmp_path, quiet=True)
    points = [(trial.settings["lr"], trial.settings["gamma"]) for trial in trials(tmp_path)]
    assert points[:2] == [(0.05, 0.5), (0.001, 0.6)] and len(set(points)) == 3


def test_an_earlier_sweep_gives_its_best_by_tuning_scores_and_is_then_needed_no_more(tiny, tmp_path):
    rates = [0.01, 0.0001, 0.03, 0.001, 0.00001, 0.003, 0.5]
    run_in_process(tiny({"lr": rates}, seeds=1, confirm={"top": 7, "seeds": 2}), old := tmp_path / "old", quiet=True)
    ranked = sorted(trials(old), key=lambda trial: -trial.runs[0]["score"])
    best = list(dict.fromkeys(min(max(trial.settings["lr"], 1e-4), 0.1) for trial in ranked[:5]))
    search = {"method": "tpe", "samples": 5, "start": str(old)}
    run_in_process(tiny(RANGE | {"env": ["cartpole", "acrobot"]}, search=search, seeds=1), tmp_path / "new", quiet=True)
    shutil.rmtree(old)
    run_in_process(stored_spec(str(tmp_path / "new")), tmp_path / "new", quiet=True)
    new = [(trial.settings["env"], trial.settings["lr"]) for trial in trials(tmp_path / "new")]
    assert [lr for env, lr in new if env == "CartPole-v0"][: len(best)] == best
    assert ("Acrobot-v1", best[0]) in new and set(Counter(env for env, _ in new).values()) == {5}
    with pytest.raises(ValueError, match=r"search\.start: .* is not a sweep directory"):
        run_in_process(tiny(RANGE, search=search), tmp_path / "third", quiet=True)
