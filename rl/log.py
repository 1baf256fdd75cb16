"""What a seed reports as it runs. In every row, `update` counts the updates so far and `step` the actions."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Episode(NamedTuple):
    update: int
    total: float  # the return
    length: int  # in steps of the game, which frame skip makes more than the actions
    step: int


class Metrics(NamedTuple):
    update: int
    loss: float
    sample_q: float
    epsilon: float
    lr: float
    step: int
    q_limit: float  # the most that any state could be worth, given the largest reward so far
    running_return: float  # of the episode that has not ended yet
    running_length: int


class Evaluation(NamedTuple):
    update: int
    mean: float  # of the returns
    episodes: int
    step: int


class Scalar(NamedTuple):
    """A number that a user's own code logs."""

    update: int
    name: str
    value: float
    step: int


@dataclass
class Log:
    episodes: list[Episode] = field(default_factory=list)
    metrics: list[Metrics] = field(default_factory=list)
    evaluations: list[Evaluation] = field(default_factory=list)
    scalars: list[Scalar] = field(default_factory=list)
