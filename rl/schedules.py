"""Settings that change as a run goes on. They follow the full budget, wherever the run is stopped."""

import math

from qsweep.rl.config import Config


def epsilon(config: Config, actions: int) -> float:
    elapsed = actions / config.epsilon_decay
    left = math.exp(-elapsed) if config.epsilon_schedule == "exponential" else max(0.0, 1 - elapsed)
    return config.epsilon_end + (config.epsilon_start - config.epsilon_end) * left


def learning_rate(config: Config, updates: int) -> float:
    if config.lr_anneal == "exponential":
        return max(config.lr * math.exp(-updates / config.lr_decay), min(config.lr, config.lr_end))
    if config.lr_anneal == "linear":
        return config.lr * (1 - updates / config.total_updates)
    return config.lr


def priority_beta(config: Config, updates: int) -> float:
    return config.priority_beta + (1 - config.priority_beta) * updates / config.total_updates
