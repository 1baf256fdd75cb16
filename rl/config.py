"""Every setting of a run. The defaults are Ge and Ouyang's, but for those that they did not have."""

import re
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from qsweep.rl.models import ALIASES, MODELS, Model
from qsweep.rl.spelling import Real, Sizes, Whole, fold, one_of

COMPILED_GAMES = ("CartPole-v0", "Acrobot-v1", "MountainCar-v0")
_GAME_SPELLINGS = {fold(spelling): game for game in COMPILED_GAMES for spelling in (game, game.split("-")[0])}
_MOST = 10**10


class Config(BaseModel):
    """One configuration. Periods are counted in updates, unless their description says otherwise."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    env: str = Field(default="CartPole-v0", min_length=1, max_length=200)
    """A compiled game, an Atari game (`ALE/Breakout-v5`), or any gymnasium id or `module:id`."""
    env_kwargs: dict[str, JsonValue] = Field(default={})
    """Keyword arguments for `gymnasium.make`."""
    model: Annotated[str, one_of(*MODELS, aliases=ALIASES)] = "DDQN-PCA"
    """The network and what it eats. With `observation: state` every model is an MLP, named DQN or DDQN."""
    updates: Whole = Field(default=100_000, ge=1, le=_MOST)
    """The length of a run."""
    episodes: Whole = Field(default=1000, ge=1, le=10**7)
    """The length of a run of the Random model, in episodes."""

    observation: Annotated[str, one_of("pixels", "frames", "state")] = "pixels"
    """`pixels`: the frame minus the one before. `frames`: the frame itself. `state`: the game's own vector."""
    history: Whole = Field(default=1, ge=1, le=64)
    """Observations stacked into one state."""
    frame_skip: Whole = Field(default=3, ge=1, le=1000)
    """Steps of the game for each action. If unset: 3 in the compiled games, 4 in Atari, 1 in any other."""
    max_episode_steps: Whole = Field(default=10_000, ge=1, le=_MOST)
    """Steps of the game after which an episode is cut (108,000 in Atari if unset). Learning bootstraps through it."""
    clip_rewards: bool = False
    """Learn from rewards clipped to ±1. Scores are never clipped."""
    atari_protocol: Annotated[str, one_of("2013", "2015")] = "2013"
    """`2013`: scale, then crop. `2015`: maximum of two frames, no-op starts, and a lost life ends the bootstrap."""
    sticky_actions: Real = Field(default=0.0, ge=0, lt=1)
    """The chance that an Atari game repeats the previous action."""

    pca_states: Whole = Field(default=1000, ge=2, le=1_000_000)
    """Random-policy states that the basis is fitted on."""
    pca_variance: Real = Field(default=0.99, gt=0, le=1)
    """The share of their variance to keep."""
    pca_components: Annotated[Whole, Field(ge=1, le=7056)] | None = None
    """The number of components to keep, in place of `pca_variance`."""
    pca_whiten: Real = Field(default=0.0, ge=0, le=1)
    """Divide each component by its standard deviation to this power; then all are scaled to unit mean variance."""

    layers: Sizes = (128, 64)
    """Hidden layers of the MLP."""
    channels: Sizes = (8, 16, 16)
    """Output channels of each convolution."""
    kernels: Sizes = (8, 4, 4)
    """Kernel size of each convolution. The Mini models use 4."""
    strides: Sizes = (4, 2, 1)
    """Stride of each convolution. The Mini models use 1."""
    batch_norm: bool = True
    """Batch normalisation after each convolution."""
    pool: Whole = Field(default=2, ge=1, le=84)
    """Max pooling after the last convolution; 1 for none."""
    head_layers: Sizes = ()
    """Hidden layers between the convolutions and the Q-values."""
    leak: Real = Field(default=0.001, ge=0, lt=1)
    """Slope of the leaky ReLU below zero."""
    dueling: bool = False
    """Split the last layer into a value and advantages."""
    init: Annotated[str, one_of("uniform", "sprague")] = "uniform"
    """`uniform`: torch's ±1/√fan-in. `sprague`: normal weights of deviation 0.01, and biases of 0.1."""

    gamma: Real = Field(default=0.99, ge=0, le=1)
    """The discount for each action."""
    n_step: Whole = Field(default=1, ge=1, le=1000)
    """Rewards summed before bootstrapping."""
    double: Annotated[str, one_of("twin", "target")] = "twin"
    """`twin`: two networks that value each other's choices. `target`: a target network values them."""
    target_update: Whole = Field(default=0, ge=0, le=_MOST)
    """The period of copies to the target network; 0 for no target network. 1000 if unset with `double: target`."""
    loss: Annotated[str, one_of("Huber", "MSE")] = "Huber"
    """The loss on the TD error."""
    batch_size: Whole = Field(default=128, ge=1, le=65_536)
    """Transitions in an update."""
    update_every: Whole = Field(default=4, ge=1, le=10_000)
    """Actions for each update."""
    replay_size: Whole = Field(default=10_000, ge=2, le=2**31 - 1)
    """Observations that replay holds."""
    learning_starts: Whole = Field(default=0, ge=0, le=_MOST)
    """Actions before the first update, which also waits for one batch."""
    priority: Real = Field(default=0.0, ge=0, le=1)
    """The exponent alpha of prioritised replay; 0 samples uniformly."""
    priority_beta: Real = Field(default=0.4, ge=0, le=1)
    """The exponent of its importance weights at the start. It rises linearly to 1."""

    optimizer: Annotated[str, one_of("RMSProp", "Adam", "RMSProp-Sprague", "RMSProp-2015")] = "RMSProp"
    """`RMSProp` and `Adam` are torch's. Sprague's divides by √(r + 1e-6); the 2015 form is centred, with 0.01."""
    lr: Real = Field(default=0.001, gt=0)
    """The learning rate at the start."""
    lr_anneal: Annotated[
        str,
        one_of(
            "exponential",
            "linear",
            "none",
            aliases=dict.fromkeys(("true", "yes", "on", "exp"), "exponential")
            | dict.fromkeys(("false", "no", "off"), "none"),
        ),
    ] = "exponential"
    """`exponential` falls as exp(-updates / `lr_decay`) to `lr_end`. `linear` falls to zero at the last update."""
    lr_decay: Real = Field(default=10_000.0, gt=0)
    """The time constant of exponential annealing."""
    lr_end: Real = Field(default=0.0005, ge=0)
    """The floor of exponential annealing. It never raises a rate that starts lower."""
    rms_decay: Real = Field(default=0.99, ge=0, lt=1)
    """The decay of RMSProp's mean square."""
    weight_decay: Real = Field(default=0.0001, ge=0)
    """L2 penalty, added to the clamped gradient."""
    grad_clip: Real = Field(default=1.0, ge=0)
    """Each gradient is clamped to ± this; 0 for no clamp."""

    epsilon_start: Real = Field(default=1.0, ge=0, le=1)
    """The chance of a random action at the start."""
    epsilon_end: Real = Field(default=0.05, ge=0, le=1)
    """The chance of a random action in the end."""
    epsilon_decay: Real = Field(default=200.0, gt=0)
    """In actions: the time constant of an exponential fall, or the length of a linear one."""
    epsilon_schedule: Annotated[str, one_of("exponential", "linear")] = "exponential"
    """The shape of epsilon's fall."""

    eval_every: Whole = Field(default=0, ge=0, le=_MOST)
    """The period of test phases, with one more after the last update; 0 for none."""
    eval_episodes: Whole = Field(default=10, ge=1, le=10**6)
    """Episodes in a test phase."""
    eval_actions: Whole = Field(default=0, ge=0, le=_MOST)
    """Actions in a test phase, in place of `eval_episodes`; 0 to count episodes."""
    eval_epsilon: Real = Field(default=0.05, ge=0, le=1)
    """The chance of a random action in a test phase."""

    device: Annotated[str, one_of("cpu", "cuda")] = "cpu"
    """Where the networks live."""

    @field_validator("env")
    @classmethod
    def _spell_game(cls, env: str) -> str:
        return _GAME_SPELLINGS.get(fold(env), env.strip())

    @model_validator(mode="after")
    def _settle(self) -> Self:
        if self.observation == "state" and self.kind.learns:
            self.__dict__["model"] = "DDQN" if self.kind.double else "DQN"
        self.__dict__.update({k: v for k, v in self._usual().items() if k not in self.model_fields_set})
        for name in self._unused():
            self.__dict__[name] = _DEFAULTS[name]
        if problem := self._contradiction():
            raise ValueError(problem)
        return self

    def _usual(self) -> dict[str, int]:
        """Defaults that follow from other settings."""
        usual = {"target_update": 1000} if self.kind.double and self.double == "target" else {}
        if self.is_atari:
            return usual | {"frame_skip": 4, "max_episode_steps": 108_000}
        return usual if self.env in COMPILED_GAMES else usual | {"frame_skip": 1}

    def _contradiction(self) -> str | None:
        kind = self.kind
        if kind.input == "state" and self.observation != "state":
            return f"model {self.model} needs observation: state. From pixels, use {self.model}-PCA or {self.model}-GS"
        if kind.double and self.double == "target" and not self.target_update:
            return "double: target needs a target_update above 0"
        if self.replay_size < max(self.batch_size, 2 * (self.history + self.n_step + 1)):
            return f"replay_size {self.replay_size} must hold one batch, and twice history + n_step + 1"
        if self.pca_components and self.pca_components >= self.pca_states:
            return f"pca_components {self.pca_components} must be below pca_states {self.pca_states}"
        if self.epsilon_end > self.epsilon_start:
            return f"epsilon_end {self.epsilon_end} is above epsilon_start {self.epsilon_start}"
        if kind.convolves and not self.channels:
            return "channels needs at least one convolution"
        if kind.input in ("image", "rebuilt"):
            if not len(self.channels) == len(self.kernels) == len(self.strides):
                return "channels, kernels and strides must have one value for each convolution"
            side = self.frame_side
            for kernel, stride in zip(self.kernels, self.strides, strict=True):
                side = (side - kernel) // stride + 1
            if side < self.pool:
                return f"kernels, strides and pool leave nothing of a frame of {self.frame_side} pixels a side"
        return None

    def _unused(self) -> set[str]:
        """The settings that can have no effect, given the others."""
        kind = self.kind
        if not kind.learns:
            used = {"env", "env_kwargs", "model", "episodes", "frame_skip", "max_episode_steps"}
            return set(_DEFAULTS) - used - ({"atari_protocol", "sticky_actions"} if self.is_atari else set())
        applies = {
            "episodes": False,
            "atari_protocol sticky_actions": self.is_atari,
            "pca_states pca_components": kind.uses_pca,
            "pca_variance": kind.uses_pca and self.pca_components is None,
            "pca_whiten": kind.input in ("components", "mini"),
            "layers": not kind.convolves,
            "channels batch_norm head_layers": kind.convolves,
            "kernels strides pool": kind.input in ("image", "rebuilt"),
            "double": kind.double,
            "target_update": not self.twins,
            "priority_beta": self.priority > 0,
            "lr_decay lr_end": self.lr_anneal == "exponential",
            "rms_decay": self.optimizer != "Adam",
            "eval_actions eval_epsilon": self.eval_every > 0,
            "eval_episodes": self.eval_every > 0 and not self.eval_actions,
        }
        return {name for names, used in applies.items() if not used for name in names.split()}

    @property
    def kind(self) -> Model:
        return MODELS[self.model]

    @property
    def twins(self) -> bool:
        return self.kind.double and self.double == "twin"

    @property
    def is_atari(self) -> bool:
        return bool(re.match(r"(ale_py:)?(ALE/|\w+NoFrameskip-v)", self.env))

    @property
    def frame_side(self) -> int:
        return 84 if self.is_atari else 80

    @property
    def budget(self) -> int:
        """The length of a run: updates, or episodes for Random."""
        return self.updates if self.kind.learns else self.episodes

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Every setting as JSON, with None (shown as N/A) for those that do not apply."""
        return self.model_dump(mode="json") | dict.fromkeys(self._unused())

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        return cls(**{name: value for name, value in settings.items() if value is not None})


_DEFAULTS = {name: field.default for name, field in Config.model_fields.items()}
