"""One environment's search: which seeds to train next, whom ASHA stops, whom to confirm, and who won."""

from collections import defaultdict, deque

from qsweep.sweeps.search import ranking
from qsweep.sweeps.search.asha import RungScores
from qsweep.sweeps.search.samplers import Sampler
from qsweep.sweeps.search.state import Phase, Rules
from qsweep.sweeps.search.trial import Trial


class EnvSearch:
    """Its trials are never compared with another environment's."""

    def __init__(self, rules: Rules, reduction: int, sampler: Sampler, trials: list[Trial]) -> None:
        self.rules, self.sampler, self.trials = rules, sampler, trials
        self.waiting: deque[tuple[Trial, Phase]] = deque((t, "search") for t in trials if t.unfinished("search"))
        self.settled = len(trials) - len(self.waiting)  # trials whose search seeds have all ended
        self.candidates: list[Trial] | None = None  # once the search has ended
        self.leader = ranking.winner(trials)  # so far, and in the end the winner
        self.decided = False
        self._training = 0  # trials that were handed out and have not ended
        self._confirming: set[Trial] = set()
        self._rung_scores: dict[str | None, RungScores] = defaultdict(lambda: RungScores(reduction))  # by variant
        for trial in trials:
            for rung in trial.rungs:
                self._rung_scores[trial.variant].enter(rung)

    @property
    def unstarted(self) -> int:
        return len(self.waiting) + self.sampler.left

    @property
    def work(self) -> float:
        """An estimate of what it has yet to hand out."""
        left = self.sampler.work * len(self.rules.seeds)
        left += sum(trial.work * len(trial.unfinished(phase)) for trial, phase in self.waiting)
        if self.candidates is None and self.trials:
            left += (self.leader or self.trials[0]).work * self.rules.confirm_top * self.rules.confirm_seeds
        return left

    def take(self) -> tuple[Trial, Phase] | None:
        """A trial whose unfinished seeds of that phase are to be trained now."""
        if not self.waiting and (new := self.sampler.ask()):
            new.expect(self.rules, "search")
            self.trials.append(new)
            self.waiting.append((new, "search"))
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
        """All seeds that `take` handed out with this trial have ended."""
        self._training -= 1
        if self.candidates is None:
            self.settled += 1
            self.sampler.tell(trial)
        self.leader = ranking.winner(filter(None, [self.leader, trial]))

    def conclude(self) -> bool:
        """With nothing left to train, go on to confirming or name the winner. False if it is not time for either."""
        if self.decided or self._training or self.unstarted:
            return False
        self.candidates = ranking.candidates(self.trials, self.rules.confirm_top or 1)
        # An extended sweep may have new candidates, or none. Those of before finish too, so no run stays pending.
        for trial in dict.fromkeys(self.candidates + [trial for trial in self.trials if trial.confirm]):
            trial.expect(self.rules, "confirm")
            if trial.unfinished("confirm") and trial not in self._confirming:
                self._confirming.add(trial)
                self.waiting.append((trial, "confirm"))
        self.decided = not self.waiting
        self.leader = ranking.winner(self.trials)
        return True
