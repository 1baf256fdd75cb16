"""Targets, losses and layers against their papers' formulas, on arrays that can be worked out on paper."""

import math

import pytest
import torch
import torch.nn.functional as F

from qsweep.rl.agents.losses import loss_function
from qsweep.rl.agents.targets import Transitions
from qsweep.rl.config import Config
from qsweep.rl.networks.layers import NoisyLinear, convolve_patches

STATE, NEXT = torch.zeros(1, 1), torch.ones(1, 1)


class Table:
    """A network that knows two states. Each has a value, or a list of quantiles, for each action."""

    def __init__(self, state, following):
        self.table = torch.tensor([state, following], dtype=torch.float32).reshape(2, len(state), -1)

    def quantiles(self, states):
        return self.table[states[:, 0].long()]

    def __call__(self, states):
        return self.quantiles(states).mean(2)


def transition(actions, masks=None, next_masks=None, discount=0.5, **settings):
    """Action 0 brought a reward of 1."""
    config = Config(recipe="paper", observation="state", **{"model": "DQN"} | settings)
    masks = (torch.tensor([mask or [1] * actions], dtype=torch.bool) for mask in (masks, next_masks))
    return Transitions(STATE, torch.tensor([0]), torch.ones(1), torch.tensor([discount]), NEXT, *masks, config)


def loss(batch, online, target):
    return loss_function(batch.config)(batch, online, target, {}).item()


@pytest.mark.parametrize(("error", "huber"), [(-10, 9.5), (-0.5, 0.125), (0, 0), (1, 0.5), (3, 2.5)])
def test_huber_is_quadratic_below_one_and_linear_above(error, huber):
    network = Table([1 + error], [7])
    assert loss(transition(1, discount=0.0), network, network) == huber
    assert loss(transition(1, discount=0.0, loss="MSE"), network, network) == error**2


@pytest.mark.parametrize(("error", "huber"), [(-10, 32), (3, 4.5), (5, 12)])
def test_huber_turns_linear_at_its_delta(error, huber):
    network = Table([1 + error], [7])
    assert loss(transition(1, discount=0.0, huber_delta=4), network, network) == huber


def test_the_quantile_loss_weighs_each_side_by_its_level():
    online, target = Table([[0, 4], [9, 9]], [[0, 0], [0, 0]]), Table([[0, 0], [0, 0]], [[1, 5], [-8, 12]])
    # The first action has the better mean, so the targets are 1 + [1, 5] / 2 = [1.5, 3.5]. The levels are 1/4 and 3/4.
    # The quantile 0 is below both, by Huber losses of 1 and 3. The quantile 4 is above both, by 2 and 0.125.
    expected = (1 / 4) * (1 + 3) / 2 + (1 - 3 / 4) * (2 + 0.125) / 2
    assert loss(transition(2, quantiles=2), online, target) == expected


def test_double_learning_chooses_quantiles_by_the_online_mean():
    online, target = Table([[0, 4], [9, 9]], [[0, 2], [-1, 5]]), Table([[0, 0], [0, 0]], [[1, 5], [-8, 12]])
    errors = transition(2, quantiles=2, model="DDQN").td_errors(online, target)
    assert errors.tolist() == [[[0 + 3, 0 - 7], [4 + 3, 4 - 7]]]


MUNCHAUSEN = dict(munchausen=True, munchausen_alpha=0.9, munchausen_temperature=0.5)
GAP = 0.5 * math.log(3)  # between two Q-values, it makes the policy 1/4 and 3/4


def test_munchausen_adds_the_log_policy_to_the_reward_and_takes_a_soft_value():
    online, target = Table([10, 0], [99, -99]), Table([0, GAP], [2, 2 + GAP])
    soft = (2 - 0.5 * math.log(1 / 4)) / 4 + (2 + GAP - 0.5 * math.log(3 / 4)) * 3 / 4
    expected = 1 + 0.9 * 0.5 * math.log(1 / 4) + 0.5 * soft
    assert transition(2, **MUNCHAUSEN).td_errors(online, target).item() == pytest.approx(10 - expected)


def test_munchausen_clips_its_bonus_and_sees_only_legal_actions():
    online, target = Table([10, 0], [0, 0]), Table([0, 50], [2, 50])
    clipped = transition(2, next_masks=[1, 0], **MUNCHAUSEN)
    assert clipped.td_errors(online, target).item() == pytest.approx(10 - (1 - 0.9 + 0.5 * 2))
    forced = transition(2, [1, 0], [1, 0], **MUNCHAUSEN)
    assert forced.td_errors(online, target).item() == pytest.approx(10 - (1 + 0.5 * 2))


def test_munchausen_moves_every_quantile():
    online, target = Table([[0, 0]] * 2, [[0, 0]] * 2), Table([[0, 0]] * 2, [[0, 4], [1, 3]])
    entropy = 0.5 * math.log(2)  # times the temperature; both policies are uniform
    expected = [1 - 0.9 * entropy + 0.5 * (mean + entropy) for mean in (0.5, 3.5)]
    errors = transition(2, quantiles=2, **MUNCHAUSEN).td_errors(online, target)
    assert (-errors[0, 0]).tolist() == pytest.approx(expected)


def test_a_noisy_layer_has_factorised_noise(monkeypatch):
    layer, x = NoisyLinear(2, 1), torch.tensor([[1.0, 10.0]])
    values = dict(weight=[[1.0, 2.0]], bias=[3.0], weight_sigma=[[0.5, 0.25]], bias_sigma=[2.0])
    layer.load_state_dict({name: torch.tensor(value) for name, value in values.items()})
    monkeypatch.setattr(torch, "randn", lambda *_, **__: torch.tensor([4.0, -1.0, 9.0]))  # signed roots: 2, -1 and 3
    assert layer(x).item() == (1 + 0.5 * 2 * 3) * 1 + (2 + 0.25 * -1 * 3) * 10 + (3 + 2 * 3)
    assert layer.eval()(x).item() == 24


@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (3, 1), (4, 2), (2, 3)])
def test_the_gpus_convolution_is_torchs(kernel, stride):
    random = torch.Generator().manual_seed(0)
    shapes = (5, 3, 9, 14), (4, 3, kernel, kernel), (4,)
    tensors = [torch.randn(shape, generator=random, dtype=torch.float64, requires_grad=True) for shape in shapes]
    ours, theirs = (convolve(*tensors, stride) for convolve in (convolve_patches, F.conv2d))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), tensors) for y in (ours, theirs)))
