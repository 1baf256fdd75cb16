"""A trial as the driver holds it: its state, and enough to train it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from qsweep.rl.config import Config
from qsweep.sweeps.search.state import TrialState
from qsweep.sweeps.spec.nested import value_of
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import Point, config_id
from qsweep.sweeps.spec.variants import VARIANT

_NAMES = tuple(Config.model_fields)


@dataclass(slots=True, eq=False)
class Trial(TrialState):
    values: tuple[Any, ...] = ()  # of its settings, in Config's order. A whole Config is ten times the size
    work: float = 0.0  # of one seed
    cpu_seconds: float = 0.0  # of a seed that has finished
    point: Point | None = None  # where it lies in the space. Of format 1, only TPE's trials say
    board: str = ""  # its folder for TensorBoard
    recorded: frozenset[int] = frozenset()  # the seeds that may have files from an earlier attempt
    checkpoints: list[str] | None = None  # the groups of seeds that have some; None if it has no such folder

    @classmethod
    def of(cls, spec: Spec, config: Config, point: Point | None = None) -> Self:
        values = tuple(map(config.settings.get, _NAMES))
        trial = cls(config_id(config, spec.swept), values=values, work=work(config), point=point)
        trial.variant, trial.raced = point.get(VARIANT) if point else None, bool(spec.race)
        return trial

    @classmethod
    def at(cls, spec: Spec, point: Point) -> Self | None:
        """None if the settings contradict each other there."""
        try:
            return cls.of(spec, spec.config(point), point)
        except ValueError:
            return None

    @property
    def settings(self) -> dict[str, Any]:
        return dict(zip(_NAMES, self.values, strict=True))

    def values_of(self, names: Iterable[str]) -> Point:
        """As its point has them, or else as the recipe chose them."""
        point, settings = self.point or {}, self.settings
        return {name: point[name] if name in point else value_of(settings, name) for name in names}

    @property
    def config(self) -> Config:
        return Config.from_settings(self.settings)

    @property
    def env(self) -> str:
        return self.values[_NAMES.index("env")]


def work(config: Config) -> float:
    """A rough cost of one run, for the time left. A convolutional update costs about ten of an MLP's."""
    return config.budget * (10 if config.kind.convolves else 1)
