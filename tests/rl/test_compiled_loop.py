"""What the compiled loop promises beyond its arithmetic."""

import gc
import io
import signal
import weakref
from unittest import mock

import numpy as np
import pytest
from numba.core import event

from qsweep.rl.config import Config
from qsweep.rl.games.catalog import make_games
from qsweep.rl.learner import Learner
from qsweep.rl.policy import Policy


def begin(seeds=(0,), **settings):
    return Learner(Config(**{"recipe": "modern", "env": "CartPole-v1", "steps": 300} | settings), seeds, None)


def with_codes_written_out(**settings):
    def make(*arguments):
        games = make_games(*arguments)
        games.info = games.info._replace(one_hot=0)
        return games

    with mock.patch("qsweep.rl.learner.make_games", make):
        return begin(**settings)


def test_a_new_shape_of_network_compiles_nothing():
    begin().advance(300)
    with event.install_recorder("numba:compile") as compilations:
        begin((0, 1, 2), env="Acrobot-v1", layers="37-5-130", batch_size=45, dueling=False, history=3).advance(300)
        begin(env="FrozenLake-v1", layers=[], batch_size=1, priority=0.5, optimizer="RMSProp").advance(300)
    assert not compilations.buffer


@pytest.mark.parametrize(
    "settings",
    [
        dict(steps=10**9, learning_starts=10**8),
        dict(steps=99, eval_actions=10**9),
        dict(steps=10**9, learning_starts=0),
    ],
    ids=["acting", "testing", "learning"],
)
def test_a_signal_interrupts_it(settings):
    run, before = begin(**settings), signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            run.advance(run.config.budget)
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert run.position < 10**7


def test_a_run_frees_its_replay_at_once():
    run = begin()
    run.advance(300)
    rows = weakref.ref(run.actor.replay.rows)
    gc.disable()
    try:
        del run
        assert rows() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(("env", "codes"), [("Taxi-v4", 1), ("Blackjack-v1", 3)])
def test_one_hot_codes_are_held_as_places_and_learnt_as_if_written_out(env, codes):
    runs = [make(env=env, history=2, steps=100, optimizer="RMSProp-2015") for make in (begin, with_codes_written_out)]
    (log,), (expected,) = (run.advance(100) for run in runs)
    assert [run.actor.replay.rows.shape[2] for run in runs] == [codes, runs[0].architecture.shape[0]]
    assert log.episodes == expected.episodes
    np.testing.assert_allclose(log.metrics, expected.metrics, rtol=1e-4)
    states = [[np.eye(runs[0].architecture.shape[0], dtype=np.float32)[7]] * 2]
    policies = [Policy.from_bytes(run.policy(0)) for run in runs]
    masks = [np.ones(runs[0].architecture.actions, bool)]
    np.testing.assert_allclose(*(policy.q_values(states, masks) for policy in policies), rtol=1e-3, atol=1e-5)


def test_a_checkpoint_with_codes_written_out_as_in_format_1_resumes(monkeypatch):
    monkeypatch.setattr("qsweep.rl.replay.ring._CHUNK_BYTES", 1000)
    settings = dict(recipe="paper", env="FrozenLake-v1", model="DQN", observation="state", batch_size=8)
    old, new = with_codes_written_out(**settings), begin(**settings)
    old.advance(200)
    old.save(file := io.BytesIO())
    new.load(io.BytesIO(file.getvalue()))
    assert new.advance(300) == old.advance(300)
