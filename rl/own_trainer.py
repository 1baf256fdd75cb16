"""The setting `trainer`: a user's own training function, in place of this package's games and learner."""

import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator

from qsweep.rl.agents.settings import AgentSettings
from qsweep.rl.imports import import_attribute
from qsweep.rl.models import ModelKind
from qsweep.rl.spelling import fold

NO_ENV = "no-env"
"""The `env` of a trainer that is given none."""
# What the function is told beside `params`, each with the value that stands for not set.
_HANDED_OVER: dict[str, Any] = {"env": NO_ENV, "env_kwargs": {}, "steps": None, "device": "cpu"}
_KEPT = ("trainer", "params", *_HANDED_OVER)


def _trainer_name(name: Any) -> str | None:
    if fold(str(name)) == "none":
        return None
    module, _, function = str(name).partition(":")
    if module.endswith(".py") or not all(part.isidentifier() for part in f"{module}.{function}".split(".")):
        raise ValueError("must name your function as module:function, such as ppo:train for train() in ppo.py")
    return name


class TrainerSettings(AgentSettings):
    trainer: Annotated[str | None, BeforeValidator(_trainer_name)] = None
    """Your own training function, as `module:function`, or none for the built-in learner."""

    @property
    def kind(self) -> ModelKind:
        return ModelKind("state") if self.trainer else super().kind  # it learns, and needs no basis

    @property
    def path(self) -> str:
        return "a process for each seed" if self.trainer else super().path

    @property
    def trainer_params(self) -> dict[str, Any]:
        """The function's first argument."""
        return self.params | self._handed_over()

    def _handed_over(self) -> dict[str, Any]:
        return {name: value for name, unset in _HANDED_OVER.items() if (value := getattr(self, name)) != unset}

    def _replaced(self) -> dict[str, str]:
        """The settings that a trainer never sees, each with a sentence that says so."""
        return {
            name: f"{name} applies only to the built-in learner, which trainer replaces. "
            + ("A trainer's budget is steps" if name == "updates" else f"Your function would get params.{name}")
            for name in type(self).model_fields
            if name not in _KEPT
        }

    def _contradictions(self) -> Iterator[str]:
        if self.trainer:
            for name in self.params.keys() & self._handed_over().keys():
                yield f"{name} and params.{name} would both reach {self.trainer} as params[{name!r}]. Keep one"
        else:
            yield from super()._contradictions()

    def _code(self) -> Iterator[str]:
        yield from super()._code()
        yield from filter(None, [self.trainer])


def import_trainer(name: str) -> Callable[..., Any]:
    """Raises ValueError unless it can be called as a trainer."""
    function = import_attribute(name)
    try:
        inspect.signature(function).bind("params", "seed", "report")
    except TypeError:
        raise ValueError(f"{name} must be a function of three arguments: def train(params, seed, report)") from None
    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        raise ValueError(f"{name} must be a plain function, with no yield or async, that calls report(step=, score=)")
    return function
