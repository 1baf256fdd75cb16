"""Our setting for each name that Stable-Baselines3, RL Baselines3 Zoo and CleanRL use."""

from typing import NamedTuple

from qsweep.rl.spelling import fold


class Counterpart(NamedTuple):
    names: tuple[str, ...]  # theirs
    setting: str
    difference: str = ""  # how to convert the value


COUNTERPARTS = (
    Counterpart(("env_id", "game"), "env"),
    Counterpart(("total_timesteps", "n_timesteps", "timesteps"), "steps"),
    Counterpart(("learning_rate",), "lr", "It falls during a run, unless lr_anneal is none."),
    Counterpart(("discount",), "gamma"),
    Counterpart(("buffer_size",), "replay_size"),
    Counterpart(("n_steps",), "n_step"),
    Counterpart(("train_freq", "train_frequency"), "update_every", "Divide it by gradient_steps, if you set that."),
    Counterpart(
        ("gradient_steps",),
        "updates_per_action",
        "Divide it by train_freq. If that is below 1, set update_every to its inverse instead.",
    ),
    Counterpart(
        ("target_update_interval", "target_network_frequency"),
        "target_update",
        "It counts updates, so divide by update_every.",
    ),
    Counterpart(("exploration_initial_eps", "start_e"), "epsilon_start"),
    Counterpart(("exploration_final_eps", "end_e"), "epsilon_end"),
    Counterpart(("exploration_fraction",), "epsilon_decay", "It counts actions, so multiply the fraction by steps."),
    Counterpart(("policy",), "model", "MlpPolicy is DQN, and CnnPolicy is DQN-GS."),
    Counterpart(("net_arch", "policy_kwargs"), "layers", "A net_arch of [256, 256] is 256-256."),
    Counterpart(("activation_fn",), "activation"),
    Counterpart(("optimizer_class",), "optimizer"),
    Counterpart(("frame_stack",), "history"),
    Counterpart(("env_wrapper",), "wrappers", "Name a class as module:Class."),
    Counterpart(("normalize",), "scale_observations", "Rewards have scale_rewards."),
    Counterpart(("eval_freq",), "eval_every"),
    Counterpart(("n_eval_episodes",), "eval_episodes"),
    Counterpart(("cuda",), "device"),
    Counterpart(("seed",), "seeds", "It is a key of the spec, beside base, or --seeds in a command."),
)
_BY_NAME = {fold(name): counterpart for counterpart in COUNTERPARTS for name in counterpart.names}


def hint(name: str) -> str:
    """` Did you mean X?` with how X differs, or nothing if the name is not one of theirs."""
    counterpart = _BY_NAME.get(fold(name))
    return f" Did you mean {counterpart.setting}? {counterpart.difference}".rstrip() if counterpart else ""
