"""The learner from state beside DQNs that JAX compiles whole, on one core."""

import json
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.arithmetic import dense_operations
from benchmarks.machine import hardware, print_table
from benchmarks.rates import Ours, rates
from benchmarks.rows import chosen
from qsweep.jit import njit
from qsweep.rl.config import Config
from qsweep.rl.native.simd import load, store

_SAME_WORK = {"update_every": 4, "target_update": 100, "replay_size": 100_000, "lr": 0.001, "gamma": 0.99}
_SAME_WORK |= {"epsilon_end": 0.02, "epsilon_decay": 10_000}
_OURS = {
    "recipe": "modern",
    "model": "DQN",
    "observation": "state",
    "optimizer": "Adam",
    "leak": 0,
    "lr_anneal": "none",
}
_OURS |= {"weight_decay": 0, "grad_clip": 0, "epsilon_schedule": "linear"}
# Layers, with the batch. The kernels were tuned on profiles of the first five, and never of the last two.
_SHAPES = {"64-64": 32, "128-64": 128, "32": 64, "96-96-48": 48, "256-256": 32, "120-84": 64, "160-40": 96}
ROWS = {
    f"{env.partition('-')[0].lower()}-{layers}": Config.from_settings(
        _OURS | _SAME_WORK | {"env": env, "layers": layers, "batch_size": batch}
    )
    for layers, batch in _SHAPES.items()
    for env in ("CartPole-v1", "Acrobot-v1", "MountainCar-v0")
}
_LEARNING_UPDATES = 25_000


class Peer:
    """`jax_peer.py` in a process of its own, which times itself."""

    def __init__(self, stack: ExitStack, python: str, peer: str, config: Config, seeds: int) -> None:
        settings = {name: config.settings[name] for name in (*_SAME_WORK, "env", "layers", "batch_size")}
        command = [
            python,
            "-P",
            str(Path(__file__).with_name("jax_peer.py")),
            json.dumps(settings | {"peer": peer, "seeds": seeds}),
        ]
        self._process = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        self._period, self._seconds, self.mean_return = config.target_update, 0.0, 0.0
        self(1)  # its first call is slower

    def __call__(self, updates: int) -> int:
        assert self._process.stdin and self._process.stdout
        print(max(1, updates // self._period), file=self._process.stdin, flush=True)
        made, seconds, self.mean_return = map(float, self._process.stdout.readline().split())
        self._seconds += seconds
        return int(made)

    def clock(self) -> float:
        return self._seconds


def compare(python: str, words: Sequence[str], seconds: float, rejax: bool) -> None:
    peak = peak_rate()

    def lines(name: str, config: Config) -> Iterator[list[object]]:
        for seeds in (1, 5):
            with ExitStack() as stack:
                peers = [Peer(stack, python, peer, config, seeds) for peer in ["whole", "rejax"][: 1 + rejax]]
                ours, *theirs = rates([Ours(config, seeds), *peers], seconds)
            times = [f"{1e6 / rate:.1f}" for rate in (ours, *theirs)]
            yield [
                name,
                config.batch_size,
                seeds,
                *times,
                f"{ours / max(theirs):.2f}x",
                f"{ours * dense_operations(config) / peak:.0%}",
            ]

    header = ["Row", "Batch", "Seeds", "qsweep", "JAX", *["Rejax"] * rejax, "Ratio", "Share of the peak"]
    print_table(header, (line for row in chosen(ROWS, words).items() for line in lines(*row)))
    print(hardware(), f"Peak: {peak / 1e9:.0f} GFLOP/s. CPU µs for one seed's update with its four actions.")


def learning(python: str) -> None:
    """That the peer is a DQN at work, and no loop that the compiler has emptied."""

    def line(name: str, config: Config) -> list[object]:
        with ExitStack() as stack:
            peer, returns = Peer(stack, python, "whole", config, 5), []
            for _ in range(5):
                peer(_LEARNING_UPDATES // 5)
                returns.append(f"{peer.mean_return:.0f}")
        return [name, *returns]

    header = [
        "The peer's mean return, 5 seeds",
        *(f"To {part * 4 * _LEARNING_UPDATES // 5:,} steps" for part in range(1, 6)),
    ]
    print_table(header, (line(*row) for row in chosen(ROWS, ["64-64"]).items()))


@njit(fastmath={"contract"})
def _multiply_add(rows: np.ndarray, count: int, lanes: Any) -> None:
    a, b, c, term = (
        load(rows, 0, 0, lanes),
        load(rows, 1, 0, lanes),
        load(rows, 2, 0, lanes),
        rows[0, 0] / np.float32(2),
    )
    for _ in range(count):
        a, b, c = a * term + term, b * term + term, c * term + term
    store(rows, 0, 0, a + b + c)


def peak_rate() -> float:
    """Floating-point operations a second of fused multiply-adds that never leave the registers."""
    count, best = 2_000_000, 0.0
    for width in (32, 64):  # three of these fill twelve registers of AVX2, and of AVX-512
        for _ in range(10):
            started = time.process_time()
            _multiply_add(np.ones((3, width), np.float32), count, (0,) * width)
            best = max(best, 2 * 3 * width * count / (time.process_time() - started))
    return best
