"""Every setting of a run: those of the game and the agent, and here those of the budget, replay and exploration."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, model_validator

from qsweep.rl import recipes
from qsweep.rl.games.settings import GameSettings
from qsweep.rl.own_trainer import TrainerSettings
from qsweep.rl.settings import MOST, Condition
from qsweep.rl.spelling import Real, Whole, one_of


class Config(TrainerSettings):
    """One configuration. Periods are counted in updates, unless their description says otherwise."""

    steps: Annotated[Whole, Field(ge=1, le=MOST)] | None = None
    """The length of a run, in actions."""
    updates: Whole = Field(default=100_000, ge=1, le=MOST)
    """The length of a run, in updates, in place of `steps`."""
    episodes: Whole = Field(default=1000, ge=1, le=10**7)
    """The length of a run of the Random model, in episodes."""

    scale_observations: bool = False
    """Standardise the game's own observation by its running statistics."""
    scale_rewards: bool = False
    """Learn from rewards divided by the running mean size of those that are not zero. Scores are never scaled."""

    pca_states: Whole = Field(default=1000, ge=2, le=1_000_000)
    """Random-policy states that the basis is fitted on."""
    pca_variance: Real = Field(default=0.99, gt=0, le=1)
    """The share of their variance to keep."""
    pca_components: Annotated[Whole, Field(ge=1, le=7056)] | None = None
    """The number of components to keep, in place of `pca_variance`."""
    pca_whiten: Real = Field(default=0.0, ge=0, le=1)
    """Divide each component by its standard deviation to this power; then all are scaled to unit mean variance."""

    gamma: Real = Field(default=0.99, ge=0, le=1)
    """The discount for each action."""
    n_step: Whole = Field(default=1, ge=1, le=1000)
    """Rewards summed before bootstrapping."""
    n_step_cut: bool = False
    """End that sum before an action that was not the greedy one."""
    batch_size: Whole = Field(default=128, ge=1, le=65_536)
    """Transitions in an update."""
    update_every: Whole = Field(default=4, ge=1, le=10_000)
    """Actions for each update."""
    updates_per_action: Whole = Field(default=1, ge=1, le=1000)
    """Updates after each action. Above 1, it needs an `update_every` of 1, which is then the default."""
    replay_size: Whole = Field(default=10_000, ge=2, le=2**31 - 1)
    """Observations that replay holds."""
    learning_starts: Whole = Field(default=0, ge=0, le=MOST)
    """Actions before the first update, which also waits for one batch."""
    priority: Real = Field(default=0.0, ge=0, le=1)
    """The exponent alpha of prioritised replay; 0 samples uniformly."""
    priority_beta: Real = Field(default=0.4, ge=0, le=1)
    """The exponent of its importance weights at the start. It rises linearly to 1."""

    epsilon_start: Real = Field(default=1.0, ge=0, le=1)
    """The chance of a random action at the start."""
    epsilon_end: Real = Field(default=0.05, ge=0, le=1)
    """The chance of a random action in the end."""
    epsilon_decay: Real = Field(default=200.0, gt=0)
    """In actions: the time constant of an exponential fall, or the length of a linear one."""
    epsilon_schedule: Annotated[str, one_of("exponential", "linear")] = "exponential"
    """The shape of epsilon's fall."""
    epsilon_hold: Whole = Field(default=1, ge=1, le=100_000)
    """The most times in a row that a random action is taken. It is taken k times or more with the chance 1/k."""

    eval_every: Whole = Field(default=0, ge=0, le=MOST)
    """The period of test phases, in the unit of the budget, with one more at the end; 0 for none."""
    eval_episodes: Whole = Field(default=10, ge=1, le=10**6)
    """Episodes in a test phase."""
    eval_max_actions: Whole = Field(default=0, ge=0, le=MOST)
    """Actions after which a test phase starts no more episodes; ten times as many in the last phase. 0 for no limit."""
    eval_actions: Whole = Field(default=0, ge=0, le=MOST)
    """Actions in a test phase, in place of `eval_episodes`; 0 to count episodes."""
    eval_epsilon: Real = Field(default=0.05, ge=0, le=1)
    """The chance of a random action in a test phase."""

    @model_validator(mode="after")
    def _settle(self, info: ValidationInfo) -> Self:
        typed = self.model_fields_set
        if self.steps and "updates" in typed:
            raise ValueError("steps and updates are both the length of a run. Keep one")
        if info.context is not _STORED and not self.trainer:
            if "recipe" not in typed:
                self.__dict__["recipe"] = recipes.DEFAULT
                typed.add("recipe")
            chosen = recipes.RECIPES[self.recipe].defaults(self)
            self.__dict__.update(chosen)
            typed = typed | chosen.keys()
        if self.observation == "state" and self.kind.learns:
            self.__dict__["model"] = "DDQN" if self.kind.double else "DQN"
        self.__dict__.update({k: v for k, v in self._derived_defaults().items() if k not in typed})
        for name in self.inapplicable:
            self.__dict__[name] = _DEFAULTS[name]
        if problem := next(self._contradictions(), None):
            raise ValueError(problem)
        return self

    def _derived_defaults(self) -> dict[str, Any]:
        return super()._derived_defaults() | ({"update_every": 1} if self.updates_per_action > 1 else {})

    def _conditions(self) -> Iterator[Condition]:
        yield from super()._conditions()
        kind = self.kind
        yield Condition(_LEARNING, kind.learns, "to a model that learns")
        yield Condition("episodes", not kind.learns, "to the Random model")
        yield Condition("updates", not self.steps, "without steps")
        yield Condition(
            "scale_observations", self.network_sees_observation, "to a network that sees the game's own observation"
        )
        yield Condition("n_step_cut", self.n_step > 1, "with an n_step above 1")
        yield Condition("pca_states pca_components pca_variance pca_whiten", kind.uses_pca, "to the PCA models")
        yield Condition("pca_variance", self.pca_components is None, "without pca_components")
        yield Condition("pca_whiten", kind.input != "rebuilt", "to a network that sees the components")
        yield Condition("priority_beta", self.priority > 0, "with a priority above 0")
        tests = "eval_episodes eval_max_actions eval_actions eval_epsilon"
        yield Condition(tests, self.eval_every > 0, "with an eval_every above 0")
        yield Condition("eval_episodes eval_max_actions", not self.eval_actions, "without eval_actions")

    def _contradictions(self) -> Iterator[str]:
        yield from super()._contradictions()
        if self.trainer:
            return
        if self.updates_per_action > 1 and self.update_every > 1:
            yield "updates_per_action and update_every cannot both be above 1. Keep one"
        if self.steps and self.steps < self.first_update:
            yield (
                f"steps {self.steps} ends before the first update, which comes after {self.first_update} actions."
                " Raise steps, or lower batch_size and learning_starts"
            )
        if self.replay_size < max(self.batch_size, 2 * (self.history + self.n_step + 1)):
            yield f"replay_size {self.replay_size} must hold one batch, and twice history + n_step + 1"
        if self.pca_components and self.pca_components >= self.pca_states:
            yield f"pca_components {self.pca_components} must be below pca_states {self.pca_states}"
        if self.epsilon_end > self.epsilon_start:
            yield f"epsilon_end {self.epsilon_end} is above epsilon_start {self.epsilon_start}"

    @cached_property
    def inapplicable(self) -> dict[str, str]:
        """The settings that can have no effect, given the others, each with a sentence that says why."""
        if self.trainer:
            return self._replaced()
        failed = [condition for condition in self._conditions() if not condition.holds]
        return {name: f"{name} applies only {needs}" for names, _, needs in reversed(failed) for name in names.split()}

    @property
    def code(self) -> tuple[str, ...]:
        """Each `module:attribute` by which the configuration names a user's code."""
        return tuple(dict.fromkeys(self._code()))

    @property
    def network_sees_observation(self) -> bool:
        """Whether the network's input is the game's own observation, and not a picture or principal components."""
        return self.observation in ("state", "image") and self.kind.input in ("state", "image", "rebuilt")

    @property
    def unit(self) -> str:
        """What `budget`, `eval_every` and a run's position count: steps (which are actions), updates or episodes."""
        return "episodes" if not self.kind.learns else "steps" if self.steps or self.trainer else "updates"

    @property
    def budget(self) -> int:
        """The length of a run, in `unit`. A trainer that is given no steps runs until it returns."""
        return getattr(self, self.unit) or MOST

    @property
    def first_update(self) -> int:
        """The actions that come before it."""
        return -(-max(self.batch_size, self.learning_starts) // self.update_every) * self.update_every

    def counts_at(self, position: int) -> tuple[int, int]:
        """The updates and the actions that a learner has made when it reaches `position`."""
        if self.trainer:
            return 0, position
        every, each = self.update_every, self.updates_per_action
        if self.steps:
            return max(0, (position - self.first_update) // every + 1) * each, position
        return position, self.first_update + (position - 1) // each * every if position else 0

    @cached_property
    def total_updates(self) -> int:
        return self.counts_at(self.budget)[0]

    @property
    def total_steps(self) -> int:
        return self.counts_at(self.budget)[1]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Every setting as JSON, with None (shown as N/A) for those that do not apply."""
        return self.model_dump(mode="json") | dict.fromkeys(self.inapplicable)

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """A stored configuration. No recipe is applied: what `settings` lacks takes its declared default."""
        return cls.model_validate({k: v for k, v in settings.items() if v is not None}, context=_STORED)


_STORED = object()
_DEFAULTS = {name: field.default for name, field in Config.model_fields.items()}
_LEARNING = " ".join(_DEFAULTS.keys() - GameSettings.model_fields.keys() - {"episodes"})
