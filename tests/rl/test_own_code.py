"""Users' own networks and losses."""

import io
import random
import sys
from dataclasses import astuple

import numpy as np
import pytest
import torch
from torch import nn

from qsweep.rl.agents.check import check_agent
from qsweep.rl.config import Config
from qsweep.rl.learner import Learner
from qsweep.rl.policy import Policy

sys.modules["own_code"] = sys.modules[__name__]


class Everything(nn.Module):
    """Dropout, batch norm, a lazy layer, a second head, and tensors that are frozen, unused or not registered."""

    def __init__(self, shape, actions, params):
        super().__init__()
        width = params.get("width", 12)
        self.body = nn.Sequential(nn.Flatten(), nn.LazyLinear(width), nn.BatchNorm1d(width), nn.Dropout(0.3), nn.Tanh())
        self.head, self.reward, self.unused = nn.Linear(width, actions), nn.Linear(width, 1), nn.Linear(3, 3)
        self.prior = nn.Linear(width, actions).requires_grad_(False)
        self.offset = torch.tensor(np.random.rand(actions) + random.random(), dtype=torch.float32)
        self.register_buffer("seen", torch.zeros(()), persistent=False)

    def forward(self, states):
        if self.training:
            self.seen = self.seen + 1
        features = self.body(states)
        return self.head(features) + self.prior(features) + self.offset + self.seen / 1000


class Restless(Everything):
    """It draws noise even when it acts, and decides for itself which layers train."""

    def train(self, mode=True):
        super().train(mode)
        self.body[2].eval()
        return self

    def forward(self, states):
        return super().forward(states) + torch.randn(1, 2) / 10


def loss(batch, online, target, params):
    guess = online.reward(online.body(batch.states))[:, 0] - batch.rewards
    batch.log(guess=guess.abs(), one=1)
    weight = params.get("alpha", 1) * np.random.rand() * random.random()
    return batch.td_errors(online, target).square() + weight * guess.square()


def plain(batch, online, target, params):
    """The built-in Huber loss of DQN, as a user might write it: with the target first."""
    with torch.no_grad():
        goal = batch.rewards + batch.discounts * target(batch.next_states).amax(1)
    return nn.functional.huber_loss(
        online(batch.states).gather(1, batch.actions[:, None])[:, 0], goal, reduction="none"
    )


def configure(**settings):
    usual = dict(recipe="paper", model="DDQN", observation="state", batch_size=8, updates=30, weight_decay=0.01)
    return Config(**usual | dict(network="own_code:Everything", loss="own_code:loss") | settings)


def train(config, seeds, pause=None):
    learner, before = Learner(config, seeds, None), None
    if pause:
        before = learner.advance(pause)
        learner.save(file := io.BytesIO())
        file.seek(0)
        (learner := Learner(config, seeds, None)).load(file)
    logs = list(map(astuple, learner.advance(config.budget)))
    if before:
        logs = [tuple(a + b for a, b in zip(astuple(x), y, strict=True)) for x, y in zip(before, logs, strict=True)]
    return learner, logs


VARIANTS = [
    dict(),
    dict(network="own_code:Restless", double="target", target_update=4, tau=0.5, priority=0.6, eval_every=10),
    dict(network=None, loss="Huber", noisy=True, quantiles=4, munchausen=True, double="target"),
]


@pytest.mark.parametrize("settings", VARIANTS, ids=["twins", "target", "built in"])
def test_a_seed_repeats_beside_others_and_across_a_checkpoint(settings):
    config = configure(**settings)
    (alone, [expected]), (together, logs) = train(config, [7]), train(config, [3, 7, 5], pause=13)
    assert logs[1] == expected != logs[0]
    ours, theirs = alone.agent.policy_tensors(0), together.agent.policy_tensors(1)
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)


def test_test_phases_and_global_generators_leave_each_other_alone():
    np.random.seed(1)
    tested, _ = train(configure(network="own_code:Restless", eval_every=7, eval_episodes=2), [0])
    assert np.random.rand() == np.random.RandomState(1).rand()
    assert torch.equal(tested.agent.weights, train(configure(network="own_code:Restless"), [0])[0].agent.weights)


def test_only_what_the_loss_reaches_learns_and_the_target_gets_the_buffers():
    learner = Learner(configure(double="target", target_update=30), [0], None)
    before = learner.agent.policy_tensors(0)
    learner.advance(30)
    moved = {name for name, tensor in learner.agent.policy_tensors(0).items() if not torch.equal(tensor, before[name])}
    assert {name.partition(".")[0] for name in moved} == {"body", "head", "reward", "seen"}
    assert "body.2.running_mean" in moved
    (online,), (target,) = learner.agent.modules
    torch.testing.assert_close(target.state_dict(), online.state_dict(), atol=0, rtol=0)


