"""The driver's decisions: which job is next, whether a job goes on, and what is recorded. It knows nothing of Ray.

All of its state is read from the directory when it starts, so to resume a sweep is to make a new queue.
"""

import math
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from typing import Any

from qsweep.sweeps.driver import winners
from qsweep.sweeps.driver.division import basis_id, confirm_seeds, divide, unfinished
from qsweep.sweeps.driver.trial import FINAL, TrialState
from qsweep.sweeps.search.asha import RungScores
from qsweep.sweeps.search.samplers import Sampler, samplers
from qsweep.sweeps.spec.labels import board_folder
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.store.directory import (
    WINNERS,
    Directory,
    Rung,
    RunRecord,
    Status,
    checkpoint_folder,
    pending_run,
    to_json,
    trial_folder,
)
from qsweep.sweeps.store.recorder import Recorder
from qsweep.sweeps.store.storage import StorageError
from qsweep.sweeps.worker.job import Job, Report

DEATHS = 5
"""A job has failed when this many of its workers have died with no new checkpoint in between."""


@dataclass
class EnvSearch:
    """One environment's trials. They are never compared with another's."""

    search: Sampler
    rung_scores: RungScores
    trials: list[TrialState]
    waiting: deque[tuple[TrialState, range]] = field(default_factory=deque)  # trials with seeds to run
    ready: deque[Job] = field(default_factory=deque)
    candidates: list[TrialState] | None = None  # once the search has ended
    leader: TrialState | None = None  # by the tuning score
    winner: TrialState | None = None
    open_jobs: int = 0
    decided: bool = False


@dataclass
class JobState:
    """A job that is ready or running."""

    position: int = 0
    checkpointed: int = 0
    deaths: int = 0
    runs: dict[int, RunRecord] = field(default_factory=dict)


