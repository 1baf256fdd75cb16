"""One environment's search: which seeds to train next, whom ASHA stops, whom to confirm, and who won."""

from collections import defaultdict, deque
from collections.abc import Iterable

from qsweep.sweeps.search import ranking
from qsweep.sweeps.search.asha import RungScores
from qsweep.sweeps.search.sampler import Sampler
from qsweep.sweeps.search.shared import SharedSampler
from qsweep.sweeps.search.state import Phase, Rules, Tier
from qsweep.sweeps.search.trial import Trial


class EnvSearch:
    """Its trials are never compared with another environment's."""

    def __init__(
        self, rules: Rules, reduction: int, sampler: Sampler, trials: list[Trial], untuned: str | None = None
    ) -> None:
        """`untuned` is the id of a trial that is confirmed whatever its rank."""
        self.rules, self.sampler, self.untuned = rules, sampler, untuned
        self.trials = {trial.id: trial for trial in trials}
        self.waiting: deque[tuple[Trial, Phase]] = deque((t, "search") for t in trials if t.unfinished("search"))
        self._settled = {trial for trial in trials if not trial.unfinished("search")}
        self.closed: list[Phase] = []  # the phases that were ended early, by the clock or by the user
        self.candidates: list[Trial] | None = None  # once the search has ended
        self.leader = self._best(trials)  # so far, and in the end the winner
        self.decided = False
        self._training = 0  # trials that were handed out and have not ended
        self._confirming: set[Trial] = set()
        self._rung_scores: dict[str | None, RungScores] = defaultdict(lambda: RungScores(reduction))  # by variant
        for trial in trials:
            for rung in trial.rungs:
                self._rung_scores[trial.variant].enter(rung)

    @property
    def settled(self) -> int:
        """Trials whose first search seeds have all ended."""
        return len(self._settled)

    @property
    def unstarted(self) -> int:
        return len(self.waiting) + (0 if self.closed else self.sampler.left)

    @property
    def work(self) -> float:
        """An estimate of what it has yet to hand out."""
        left = 0 if self.closed else self.sampler.work * len(self.rules.seeds_of("search"))
        left += sum(trial.work * len(trial.unfinished(phase)) for trial, phase in self.waiting)
        if self.candidates is None and (typical := self.leader or next(iter(self.trials.values()), None)):
            left += typical.work * self.rules.confirm_top * self.rules.confirm_seeds
        return left

    @property
    def shared_best(self) -> Trial | None:
        """In a shared race, this environment's trial of the setting that serves all best."""
        return self.sampler.best() if isinstance(self.sampler, SharedSampler) else None

    @property
    def has_answer(self) -> bool:
        """Whether it could name a winner if it ended now, and set the untuned trial beside it."""
        if (untuned := self.trials.get(self.untuned or "")) and untuned.tier == Tier.UNFINISHED and not untuned.results:
            return False
        if isinstance(self.sampler, SharedSampler):
            return self.shared_best is not None
        return self.leader is not None

    def finalists(self) -> list[Trial]:
        """Those that would be confirmed if the search ended now. Fresh seeds' scores play no part."""
        chosen = ranking.candidates(self.trials.values(), self.rules.confirm_top or 1)
        others = [self.shared_best, self.trials.get(self.untuned or "")]
        return list(dict.fromkeys(chosen + [trial for trial in others if trial and trial.results]))

    def confirm_costs(self, parts: int) -> list[float]:
        """The CPU seconds of each job, if each finalist's fresh seeds are split into up to that many.

        Even a confirmed leader counts, since it may be replaced.
        """
        seeds = self.rules.confirm_seeds
        if not seeds or self.decided:
            return []
        parts = min(seeds, parts)
        finalists = [trial for trial in self.finalists() if not (trial.id == self.untuned and trial.is_confirmed)]
        costs = [trial.cpu_seconds for trial in finalists]
        costs += [self.leader.cpu_seconds] if self.leader and self.leader.id == self.untuned else []
        return [cost * seeds / parts for cost in costs for _ in range(parts)]

    def take(self) -> tuple[Trial, Phase] | None:
        """A trial whose unfinished seeds of that phase are to be trained now."""
        is_open = not self.closed and self.candidates is None
        if not self.waiting and is_open and (trial := self.sampler.ask()):
            trial.expect(self.rules, "search")
            self.trials[trial.id] = trial
            self.waiting.append((trial, "search"))
        self._training += bool(self.waiting)
        return self.waiting.popleft() if self.waiting else None

    def judge(self, trial: Trial, position: int, scores: dict[int, list[float | None]]) -> bool:
        """Whether a trial at `position` goes on, given its seeds' scores at the rungs that it has reached.

        A decision stands once made, so a trial that reaches a rung again after a crash is not counted twice.
        """
        for at, own in scores.items():
            if all(rung.position != at for rung in trial.rungs):
                rung = self._rung_scores[trial.variant].judge(at, own)
                # A rung behind the job was passed under a driver that died before recording it.
                trial.rungs.append(rung._replace(passed=rung.passed or at < position))
        return all(rung.passed or rung.position > position for rung in trial.rungs)

    def end(self, trial: Trial) -> None:
        """All seeds that `take` handed out with this trial have ended, or were dismissed."""
        self._training -= 1
        if self.candidates is None and not self.closed:
            self._settled.add(trial)
            self.sampler.tell(trial)
        # In a race, each result changes how much every trial's luck is allowed for.
        self.leader = self._best(self.trials.values() if self.rules.races else filter(None, [self.leader, trial]))

    def _best(self, trials: Iterable[Trial]) -> Trial | None:
        return next(iter(ranking.by_search(trials)), None) if self.rules.races else ranking.winner(trials)

    def close(self, phase: Phase) -> None:
        """End a phase early. The runs of it that have not ended are dropped, and so must their jobs be."""
        self.closed.append(phase)
        self.waiting = deque(entry for entry in self.waiting if entry[1] != phase)
        for trial in self.trials.values():
            trial.close(self.rules, phase)

    def halt(self, trial: Trial) -> None:
        """The user has stopped it."""
        trial.halt()
        if waits := [entry for entry in self.waiting if entry[0] is trial]:
            self.waiting.remove(waits[0])
            self._training += 1
            self.end(trial)

    def conclude(self) -> bool:
        """With nothing left to train, go on to confirming or name the winner. False if it is not time for either."""
        if self.decided or self._training or self.waiting:
            return False
        if self.candidates is None and not (self.closed or self.sampler.is_done):
            return False
        trials = list(self.trials.values())
        self.candidates = self.finalists()
        # An extended sweep may have new candidates, or none. Those of before finish too, so no run stays pending.
        for trial in dict.fromkeys(self.candidates + [trial for trial in trials if trial.confirm]):
            if "confirm" not in self.closed and not trial.is_halted:
                trial.expect(self.rules, "confirm")
                if trial.unfinished("confirm") and trial not in self._confirming:
                    self._confirming.add(trial)
                    self.waiting.append((trial, "confirm"))
        self.decided = not self.waiting
        self.leader = ranking.winner(trials)
        return True