def test_a_loss_logs_its_own_numbers():
    [log] = Learner(configure(), [0], None).advance(30)
    logged = {row.name: (row.update, row.value) for row in log.scalars}
    assert logged.keys() == {"guess", "one"}
    assert logged["one"] == (30, 1)


@pytest.mark.parametrize("settings", [dict(), dict(model="DQN-GS", observation="pixels", target_update=2)], ids=str)
def test_a_users_huber_loss_learns_as_the_compiled_one(settings):
    def change(loss):
        usual = dict(model="DQN", network=None, epsilon_end=1, optimizer="Adam", adam_eps=1e-3, updates=4)
        learner = Learner(configure(**usual | settings, loss=loss), [0], None)
        before = learner.agent.weights.clone()
        learner.advance(4)
        return learner.agent.weights - before

    expected = change("Huber")
    assert expected.abs().max() > 1e-3
    torch.testing.assert_close(change("own_code:plain"), expected, atol=2e-5, rtol=1e-3)


def fragile(batch, online, target, params):
    torch.distributions.Categorical(logits=online(batch.states))  # which refuses a NaN
    return batch.td_errors(online, target).square()


def test_a_seed_that_diverges_does_not_stop_the_others():
    config = configure(loss="own_code:fragile")
    learner = Learner(config, [0, 1], None)
    learner.agent.weights[:, 0, 0] = torch.nan
    learner.advance(30)
    assert learner.diverged == [30, None]
    assert torch.equal(learner.agent.weights[:, 1], train(config, [1])[0].agent.weights[:, 0])


def test_a_policy_imports_only_the_network_that_is_named(monkeypatch):
    learner, _ = train(configure(params={"width": 5}), [0])
    with pytest.raises(ValueError, match="--network own_code:Everything"):
        Policy.from_bytes(learner.policy(0))
    monkeypatch.setitem(sys.modules, "renamed", sys.modules["own_code"])
    monkeypatch.delitem(sys.modules, "own_code")
    policy = Policy.from_bytes(learner.policy(0), "renamed:Everything")
    states = learner.encoder.states(np.random.default_rng(0).normal(size=(9, 2, 4)).astype(np.float32), 1)
    np.testing.assert_allclose(policy.values(states), learner.values(states), atol=1e-6)
    with pytest.raises(ValueError, match="not the network that was trained"):
        Policy.from_bytes(learner.policy(0), "renamed:Small")


class Small(nn.Linear):
    def __init__(self, shape, actions, params):
        super().__init__(params.get("inputs", shape[0]), params.get("outputs", actions))

    def forward(self, states):
        return super().forward(states)


class Growing(Small):
    def forward(self, states):
        if self.training:
            self.register_buffer("recent", states)
        return super().forward(states)


def mean(batch, online, target, params):
    return batch.td_errors(online, target).mean()


def constant(batch, online, target, params):
    return batch.rewards * params["scale"]


def at(function, lines):
    return f"at test_own_code.py, line {function.__code__.co_firstlineno + lines}"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(network="own_code:Smal"), "Did you mean Small"),
        (dict(network="mine.py:Net"), "module:attribute"),
        (dict(loss="L1"), "Huber, MSE, or your own function"),
        (dict(network="own_code:loss"), r"making own_code:loss\(shape=\(4,\), actions=2, params\) failed"),
        (dict(network="own_code:Small", params={"inputs": 3}), f"{at(Small.forward, 1)}: RuntimeError"),
        (dict(network="own_code:Small", params={"outputs": 3}), r"\(batch, actions\), here \(2, 2\), not \(2, 3\)"),
        (dict(network="own_code:Small"), f"{at(loss, 1)}: AttributeError"),
        (dict(network="own_code:Growing", loss="MSE"), "changed the shape of its buffer recent"),
        (dict(loss="own_code:mean"), "one value for each transition"),
        (dict(loss="own_code:constant"), f"{at(constant, 1)}: KeyError: 'scale'"),
        (dict(loss="own_code:constant", params={"scale": 1}), "has no gradient"),
        (dict(loss="own_code:plain", munchausen=True), "munchausen has no effect"),
    ],
)
def test_a_mistake_is_named_before_training(settings, message):
    with pytest.raises(ValueError, match=message):
        check_agent(configure(**settings))


@pytest.mark.parametrize("settings", [dict(), dict(model="DQN-GS", observation="pixels", history=2)], ids=str)
def test_a_parameter_that_nothing_reads_is_remarked_on(settings):
    [remark] = check_agent(configure(params={"width": 4, "alpha": 2, "alhpa": 3}, **settings))
    assert remark.startswith("params.alhpa was not read")
