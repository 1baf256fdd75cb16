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


def test_tpe_uses_the_history_from_before_a_restart(tiny):
    spec = tiny(SPACE, search={"method": "tpe", "samples": 50})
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


@pytest.mark.parametrize("method", ["random", "tpe"])
def test_a_small_space_is_used_up_without_repeats(tiny, method):
    space = {"lr": [0.1, 0.01, 0.001], "batch_size": [8, 16]}
    trials = play(tiny(space, search={"method": method, "samples": 30}))
    assert len(trials) == len({trial.id for trial in trials}) == 6


def test_asha_takes_a_grid_in_a_shuffled_order(tiny):
    rates = [n / 100 for n in range(1, 21)]
    orders = [
        [trial.settings["lr"] for trial in play(tiny({"lr": rates}, scheduler={"grace": 100}, search={"seed": seed}))]
        for seed in (0, 0, 1)
    ]
    assert rates != orders[0] == orders[1] != orders[2] and sorted(orders[2]) == rates
