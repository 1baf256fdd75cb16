"""The race, on made-up scores, and on real training for what the directory must keep."""

import math
import random
import statistics

import pytest
import yaml

import qsweep
from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.search import ranking
from qsweep.sweeps.search.samplers import samplers
from qsweep.sweeps.search.state import RunState
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.spec.space import grid
from qsweep.sweeps.store.directory import Directory

ENV = "CartPole-v0"
RANGE = {"lr": {"loguniform": [1e-6, 1]}}


def play(spec, score):
    """To its end, with environments in turn. Returns the trials of each, and each hand-out as (rate, its seeds)."""
    own, trials, order = samplers(spec, {env: [] for env in spec.envs}), {env: {} for env in spec.envs}, []
    while not all(sampler.is_done for sampler in own.values()):
        for env, sampler in own.items():
            if trial := sampler.ask():
                seeds, rate = trial.unfinished("search"), trial.settings["lr"]
                trial.update({seed: RunState.of("finished", 300, score(rate, seed, env)) for seed in seeds})
                trial.order = trials[env].setdefault(trial, len(trials[env]))
                sampler.tell(trial)
                order.append((rate, seeds))
    return own, trials, order


def race(tiny, rates, **keys):
    return tiny({"lr": list(rates)} | keys.pop("space", {}), **{"scheduler": "race", "seeds": 12} | keys)


def test_seeds_go_to_the_few_that_are_level(tiny):
    def score(rate, seed, env):
        return (100 if rate > 17 else rate) + random.Random(f"{rate} {seed}").gauss(0, 3)

    seeds = {t.settings["lr"]: len(t.search) for t in play(race(tiny, range(1, 21)), score)[1][ENV]}
    assert sorted(seeds[rate] for rate in (18, 19, 20))[1:] == [12, 12]
    assert statistics.median(seeds[rate] for rate in range(1, 18)) == 1


def test_a_trial_that_was_left_behind_comes_back_when_the_leaders_luck_ends(tiny):
    def score(rate, seed, env):
        return {1: 100 if seed < 3 else 0, 2: 100 if seed < 1 else 60, 3: 50 if seed < 1 else 90}[rate]

    _, trials, order = play(race(tiny, (1, 2, 3)), score)
    assert order.index((3, [1])) > order.index((1, [2]))
    assert ranking.winner(trials[ENV]).settings["lr"] == 3


def test_it_picks_better_than_the_same_runs_spread_evenly(tiny):
    """The truth is the rate, and a seed's luck is as large as the differences."""
    raced, even = [], []
    for world in range(20):

        def score(rate, seed, env=None, world=world):
            return rate + random.Random(f"{world} {rate} {seed}").gauss(0, 8)

        _, trials, order = play(race(tiny, range(1, 25)), score)
        raced.append(ranking.winner(trials[ENV]).settings["lr"])
        seeds = range(round(sum(len(own) for _, own in order) / 24))
        even.append(max(range(1, 25), key=lambda rate: sum(score(rate, seed) for seed in seeds)))
    assert statistics.fmean(raced) > statistics.fmean(even)


def test_one_lucky_seed_does_not_lead_a_mean_over_many(tiny):
    _, trials, _ = play(race(tiny, (1, 2)), lambda rate, seed, env: 0)
    lucky, steady = trials[ENV]
    lucky.search = {0: RunState.of("finished", 300, 103)}
    steady.search = {seed: RunState.of("finished", 300, 90 + 20 * (seed % 2)) for seed in range(8)}
    assert ranking.winner([lucky, steady]) is steady
    lucky.raced = steady.raced = False
    assert ranking.winner([lucky, steady]) is lucky


@pytest.mark.parametrize("method", ["gp", "tpe"])
def test_a_search_leaves_a_region_that_later_seeds_show_to_be_poor(tiny, method):
    def score(rate, seed, env):  # a high rate does well on the first seed alone
        return 3 if rate > 0.01 and not seed else -abs(math.log10(rate) + 4) - 9 * (rate > 0.01)

    spec = tiny(RANGE, search={"method": method, "samples": 40}, scheduler="race", seeds=3)
    rates = [trial.settings["lr"] for trial in play(spec, score)[1][ENV]]
    assert len(rates) == 40 and sum(rate > 0.01 for rate in rates[25:]) <= 4


