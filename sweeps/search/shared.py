"""One race for several environments, which looks for a setting that serves them all.

Each point is trained on every environment. The race and its sampler see one trial for it, whose score on a seed is the
mean over environments of that run's percentile among the environment's runs. So rewards are never compared.
"""

import statistics
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from qsweep.sweeps.search import ranking
from qsweep.sweeps.search.sampler import Sampler
from qsweep.sweeps.search.state import PENDING, RunState, Tier
from qsweep.sweeps.search.surrogate import quantile
from qsweep.sweeps.search.trial import Trial
from qsweep.sweeps.spec.dimensions import identity
from qsweep.sweeps.spec.schema import Spec

_IMPOSSIBLE = RunState.of("failed")


class SharedRace:
    def __init__(
        self, spec: Spec, known: Mapping[str, Sequence[Trial]], race: Callable[[str, list[Trial]], Sampler]
    ) -> None:
        """`race` makes the race of one environment from its known trials."""
        self._spec, self._envs = spec, list(known)
        self._members: dict[Trial, list[Trial]] = {}  # for each joint trial, in the order of the environments
        self._joint: dict[str, Trial] = {}  # by the id of a member
        self.queues: dict[str, deque[tuple[Trial, list[int]]]] = {env: deque() for env in known}
        stored = {trial.id: trial for trials in known.values() for trial in trials}
        first = {"env": self._envs[0]}
        points = {identity(point): point for trial in stored.values() if (point := (trial.point or {}) | first)}
        for joint in filter(None, (Trial.at(spec, point) for point in points.values())):
            if self._enter(joint, stored):
                self._level(joint, stored)
        self._score()
        self.race = race(self._envs[0], list(self._members))

    def best(self) -> dict[str, Trial]:
        """The leader's trial of each environment. Empty until some point has a result on all."""
        self._score()
        for joint in ranking.by_search(self._members)[:1]:
            return dict(zip(self._envs, self._members[joint], strict=True))
        return {}

    def ask(self, env: str) -> Trial | None:
        while not self.queues[env] and (joint := self.race.ask()):
            if joint in self._members or self._enter(joint, {}):
                for own, member in zip(self._envs, self._members[joint], strict=True):
                    self.queues[own].append((member, list(joint.search)))
            else:
                joint.search = dict.fromkeys(joint.search, _IMPOSSIBLE)
                self.race.tell(joint)
        if not self.queues[env]:
            return None
        member, seeds = self.queues[env].popleft()
        if member.is_halted:
            self.tell(member)
            return self.ask(env)
        member.search = dict.fromkeys(seeds, PENDING) | member.search
        return member

    def tell(self, member: Trial) -> None:
        self._score()
        if (joint := self._joint.get(member.id)) and PENDING not in joint.search.values():
            self.race.tell(joint)

    @property
    def is_done(self) -> bool:
        """An environment confirms only when all have ended, since the leader may change until then."""
        waits = any(PENDING in joint.search.values() for joint in self._members)
        return not (waits or any(self.queues.values())) and self.race.is_done

    def _enter(self, joint: Trial, stored: Mapping[str, Trial]) -> bool:
        """False if on some environment its point is impossible, or is another point's configuration."""
        members = [trial for env in self._envs if (trial := Trial.at(self._spec, (joint.point or {}) | {"env": env}))]
        if len(members) < len(self._envs) or any(member.id in self._joint for member in members):
            return False
        joint.order = len(self._members)
        self._members[joint] = [stored.get(member.id) or member for member in members]
        self._joint |= {member.id: joint for member in members}
        return True

    def _level(self, joint: Trial, stored: Mapping[str, Trial]) -> None:
        """A driver may have stopped before every environment had its share of the seeds."""
        members = self._members[joint]
        joint.search = {seed: PENDING for member in members for seed in member.search}
        for env, member in zip(self._envs, members, strict=True):
            if member.id not in stored:
                self.queues[env].append((member, list(joint.search)))
            elif not member.is_halted:
                member.search = joint.search | member.search

    def _score(self) -> None:
        pools = [
            sorted(score for members in self._members.values() for score in members[place].results)
            for place in range(len(self._envs))
        ]
        for joint, members in self._members.items():
            joint.is_halted = any(member.is_halted for member in members)
            joint.cpu_seconds = sum(member.cpu_seconds for member in members)
            for seed in joint.search:
                runs = [member.search.get(seed, PENDING) for member in members]
                if any(run.tier == Tier.UNFINISHED for run in runs) and not joint.is_halted:
                    joint.search[seed] = PENDING
                elif any(run.tier for run in runs):
                    joint.search[seed] = _IMPOSSIBLE
                else:
                    score = 100 * statistics.fmean(map(quantile, pools, [run.score for run in runs], strict=True))
                    joint.search[seed] = RunState.of("finished", score=score)


class SharedSampler:
    """One environment's view of a shared race."""

    def __init__(self, shared: SharedRace, env: str) -> None:
        self.shared, self._env = shared, env

    @property
    def left(self) -> int:
        return self.shared.race.left + sum(not member.search for member, _ in self.shared.queues[self._env])

    @property
    def work(self) -> float:
        return self.shared.race.work

    @property
    def is_done(self) -> bool:
        return self.shared.is_done

    def ask(self) -> Trial | None:
        return self.shared.ask(self._env)

    def tell(self, trial: Trial) -> None:
        self.shared.tell(trial)

    def best(self) -> Trial | None:
        return self.shared.best().get(self._env)
