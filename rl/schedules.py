"""Settings that change as a run goes on. They follow the full budget, wherever the run is stopped."""

import math

from qsweep.rl.config import Config
from qsweep.rl.native.structs import Struct, compiled


class Schedules(Struct):
    epsilon_start: float
    epsilon_end: float
    epsilon_decay: float
    epsilon_is_linear: bool
    lr: float
    lr_end: float
    lr_decay: float
    lr_is_linear: bool
    lr_is_exponential: bool
    beta: float
    total_updates: int

    def __init__(self, config: Config) -> None:
        self.epsilon_start, self.epsilon_end = config.epsilon_start, config.epsilon_end
        self.epsilon_decay, self.epsilon_is_linear = config.epsilon_decay, config.epsilon_schedule == "linear"
        self.lr, self.lr_end, self.lr_decay = config.lr, config.lr_end, config.lr_decay
        self.lr_is_linear, self.lr_is_exponential = config.lr_anneal == "linear", config.lr_anneal == "exponential"
        self.beta, self.total_updates = config.priority_beta, config.total_updates

    @compiled
    def epsilon(self, actions: int) -> float:
        elapsed = actions / self.epsilon_decay
        left = max(0.0, 1 - elapsed) if self.epsilon_is_linear else math.exp(-elapsed)
        return self.epsilon_end + (self.epsilon_start - self.epsilon_end) * left

    @compiled
    def learning_rate(self, updates: int) -> float:
        if self.lr_is_exponential:
            return max(self.lr * math.exp(-updates / self.lr_decay), min(self.lr, self.lr_end))
        return self.lr * (1 - updates / self.total_updates) if self.lr_is_linear else self.lr

    @compiled
    def priority_beta(self, updates: int) -> float:
        return self.beta + (1 - self.beta) * updates / self.total_updates