def test_tpe_hears_the_mean_that_later_seeds_give(tiny):
    spec = tiny(RANGE, search={"method": "tpe", "samples": 9})
    sampler = samplers(spec, {ENV: []})[ENV]
    trial = sampler.ask()
    for seed, score in enumerate((9.0, 1.0)):
        trial.search[seed] = RunState.of("finished", 300, score)
        sampler.tell(trial)
    sampler.ask()
    assert sampler.study.best_value == 5


def test_a_lucky_seed_among_poor_neighbours_waits_for_one_among_good_ones(tiny):
    _, trials, _ = play(race(tiny, range(1, 21)), lambda rate, seed, env: 0)
    for trial in trials[ENV]:
        rate = trial.settings["lr"]
        trial.search = {0: RunState.of("finished", 300, {3: 30, 18: 29}.get(rate, rate))}
    assert samplers(race(tiny, range(1, 21)), {ENV: list(trials[ENV])})[ENV].ask().settings["lr"] >= 18


def test_a_shared_race_prefers_what_serves_every_game_whatever_the_size_of_its_rewards(tiny):
    def score(rate, seed, env):
        return (1000 * {1: 9, 2: 8, 3: 1, 4: 2}[rate] if env == ENV else {1: 1, 2: 8, 3: 9, 4: 2}[rate]) + seed / 100

    shared = {"method": "race", "shared": True}
    own, trials, _ = play(race(tiny, (1, 2, 3, 4), space={"env": [ENV, "Acrobot-v1"]}, scheduler=shared), score)
    assert [sampler.best().settings["lr"] for sampler in own.values()] == [2, 2]
    pole, acrobot = ({trial.settings["lr"]: list(trial.search) for trial in one} for one in trials.values())
    assert pole == acrobot


@pytest.mark.parametrize(
    ("written", "scheduler", "seeds"),
    [
        ({"search": "tpe", "time": "5m"}, "race", 12),
        ({"search": "tpe", "time": "5m", "seeds": 2}, None, 2),
        ({"search": "tpe", "time": "5m", "scheduler": "none"}, None, 3),
        ({"search": {"method": "tpe", "samples": 9}, "time": "5m"}, None, 3),
        ({"scheduler": {}}, "race", 12),
        ({"scheduler": {"grace": 100}}, "asha", 3),
    ],
)
def test_the_race_is_the_default_where_nothing_says_how_to_spend_seeds(written, scheduler, seeds):
    spec = load_spec(written | {"space": {"lr": [0.1, 0.2]}})
    for own in (spec, load_spec(spec.stored()), load_spec(spec.model_dump(mode="json", exclude_unset=True))):
        assert (own.scheduler and own.scheduler.method, len(own.seeds)) == (scheduler, seeds)


@pytest.mark.parametrize("method", ["grid", "gp", "tpe"])
@pytest.mark.parametrize("shared", [False, True])
def test_a_race_that_keeps_crashing_confirms_and_leaves_nothing_undone(tiny, drive, tmp_path, results, method, shared):
    space = {"lr": [0.03, 0.003, 0.0003], "env": [ENV, "Acrobot-v1"][: 1 + shared]}
    keys = {"search": {"method": method, "samples": None if method == "grid" else 3}, "seeds": 3}
    keys |= {"scheduler": {"shared": shared}, "confirm": {"top": 1, "seeds": 2, "untuned": True}}
    spec = tiny(space, {"updates": 120, "max_episode_steps": 60}, **keys)
    for crash in range(200):
        (driver := drive(spec, out := tmp_path / "crashed", stride=60)).work(steps=2 + crash % 3)
        if driver.queue.finished:
            break
    assert crash > 2 and set(qsweep.load(out).runs["status"]) == {"finished"}
    for entry in Directory(out).winners().values():
        confirmed = {trial.id: trial.settings["lr"] for trial in Directory(out).trials() if 10_001 in trial.runs}
        assert confirmed[entry["untuned"]] == 0.001 and entry["winner"] in confirmed
        if shared:
            rates = [config.lr for config in grid(load_spec(out / "winners/_shared.yaml"))]
            assert rates == [confirmed[entry["shared"]]] * 2
        assert "seeds" not in yaml.safe_load((out / entry["spec"]).read_text())
    if method == "grid" and not shared:
        run_in_process(spec, tmp_path / "undisturbed", quiet=True)
        assert results(out) == results(tmp_path / "undisturbed")
