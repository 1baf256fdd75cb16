"""One update, and the whole loop, on a GPU, beside eager torch on the same card: `python -m benchmarks.gpu`."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from qsweep.rl.config import Config
from qsweep.rl.learner import Learner
from qsweep.sweeps.spec.schema import load_spec


def microseconds(step: Callable[[], object], count: int) -> float:
    """The median of five rounds, after one to warm up."""
    rounds = []
    for _ in range(6):
        began = time.perf_counter()
        for _ in range(count):
            step()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - began) / count * 1e6)
    return float(np.median(rounds[1:]))


def eager_update(learner: Learner) -> Callable[[], object]:
    """The 2013 network as modules, with autograd and torch.optim, on a batch that is already on the card."""
    network = nn.Sequential(
        *(nn.Conv2d(4, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(2592, 256), nn.ReLU(), nn.Linear(256, learner.architecture.actions)),
    ).cuda()
    optimizer = torch.optim.RMSprop(network.parameters(), learner.config.lr)
    batch = learner.actor.replay.sample(np.random.default_rng(0).random((1, 32)), 1.0)
    states, following = (
        torch.from_numpy(s.gather()).view(32, 4, 84, 84).cuda() for s in (batch.states, batch.next_states)
    )
    actions = torch.from_numpy(batch.actions).view(32, 1).cuda()
    rewards, discounts, _ = torch.from_numpy(batch.returns).view(3, 32).cuda()

    def update() -> None:
        with torch.no_grad():
            target = rewards + discounts * network(following / 255).amax(1)
        loss = nn.functional.mse_loss(network(states / 255).gather(1, actions)[:, 0], target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return update


def replays(learner: Learner) -> Callable[[], object]:
    """One update of every seed, as the graphs of their gradients and the graph of the optimizer."""
    calls = [*learner.agent.updates, learner.agent.optimizer.graphed]
    graphs = [recorded.graph for call in calls for recorded in call.graphs.values()]
    return lambda: [graph.replay() for graph in graphs]


def breakout(seeds: int) -> Learner:
    settings = load_spec("sprague").config({"env": "ALE/Breakout-v5", "lr": 0.0002, "rms_decay": 0.99, "gamma": 0.95})
    learner = Learner(
        Config.from_settings(settings.settings | {"device": "cuda", "replay_size": 10_000}), range(seeds), None
    )
    learner.advance(100)
    return learner


def main() -> None:
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs an NVIDIA GPU, and a build of torch with CUDA")
    torch.set_num_threads(1)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}. Sprague's network on Breakout, batch 32.\n")
    print("| Seeds | Eager torch, µs | Graph, µs a seed | Speed-up | With sampling and copies | Whole loop |")
    print("|---|---|---|---|---|---|")
    for seeds in (1, 8):
        learner = breakout(seeds)
        eager = microseconds(eager_update(learner if seeds == 1 else breakout(1)), 200)
        graph = microseconds(replays(learner), 200) / seeds
        fed = microseconds(learner._learn, 200) / seeds
        learner.owed = 0  # those updates were not due
        loop = microseconds(lambda learner=learner: learner.advance(learner.position + 100), 2) / 100 / seeds
        print(f"| {seeds} | {eager:,.0f} | {graph:,.0f} | {eager / graph:.1f}x | {fed:,.0f} | {loop:,.0f} |")


if __name__ == "__main__":
    main()
