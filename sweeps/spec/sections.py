"""The parts of a spec that have keys of their own."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    model_validator,
)

from qsweep.rl.spelling import Real, Whole, fold, one_of
from qsweep.sweeps.spec.dimensions import one_value, unknown
from qsweep.sweeps.spec.measures import MEASURES, TESTED
from qsweep.sweeps.spec.seeds import MOST_SEEDS
from qsweep.sweeps.spec.variants import (
    VARIANT,
    flattened,
)

MOST_CONFIGURATIONS = 100_000
_MOST_STARTS = 1000


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
    shorthand: ClassVar[str | None] = None  # the key that a bare word stands for, as in `search: grid`

    @classmethod
    def stray(cls, key: str) -> ValueError:
        return unknown(key, cls.model_fields, "key")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, written: Any) -> Any:
        if isinstance(written, str) and cls.shorthand:
            return {cls.shorthand: written}
        if not isinstance(written, Mapping):
            raise ValueError(f"must be a mapping, with keys among {', '.join(cls.model_fields)}")
        for key in written:
            if key not in cls.model_fields:
                raise cls.stray(str(key))
        # A scheduler that is switched off must not come back as the default one.
        return {key: value for key, value in written.items() if value is not None or key == "scheduler"}


def _starts(written: Any) -> list[dict[str, Any] | str]:
    starts = written if isinstance(written, list | tuple) else [written]
    if len(starts) > _MOST_STARTS or not all(isinstance(start, Mapping | str | os.PathLike) for start in starts):
        raise ValueError(f"must list at most {_MOST_STARTS:,} sweeps or points, as in [runs/old, {{lr: 0.001}}]")
    return [
        {name: str(own) if name == VARIANT else one_value(name, own) for name, own in flattened(start).items()}
        if isinstance(start, Mapping)
        else os.fspath(start)
        for start in starts
    ]


class Search(Section):
    shorthand = "method"
    method: Annotated[str, one_of("grid", "random", "gp", "tpe")] = "grid"
    samples: Annotated[Whole, Field(ge=1, le=MOST_CONFIGURATIONS)] | None = None  # for each environment and variant
    seed: Whole = Field(default=0, ge=0, lt=2**32)
    start: Annotated[list[Any], PlainValidator(_starts)] = Field(default=[])  # points, and earlier sweeps

    @model_validator(mode="after")
    def _samples_fit_method(self) -> Self:
        if self.method == "grid" and self.samples:
            raise ValueError("samples needs method: random, gp or tpe")
        return self


class Asha(Section):
    shorthand = "method"
    method: Annotated[str, one_of("asha")] = "asha"
    grace: Whole = Field(ge=1)  # the position of the first rung, in the unit of the budget
    reduction: Whole = Field(default=3, ge=2, le=100)


class Race(Section):
    shorthand = "method"
    method: Annotated[str, one_of("race")] = "race"
    shared: bool = False  # one race for all environments


def read_scheduler(written: Any) -> Asha | Race | None:
    """Without a method, it is ASHA if it has ASHA's keys."""
    if is_off(written):
        return None
    keys = written if isinstance(written, Mapping) else {"method": written}
    has_rungs = bool(keys.keys() & {"grace", "reduction"})
    method = fold(str(keys.get("method") or ("asha" if has_rungs else "race")))
    if method not in ("race", "asha"):
        raise unknown(method, ("race", "asha"), "method")
    if method == "race" and has_rungs:
        raise ValueError("grace and reduction need method: asha")
    return (Race if method == "race" else Asha).model_validate(written)


def is_off(written: Any) -> bool:
    return written is None or written is False or (isinstance(written, str) and fold(written) == "none")


class Confirm(Section):
    top: Whole = Field(default=3, ge=1, le=1000)  # for each environment and variant
    seeds: Whole = Field(default=10, ge=2, le=MOST_SEEDS)
    untuned: bool = False  # also the configuration that leaves the swept settings to the recipe


class Objective(Section):
    shorthand = "measure"
    measure: Annotated[str, one_of(*MEASURES, aliases={"eval": "evaluation", "best-epoch": "best-evaluation"})] = (
        "second-half"
    )
    epsilon: Annotated[Real, Field(ge=0, le=1)] | None = None
    episodes: Annotated[Whole, Field(ge=1)] | None = None
    every: Annotated[Whole, Field(ge=1)] | None = None

    @property
    def tests(self) -> bool:
        """Whether the score comes from test phases, and not from training episodes."""
        return self.measure in TESTED

    @property
    def settings(self) -> dict[str, Any]:
        given = {"eval_epsilon": self.epsilon, "eval_episodes": self.episodes, "eval_every": self.every}
        return {name: value for name, value in given.items() if value is not None}

    @model_validator(mode="after")
    def _settings_fit_measure(self) -> Self:
        if self.settings and "measure" in self.model_fields_set and not self.tests:
            raise ValueError("epsilon, episodes and every need measure: evaluation or best-evaluation")
        return self


class Resources(Section):
    cpus: Whole = Field(default=1, ge=1, le=1024)
    gpus: Real = Field(default=0.25, ge=0.01, le=1)  # reserved only by a trial with `device: cuda`
