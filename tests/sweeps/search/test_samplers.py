import math
import statistics

import pytest

from qsweep.sweeps.search.samplers import samplers
from qsweep.sweeps.search.state import Rung, RunState

SPACE = {"lr": {"loguniform": [1e-6, 1]}, "layers": [[8], [8, 8]], "batch_size": {"randint": [8, 16]}}


def closeness(trial):
    return -abs(math.log10(trial.settings["lr"]) + 2)


def play(spec, known=(), count=10**6):
    """Hand out trials, and score each by how near its rate is to 0.01."""
    search, trials = samplers(spec, {"CartPole-v0": list(known)})["CartPole-v0"], []
    while len(trials) < count and (trial := search.ask()):
        trial.search = dict.fromkeys(spec.seeds, RunState.of("finished", 300, closeness(trial)))
        search.tell(trial)
        trials.append(trial)
    return trials


def test_a_resumed_random_search_draws_what_an_undisturbed_one_does(tiny):
    spec = tiny(SPACE, search={"method": "random", "samples": 20})
    first = play(spec, count=7)
    assert [trial.id for trial in first + play(spec, first)] == [trial.id for trial in play(spec)]


@pytest.mark.parametrize("method", ["gp", "tpe"])
def test_the_history_from_before_a_restart_is_used(tiny, method):
    spec = tiny(SPACE, search={"method": method, "samples": 50})
    first = play(spec, count=40)
    resumed = play(spec, first)
    # Without history these ten would be uniform draws, which miss by 1.7 decades on average.
    assert len(resumed) == 10 and statistics.fmean(map(closeness, resumed)) > -0.7


def test_tpe_knows_a_pruned_trial_from_a_finished_one(tiny):
    spec = tiny(SPACE, search={"method": "tpe", "samples": 9}, scheduler={"grace": 100})
    finished, pruned, diverged = play(spec, count=3)
    pruned.search = dict.fromkeys((0, 1), RunState.of("pruned", 100, 7.0))
    diverged.search = dict.fromkeys((0, 1), RunState.of("diverged", 100, 99.0))
    pruned.rungs = [Rung(100, 7.0, seeds=2, passed=False)]
    study = samplers(spec, {"CartPole-v0": [finished, pruned, diverged]})["CartPole-v0"].study
    told = [(trial.state.name, trial.intermediate_values) for trial in study.trials]
    assert told == [("COMPLETE", {}), ("PRUNED", {100: 7.0}), ("PRUNED", {})]


@pytest.mark.parametrize("method", ["random", "gp", "tpe"])
def test_a_small_space_is_used_up_without_repeats(tiny, method):
    space = {"lr": [0.1, 0.01, 0.001], "batch_size": [8, 16]}
    trials = play(tiny(space, search={"method": method, "samples": 30}))
    assert len(trials) == len({trial.id for trial in trials}) == 6


def test_gp_keeps_away_from_where_trials_were_pruned_or_diverged(tiny):
    keys = {"scheduler": {"grace": 100}, "search": {"method": "random", "samples": 30}}
    known = play(tiny(SPACE, **keys))
    for trial in known:
        if not 1e-4 < (rate := trial.settings["lr"]) < 1e-2:
            trial.search = dict.fromkeys((0, 1), RunState.of("pruned" if rate < 1e-3 else "diverged", 100, 99.0))
            trial.rungs = [Rung(100, 99.0, seeds=2, passed=False)] * (rate < 1e-3)
    keys["search"] = {"method": "gp", "samples": 35}
    assert all(1e-4 < trial.settings["lr"] < 3e-2 for trial in play(tiny(SPACE, **keys), known))


def test_under_a_time_limit_gp_prefers_the_cheaper_of_equals(tiny):
    def batch(**keys):
        space = {"lr": SPACE["lr"], "batch_size": {"loguniform": [1, 256]}}
        known = play(tiny(space, search={"method": "random", "samples": 30}))
        for trial in known:
            trial.cpu_seconds = trial.settings["batch_size"]
        spec = tiny(space, search={"method": "gp", "samples": 40}, **keys)
        return statistics.geometric_mean(trial.settings["batch_size"] for trial in play(spec, known))

    assert batch(time="1m") < batch() / 2


def test_gp_goes_on_past_the_trials_that_its_model_holds(tiny):
    known = play(tiny(SPACE, search={"method": "random", "samples": 500}))
    assert statistics.fmean(map(closeness, play(tiny(SPACE, search={"method": "gp", "samples": 505}), known))) > -0.7


def test_asha_takes_a_grid_in_a_shuffled_order(tiny):
    rates = [n / 100 for n in range(1, 21)]
    orders = [
        [trial.settings["lr"] for trial in play(tiny({"lr": rates}, scheduler={"grace": 100}, search={"seed": seed}))]
        for seed in (0, 0, 1)
    ]
    assert rates != orders[0] == orders[1] != orders[2] and sorted(orders[2]) == rates