class JobQueue:
    def __init__(self, spec: Spec, directory: Directory, recorder: Recorder) -> None:
        self.spec, self._recorder = spec, recorder
        self.running: set[Job] = set()
        self.open: dict[Job, JobState] = {}
        self.failures: list[tuple[TrialState, str]] = []
        self.settled = 0  # trials whose search seeds have all ended
        self.work_done = self.work_saved = 0.0  # under this driver: by jobs that ended, and found in checkpoints
        self.stopping = False
        self._halt: OSError | None = None
        self._open_jobs: Counter[str] = Counter()
        self._bases = {name.removesuffix(".npz") for name in directory.storage.names("bases")}
        self._fitting: dict[str, Job] = {}
        self._winners: dict[str, dict[str, Any]] = {}

        stored = directory.trials(damaged := list[str]())
        self._damaged = {name.split("/")[1] for name in damaged}
        for record in stored:
            cut_short = {seed: run for seed, run in record.runs.items() if run["status"] == "running"}
            for run in cut_short.values():
                run["status"] = "pending"
            recorder.write_runs(record.id, cut_short)
        self.trials = {trial.id: TrialState.stored(spec, trial) for trial in stored}
        self._next_order = max((trial.order + 1 for trial in stored), default=0)
        self._checkpoints = {t.id: directory.storage.names(checkpoint_folder(t.id)) for t in stored if t.checkpointed}
        known: dict[str, list[TrialState]] = {env: [] for env in spec.envs}
        for trial in self.trials.values():
            known.get(trial.env, []).append(trial)
        reduction = spec.scheduler.reduction if spec.scheduler else 1
        self.contests = {
            env: EnvSearch(s, RungScores(reduction), known[env]) for env, s in samplers(spec, known).items()
        }
        self._turns = deque(self.contests.values())
        for contest in self.contests.values():
            for trial in contest.trials:
                self._recall(contest, trial)

    def _recall(self, contest: EnvSearch, trial: TrialState) -> None:
        for rung in trial.rungs:
            contest.rung_scores.enter(rung["updates"], rung["score"])
        if unfinished(self.spec, trial, seeds := range(self.spec.seeds)):
            contest.waiting.append((trial, seeds))
        else:
            self._settle(contest, trial)
        if trial.id in self._checkpoints and all(status in FINAL for status, _ in trial.runs.values()):
            self._recorder.delete_folder(trial.id, checkpoint_folder(trial.id))

    def begin(self) -> None:
        """Close the contests that have nothing left to search. Nothing is written before this but clean-ups."""
        if not all(self._is_idle(contest) for contest in self.contests.values()):
            self._recorder.write(WINNERS, WINNERS, to_json({}))
        for env in self.contests:
            self._conclude(env)

    @property
    def planned(self) -> int:
        return len(self.trials) + sum(contest.search.left for contest in self.contests.values())

    @property
    def finished(self) -> bool:
        return all(contest.decided for contest in self.contests.values())

    @property
    def error(self) -> BaseException | None:
        """What stops the whole sweep."""
        return self._halt or self._recorder.error

    def halt(self, error: OSError) -> None:
        self._halt = self._halt or error

    def next_job(self, cores: int) -> Job | None:
        """A job to start, if there is one now. Environments take turns. `cores` is how many can run at once."""
        if self.stopping or self.error:
            return None
        for _ in range(len(self._turns)):
            contest = self._turns[0]
            self._turns.rotate(-1)
            if not contest.ready:
                self._prepare(contest, cores)
            if contest.ready and self._has_basis(contest.ready[0]):
                self.running.add(job := contest.ready.popleft())
                return job
        for env in self.contests:
            self._conclude(env)  # a search may just have run out of new points
        return self.next_job(cores) if not self.running and not self.finished else None

    def _has_basis(self, job: Job) -> bool:
        """The first job that needs a basis fits it, and the others wait here."""
        return job.basis is None or job.basis in self._bases or self._fitting.setdefault(job.basis, job) is job

    def _prepare(self, contest: EnvSearch, cores: int) -> None:
        unstarted = sum(len(other.waiting) + other.search.left for other in self.contests.values())
        if contest.waiting:
            trial, seeds = contest.waiting.popleft()
        elif new := contest.search.ask():
            trial, seeds = new, range(self.spec.seeds)
            self._enter(contest, trial)
        else:
            return
        share = math.ceil((cores - len(self.open)) / unstarted)
        for job in divide(self.spec, trial, seeds, self._checkpoints.get(trial.id, []), share):
            contest.ready.append(job)
            contest.open_jobs += 1
            self._open_jobs[trial.id] += 1
            self.open[job] = JobState()
            self._recorder.write_runs(trial.id, {s: pending_run(s) for s in job.open_seeds if s not in trial.runs})
            trial.runs |= dict.fromkeys(job.open_seeds, ("pending", None))

    def _enter(self, contest: EnvSearch, trial: TrialState) -> None:
        config = trial.config
        trial.order, trial.board = self._next_order, board_folder(self.spec, config, trial.id)
        self._next_order += 1
        if trial.id in self._damaged:  # its record was unreadable, but its logs may be there
            trial.runs = dict.fromkeys(range(self.spec.seeds), ("pending", None))
        self.trials[trial.id] = trial
        contest.trials.append(trial)
        record = {"settings": config.settings, "order": trial.order, "basis": basis_id(config)}
        record |= {"point": trial.point, "board": trial.board}
        self._recorder.write(trial.id, f"{trial_folder(trial.id)}/trial.json", to_json(record))

    def accept(self, job: Job, report: Report) -> bool:
        """Record a report, and say whether its job goes on."""
        trial, state = self.trials[job.trial], self.open[job]
        if job.basis and self._fitting.pop(job.basis, None) and not report.error:
            self._bases.add(job.basis)
        if report.storage_error:
            self.halt(StorageError(report.storage_error))
            self._leave(job, report, "pending")
            return False
        if report.error:
            self._fail(job, report.error)
            return False
        if report.checkpointed > state.checkpointed:
            if not state.position:
                self.work_saved += self._work(job, report.checkpointed)
            state.checkpointed, state.deaths = report.checkpointed, 0
        state.position, state.runs = report.position, report.runs or state.runs
        known_rungs = len(trial.rungs)
        cut = job.judged and not report.done and (report.diverged or not self._judge(trial, report))
        rungs = list(trial.rungs) if len(trial.rungs) > known_rungs else None
        if cut or report.done:
            self._leave(job, report, "pruned", rungs)
            self._end(job, state)
            return False
        # A worker takes a stop at a rung for a cut and saves nothing, so it gets one more step.
        if (self.stopping or self.error) and report.position not in job.rungs:
            self._leave(job, report, "pending", rungs)
            return False
        self._record(job, report, rungs, last=False)
        return True

    def _judge(self, trial: TrialState, report: Report) -> bool:
        """A decision stands once made, so a trial that reaches a rung again after a crash is not counted twice."""
        rung_scores = self.contests[trial.env].rung_scores
        for updates, score in report.rung_scores.items():
            if all(rung["updates"] != updates for rung in trial.rungs):
                # A rung behind the job was passed under a driver that died before recording it.
                passed = rung_scores.judge(updates, score) or updates < report.position
                trial.rungs.append(Rung(updates=updates, score=score, passed=passed))
        return all(rung["passed"] or rung["updates"] > report.position for rung in trial.rungs)

    def lose(self, job: Job, cause: str) -> None:
        """The job's worker has died. It runs again from its checkpoint."""
        state = self.open[job]
        state.deaths += 1
        if state.deaths >= DEATHS and not self.stopping:
            self._fail(job, f"its worker died {DEATHS} times. The last time: {cause}")
            return
        self._leave(job, Report(), "pending")
        # A new object, so that the recorder starts its logs afresh.
        self.open[again := replace(job, resumed=True)] = self.open.pop(job)
        self.contests[job.config.env].ready.appendleft(again)

    def suspend(self) -> None:
        """Record the jobs that were cut short without a last report."""
        for job in list(self.running):
            self._leave(job, Report(), "pending")

    def _fail(self, job: Job, error: str) -> None:
        self.failures.append((self.trials[job.trial], error))
        self._leave(job, Report(), "failed", error=error)
        self._end(job, self.open[job], keep_checkpoints=True)

    def _leave(
        self, job: Job, report: Report, status: Status, rungs: list[Rung] | None = None, error: str | None = None
    ) -> None:
        """End an attempt. Its runs that have not ended by themselves get `status`."""
        self.running.discard(job)
        if job.basis and self._fitting.get(job.basis) is job:
            del self._fitting[job.basis]
        runs = dict(self.open[job].runs)
        if status == "failed":
            runs = {seed: pending_run(seed) for seed in job.open_seeds} | runs
        for seed, run in runs.items():
            if run["status"] not in FINAL:
                runs[seed] = {**run, "status": status, "error": error}
        self._record(job, replace(report, runs=runs), rungs, last=True)

    def _record(self, job: Job, report: Report, rungs: list[Rung] | None, last: bool) -> None:
        trial = self.trials[job.trial]
        trial.runs |= {seed: (run["status"], run["score"]) for seed, run in report.runs.items()}
        self._recorder.take(job, trial.board, report, rungs, last)

    def _end(self, job: Job, state: JobState, keep_checkpoints: bool = False) -> None:
        trial, contest = self.trials[job.trial], self.contests[job.config.env]
        del self.open[job]
        self.work_done += self._work(job, job.config.budget)
        contest.open_jobs -= 1
        self._open_jobs[trial.id] -= 1
        if job.resumed or state.checkpointed:
            self._checkpoints.setdefault(trial.id, [])
            if not keep_checkpoints:
                self._recorder.delete_folder(trial.id, job.checkpoints)
        if not self._open_jobs[trial.id]:
            del self._open_jobs[trial.id]
            if trial.id in self._checkpoints and all(status in FINAL for status, _ in trial.runs.values()):
                self._recorder.delete_folder(trial.id, checkpoint_folder(trial.id))
            if contest.candidates is None:
                self._settle(contest, trial)
                contest.search.tell(trial)
        self._conclude(trial.env)

    def _settle(self, contest: EnvSearch, trial: TrialState) -> None:
        self.settled += 1
        contest.leader = next(iter(winners.candidates(self.spec, list(filter(None, [contest.leader, trial])))), None)

    def _is_idle(self, contest: EnvSearch) -> bool:
        return not (contest.open_jobs or contest.waiting or contest.search.left)

    def _conclude(self, env: str) -> None:
        """When an environment has nothing left to run: go on from searching to confirming, or name its winner."""
        contest, spec = self.contests[env], self.spec
        if contest.decided or not self._is_idle(contest):
            return
        if contest.candidates is None:
            contest.candidates = winners.candidates(spec, contest.trials)
            seeds = confirm_seeds(spec)
            # An extended sweep may have new candidates. Those of before finish too, so no run is left pending.
            begun = [trial for trial in contest.trials if seeds.start in trial.runs]
            for trial in dict.fromkeys(contest.candidates + begun):
                if unfinished(spec, trial, seeds):
                    contest.waiting.append((trial, seeds))
        contest.decided = not contest.waiting
        contest.winner = best = winners.winner(spec, contest.trials) if contest.decided else None
        self._winners[env] = entry = winners.entry(spec, contest.candidates, best)
        if best:
            self._recorder.write(WINNERS, entry["spec"], winners.as_spec(spec, best))
        self._recorder.write(WINNERS, WINNERS, to_json({e: self._winners[e] for e in spec.envs if e in self._winners}))

    def _work(self, job: Job, position: int) -> float:
        return self.trials[job.trial].work * len(job.seeds) * position / job.config.budget

    def work(self) -> tuple[float, float]:
        """The work done under this driver, counting a pruned trial as whole, and an estimate of what is left."""
        done, left, spec = self.work_done - self.work_saved, 0.0, self.spec
        for job, state in self.open.items():
            done += self._work(job, state.position)
            left += self._work(job, job.config.budget - state.position)
        for contest in self.contests.values():
            left += contest.search.work * spec.seeds
            left += sum(trial.work * len(unfinished(spec, trial, seeds)) for trial, seeds in contest.waiting)
            if spec.confirm and contest.candidates is None and contest.trials:
                left += (contest.leader or contest.trials[0]).work * spec.confirm.top * spec.confirm.seeds
        return done, left
