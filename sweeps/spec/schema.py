"""What a sweep is to do. docs/spec.md describes each key."""

import math
import os
import re
import reprlib
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    ValidationError,
    field_validator,
    model_validator,
)

from qsweep.rl import recipes
from qsweep.rl.config import Config
from qsweep.rl.own_trainer import NO_ENV
from qsweep.sweeps.spec.dimensions import SETTINGS, Range, contains, one_value, reason, takes_sizes
from qsweep.sweeps.spec.durations import read_duration, written_duration
from qsweep.sweeps.spec.nested import PARENTS, is_part, value_of, with_part
from qsweep.sweeps.spec.overrides import INSTEAD, overridden
from qsweep.sweeps.spec.preset_files import find_spec
from qsweep.sweeps.spec.sections import (
    MOST_CONFIGURATIONS,
    Asha,
    Confirm,
    Objective,
    Race,
    Resources,
    Search,
    Section,
    is_off,
    read_scheduler,
)
from qsweep.sweeps.spec.seeds import seed_list, written_seeds
from qsweep.sweeps.spec.user_code import modules_in, modules_named
from qsweep.sweeps.spec.variants import (
    VARIANT,
    Space,
    read_space,
    read_variants,
    written_space,
    written_variants,
)
from qsweep.sweeps.spec.yaml_text import read_yaml

_RACE_SEEDS = 12


