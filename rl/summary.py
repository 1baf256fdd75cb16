"""What a configuration will train, and on what, in one plain line."""

from qsweep.rl.config import Config
from qsweep.rl.games.catalog import describe
from qsweep.rl.own_trainer import NO_ENV


def summary(config: Config) -> str:
    """Such as `DDQN (an MLP of 128-64) on the 4 numbers of CartPole-v1's observation, for 100,000 steps`."""
    length = f"for {config.budget:,} {config.unit}"
    if config.trainer:
        on = "" if config.env == NO_ENV else f" on {config.env}"
        return f"{config.trainer}{on}, {length if config.steps else 'until it returns'}"
    if not config.kind.learns:
        return f"Random actions in {config.env}, {length}"
    return f"{config.model} ({_network(config)}) on {_input(config)}, {length}"


def _network(config: Config) -> str:
    if network := config.settings.get("network"):
        return f"the network {network}"
    if config.kind.convolves:
        return "a CNN"
    return f"an MLP of {'-'.join(map(str, config.layers))}" if config.layers else "one linear layer"


def _input(config: Config) -> str:
    shape = describe(config).shape
    size = "x".join(map(str, shape))
    seen = {
        "state": f"{config.env}'s own observation ({size} number{'' if size == '1' else 's'})",
        "image": f"{config.env}'s own observation (an image of {size})",
        "frames": f"rendered {size} grey frames of {config.env}",
        "pixels": f"differences between rendered {size} grey frames of {config.env}",
    }[config.observation]
    if config.kind.uses_pca:
        seen = f"{config.pca_components or 'the'} principal components of {seen}"
    return f"{seen}, {config.history} stacked" if config.history > 1 else seen
