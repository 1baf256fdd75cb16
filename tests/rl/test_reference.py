"""Updates of every model, on each path, against stock modules, autograd and torch.optim."""

import copy
import functools
import math

import numpy as np
import pytest
import torch
from torch import nn

from qsweep.rl.agents.autograd import TorchAgent
from qsweep.rl.agents.compiled import CompiledAgent
from qsweep.rl.config import Config
from qsweep.rl.learner import Learner
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.parameters import views
from qsweep.rl.replay.batches import Batch, States
from qsweep.rl.replay.formats import row_format
from qsweep.rl.sampling import fit_basis

MODELS = [d + m for m in ("DQN-GS", "DQN-PCA", "DQCNN-PCA", "DQCNN-PCA-Mini") for d in ("", "D")]
SEEDS, BATCH = 2, 16
ATARI = dict(env="ALE/Breakout-v5", pool=1)
# The compiled kernels, plain torch on the CPU, and plain torch on a GPU.
DEVICES = [
    "compiled",
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


@functools.cache
def basis(env, observation):
    return fit_basis(Config(recipe="paper", env=env, observation=observation, pca_states=200, pca_components=20))


class Plain(nn.Module):
    def __init__(self, config, shape, actions):
        super().__init__()
        self.dueling, layers, width, hidden = config.dueling, [], config.history * shape[0], config.layers
        if config.kind.convolves:
            shape = (config.history * math.prod(shape[:-2]), *shape[-2:])
            mini, channels = config.kind.input == "mini", shape[0]
            for i, out in enumerate(config.channels):
                layers.append(nn.Conv2d(channels, out, *((4, 1) if mini else (config.kernels[i], config.strides[i]))))
                layers += [nn.BatchNorm2d(out)] * config.batch_norm + [nn.LeakyReLU(config.leak)]
                channels = out
            layers.append(nn.MaxPool2d(1 if mini else config.pool))
            width = copy.deepcopy(nn.Sequential(*layers))(torch.zeros(2, *shape))[0].numel()
            hidden = config.head_layers
        self.convolutions, self.dense = nn.Sequential(*layers), nn.Sequential()
        for out in hidden:
            self.dense.extend(
                [nn.Linear(width, out), *[nn.LayerNorm(out)] * config.layer_norm, nn.LeakyReLU(config.leak)]
            )
            width = out
        self.head = nn.Linear(width, actions + config.dueling)

    def forward(self, x):
        x = self.convolutions(x).permute(0, 2, 3, 1) if len(self.convolutions) else x
        q = self.head(self.dense(x.flatten(1)))
        return q[:, -1:] + q[:, :-1] - q[:, :-1].mean(1, keepdim=True) if self.dueling else q

    def paired(self, architecture, row):
        """(its tensor, ours in its layout) for each of ours in `row`."""
        ours = {name: view[0].double().cpu() for name, view in views(architecture, row[None]).items()}

        def of(kind, modules):
            return enumerate(module for module in modules if isinstance(module, kind))

        for i, conv in of(nn.Conv2d, self.convolutions):
            block = architecture.block if i == 0 else 1
            across = conv.kernel_size[0] // block
            weight = ours[f"conv{i}.weight"].view(across, across, conv.in_channels, block, block, -1)
            yield conv.weight, weight.permute(5, 2, 0, 3, 1, 4).reshape(conv.weight.shape)
            yield conv.bias, ours[f"conv{i}.bias"]
        for i, norm in of(nn.BatchNorm2d, self.convolutions):
            yield from zip((norm.weight, norm.bias), ours[f"conv{i}.norm"], strict=True)
            yield from zip((norm.running_mean, norm.running_var), ours.get(f"conv{i}.running", ()), strict=False)
        for i, linear in of(nn.Linear, self.dense):
            yield linear.weight, ours[f"dense{i}.weight"].T
            yield linear.bias, ours[f"dense{i}.bias"][0]
        for i, norm in of(nn.LayerNorm, self.dense):
            yield from zip((norm.weight, norm.bias), ours[f"dense{i}.norm"], strict=True)
        yield self.head.weight, ours["head.weight"]
        yield self.head.bias, ours["head.bias"][:, 0]


def plain(architecture, row):
    module = Plain(architecture.config, architecture.shape, architecture.actions).double()
    for theirs, ours in module.paired(architecture, row):
        theirs.data.copy_(ours)
    return module


def dense(architecture, states, seed):
    config = architecture.config
    x = torch.tensor(states.rows[seed][states.slots[seed]])
    if states.classes:
        x = nn.functional.one_hot(x.long(), states.classes).sum(2) * states.level
    x = x.double().unflatten(2, architecture.shape)
    x = x / {"uint8": 255, "int8": 127}.get(states.rows.dtype.name, 1)
    x = x.diff(dim=1) if config.kind.input == "image" and config.observation == "pixels" else x
    return x.flatten(1, 2) if x.ndim == 5 else x


def next_values(network, states, following):
    """Batch norm takes its statistics from the states alone."""

    def measure(norm, inputs):
        norm.running_var, norm.running_mean = torch.var_mean(inputs[0][: len(states)], (0, 2, 3), correction=0)

    network = copy.deepcopy(network).eval()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.register_forward_pre_hook(measure)
    return network(torch.cat([states, following]))[len(states) :]


def plain_loss(architecture, online, other, batch, seed):
    config = architecture.config
    rewards, discounts, weights = torch.tensor(batch.returns[:, seed, 0]).double()
    states, following = dense(architecture, batch.states, seed), dense(architecture, batch.next_states, seed)
    with torch.no_grad():
        valued = next_values(other or online, states, following)
        choosing = next_values(online, states, following) if config.kind.double else valued
        if batch.next_masks is not None:
            choosing = choosing.masked_fill(torch.tensor(~batch.next_masks[seed].T), -math.inf)
        chosen = choosing.argmax(1)
    rows = range(len(rewards))
    q = online(states)[rows, batch.actions[seed, 0]]
    loss = {"Huber": nn.HuberLoss("none", config.huber_delta), "MSE": nn.MSELoss(reduction="none")}[config.loss]
    return (weights * loss(q, rewards + discounts * valued[rows, chosen])).mean()


def check(device, **settings):
    config = Config(recipe="paper", replay_size=300, learning_starts=400, **{"batch_size": BATCH} | settings)
    learner = Learner(config, range(SEEDS), basis(config.env, config.observation) if config.kind.uses_pca else None)
    learner.advance(2)

    def sample(uniforms):
        batch, scaler = learner.actor.replay.sample(uniforms, 0.5), learner.scaler
        return batch.of(scaler(batch.states), scaler(batch.next_states)) if scaler else batch

    compare(device, learner.architecture, sample)


def compare(device, architecture, sample):
    config, random = (
        Config.from_settings(architecture.config.settings | {"device": "cuda" if device == "cuda" else "cpu"}),
        np.random.default_rng(0),
    )
    architecture = Architecture(config, architecture.shape, architecture.actions, architecture.row_format)
    agent = (CompiledAgent if device == "compiled" else TorchAgent)(architecture, random.spawn(SEEDS))
    if config.target_update:
        agent.weights[1] *= 0.9
    networks = [[plain(architecture, row) for row in agent.weights[:, seed]] for seed in range(SEEDS)]
    kind = {"RMSProp": functools.partial(torch.optim.RMSprop, alpha=config.rms_decay), "Adam": torch.optim.Adam}
    optimizers = {
        network: kind[config.optimizer](network.parameters(), config.lr, weight_decay=config.weight_decay)
        for pair in networks
        for network in pair
    }
    values = agent.values

    # On a GPU the graph takes over at the fourth update.
    for coins in ([0.9, 0.1], [0.1, 0.1], [0.9, 0.9], [0.9, 0.1], [0.1, 0.9])[: 5 if device == "cuda" else 3]:
        batch = sample(random.random((SEEDS, config.batch_size)))
        agent.learn(batch, config.lr, np.array(coins))
        losses, acted_on = agent.take_loss(1), values(batch.states)
        for seed, pair in enumerate(networks):
            online, other = [*(pair[::-1] if config.twins and coins[seed] < 0.5 else pair), None][:2]
            online.zero_grad()
            loss = plain_loss(architecture, online, other, batch, seed)
            loss.backward()
            assert losses[seed] == pytest.approx(loss.item(), rel=1e-4)

            largest = max(p.grad.abs().max().item() for p in online.parameters())
            for theirs, ours in online.paired(architecture, agent.optimizer.gradients[seed]):
                torch.testing.assert_close(ours, theirs.grad, rtol=1e-3, atol=2e-4 * largest)
                # Both optimizers divide by the gradient's size, which would blow up the rounding of a zero.
                theirs.grad.copy_(ours)
            nn.utils.clip_grad_value_(online.parameters(), config.grad_clip or math.inf)
            optimizers[online].step()
            for network, row in zip((online, other), agent.weights[:, seed], strict=False):
                for theirs, ours in network.paired(architecture, row):
                    torch.testing.assert_close(ours, theirs.data, rtol=1e-4, atol=1e-5)
                    theirs.data.copy_(ours)

            acting = [copy.deepcopy(network).eval() for network in pair[: 1 + config.twins]]
            expected = sum(network(dense(architecture, batch.states, seed)) for network in acting) / len(acting)
            np.testing.assert_allclose(acted_on[seed].T, expected.detach(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model", MODELS)
def test_each_model(model, device):
    check(device, model=model)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "settings",
    [
        dict(model="DDQN-PCA", double="target", optimizer="Adam", history=3, n_step=3, loss="MSE", weight_decay=0.1),
        dict(model="DDQN-PCA", optimizer="Adam", dueling=True, priority=0.6, layers="16-32-8", grad_clip=0.01),
        dict(model="DQN", observation="state", target_update=50, layers=[], grad_clip=0, rms_decay=0.9),
        dict(model="DQN-GS", env="Acrobot-v1", history=2, target_update=50, dueling=True),
        dict(model="DQN-GS", env="MountainCar-v0", observation="frames", history=2),
        dict(model="DQCNN-PCA", observation="frames"),
        dict(
            model="DQN-GS",
            observation="frames",
            history=4,
            channels="16-32",
            kernels="8-4",
            strides="4-2",
            batch_norm=False,
            pool=1,
            head_layers=32,
            leak=0,
            init="sprague",
        ),
        dict(model="DQN-GS", channels="6-6", kernels="9-2", strides="3-3", pool=3),
        dict(model="DDQN", observation="state", layer_norm=True, layers="33-20", optimizer="Adam", dueling=True),
        dict(model="DQN", observation="state", layer_norm=True, layers="400-300"),
        dict(model="DQN", observation="state", layer_norm=True, layers="70-9", batch_size=75, scale_observations=True),
        dict(model="DDQN", observation="state", env="Blackjack-v1", history=2, scale_observations=True, batch_size=40),
        dict(model="DQN", observation="state", env="FrozenLake-v1", layers=[], dueling=True),
        dict(model="DQN", observation="state", env="FrozenLake-v1", layers="400-300", scale_observations=True),
        dict(model="DQN", observation="state", huber_delta=2.9),
    ],
    ids=lambda settings: " ".join(map(str, settings.values())),
)
def test_settings(settings, device):
    check(device, **settings)


def test_spragues_network_on_atari():
    pytest.importorskip("ale_py")
    network = dict(channels="16-32", kernels="8-4", strides="4-2", head_layers=256, batch_norm=False, leak=0)
    check("compiled", model="DQN-GS", observation="frames", history=4, **ATARI, **network)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("shape", "dtype", "settings"),
    [
        ((4, 10, 10), "uint8", dict(channels=16, kernels=3, strides=1, pool=1, head_layers=128, batch_norm=False)),
        ((3, 7, 7), "float32", dict(channels="8-8", kernels="2-3", strides="1-1", history=2, head_layers=8)),
        ((3, 21, 47), "uint8", dict(channels="8-8", kernels="4-3", strides="2-1", head_layers=8, layer_norm=True)),
        ((1, 30, 9), "float32", dict(channels=8, kernels=4, strides=2)),
        # With a voted background, and a first dense layer that is computed as a convolution.
        ((3, 21, 47), "uint8", ATARI | dict(channels="8-8", kernels="4-3", strides="2-1", head_layers=96, history=2)),
        ((1, 30, 9), "float32", ATARI | dict(channels=8, kernels=4, strides=2, head_layers="400-300", dueling=True)),
    ],
)
def test_any_image_with_masks(shape, dtype, settings, device):
    config = Config(recipe="paper", model="DDQN-GS", observation="frames", batch_size=BATCH, **settings)
    held = row_format(config)._replace(dtype=dtype, unit=1 / 255 if dtype == "uint8" else 1.0)
    random, size = np.random.default_rng(1), (SEEDS, 50, math.prod(shape))
    rows = (random.random(size) * (random.random(size) < 0.1) / held.unit).astype(dtype)
    rows[:, -1] = 0

    def sample(_):
        states = [States(rows, random.integers(49, size=(SEEDS, BATCH, held.window))) for _ in range(2)]
        masks = random.permuted(np.tile([[True], [True], [False]], (SEEDS, 1, BATCH)), axis=1)
        returns = random.random((3, SEEDS, 1, BATCH), np.float32)
        return Batch(*states, random.integers(3, size=(SEEDS, 1, BATCH)), returns, next_masks=masks)

    compare(device, Architecture(config, shape, 3, held), sample)


def test_the_papers_cnn_has_6906_parameters():
    config = Config(recipe="paper", model="DQN-GS")
    architecture = Architecture(config, (80, 80), 2, row_format(config))
    trained = [part.shape for part in architecture.slices.values() if part.start < architecture.trainable]
    assert sum(map(math.prod, trained)) == 6906
