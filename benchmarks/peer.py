"""Stable-Baselines3's DQN, set up as a careful user would for one of our configurations.

It renders once for each action, resizes with OpenCV, projects once in a wrapper, and logs nothing.
"""

import warnings
from typing import Any

import cv2
import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from qsweep.pca.basis import Basis
from qsweep.rl.config import Config

cv2.setNumThreads(1)


class Skip(gym.Wrapper):
    def __init__(self, env: gym.Env, frames: int) -> None:
        super().__init__(env)
        self.frames = frames

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self.frames):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


class Rendered(gym.ObservationWrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = gym.spaces.Box(0, 255, (80, 80), np.uint8)

    def observation(self, _: Any) -> np.ndarray:
        # As in the peer's own WarpFrame. OpenCV's other filters read a few pixels in fifty, and so give another image.
        return cv2.resize(cv2.cvtColor(self.env.render(), cv2.COLOR_RGB2GRAY), (80, 80), interpolation=cv2.INTER_AREA)


class Difference(gym.ObservationWrapper):
    """The frame minus the one before, projected if there is a basis."""

    def __init__(self, env: gym.Env, basis: Basis | None) -> None:
        super().__init__(env)
        self.weights = None
        shape: tuple[int, ...] = (1, 80, 80)
        if basis is not None:
            self.weights = (basis.components * basis.scales(0.0)[:, None]).astype(np.float32)
            self.offset = (self.weights @ basis.mean).astype(np.float32)
            shape = (len(self.weights),)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, shape, np.float32)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self.previous = None
        return super().reset(**options)

    def observation(self, frame: np.ndarray) -> np.ndarray:
        current = frame.reshape(1, 80, 80) * np.float32(1 / 255)
        state, self.previous = current - (current if self.previous is None else self.previous), current
        return state if self.weights is None else self.weights @ state.ravel() - self.offset


def environment(config: Config, basis: Basis | None, compiled: bool = False) -> gym.Env:
    """`compiled`: our game and its 80x80 frames, in place of gymnasium's physics and renderer."""
    if config.is_atari:
        return _atari(config)
    pixels = config.observation != "state"
    limit = config.max_episode_steps
    if compiled:
        env = gym.make(
            f"qsweep.rl.games.registered:qsweep/{config.env}",
            observation="frames" if pixels else "state",
            frame_skip=config.frame_skip,
            max_episode_steps=limit // config.frame_skip,
        )
    else:
        with warnings.catch_warnings(action="ignore"):  # CartPole-v0 is deprecated
            env = gym.make(config.env, render_mode="rgb_array" if pixels else None, max_episode_steps=limit)
        env = Skip(env, config.frame_skip)
        env = Rendered(env) if pixels else env
    return Difference(env, basis) if pixels else env


def _atari(config: Config) -> gym.Env:
    """The 2013 protocol. The emulator skips frames and makes them grey, which is cheaper than the usual wrappers."""
    env = gym.make(
        f"ale_py:{config.env}", obs_type="grayscale", frameskip=config.frame_skip, repeat_action_probability=0.0
    )
    env = gym.wrappers.TransformObservation(
        env, lambda frame: cv2.resize(frame, (84, 110))[18:102], gym.spaces.Box(0, 255, (84, 84), np.uint8)
    )
    return gym.wrappers.FrameStackObservation(gym.wrappers.ClipReward(env, -1, 1), config.history)


class Convolutions(BaseFeaturesExtractor):
    def __init__(self, space: gym.spaces.Box, config: Config) -> None:
        layers: list[nn.Module] = []
        inputs = space.shape[0]
        for outputs, kernel, stride in zip(config.channels, config.kernels, config.strides, strict=True):
            layers.append(nn.Conv2d(inputs, outputs, kernel, stride))
            layers += [nn.BatchNorm2d(outputs)] if config.batch_norm else []
            layers.append(_activation(config))
            inputs = outputs
        network = nn.Sequential(*layers, *([nn.MaxPool2d(config.pool)] if config.pool > 1 else []), nn.Flatten())
        super().__init__(space, network(torch.zeros(2, *space.shape)).shape[1])
        self.network = network

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.network(observations)


def _activation(config: Config) -> nn.Module:
    return nn.LeakyReLU(config.leak, inplace=True) if config.leak else nn.ReLU(inplace=True)


def dqn(config: Config, basis: Basis | None, compiled: bool = False, seed: int = 0) -> DQN:
    network: dict[str, Any] = {"net_arch": list(config.layers)}
    if config.kind.convolves:
        network = {
            "net_arch": list(config.head_layers),
            "features_extractor_class": Convolutions,
            "features_extractor_kwargs": {"config": config},
        }
    model = DQN(
        "MlpPolicy",
        environment(config, basis, compiled),
        learning_rate=config.lr,
        buffer_size=config.replay_size,
        learning_starts=config.batch_size,
        batch_size=config.batch_size,
        gamma=config.gamma,
        train_freq=config.update_every,
        target_update_interval=1000,  # its target network's pass stands for our pass over the next states
        exploration_initial_eps=config.epsilon_end,
        exploration_final_eps=config.epsilon_end,
        policy_kwargs=network
        | {
            "activation_fn": lambda: _activation(config),
            "optimizer_class": torch.optim.RMSprop,
            "optimizer_kwargs": {"alpha": config.rms_decay, "weight_decay": config.weight_decay},
        },
        seed=seed,
        device="cpu",
    )
    model.set_logger(Logger(None, []))
    return model


def learn(model: DQN, updates: int) -> int:
    """Go on for about `updates`, and return how many were made."""
    before = model._n_updates
    model.learn(updates * model.train_freq.frequency, log_interval=None, reset_num_timesteps=False)
    return model._n_updates - before
