"""What every group of settings builds on. `rl/config.py` puts the groups together."""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from qsweep.rl.models import ALIASES, MODELS, ModelKind
from qsweep.rl.spelling import one_of

MOST = 10**10  # the largest count that a setting takes


class Condition(NamedTuple):
    """Settings that have an effect only when other settings allow it."""

    names: str  # separated by spaces
    holds: bool
    needs: str  # completes the sentence "NAME applies only ..."


class Settings(BaseModel):
    """A group adds its fields, and extends the four methods below through `super()`.

    A field's declared default is the value of `recipe: paper`, and never changes, because trial ids and stored sweeps
    rely on it. A new setting's declared default turns it off.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    recipe: Annotated[str, one_of("modern", "paper")] = "paper"
    """Chooses the defaults of all other settings, and the rules of the games."""
    model: Annotated[str, one_of(*MODELS, aliases=ALIASES)] = "DDQN-PCA"
    """The network and its input. With `observation: state` every model is an MLP, named DQN or DDQN."""

    @property
    def kind(self) -> ModelKind:
        return MODELS[self.model]

    def _derived_defaults(self) -> dict[str, Any]:
        """Defaults that follow from other settings. They fill what neither the user nor the recipe has set."""
        return {}

    def _conditions(self) -> Iterator[Condition]:
        """A setting whose condition does not hold takes its declared default, and is shown as N/A."""
        yield from ()

    def _contradictions(self) -> Iterator[str]:
        """Messages for settings that cannot go together. Only the first is asked for."""
        yield from ()

    def _code(self) -> Iterator[str]:
        """The `module:attribute` names of users' code."""
        yield from ()
