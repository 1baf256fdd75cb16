"""The learner on one core: beside its peers, and over all models and settings."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

from benchmarks import peer
from benchmarks.arithmetic import dense_operations, made_operations
from benchmarks.machine import hardware, print_table, sgemm_rate
from benchmarks.rates import Ours, basis_for, rates
from benchmarks.rows import BESIDE_PEER, GAMES, SURVEY, chosen
from qsweep.rl.config import Config
from qsweep.rl.sampling import fit_basis

_METHOD = "Updates a second of CPU time, summed over seeds, acting included; the median of three rounds."
_SHARE = "The share of sgemm counts the network's dense products, so skipping zeros can take it over 100%."


def compare(words: Sequence[str], seconds: float) -> None:
    rows, sgemm = chosen(BESIDE_PEER, words), sgemm_rate()
    header = ["Row", "Seeds", "qsweep", "SB3", "Ratio", "SB3 on our games", "Ratio", "Share of sgemm"]
    print_table(header, (line for row in rows.items() for line in _beside_peer(*row, seconds, sgemm)))
    print(hardware("stable-baselines3", "gymnasium"), f"Sgemm: {sgemm / 1e9:.0f} GFLOP/s.", _METHOD, _SHARE)


def _beside_peer(name: str, config: Config, seconds: float, sgemm: float) -> Iterator[list[object]]:
    seed_counts = [1] if config.is_atari else [1, 5]
    renderers = [False, True] if not config.is_atari else [] if config.kind.uses_pca else [False]
    peers = [partial(peer.learn, peer.dqn(config, basis_for(config), compiled)) for compiled in renderers]
    measured = rates([*peers, *(Ours(config, seeds) for seeds in seed_counts)], seconds)
    for seeds, rate in zip(seed_counts, measured[len(peers) :], strict=True):
        cells = [cell for other in measured[: len(peers)] for cell in (f"{other:,.0f}", f"{rate / other:.1f}x")]
        yield [name, seeds, f"{rate:,.0f}", *cells, *[""] * (4 - len(cells)), _share(config, rate, sgemm)]


def _share(config: Config, rate: float, sgemm: float) -> str:
    return "" if config.network else f"{rate * dense_operations(config) / sgemm:.0%}"


def survey(words: Sequence[str], seconds: float) -> None:
    rows, sgemm = chosen(SURVEY, words), sgemm_rate()

    def line(name: str, config: Config) -> list[object]:
        one, five = rates([Ours(config, 1), stacked := Ours(config, 5)], seconds)
        dense, made = dense_operations(config), made_operations(stacked.learner)
        numbers = one, five, dense / 1e6, made / 1e6
        return [name, *(f"{number:,.0f}" for number in numbers), f"{five * made / sgemm:.0%}"]

    header = ["Row", "1 seed", "5 seeds", "Dense MFLOP an update", "MFLOP made", "Those made, as a share of sgemm"]
    print_table(header, (line(*row) for row in rows.items()))
    if not words:
        fits = [Config(recipe="paper", env=game) for game in GAMES] + [
            Config(recipe="paper", env="acrobot", pca_states=10_000)
        ]
        print_table(["PCA fit", "States", "Components", "CPU seconds"], map(_fit, [*fits, BESIDE_PEER["atari-pca"]]))
    print(hardware(), f"Sgemm: {sgemm / 1e9:.0f} GFLOP/s.", _METHOD)


def _fit(config: Config) -> list[object]:
    started = time.process_time()
    components = len(fit_basis(config).components)
    return [config.env, f"{config.pca_states:,}", components, f"{time.process_time() - started:.1f}"]


def rllib(words: Sequence[str], seconds: float) -> None:
    from benchmarks import rllib_peer
    from qsweep.cluster.connect import connect

    def line(name: str, config: Config) -> list[object]:
        if config.kind.convolves or config.is_atari:
            raise ValueError(f"{name}: RLlib is timed on the pca and state rows only")
        basis = basis_for(config)
        contenders = [Ours(config, 5), partial(peer.learn, peer.dqn(config, basis)), rllib_peer.dqn(config, basis)]
        return [name, *(f"{rate:,.0f}" for rate in rates(contenders, seconds))]

    rows = chosen(BESIDE_PEER, words or ["pca-cartpole", "state-cartpole"])
    with connect("local"):  # or RLlib may start a Ray of its own, which reaches outside
        print_table(["Row", "qsweep, 5 seeds", "SB3", "RLlib"], (line(*row) for row in rows.items()))
    print(hardware("stable-baselines3", "ray"), _METHOD)
