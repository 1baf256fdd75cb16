"""RLlib's DQN in one process, on the same environment, network, batch and update ratio as the other peer."""

import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.tune import register_env

from benchmarks.peer import environment
from benchmarks.rates import Contender
from qsweep.pca.basis import Basis
from qsweep.rl.config import Config

_STEPS = "num_env_steps_sampled_lifetime"


def dqn(config: Config, basis: Basis | None) -> Contender:
    register_env("game", lambda _: environment(config, basis))
    algorithm = (
        DQNConfig()
        .environment("game", disable_env_checking=True)
        .env_runners(num_env_runners=0, rollout_fragment_length=config.update_every)
        .training(
            lr=config.lr,
            train_batch_size_per_learner=config.batch_size,
            double_q=False,
            dueling=False,
            epsilon=config.epsilon_end,
            num_steps_sampled_before_learning_starts=config.batch_size,
            target_network_update_freq=1000,
            replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": config.replay_size},
        )
        .rl_module(
            model_config={"fcnet_hiddens": list(config.layers), "fcnet_activation": "relu", "head_fcnet_hiddens": []}
        )
        .reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=50 * config.update_every)
        .debugging(log_level="ERROR", log_sys_usage=False)
        .build_algo()
    )
    torch.set_num_threads(1)
    steps = algorithm.train()[_STEPS]

    def advance(updates: int) -> int:
        nonlocal steps
        before = steps
        while steps < before + updates * config.update_every:
            steps = algorithm.train()[_STEPS]
        return int(steps - before) // config.update_every  # each fragment of actions is followed by one update

    return advance
