"""Stable-Baselines3's PPO as a trainer. It needs: pip install stable-baselines3"""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

REPORTS = 9


def train(params, seed, report):
    env, steps = params.pop("env"), params.pop("steps")  # what is left are the spec's params.*
    model = PPO("MlpPolicy", make_vec_env(env, n_envs=8, seed=seed), seed=seed, device="cpu", **params)
    for i in range(1, REPORTS + 1):
        model.learn(steps * i // REPORTS - model.num_timesteps, reset_num_timesteps=False)
        tests = make_vec_env(env, n_envs=10, seed=1_000_000 + 100 * seed)
        mean, deviation = evaluate_policy(model, tests, n_eval_episodes=10)
        report(step=model.num_timesteps, score=mean, deviation=deviation)
