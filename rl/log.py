"""What a seed reports as it runs."""

from dataclasses import dataclass, field


@dataclass
class Log:
    episodes: list[tuple[int, float, int]] = field(default_factory=list)  # update, return, steps of the game
    metrics: list[tuple[int, float, float, float, float]] = field(default_factory=list)  # update, loss, Q, epsilon, lr
    evaluations: list[tuple[int, float, int]] = field(default_factory=list)  # update, mean return, episodes