class Spec(Section):
    name: str = Field(default="sweep", coerce_numbers_to_str=True)
    base: dict[str, Any] = Field(default={})
    space: Annotated[dict[str, Any], PlainValidator(read_space), PlainSerializer(written_space)] = Field(default={})
    variants: Annotated[dict[str, Any], PlainValidator(read_variants), PlainSerializer(written_variants)] = Field(
        default={}
    )
    seeds: Annotated[tuple[int, ...], PlainValidator(seed_list), PlainSerializer(written_seeds)] = (0, 1, 2)
    search: Search = Search()
    scheduler: Annotated[Asha | Race | None, BeforeValidator(read_scheduler)] = None
    time: Annotated[float, BeforeValidator(read_duration), PlainSerializer(written_duration)] | None = None  # seconds
    confirm: Confirm | None = None
    objective: Objective = Objective()
    resources: Resources = Resources()
    folder: str | None = Field(default=None, exclude=True)  # of the user's own code, from the spec's file
    _path: Path | None = None
    _as_written: dict[str, Any] = PrivateAttr(default={})

    @classmethod
    def stray(cls, key: str) -> ValueError:
        is_setting = key in SETTINGS or is_part(key)
        return ValueError(f"{key} is a setting. Put it under base or space") if is_setting else super().stray(key)

    @field_validator("name")
    @classmethod
    def _names_a_folder(cls, name: str) -> str:
        name = unicodedata.normalize("NFC", name)
        if not re.fullmatch(r"\w[\w .+-]{0,79}", name):
            raise ValueError("must be at most 80 letters, digits, spaces and _.+-, because it names a folder")
        return name

    @field_validator("base")
    @classmethod
    def _one_value_each(cls, base: dict[str, Any]) -> dict[str, Any]:
        for name in [name for name in base if is_part(name)]:
            base = with_part(base, name, base[name])
            if value_of(base, name) != base.pop(name):
                raise ValueError(f"{name} is an argument of a wrapper that base.wrappers does not list")
        for name, value in base.items():
            if name in SETTINGS and isinstance(value, list | dict) and not (takes_sizes(name) or name in PARENTS):
                raise ValueError(f"{name} takes one value here. A list or a range goes under space")
        return {name: one_value(name, value) for name, value in base.items()}

    @field_validator("confirm", "time", mode="before")
    @classmethod
    def _switched_off(cls, section: Any) -> Any:
        return None if is_off(section) else section

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in self.space:
            if name in self.base or value_of(self.base, name) is not None:
                raise ValueError(f"{name} is in both base and space. Keep one")
        if "measure" not in self.objective.model_fields_set:
            self.__dict__["objective"] = Objective(
                measure=self._usual_measure(), **self.objective.model_dump(exclude={"measure"})
            )
        for name in self.objective.settings.keys() & {*self.base, *self.swept}:
            raise ValueError(f"{name} is set, and so is objective.{name.removeprefix('eval_')}. Keep one")
        if any(self.trainers) and not self.objective.tests:
            raise ValueError("a trainer is scored by its reports: use objective: evaluation or best-evaluation")
        if all(self.trainers) and self.objective.settings:
            raise ValueError("objective's epsilon, episodes and every do not reach a trainer, which tests itself")
        self._check_size()
        self._check_starts()
        self._settle_race()
        return self

    def _check_size(self) -> None:
        if self.search.method == "grid":
            for name, values in (item for space in self.spaces.values() for item in space.items()):
                if isinstance(values, Range):
                    raise ValueError(f"{name} is a range, which needs search.method gp, random or tpe, with samples")
            count = self.grid_size
        elif not (self.search.samples or self.time):
            raise ValueError(
                f"search: method {self.search.method} needs samples, the configurations to try on each environment, "
                "or a time limit, such as time: 10m"
            )
        else:
            count = (self.search.samples or 0) * sum(len(self.envs_of(variant)) for variant in self.spaces)
        if count > MOST_CONFIGURATIONS:
            raise ValueError(f"{count:,} configurations are over the limit of {MOST_CONFIGURATIONS:,}")

    def _check_starts(self) -> None:
        for start in self.search.start:
            if isinstance(start, dict) and not any(self.holds(start, variant) for variant in self.spaces):
                outside = [name for name in start if not any(self.holds({name: start[name]}, v) for v in self.spaces)]
                shown = ", ".join(f"{name}={reprlib.repr(start[name])}" for name in outside or start)
                raise ValueError(f"search.start: {shown} is outside the space")

    def _settle_race(self) -> None:
        if self.is_open_ended and not self.model_fields_set & {"scheduler", "seeds"}:
            self.__dict__["scheduler"] = Race()
        if self.race and "seeds" not in self.model_fields_set:
            self.__dict__["seeds"] = tuple(range(_RACE_SEEDS))
        if self.race and len(self.seeds) == 1:
            raise ValueError("a race gives its best trials more seeds, up to `seeds`, so that must be above 1")
        if self.race and self.race.shared:
            if len(self.envs) == 1:
                raise ValueError("scheduler.shared looks for one setting for several games, and there is only one")
            if any("env" in own for own in self.variants.values()):
                raise ValueError("scheduler.shared trains each setting on every game, so no variant may set env")

    @property
    def asha(self) -> Asha | None:
        return self.scheduler if isinstance(self.scheduler, Asha) else None

    @property
    def race(self) -> Race | None:
        return self.scheduler if isinstance(self.scheduler, Race) else None

    @property
    def first_seeds(self) -> int:
        """How many seeds every trial gets."""
        return 1 if self.race else len(self.seeds)

    @property
    def is_open_ended(self) -> bool:
        """Whether only its time limit ends its search."""
        return self.search.method != "grid" and not self.search.samples

    @property
    def spaces(self) -> dict[str | None, Space]:
        """For each variant, the space with that variant's settings laid over it. None stands for having no variants."""
        return {name: self.space | own for name, own in self.variants.items()} or {None: self.space}

    @property
    def swept(self) -> list[str]:
        """The settings that the space or a variant names."""
        return list(dict.fromkeys(name for space in (self.space, *self.variants.values()) for name in space))

    @property
    def all_settings(self) -> list[Any]:
        """Every value of every setting, as plain data."""
        return [self.base, *map(written_space, (self.space, *self.variants.values()))]

    @property
    def grid_size(self) -> int:
        """Before contradictions are left out, and configurations that differ only in N/A are merged."""
        return sum(
            math.prod(len(own) for own in space.values() if isinstance(own, list)) for space in self.spaces.values()
        )

    @property
    def most_samples(self) -> int:
        """For each environment and variant. 0 for a grid."""
        return MOST_CONFIGURATIONS if self.is_open_ended else self.search.samples or 0

    def holds(self, point: Mapping[str, Any], variant: str | None) -> bool:
        """Whether these values all lie in a variant's space."""
        space = self.space | self.variants.get(variant or "", {}) | {"env": self.envs_of(variant), VARIANT: [variant]}
        return all(name in space and contains(space[name], value) for name, value in point.items())

    def envs_of(self, variant: str | None) -> list[str]:
        return self.variants.get(variant or "", {}).get("env") or self.space.get("env") or [self._usual_env]

    def variants_of(self, env: str) -> list[str | None]:
        return [variant for variant in self.variants or [None] if env in self.envs_of(variant)]

    @property
    def envs(self) -> list[str]:
        return self._values("env", self._usual_env)

    @property
    def trainers(self) -> list[str | None]:
        """None stands for the built-in learner."""
        return self._values("trainer", self.base.get("trainer"))

    @property
    def recipes(self) -> list[str]:
        return self._values("recipe", self.base.get("recipe", recipes.DEFAULT))

    @property
    def beside(self) -> Path:
        """The folder of the spec's file, or else the current one."""
        return self._path.parent if self._path else Path.cwd()

    @property
    def _usual_env(self) -> str:
        return self.base.get("env", NO_ENV if all(self.trainers) else SETTINGS["env"].default)

    def _values(self, name: str, otherwise: Any) -> list[Any]:
        shared = self.space.get(name, [otherwise])
        lists = [own.get(name, shared) for own in self.variants.values()] or [shared]
        return list(dict.fromkeys(value for values in lists for value in values))

    def _usual_measure(self) -> str:
        if any(self.trainers):
            return "evaluation"
        measures = {recipes.RECIPES[recipe].objective for recipe in self.recipes}
        untested = self.base.get("eval_every") == 0
        return "evaluation" if self.objective.settings or ("evaluation" in measures and not untested) else "second-half"

    def with_recipe(self, recipe: str) -> Spec:
        spec = load_spec(self._as_written, [f"recipe={recipe}"])
        spec._path = self._path
        return spec

    def with_search(self, **changes: Any) -> Spec:
        spec = load_spec(self._as_written | {"search": self.search.model_dump(exclude_unset=True) | changes})
        spec._path = self._path
        return spec

    def narrowed(self, variant: str | None) -> Spec:
        """One variant, as a spec that has none."""
        own = self.variants.get(variant or "", {})
        base, replaced = self.base, {INSTEAD[name] for name in own if name in INSTEAD}
        for name in filter(is_part, own):
            base = with_part(base, name)
        base = {name: value for name, value in base.items() if name not in own and name not in replaced}
        return self.model_copy(update={"base": base, "space": self.spaces[variant], "variants": {}})

    def stored(self) -> dict[str, Any]:
        """As JSON that means the same, whichever recipe is the default."""
        written = self.model_dump(mode="json")
        recipe = {} if "recipe" in self.space or all(self.trainers) else {"recipe": recipes.DEFAULT}
        return written | {"base": recipe | written["base"]}

    @property
    def modules(self) -> list[str]:
        """Those that its settings name as `module:attribute`."""
        return modules_named(self.all_settings)

    @property
    def code_folder(self) -> Path:
        """Where they are looked for: in `folder` or beside the spec's file, or else in the current folder."""
        beside = self.beside
        is_winner = beside.name == "winners" and beside.with_name("sweep.json").exists()  # no code is run from there
        places = [beside / Path(self.folder).expanduser()] if self.folder else [] if is_winner else [beside]
        return next((place.resolve() for place in places if modules_in(place, self.modules)), Path.cwd())

    def settings_at(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """Those that the spec sets at one point of the space. The recipe chooses the others."""
        settings = self.base | {name: value for name, value in point.items() if name != VARIANT and not is_part(name)}
        for name in filter(is_part, point):
            settings = with_part(settings, name, point[name])
        for name in INSTEAD.keys() & self.variants.get(point.get(VARIANT, ""), {}).keys():
            settings.pop(INSTEAD[name], None)
        return {"env": self._usual_env} | settings if settings.get("trainer") else settings

    def config(self, point: Mapping[str, Any]) -> Config:
        """The configuration at one point of the space. Raises ValueError if its settings contradict each other."""
        settings = self.settings_at(point)
        if self.objective.tests:
            # Every rung is a multiple of the grace period, so each has a fresh test phase to judge.
            settings = ({"eval_every": self.asha.grace} if self.asha else {}) | self.objective.settings | settings
        try:
            config = Config(**settings)
            if self.objective.tests and not config.eval_every and "eval_every" not in settings:
                config = Config(**settings, eval_every=max(1, config.budget // 10))
        except ValidationError as error:
            where = ", ".join(f"{name}={reprlib.repr(value)}" for name, value in point.items())
            raise ValueError(reason(error) + (f" (at {where})" if where else "")) from None
        if self.objective.tests and config.kind.learns and not config.trainer:
            if not config.eval_every:
                raise ValueError(f"objective {self.objective.measure} needs an eval_every above 0")
            if self.asha and config.eval_every > self.asha.grace:
                raise ValueError(f"no test phase comes before the first rung: eval_every {config.eval_every} > grace")
        return config


def load_spec(
    source: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Sequence[str] = (),
    seeds: int | None = None,
    time: str | None = None,
) -> Spec:
    """A spec from a YAML file, a preset's name or a mapping, with `KEY=VALUE` overrides."""
    file, label = None, ""
    if isinstance(source, Mapping):
        written: Any = dict(source)
    else:
        path, is_preset = find_spec(os.fspath(source))
        file, label = None if is_preset else path.absolute(), f"{source}: "
    try:
        if label:
            written = read_yaml(path)
            if not isinstance(written, dict) or not written:
                raise ValueError("a spec is a mapping with keys such as base and space. See: qsweep presets quickstart")
            if written.get("name") is None:
                written["name"] = re.sub(r"^\W+|[^\w .+-]", "_", unicodedata.normalize("NFC", path.stem))[:80]
        written = overridden(written, overrides, Spec.model_fields)
        written |= {name: value for name, value in (("seeds", seeds), ("time", time)) if value is not None}
        spec = Spec.model_validate(written)
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise ValueError(f"{label}{where}{': ' if where else ''}{reason(error)}") from None
    except ValueError as error:
        raise ValueError(f"{label}{error}") from None
    spec._path, spec._as_written = file, written
    return spec
