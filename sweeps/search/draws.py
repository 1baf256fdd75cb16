"""Random search over one variant of one environment."""

import itertools
from collections.abc import Iterator, Sequence

from qsweep.sweeps.search.trial import Trial
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import PATIENCE, Point, random_points, start_points


class Draws:
    """The spec's start points, and then draws. No configuration is handed out twice."""

    def __init__(
        self, spec: Spec, env: str, variant: str | None, known: Sequence[Trial], seen: set[str], mean_work: float
    ) -> None:
        """`seen` has the ids of the environment's trials, and is shared with its other variants."""
        self._spec, self._seen, self._mean_work = spec, seen, mean_work
        self._starts, self._draws = start_points(spec, env, variant), random_points(spec, env, variant)
        self.left = max(0, spec.most_samples - len(known))

    @property
    def work(self) -> float:
        return self.left * self._mean_work

    @property
    def is_done(self) -> bool:
        return not self.left

    def ask(self) -> Trial | None:
        for point in itertools.chain(self._starts, self._proposals()) if self.left else ():
            if (trial := self._trial_at(point)) and trial.id not in self._seen:
                self._seen.add(trial.id)
                self.left -= 1
                return trial
        self.left = 0
        return None

    def tell(self, trial: Trial) -> None:
        pass

    def _trial_at(self, point: Point) -> Trial | None:
        return Trial.at(self._spec, point)

    def _proposals(self) -> Iterator[Point]:
        # The last of n configurations takes n draws to find, on average.
        return itertools.islice(self._draws, PATIENCE + 10 * len(self._seen))
